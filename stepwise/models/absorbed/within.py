"""The narrow columns and the target, projected off the sparse ones.

By the Frisch-Waugh-Lovell theorem, least squares on what is left gives the narrow columns'
coefficients and the residuals. So the ordinary updatable QR scores every move of a narrow term.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from stepwise.arrays import Floats, Ints, Mask
from stepwise.data.blocks import Block
from stepwise.data.reduction import (
    MAX_INFLATION,
    aliased_cholesky,
    merge_triangles,
    triangular_factor,
    trusted_cholesky,
)
from stepwise.models.absorbed.columns import SparseColumns
from stepwise.models.absorbed.elimination import Matrix
from stepwise.models.moves import Terms
from stepwise.models.ols.model import LeastSquares, LeastSquaresFit
from stepwise.models.ols.qr import ReducedDesign

# Once the rank is settled, a weighted column is given up only if rounding has swamped it.
WEIGHTED_FLOOR = 1e-14


class Within(LeastSquares):
    """Least squares for the narrow terms, given one set of sparse columns.

    Its layout is that of `plain`, in which the wide terms own no columns.
    """

    def __init__(self, plain: LeastSquares, sparse: SparseColumns, excluded: Mask | None) -> None:
        """`excluded` marks sparse columns to leave out, as aliased."""
        self.rows, self.sparse, reduced = plain.rows, sparse, plain.reduced
        sums, self.products, counts = plain.rows.sum(partial(_moments, sparse))
        floors = sparse.floors if excluded is None else np.where(excluded, np.inf, sparse.floors)
        # Weights cannot change a rank, but unequal ones could hide it.
        self.solver = sparse.factorise(counts or self.products, floors, is_full_rank=False)
        self.independent = self.solver.independent
        self.floors = np.where(self.independent, WEIGHTED_FLOOR, np.inf)
        if counts:
            self.solver = sparse.factorise(self.products, self.floors, is_full_rank=True)
        self.sparse_rank = int(self.independent.sum())
        # (narrow columns + 1, sparse columns) the regression of each, and then of the target.
        self.gamma, self.totals = self.solver.solve(sums), sums[0].copy()

        whole = np.vstack([reduced.store.data, reduced.target])
        units = np.append(reduced.norms, 1.0)[:, None]
        factor = self._factor(whole, sums / units, units) * units if sparse.size else whole * units
        within = ReducedDesign(plain.layout, factor[:-1].copy(), factor[-1], lengths=reduced.norms)
        super().__init__(plain.kind, plain.rows, reduced=within)
        self.tss, self.floor = plain.tss, plain.floor

    def fit(self, terms: Terms, grows: bool = True) -> LeastSquaresFit:
        columns = self.layout.columns(terms, intercept=not self.sparse.groupings)
        qr = self.reduced.extend(self.reduced.empty(), columns)
        return LeastSquaresFit(self, terms, qr if grows else qr.bare())

    def levels(self, columns: Ints, beta: Floats) -> Floats:
        """The sparse columns' coefficients that go with these, for the centred target."""
        return self.gamma[-1] - beta @ self.gamma[columns]

    @property
    def weights(self) -> Floats:
        """(sparse columns,) each one's sum of squares, which for a level is its weight."""
        return np.asarray(self.products[0])

    def _factor(self, whole: Floats, sums: Floats, units: Floats) -> Floats:
        """The quickest of three ways that is accurate, for columns divided by their `units`."""
        gram, wanted = whole @ whole.T, np.ones(len(whole), bool)
        wanted[0] = not self.sparse.groupings  # absorbed effects span the intercept
        factor = _cholesky(gram - self.gamma @ sums.T / units, wanted)
        least = gram.diagonal() / MAX_INFLATION  # the subtraction must leave enough digits
        if factor is not None and (factor.diagonal() ** 2 >= least)[wanted].all():
            return factor
        if len(self.sparse.slices) > 1:  # a step of iterative refinement
            self.gamma += self.solver.solve(
                self.rows.sum(partial(_misses, self.sparse, self.gamma))
            )
        gram = self.rows.sum(partial(_gram, self.sparse, self.gamma, units))
        if (factor := _cholesky(gram, wanted & (gram.diagonal() > 1e-150))) is not None:
            return factor
        is_left = gram.diagonal() > 1e-26  # the rest is the rounding of what was absorbed
        columns = partial(
            _whitened, self.sparse, self.gamma, np.where(is_left[:, None], units, np.inf)
        )
        factor = aliased_cholesky(gram * is_left * is_left[:, None], self.rows, columns)
        if factor is not None:
            return factor
        triangle = partial(_triangle, self.sparse, self.gamma, units)
        return self.rows.sum(triangle, merge_triangles).T


def _cholesky(gram: Floats, wanted: Mask) -> Floats | None:
    """With zeros for the columns that are not wanted."""
    factor, part = np.zeros(gram.shape), np.ix_(wanted, wanted)
    if not wanted.any():
        return factor
    if (own := trusted_cholesky(gram[part])) is None:
        return None
    factor[part] = own
    return factor


def _columns(block: Block) -> Iterator[Floats]:
    """The rows of `Block.whitened` without the weights, a term at a time to stay in the cache."""
    layout = block.design.layout
    buffer = np.empty((layout.widths.max(initial=0), len(block)))
    yield np.ones((1, len(block)))
    for term in np.flatnonzero(layout.widths).tolist():
        block.fill(buffer[: layout.widths[term]], [term])
        yield buffer[: layout.widths[term]]
    yield block.target()[None]


def _moments(sparse: SparseColumns, block: Block) -> list[Floats | list[Matrix]]:
    """X W Z', Z W Z', and Z Z' if that differs."""
    weights = block.weights
    sums = [sparse.sums(block, x, weights) for x in _columns(block)]
    counts = [] if weights is None else sparse.products(block, None)
    return [np.concatenate(sums), sparse.products(block, weights), counts]


def _residuals(sparse: SparseColumns, gamma: Floats, block: Block) -> Floats:
    x = np.empty((len(gamma), len(block)))
    x[0], x[-1] = 1.0, block.target()
    block.fill(x[1:-1], range(len(block.design.layout.terms)))
    return sparse.subtract(block, x, gamma)


def _misses(sparse: SparseColumns, gamma: Floats, block: Block) -> Floats:
    return sparse.sums(block, _residuals(sparse, gamma, block), block.weights)


def _whitened(sparse: SparseColumns, gamma: Floats, units: Floats, block: Block) -> Floats:
    x = _residuals(sparse, gamma, block)
    x /= units
    if block.weights is not None:
        x *= np.sqrt(block.weights)
    return x


def _gram(sparse: SparseColumns, gamma: Floats, units: Floats, block: Block) -> Floats:
    x = _whitened(sparse, gamma, units, block)
    return x @ x.T


def _triangle(sparse: SparseColumns, gamma: Floats, units: Floats, block: Block) -> Floats:
    return triangular_factor(_whitened(sparse, gamma, units, block).T)
