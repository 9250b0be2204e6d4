"""X W X' for many weights, where many of the columns are indicators of rare levels."""

import numpy as np

from stepwise.arrays import Floats, Mask

_FEWEST_RARE = 16  # columns, for sparse products to repay their setting up
_RARE = 0.1  # the largest share of such a column that is not zero


class SparseSquares:
    def __init__(self, x: Floats, is_rare: Mask) -> None:
        from scipy.sparse import csr_array

        rare, others = is_rare.nonzero()[0], (~is_rare).nonzero()[0]
        columns, rows = np.divmod(np.flatnonzero((x != 0)[rare]), x.shape[1])
        self._sparse = csr_array((x[rare[columns], rows], (columns, rows)), (len(rare), x.shape[1]))
        self._values, self._across = self._sparse.data, self._sparse.T.tocsr()
        self._dense, self._order = x[others].T.copy(), np.append(rare, others).argsort()

    @classmethod
    def of(cls, x: Floats) -> "SparseSquares | None":
        """For (columns, rows), unless dense products would be quicker."""
        if len(x) < _FEWEST_RARE:
            return None
        is_rare = (x[:, :: x.shape[1] // 256 + 1] != 0).mean(axis=1) < _RARE
        return cls(x, is_rare) if np.count_nonzero(is_rare) >= _FEWEST_RARE else None

    def __call__(self, weights: Floats) -> Floats:
        sparse, dense = self._sparse, self._dense
        sparse.data = self._values * weights[sparse.indices]
        own, mixed = (sparse @ self._across).toarray(), sparse @ dense
        square = np.block([[own, mixed], [mixed.T, dense.T * weights @ dense]])
        return square[self._order][:, self._order]
