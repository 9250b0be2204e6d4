"""What each column has outside a model's span, carried from one step to the next."""

import numpy as np

from stepwise.arrays import Floats, Ints, squares
from stepwise.models.ols.columns import FLOOR
from stepwise.models.ols.look_ahead import LookAhead
from stepwise.models.ols.qr import QR, Outside, ReducedDesign

# Below this share, a difference of squares has lost too many digits, and is computed afresh.
DOUBT = 1e-6
_WEAR = 1e-3  # and again once distance * rss has fallen to this share of what it was then
_NONE_KNOWN = Outside(*np.zeros((3, 0)))


def parts_outside(
    reduced: ReducedDesign, qr: QR, columns: Ints, ahead: LookAhead
) -> tuple[Floats, Floats, bool]:
    """The columns' distances and pulls, and whether any is aliased: its distance is infinite."""
    slots = reduced.store.slots(columns)
    outside = _up_to_date(reduced, qr, ahead)
    distances, pulls = outside.distances[slots], outside.pulls[slots]
    if distances.item(distances.argmin()) > DOUBT and not reduced.is_rough:
        return distances, pulls, False
    noise = reduced.noise[columns] ** 2 + (carried_error(reduced, qr) + FLOOR**2)
    clear, limits = distances - noise, outside.limits[slots]
    if not np.count_nonzero((clear < DOUBT) & (clear * qr.rss <= limits)):
        return distances, pulls, False
    # Those that would soon be due come along, so that few steps need this.
    due = (clear < 1e3 * DOUBT) & (clear * qr.rss <= 30 * limits)
    rest, coordinates = reduced.residualise(qr, columns[due])
    exact, slots = squares(rest), slots[due]
    outside.distances[slots] = exact
    outside.pulls[slots] = pulls[due] = rest @ qr.residual
    # From here an update errs by about 1e-16 of this length, not of the column's whole length.
    qr.outside = outside._replace(limits=outside.limits.copy())
    qr.outside.limits[slots] = _WEAR * exact * qr.rss
    is_new = exact > reduced.blur(qr, columns[due], coordinates) ** 2
    distances[due] = np.where(is_new, exact, np.inf)
    return distances, pulls, not is_new.all()


def carried_error(reduced: ReducedDesign, qr: QR) -> float:
    """A bound on the squared distance that errors in the model's own columns could explain."""
    errors = qr.inverse * reduced.noise[qr.columns]
    return float(np.vdot(errors, errors))


def _up_to_date(reduced: ReducedDesign, qr: QR, ahead: LookAhead) -> Outside:
    """One pass over the columns for each direction that has come or gone."""
    data = reduced.store.data
    distances, pulls, limits = qr.outside or _NONE_KNOWN
    if qr.turn is not None:
        _, along, came = qr.turn
        products = ahead.products(qr, data[: len(pulls)])
        moved = products[0] ** 2 if len(along) == 1 else squares(products.T)
        if came:
            distances, pulls = distances - moved, pulls - along.dot(products)
        else:
            distances, pulls = distances + moved, pulls + along.dot(products)
            limits = np.full(len(pulls), np.inf)
    if len(new := data[len(pulls) :]):
        distances = np.concatenate([distances, squares(new) - squares(new @ qr.basis.T)])
        pulls = np.concatenate([pulls, new @ qr.residual])
        limits = np.concatenate([limits, np.full(len(new), np.inf)])
    qr.outside, qr.turn = Outside(distances, pulls, limits), None
    return qr.outside
