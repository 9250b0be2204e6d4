"""GLMs with absorbed effects, or with terms of many levels."""

# A model is only ever handed its own fits, so its methods may ask for their narrower types.
# mypy: disable-error-code="override"

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import cast

import numpy as np

from stepwise.arrays import Floats, Ints
from stepwise.data.blocks import Block
from stepwise.data.rows import Rows
from stepwise.families.family import Family
from stepwise.models.absorbed.covariance import Partitioned
from stepwise.models.absorbed.fit import AbsorbedFit
from stepwise.models.absorbed.groups import pure_columns, without_perfect_groups
from stepwise.models.absorbed.irls import AbsorbedIRLS
from stepwise.models.absorbed.least_squares import AbsorbedLeastSquares, AbsorbedLeastSquaresFit
from stepwise.models.absorbed.sizing import BUDGET
from stepwise.models.absorbed.steps import AbsorbedOneStep
from stepwise.models.absorbed.unseen import fill_unseen
from stepwise.models.estimates import Factored
from stepwise.models.glm.irls import Start
from stepwise.models.glm.model import GLM, GLMFit, Warm
from stepwise.models.glm.predictor import GLMPredictor
from stepwise.models.iterative import Bounded, Job
from stepwise.models.kind import Kind
from stepwise.models.moves import Moves, Terms
from stepwise.models.ols.model import LeastSquaresFit
from stepwise.models.ols.vif import Collinearity
from stepwise.models.separation import RUNAWAY, Separation, find_separation
from stepwise.models.summary import Finding, Summary
from stepwise.models.tails import Tested

FAR = 28.0  # on the scale of a log or a logit, as good as infinite


class AbsorbedGLMFit(AbsorbedFit, GLMFit):
    model: "AbsorbedGLM"
    linear: AbsorbedLeastSquaresFit
    irls: AbsorbedIRLS
    is_written_out = False
    ahead: AbsorbedOneStep | None = None  # the latest look at its moves

    @property
    def least_squares(self) -> AbsorbedLeastSquaresFit:
        return self.linear

    @cached_property
    def solution(self) -> GLMPredictor:
        return self.irls.predictor(self.optimum.point)

    @cached_property
    def predictor(self) -> GLMPredictor:
        return fill_unseen(self.linear, self.solution, self.irls.predictor(self.optimum.last_step))

    @cached_property
    def reordered(self) -> "AbsorbedGLMFit | None":
        """A warm start can leave a value on an aliased column, so that takes a cold one."""
        linear = self.linear.ordered
        levels = linear.within.sparse.levels(self.solution)
        is_stray = ~linear.within.independent & (linear.within.sparse.columns >= 0) & (levels != 0)
        if linear is self.linear and not is_stray.any():
            return None
        fit = self.model.fit_all([(linear, ())])[0]
        fit.reordered = None
        return fit

    @cached_property
    def inverse(self) -> Partitioned:
        irls, own = self.irls, self.irls.preconditioner
        information = self.model.rows.sum(partial(irls.at, self.solution))[1]
        # A direction that separation has flattened must get a huge variance, and not drop out.
        information.products[0] *= 1 + 1e-13
        factor = own.beta(Factored.from_information(information.schur).factor)
        gamma, matrix = information.gamma, own.matrix
        gamma = gamma / matrix[:, None] if matrix.ndim == 1 else np.linalg.solve(matrix, gamma)
        gamma[irls.shifted] += irls.shift
        parts = information.products, irls.floors, information.solver, own.columns, gamma, factor
        return Partitioned(irls.sparse, *parts)

    @cached_property
    def separation(self) -> Separation:
        if self.ordered is not self:
            return self.ordered.separation
        if not self.irls.is_unbounded:
            return Separation()
        step, columns = self.irls.predictor(self.optimum.last_step), self.linear.estimated
        found = find_separation(self, step.on(columns), columns, self.finite_estimates)
        if not (found.n_rows and step.effects):
            return found
        return found._replace(n_rows=self.model.rows.sum(partial(_runaway_rows, step)))

    def written_out(self) -> GLMFit:
        return GLM(self.model.kind, self.model.family, self.model.rows, lazy=True).fit(self.terms)

    def findings(self) -> list[Finding]:
        return [*super().findings(), *self.absorbed_findings()]

    def summary(self) -> Summary:
        return self.with_absorbed(super().summary(), "deviance explained")


class AbsorbedGLM(GLM):
    fit_class = AbsorbedGLMFit
    linear: AbsorbedLeastSquares

    def __init__(self, kind: Kind, family: Family, rows: Rows) -> None:
        # A fold can have perfect groups that the whole lacks.
        super().__init__(kind, family, without_perfect_groups(rows, family))
        self.rows = self.linear.rows
        # For a wide term and whether it entered: the fits before and after its latest move.
        self._moved: dict[tuple[int, bool], tuple[GLMPredictor, GLMPredictor]] = {}

    def least_squares(self, lazy: bool) -> AbsorbedLeastSquares:
        return AbsorbedLeastSquares(self.kind, self.rows)

    def irls(self, linear: AbsorbedLeastSquaresFit) -> AbsorbedIRLS:
        return AbsorbedIRLS(self.family, linear, 1e-8 * self.null_loss / self.rows.n)

    def candidates(self, fit: AbsorbedGLMFit, moves: Moves) -> Bounded:
        return Bounded(fit, moves)

    def fit_all(self, jobs: list[tuple[LeastSquaresFit, Warm]]) -> list[AbsorbedGLMFit]:
        """Fits that share a pass each hold sums for every level, so only Dask's do, and few."""
        size = 1 if self.rows.in_memory else BUDGET // (4 * self.linear.cells) + 1
        batches = (jobs[at : at + size] for at in range(0, len(jobs), size))
        fits = [fit for batch in batches for fit in GLM.fit_all(self, batch)]
        return cast(list[AbsorbedGLMFit], fits)

    def refit(self, parent: AbsorbedGLMFit, jobs: list[Job]) -> list[AbsorbedGLMFit]:
        fits = self.fit_all([(job.linear, self.warm(parent, job)) for job in jobs])
        for job, fit in zip(jobs, fits, strict=True):
            if self.linear.is_wide[term := _moving(parent, job)] and fit.converged:
                self._moved[term, job.is_addition] = parent.solution, fit.solution
        return fits

    def one_step(
        self, fit: AbsorbedGLMFit, moves: Moves, df: Ints, expected: bool = False
    ) -> AbsorbedOneStep:
        fit.ahead = AbsorbedOneStep(
            fit.linear, fit.solution, moves, df, self.settled(fit), expected
        )
        return fit.ahead

    def least_change(self, fit: AbsorbedGLMFit, one_step: AbsorbedOneStep) -> Floats:
        if not self.is_canonical:
            return np.full(len(one_step.statistics), np.nan)
        return one_step.dual_bound(one_step.reach(), fit.stats.deviance)

    def score_test(self, fit: AbsorbedGLMFit, additions: Ints) -> Tested:
        df = self.ranks(fit, Moves(additions=additions)) - fit.stats.rank
        statistics = self.one_step(fit, Moves(additions=additions), df, expected=True).statistics
        for move in np.flatnonzero(self.linear.is_wide[additions]).tolist():
            irls = self.irls(self.linear.move(fit.linear, additions.item(move)))
            score, information = self.rows.sum(partial(irls.at, fit.solution))
            statistics[move] = score @ information.solve(score)
        return Tested.of(statistics / fit.dispersion, df)

    def afresh(self, fit: AbsorbedGLMFit, terms: Terms) -> GLMFit:
        linear = self.linear.afresh(fit.linear, terms)
        if not isinstance(linear, AbsorbedLeastSquaresFit):
            rows = self.rows.under(linear.model.rows.design)
            return GLM(self.kind, self.family, rows, lazy=rows.in_memory).fit(terms)
        (cold,) = self.fit_all([(linear, ())])
        cold.reordered = None
        return cold if cold.converged else fit.ordered

    def n_parameters(self, terms: Iterable[int]) -> int:
        return self.linear.n_parameters(terms)

    def max_rank(self, spare_rows: int) -> float:
        return self.rows.n - spare_rows if self.linear.groupings else super().max_rank(spare_rows)

    def collinearity(self) -> Collinearity:
        return self.linear.collinearity()

    def warm(self, parent: AbsorbedGLMFit, job: Job) -> Warm:
        current, warm = parent.solution, []
        ceiling = parent.optimum.loss if job.is_addition else self.null_loss
        term = _moving(parent, job)
        if (last := self._moved.get((term, job.is_addition))) is not None:
            # A wide term will do much what it did from the previous model.
            warm.append((_combined(current, (-1, last[0]), (1, last[1])), ceiling))
        elif job.step is not None and parent.ahead is not None:
            warm.append((_combined(current, (1, parent.ahead.change(*job.step))), ceiling))
        is_near = job.is_addition and not self.linear.is_wide[term]
        return [*warm, (current, np.inf)] if is_near else warm

    def starts(
        self, irls: AbsorbedIRLS, linear: AbsorbedLeastSquaresFit, warm: Warm
    ) -> Iterator[Start]:
        """As for any GLM: warm, then by least squares, then flat."""
        within, qr, narrow = linear.within, linear.qr, self.linear.narrow
        for near, ceiling in warm:
            # A narrow column that the sparse ones have come to span hands them its part.
            handed = near.on(narrow[qr.aliased]) @ within.gamma[qr.aliased]
            own = irls.coordinates(within.sparse.levels(near) + handed, near.on(narrow[qr.columns]))
            yield irls.point(own, near.family), ceiling
        family = (warm[0][0] if warm else self.null).family
        levels, beta = linear.coefficients
        if self.is_canonical:  # Newton's method would take a step for each unit of the way
            levels += FAR * pure_columns(self.rows, within.sparse, family) * within.independent
        yield irls.point(irls.coordinates(levels, beta), family), self.null_loss
        ones = qr.basis @ within.reduced.ones @ qr.inverse / within.reduced.norms[qr.columns]
        flat = irls.coordinates(within.gamma[0] - ones @ within.gamma[qr.columns], ones)
        yield irls.point(flat * self.null.beta[0], self.null.family), np.inf


def _runaway_rows(step: GLMPredictor, block: Block) -> int:
    return int((np.abs(step.eta(block) - block.offset) > RUNAWAY).sum())


def _moving(parent: AbsorbedGLMFit, job: Job) -> int:
    (term,) = set(parent.terms).symmetric_difference(job.linear.terms)
    return term


def _combined(first: GLMPredictor, *others: tuple[float, GLMPredictor]) -> GLMPredictor:
    """The first plus multiples of the others."""
    columns = np.unique(np.concatenate([first.columns, *(other.columns for _, other in others)]))
    beta, effects = first.on(columns), first.effects
    for times, other in others:
        beta += times * other.on(columns)
        pairs = zip(effects, other.effects, strict=True)
        effects = tuple(a._replace(values=a.values + times * b.values) for a, b in pairs)
    return GLMPredictor(columns, beta, first.family, effects=effects)
