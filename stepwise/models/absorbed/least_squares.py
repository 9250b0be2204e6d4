"""Least squares with absorbed effects, or with terms of many levels."""

# A model is only ever handed its own fits, so its methods may ask for their narrower types.
# mypy: disable-error-code="override"

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from stepwise.arrays import Floats, Ints, Mask
from stepwise.data.blocks import Block
from stepwise.data.new_rows import Aliases
from stepwise.data.rows import Rows
from stepwise.errors import StepwiseError
from stepwise.families.distributions import GAUSSIAN
from stepwise.models.absorbed import aliasing
from stepwise.models.absorbed.choice import absorbed_groupings, wide_terms
from stepwise.models.absorbed.columns import SparseColumns
from stepwise.models.absorbed.covariance import Partitioned
from stepwise.models.absorbed.fit import AbsorbedFit
from stepwise.models.absorbed.groups import nested_levels
from stepwise.models.absorbed.inflation import AbsorbedCollinearity
from stepwise.models.absorbed.sizing import BUDGET, block_rows, level_cells, refuse_too_many_levels
from stepwise.models.absorbed.unseen import fill_unseen
from stepwise.models.absorbed.within import Within
from stepwise.models.base import ByRow, Fit, Model
from stepwise.models.glm.predictor import GLMPredictor
from stepwise.models.kind import Kind
from stepwise.models.moves import Candidates, Moves, Statistics, Terms
from stepwise.models.ols.model import LeastSquares, LeastSquaresFit
from stepwise.models.predictor import Scorer
from stepwise.models.subsets import Subsets
from stepwise.models.summary import Finding, Summary


class AbsorbedLeastSquaresFit(AbsorbedFit, LeastSquaresFit):
    """`inner` is the fit of the narrow columns, and `qr` numbers them as its layout does."""

    model: "AbsorbedLeastSquares"

    def __init__(self, model: "AbsorbedLeastSquares", inner: LeastSquaresFit) -> None:
        assert isinstance(inner.model, Within)
        self.inner, self.within, self.qr, self.perfect = inner, inner.model, inner.qr, inner.perfect
        stats = replace(inner.stats, rank=inner.stats.rank + self.within.sparse_rank)
        Fit.__init__(self, model, inner.terms, stats)

    @property
    def least_squares(self) -> "AbsorbedLeastSquaresFit":
        return self

    @property
    def coefficients(self) -> tuple[Floats, Floats]:
        """Those of the sparse columns, and those of `qr.columns`."""
        columns, within = self.qr.columns, self.within
        beta, centre = (
            self.qr.beta / within.reduced.norms[columns],
            within.rows.design.target_centre,
        )
        levels = within.levels(columns, beta)
        if 0 in columns:
            return levels, beta + centre * (columns == 0)
        return levels + centre * within.gamma[0], beta

    @property
    def estimated(self) -> Ints:
        """The layout's columns that are not aliased: the narrow ones first."""
        own = self.within.sparse.columns[self.within.independent]
        return np.append(self.model.narrow[self.qr.columns], own[own >= 0])

    @cached_property
    def solution(self) -> GLMPredictor:
        levels, beta = self.coefficients
        return self.within.sparse.predictor(
            levels, self.model.narrow[self.qr.columns], beta, GAUSSIAN
        )

    @cached_property
    def predictor(self) -> GLMPredictor:
        return fill_unseen(self, self.solution, None)

    @cached_property
    def reordered(self) -> "AbsorbedLeastSquaresFit | None":
        within, sparse = self.within, self.within.sparse
        if sparse.terms:
            excluded = aliasing.later_columns(self) & (sparse.columns >= 0)
            if (excluded == within.independent)[sparse.n_absorbed :].any():
                within = Within(self.model.plain, sparse, excluded)
        if within is self.within and not len(self.qr.aliased):
            return None
        fit = AbsorbedLeastSquaresFit(self.model, within.fit(self.terms))
        fit.reordered = None
        return fit

    @cached_property
    def inverse(self) -> Partitioned:
        within, columns = self.within, self.qr.columns
        narrow = self.model.narrow[columns], within.gamma[columns], self.inner.unscaled.factor
        return Partitioned(within.sparse, within.products, within.floors, within.solver, *narrow)

    def shift(self, change: ByRow) -> Floats:
        inverse = self.ordered.inverse
        narrow, levels = inverse.solve(*self.model.rows.sum(partial(_products, inverse, change)))
        return np.append(narrow, levels[:, inverse.shown])

    def aliases(self) -> Aliases | None:
        return aliasing.aliases(self)

    def written_out(self) -> LeastSquaresFit:
        return LeastSquares(self.model.kind, self.model.rows, lazy=True).fit(self.terms)

    def findings(self) -> list[Finding]:
        return [*super().findings(), *self.absorbed_findings()]

    def summary(self) -> Summary:
        return self.with_absorbed(super().summary(), "R-squared")


class AbsorbedCandidates(Candidates):
    """A narrow term moves within the current sparse columns. A wide one changes them."""

    fit: AbsorbedLeastSquaresFit

    def __init__(self, fit: AbsorbedLeastSquaresFit, moves: Moves) -> None:
        model, terms = fit.model, moves.terms()
        wide = model.is_wide[terms]
        rank, rss = np.zeros(len(terms), int), np.zeros(len(terms))
        inner = fit.within.candidates(fit.inner, model.narrow_moves(moves)).stats
        rank[~wide], rss[~wide] = inner.rank + fit.within.sparse_rank, inner.deviance
        for move in np.flatnonzero(wide).tolist():
            stats = model.move(fit, terms.item(move)).stats
            # The same span by another route must not differ by rounding.
            rank[move] = stats.rank
            rss[move] = (fit.stats if stats.rank == fit.stats.rank else stats).deviance
        super().__init__(
            fit, moves, Statistics(moves.sizes(fit), rank, rss, model.minus2ll(rss), rss)
        )


class AbsorbedLeastSquares(LeastSquares):
    """The GLMs use it too, to settle which columns are aliased."""

    max_models, max_subset_terms = Model.max_models, Model.max_subset_terms
    with_last, ranks, leaders = Model.with_last, Model.ranks, Model.leaders

    def __init__(self, kind: Kind, rows: Rows) -> None:
        design, wide = rows.design, wide_terms(rows.design.layout)
        narrow = design.layout.without(wide)
        refuse_too_many_levels(design, narrow.size)
        self.cells = level_cells(design, narrow.size)
        size = block_rows(narrow.size, self.cells)
        narrow_rows = rows.under(design.with_layout(narrow)) if wide else rows
        self.plain = LeastSquares(kind, narrow_rows)
        self.plain.rows = narrow_rows.in_blocks(size)
        super().__init__(kind, rows.in_blocks(size), reduced=self.plain.reduced)
        self.groupings = absorbed_groupings(design)
        self.is_wide: Mask = np.isin(np.arange(len(narrow.terms)), wide)
        # The layout's number for each column of the narrow one.
        self.narrow = np.append(0, self.layout.columns(np.flatnonzero(~self.is_wide).tolist()))
        self._withins: dict[frozenset[int], Within] = {}
        self._room = min(BUDGET // self.cells, 4 * len(wide)) + 2

    def within(self, terms: Iterable[int]) -> Within:
        """For these terms' sparse columns. The most recently used are remembered."""
        wide = frozenset(term for term in terms if self.is_wide[term])
        if (within := self._withins.pop(wide, None)) is None:
            if len(self._withins) >= self._room:
                del self._withins[next(iter(self._withins))]
            sparse = SparseColumns(self.rows.design, self.groupings, wide, self.rows.n)
            within = Within(self.plain, sparse, None)
        self._withins[wide] = within
        return within

    def fit(self, terms: Terms, grows: bool = True) -> AbsorbedLeastSquaresFit:
        return AbsorbedLeastSquaresFit(self, self.within(terms).fit(terms))

    def move(self, fit: AbsorbedLeastSquaresFit, term: int) -> AbsorbedLeastSquaresFit:
        if self.is_wide[term]:
            return self.fit(fit.terms_after(term))
        return AbsorbedLeastSquaresFit(self, fit.within.move(fit.inner, term))

    def candidates(self, fit: AbsorbedLeastSquaresFit, moves: Moves) -> AbsorbedCandidates:
        return AbsorbedCandidates(fit, moves)

    def narrow_moves(self, moves: Moves) -> Moves:
        return Moves(*(terms[~self.is_wide[terms]] for terms in moves))

    def afresh(self, fit: Fit, terms: Terms) -> LeastSquaresFit:
        if self.groupings or self.is_wide[list(terms)].any():
            return self.fit(terms).ordered
        return self.plain.fit(terms)

    def n_parameters(self, terms: Iterable[int]) -> int:
        absorbed = self.within(()).sparse_rank if self.groupings else int(self.layout.intercept)
        if self.groupings and absorbed >= self.rows.n:
            raise StepwiseError(
                f"The absorbed effects fit all {self.rows.n:,} rows exactly, and leave nothing for "
                "any term to explain. Absorb coarser factors."
            )
        return absorbed + int(self.layout.widths[list(terms)].sum())

    def subsets(self, keep: Terms, price: float) -> Subsets:
        return Subsets(self, keep)

    def scorer(self, test: Rows) -> Scorer:
        return Scorer(test, self.null)

    def collinearity(self) -> AbsorbedCollinearity:
        return AbsorbedCollinearity(self)

    def spreads(self, columns: Ints) -> Floats:
        spreads, owners = np.zeros(self.layout.size), self.layout.owners[columns[columns > 0]]
        spreads[self.narrow] = self.plain.spreads(np.arange(len(self.narrow)))
        for term in np.unique(owners[self.is_wide[owners]]).tolist():
            sparse = SparseColumns(self.rows.design, [], [term], self.rows.n)
            first, second = self.rows.sum(partial(_moments, sparse)) / self.reduced.weight
            spreads[sparse.columns] = np.sqrt(np.maximum(second - first**2, 0))
        return spreads[columns]

    @cached_property
    def nested_levels(self) -> int:
        return nested_levels(self.rows)

    @property
    def explained_terms(self) -> list[int]:
        """The terms that add nothing to the absorbed effects."""
        if not self.groupings:
            return []
        empty, terms = self.fit(()), np.flatnonzero(self.layout.widths)
        return terms[self.ranks(empty, Moves(additions=terms)) == empty.stats.rank].tolist()


def _products(inverse: Partitioned, change: ByRow, block: Block) -> list[Floats]:
    values = block.weighted(change(block))[None]
    return [values @ block.x(inverse.columns).T, inverse.sparse.sums(block, values)]


def _moments(sparse: SparseColumns, block: Block) -> Floats:
    weights = block.weights_or_ones
    return np.array([sparse.sums(block, weights[None])[0], sparse.squares(block, weights)])
