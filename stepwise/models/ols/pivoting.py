"""A long run of least-squares moves in one direction, as Gram-Schmidt with pivoting.

Adding a column lowers the RSS by (its product with the target)² / (its squared length), both taken
outside the columns added so far. Removing one raises it by the same ratio of the dual vectors,
which are the columns of the inverse factor. So one loop serves both, and builds no fit on the way.
"""

import math
from collections.abc import Iterator

import numpy as np

from stepwise.arrays import Floats, squares
from stepwise.models.ols.columns import FLOOR
from stepwise.models.ols.qr import ILL_CONDITIONED

_WEAR = 1e-4  # the share of a squared length that may be left before it is computed afresh
_MOST_PENDING = 64  # pivots that the vectors have yet to be cleared of


def pivots(vectors: Floats, largest: bool) -> Iterator[tuple[int, float, float, float]]:
    """Take the vectors one by one, by the largest ratio or else the least. The last is the target.

    Yields the position, its ratio, the runner-up's ratio, and what is left of the target's square.
    Overwrites the vectors.
    """
    sign, n_vectors = 1.0 if largest else -1.0, len(vectors)
    basis = np.empty((_MOST_PENDING, vectors.shape[1]))
    coordinates = np.empty((_MOST_PENDING, n_vectors))
    closed = np.zeros(n_vectors)  # infinite for those that cannot be taken
    closed[-1], k = np.inf, 0
    lengths, products, limits = _measure(vectors, closed)
    # The errors of an ill-conditioned inverse show once a column's near twin has gone.
    is_fragile = not largest and lengths[:-1].max() > ILL_CONDITIONED
    while True:
        merits = products * products / lengths
        merits = merits - closed if largest else -closed - merits
        best = merits.item(at := int(merits.argmax()))
        if best == -np.inf:
            return
        merits[at] = limits[at] = -np.inf
        rival = merits.item(merits.argmax())

        direction = np.subtract(vectors[at], coordinates[:k, at].dot(basis[:k]), basis[k])
        direction *= 1 / math.sqrt(direction.dot(direction))
        along = vectors.dot(direction, coordinates[k])
        lengths -= along * along
        products -= along * along.item(-1)
        closed[at], lengths[at], k = np.inf, np.inf, k + 1
        is_worn = np.count_nonzero(lengths < limits)
        if is_worn or k == _MOST_PENDING:
            vectors -= coordinates[:k].T @ basis[:k]
            (lengths, products, limits), k = _measure(vectors, closed), 0
        yield at, sign * best, sign * rival, lengths.item(-1)
        if is_worn and is_fragile:
            return


def _measure(vectors: Floats, closed: Floats) -> tuple[Floats, Floats, Floats]:
    """Squared lengths, products with the target, and limits of wear. Closes what has vanished."""
    lengths = squares(vectors)
    closed[lengths <= FLOOR**2] = np.inf
    is_open = closed == 0
    is_open[-1] = lengths[-1] > 0
    return np.where(is_open, lengths, np.inf), vectors @ vectors[-1], _WEAR * lengths * is_open
