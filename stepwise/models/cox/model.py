"""The Cox model on some rows: its derivatives, and the bound that spares most refits."""

from functools import cached_property

import numpy as np

from stepwise.arrays import Floats, Ints, squares
from stepwise.data.blocks import Block
from stepwise.data.reduction import reduce_columns
from stepwise.data.rows import Rows
from stepwise.models.cox.baseline import Baseline
from stepwise.models.cox.fit import CoxFit
from stepwise.models.cox.partial_likelihood import PartialLikelihood, chunks
from stepwise.models.cox.predictor import Cohort, CoxPredictor, PartialLikelihoodScorer
from stepwise.models.kind import Kind
from stepwise.models.likelihood import LikelihoodFit, LikelihoodModel
from stepwise.models.newton import Derivatives
from stepwise.models.ols.model import LeastSquares
from stepwise.models.ols.qr import ReducedDesign, refuse_too_large
from stepwise.models.one_step import Curvature, Entering, Neighbours
from stepwise.models.predictor import Scorer, total_weight


class Cox(LikelihoodModel):
    """`x` holds every column on the rows at risk, in their order, centred within strata."""

    fit_class = CoxFit
    has_intercept = False
    is_convex = has_dual_bound = True
    slack = 1e-10  # it leaves no row out of the bound

    def __init__(self, kind: Kind, rows: Rows, efron: bool) -> None:
        self.efron = efron
        self.block, self.sets = block, sets = Cohort.of(rows.whole("A Cox model"), efron)
        layout = rows.design.layout
        refuse_too_large(layout, layout.size, len(sets.order))
        self.x = np.ones((layout.size, len(sets.order)))
        ordered = rows.take(sets.order).whole("A Cox model")
        ordered.fill(self.x[1:], range(len(layout.terms)))
        self._root = np.ones(1) if sets.weights is None else np.sqrt(sets.weights)
        self._lengths = np.sqrt([squares(column * self._root) for column in self.x])
        sets.centre(self.x[1:])
        self.offset = np.zeros(len(sets.order)) + ordered.offset
        sets.centre(self.offset[None])
        self.saturated = sets.saturated
        self._taken = np.zeros(0, int), self.x[:0]
        self._ordering: int | None = None  # the term that last drove a fit off the scale
        super().__init__(kind, rows)

    def least_squares(self, lazy: bool) -> LeastSquares:
        factor = reduce_columns(self.x if self.sets.weights is None else self.x * self._root)
        lengths = self._lengths
        if not self.sets.n_events:  # as a resample may be: every column is then aliased
            factor, lengths = np.eye(len(factor), 1), np.ones(len(factor))
        # Only the ranks matter, so the target is a direction that no column can reach.
        leading = np.hstack([factor, np.zeros((len(factor), 1))])
        target = np.append(np.zeros(factor.shape[1]), 1.0)
        reduced = ReducedDesign(self.layout, leading, target, lengths=lengths)
        return LeastSquares(self.kind, self.rows, reduced=reduced)

    @property
    def sample_size(self) -> float:
        return max(self.sets.n_events, 1)

    @property
    def advice(self) -> str:
        if self._ordering is None:
            return super().advice
        term = self.layout.labels[self._ordering]
        return f"{term} puts the events in order, so it probably holds the time; leave it out"

    @cached_property
    def _means(self) -> Floats:
        return self.rows.sum(_column_totals) / self.rows.total(total_weight)

    def take(self, columns: Ints) -> Floats:
        """Every step of a fit asks for the same columns, so the last are kept."""
        if not np.array_equal(columns, self._taken[0]):
            self._taken = columns, self.x[columns]
        return self._taken[1]

    def likelihood(self, columns: Ints, point: Floats) -> PartialLikelihood:
        return PartialLikelihood(self.sets, point @ self.take(columns) + self.offset)

    def derivatives(self, columns: Ints, point: Floats, wants_information: bool) -> Derivatives:
        here, x = self.likelihood(columns, point), self.take(columns)
        if here.is_off_scale:  # a score of NaN ends a fit that could only crawl
            self._ordering = self.layout.owners[columns[np.abs(point * x.std(1)).argmax()]]
            return Derivatives(-2 * here.loglik, point * np.nan, np.eye(len(x)))
        information = here.information(x) if wants_information else None
        return Derivatives(-2 * here.loglik, x @ here.martingale_residuals, information)

    def curvature(self, fit: LikelihoodFit, columns: Ints, entering: Entering) -> Curvature:
        here, x = self.likelihood(fit.columns, fit.optimum.point), self.take(fit.columns)
        z, root = self.x[columns], np.sqrt(np.maximum(here.expected, 0))
        score, means_x, means_z = z @ here.martingale_residuals, *map(here.weighted_means, (x, z))
        x = x * root
        z *= root
        return Curvature(
            x @ x.T - means_x @ means_x.T,
            z @ x.T - means_z @ means_x.T,
            score,
            squares(z) - squares(means_z),
            [z[part] @ z[part].T - means_z[part] @ means_z[part].T for part in entering.blocks],
        )

    def reach(self, columns: Ints, point: Floats, steps: Neighbours) -> Floats:
        """A step s scales a row's share of a risk set by 1 + s - (the set's mean of s), which is
        at least 1 less the range of s."""
        n_moves = len(steps.shared)
        low, high = np.zeros(n_moves), np.zeros(n_moves)
        for rows in chunks(self.x.shape[1], n_moves):
            moved = steps.predict(lambda parameters: self.x[parameters - 1, rows])  # noqa: B023
            low, high = np.minimum(low, moved.min(axis=1)), np.maximum(high, moved.max(axis=1))
        return high - low

    def predictor(self, columns: Ints, point: Floats) -> CoxPredictor:
        block, sets = self.block, self.sets
        eta = block.linear(columns, point) + block.offset
        mean = np.average(eta, weights=block.weights)
        centred = point @ self.take(columns) + self.offset
        shifts = eta[sets.order[sets.event_starts]] - mean - centred[sets.event_starts]
        baseline = Baseline.of(sets, PartialLikelihood(sets, centred).log_hazard - shifts)
        beta = np.append(-mean, point)
        null = self.null_deviance / (sets.informative_events or 1)
        return CoxPredictor(
            np.append(0, columns), beta, self._means[columns], baseline, self.efron, null
        )

    def scorer(self, test: Rows) -> Scorer:
        return PartialLikelihoodScorer(
            self.rows, Cohort(self.block, self.sets), test, self.null, self.efron
        )


def _column_totals(block: Block) -> Floats:
    layout = block.design.layout
    x = np.ones((layout.size, len(block)))
    block.fill(x[1:], range(len(layout.terms)))
    return x.sum(axis=1) if block.weights is None else x @ block.weights
