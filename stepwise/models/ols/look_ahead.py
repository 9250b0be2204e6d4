"""One pass over very many columns, for several steps of a forward search.

Columns that outgrow the cache take little longer to multiply by sixteen directions than by one. So
the next entries are guessed among a shortlist, and multiplied with the one at hand. A guess decides
nothing: its products serve only a direction that turns out to lie in the span of the guesses.
"""

from itertools import islice

import numpy as np

from stepwise.arrays import Floats, squares
from stepwise.models.ols.pivoting import pivots
from stepwise.models.ols.qr import QR

_DEPTH = 16  # directions in one pass
_SHORTLIST = 16  # it holds one column in so many
_WORTHWHILE = 4  # the steps that such a pass must serve, to cost less than a pass for each
_FEWEST_CELLS, _FEWEST_COLUMNS = 4_000_000, 500
_LARGEST_MODEL = 64  # columns, beyond which clearing the shortlist of them costs too much
_INSIDE = 1e-29  # a squared distance from a span that is mere rounding


class LookAhead:
    def __init__(self) -> None:
        self._directions, self._products = np.zeros((2, 0, 0))
        self._served = 0  # steps, by the last pass of several directions
        self._patience = self._waiting = 1  # plain passes before the next such pass

    def __reduce__(self) -> tuple[object, ...]:
        return LookAhead, ()

    def products(self, qr: QR, data: Floats) -> Floats:
        """Of the columns with the directions that have just come into `qr`, or gone."""
        assert qr.turn is not None
        directions, _, came = qr.turn
        if data.size < _FEWEST_CELLS or len(data) < _FEWEST_COLUMNS or len(directions) > 1:
            return directions.dot(data.T)
        if self._products.shape[1] == len(data):
            weights = directions @ self._directions.T
            if squares(directions - weights @ self._directions).item() < _INSIDE:
                self._served += 1
                return weights @ self._products
        if not (came and len(qr.columns) <= _LARGEST_MODEL and self._is_due()):
            return directions.dot(data.T)
        self._directions = np.vstack([directions, _foreseen(qr, data)])
        self._products, self._served = self._directions @ data.T, 1
        return self._products[:1]

    def _is_due(self) -> bool:
        """Guesses that failed, as they will for another criterion, are made ever more rarely."""
        if self._served:
            self._patience = 0 if self._served >= _WORTHWHILE else 4 * self._patience + 4
            self._waiting, self._served = self._patience, 0
        self._waiting -= 1
        return self._waiting < 0


def _foreseen(qr: QR, data: Floats) -> Floats:
    """Orthonormal directions of the next entries, if these come from among the best now."""
    assert qr.outside is not None
    merits = qr.outside.pulls**2 / np.maximum(qr.outside.distances, 1e-6)
    size = len(data) // _SHORTLIST
    shortlist = data[np.argpartition(merits, -size)[-size:]]
    vectors = np.vstack([shortlist - shortlist @ qr.basis.T @ qr.basis, qr.residual])
    chosen = shortlist[[at for at, *_ in islice(pivots(vectors, largest=True), _DEPTH - 1)]]
    for _ in range(2):  # once leaves rounding error that is not orthogonal
        chosen -= chosen @ qr.basis.T @ qr.basis
    return np.linalg.qr(chosen.T)[0].T
