"""The GLM and its fits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from stepwise.arrays import Floats, Ints, squares
from stepwise.data.rows import Rows
from stepwise.errors import StepwiseError
from stepwise.families.family import Family
from stepwise.models.estimates import Estimates, Factored
from stepwise.models.glm.curvature import curvature, derivatives, reach
from stepwise.models.glm.diagnostics import diagnose, overdispersion
from stepwise.models.glm.fit import FamilyFit
from stepwise.models.glm.irls import IRLS, Preconditioner, Start, run_together
from stepwise.models.glm.predictor import GLMPredictor, MeanDeviance
from stepwise.models.glm.sums import OfResponse, deviances, first_guess, fit_sums
from stepwise.models.iterative import Bounded, IterativeFit, IterativeModel, Job
from stepwise.models.kind import Kind
from stepwise.models.moves import Moves, Statistics, Terms
from stepwise.models.newton import Optimum, solve, solve_scaled
from stepwise.models.ols.model import LeastSquaresFit
from stepwise.models.one_step import SLACK, Curvature, Entering, Neighbours, OneStep, Probe
from stepwise.models.predictor import Scorer
from stepwise.models.separation import Separation, find_separation
from stepwise.models.summary import Finding, Summary
from stepwise.models.tails import Tested

MAX_INFLATION = 1e6  # past this VIF, IRLS works on orthonormal columns

Warm = Sequence[tuple[GLMPredictor, float]]  # starts, each with the most loss that it may have


class GLMFit(FamilyFit, IterativeFit):
    model: "GLM"
    is_written_out = True  # whether its columns are few enough to hold as a matrix

    def __init__(
        self, model: "GLM", linear: LeastSquaresFit, stats: Statistics, optimum: Optimum, irls: IRLS
    ) -> None:
        IterativeFit.__init__(self, model, linear, stats, optimum)
        self.irls, self.perfect = irls, stats.deviance <= model.resolution

    @cached_property
    def predictor(self) -> GLMPredictor:
        return self.irls.predictor(self.optimum.point)

    @property
    def null_deviance(self) -> float:
        return self.model.intercept_only(self.predictor.family.fixed())[1]

    @cached_property
    def overdispersion(self) -> float:
        return overdispersion(self)

    @cached_property
    def unscaled(self) -> Factored:
        information = self.model.rows.sum(partial(self.irls.fisher_information, self.optimum.point))
        return Factored(
            self.irls.preconditioner.beta(Factored.from_information(information).factor)
        )

    @cached_property
    def separation(self) -> Separation:
        if not self.irls.is_unbounded:  # the edge of the range is then a finite way off
            return Separation()
        step = self.irls.predictor(self.optimum.last_step).beta
        columns = self.predictor.columns
        return find_separation(self, step, columns, self.finite_estimates, 1, self.inflation)

    @cached_property
    def estimates(self) -> Estimates:
        return replace(self.finite_estimates(), infinite=self.separation.infinite)

    def findings(self) -> list[Finding]:
        return diagnose(self)

    def summary(self) -> Summary:
        family = self.predictor.family
        figures = [f"deviance {self.stats.deviance:,.2f} on {self.df_resid:,} df"]
        figures += [f"dispersion {self.dispersion:.4g}"] * family.has_scale
        facts = dict(family.figures)
        if family.has_series and family.has_likelihood:
            facts["ml_dispersion"] = self.model.maximised(self.stats.deviance)[1]
        figures += [f"{name.replace('ml_', 'ML ')} {value:.4g}" for name, value in facts.items()]
        return Summary("Generalized Linear Model Regression Results", figures, facts)

    def external(self) -> object:
        from stepwise.models.glm.to_statsmodels import generalised

        return generalised(self)


class GLMCandidates(Bounded):
    fit: GLMFit

    def held_out(self, scorer: Scorer) -> Floats:
        current = self.fit.predictor
        neighbours = Neighbours(current.columns, len(self.terms))
        for move, fit in enumerate(self.fits()):
            assert isinstance(fit, GLMFit)
            neighbours.put(move, fit.predictor.columns, fit.predictor.beta)
        return scorer.of_neighbours(neighbours, current.family)


class GLM(IterativeModel[GLMFit]):
    fit_class = GLMFit

    def __init__(self, kind: Kind, family: Family, rows: Rows, lazy: bool = False) -> None:
        super().__init__(kind, rows, lazy)
        self.family, self.extra_parameters = family, int(family.has_free_theta)
        self.is_convex = family.is_convex
        self._nulls: dict[Family, tuple[GLMPredictor, float]] = {}

    def fit(self, terms: Terms, grows: bool = True) -> GLMFit:
        return self.fit_all([(self.linear.fit(terms, grows), ())])[0]

    def refit(self, parent: GLMFit, jobs: list[Job]) -> list[GLMFit]:
        return self.fit_all([(job.linear, self.warm(parent, job)) for job in jobs])

    def candidates(self, fit: GLMFit, moves: Moves) -> GLMCandidates:
        return GLMCandidates(fit, moves)

    def can_step(self, fit: GLMFit) -> bool:
        return not fit.irls.preconditioner.rotates

    def one_step(self, fit: GLMFit, moves: Moves, df: Ints, expected: bool = False) -> OneStep:
        current, layout = fit.predictor, self.layout
        entering = Entering(
            layout.columns(moves.additions.tolist()), layout.widths[moves.additions]
        )
        wanted = entering.parameters, entering.blocks, self.settled(fit), expected
        sums = Curvature(*self.rows.sum(partial(curvature, current, *wanted)))
        owners, units = layout.owners[current.columns], self.linear.reduced.norms[current.columns]
        leaving = [np.flatnonzero(owners == term) for term in moves.removals.tolist()]
        return OneStep(current.columns, current.beta, units, sums, leaving, entering, df)

    def least_change(self, fit: GLMFit, one_step: OneStep) -> Floats:
        if not self.has_dual_bound:
            return super().least_change(fit, one_step)
        measure = partial(reach, fit.predictor, one_step.steps, self.settled(fit))
        return one_step.dual_bound(self.rows.sum(measure, np.maximum), fit.stats.deviance)

    def probe(self, parent: GLMFit, job: Job) -> Probe | None:
        if not (self.has_dual_bound and parent.is_written_out):
            return None
        current, columns, settled = parent.predictor, job.linear.qr.columns, self.settled(parent)
        change = job.change(columns)
        start = GLMPredictor(columns, current.on(columns) + change, current.family)
        deviance, score, information = self.rows.sum(partial(derivatives, start, settled))
        step = solve_scaled(information, score, self.linear.reduced.norms[columns])
        measure = partial(reach, start, Neighbours.one(columns, step), settled)
        u = self.rows.sum(measure, np.maximum)
        return Probe(deviance * (1 - SLACK), step @ score, u, (columns, change + step))

    def score_test(self, fit: GLMFit, additions: Ints) -> Tested:
        moves = Moves(additions=additions)
        df = self.ranks(fit, moves) - fit.stats.rank
        return Tested.of(self.one_step(fit, moves, df, True).statistics / fit.dispersion, df)

    @property
    def null(self) -> GLMPredictor:
        return self.intercept_only(self.family)[0]

    @property
    def null_deviance(self) -> float:
        return self.intercept_only(self.null.family.fixed())[1]

    @property
    def advice(self) -> str:
        return self.family.other_link

    def max_rank(self, spare_rows: int) -> float:
        """The saturated model of a table of counts is where R's users start. Its AIC is sound."""
        layout, family = self.layout, self.family
        is_table = len(layout.factors) == len(layout.variables)
        is_table &= (
            self.rows.design.response.classes is None
            and self.rows.n >= layout.size - 1 + layout.intercept
        )
        return (
            self.rows.n
            - spare_rows
            + (is_table and not (family.has_scale or family.has_free_theta))
        )

    def scorer(self, test: Rows) -> Scorer:
        return MeanDeviance(test, self.null)

    @cached_property
    def resolution(self) -> float:
        """The least deviance that convergence can tell from zero."""
        return 1e-12 * self.null_loss + 1e-8 * self.family.fixed_scale

    def intercept_only(self, family: Family) -> tuple[GLMPredictor, float]:
        """The null model, and its loss."""
        if family not in self._nulls:
            irls = IRLS(family, Preconditioner(np.array([0]), np.ones(1)), self.rows.n, 1e-300)
            starts = ((irls.point(guess, family), np.inf) for guess in self._intercepts())
            (optimum,) = run_together(self.rows, [(irls, starts)])
            if not np.isfinite(optimum.loss):
                raise StepwiseError(
                    f"Even the intercept alone did not converge in {self.kind.title}: "
                    f"{self.advice}."
                )
            self._nulls[family] = irls.predictor(optimum.point), optimum.loss
        return self._nulls[family]

    @property
    def null_loss(self) -> float:
        return self.intercept_only(self.family)[1]

    @property
    def is_canonical(self) -> bool:
        return self.family.is_canonical

    @cached_property
    def has_dual_bound(self) -> bool:
        return self.family.reach(np.zeros(1)) is not None

    def settled(self, fit: GLMFit) -> float:
        """Rows that separation has fitted perfectly drop out of the bound, at next to no cost."""
        return 1e-8 * fit.stats.deviance / self.rows.n if self.has_dual_bound else 0.0

    @cached_property
    def constant(self) -> float:
        """-2 log-likelihood less the deviance, where the scale is fixed."""
        return self.rows.sum(partial(fit_sums, [self.null], [1.0]))[0][1] - self.null_loss

    def fit_all(self, jobs: list[tuple[LeastSquaresFit, Warm]]) -> list[GLMFit]:
        solvers = [self.irls(linear) for linear, _ in jobs]
        starts = [self.starts(irls, *job) for irls, job in zip(solvers, jobs, strict=True)]
        optima = run_together(self.rows, list(zip(solvers, starts, strict=True)))
        sums = self._sums(solvers, optima)
        return [
            self.fit_class(
                self, linear, Statistics(len(linear.terms), linear.stats.rank, *own), optimum, irls
            )
            for (linear, _), own, optimum, irls in zip(jobs, sums, optima, solvers, strict=True)
        ]

    def irls(self, linear: LeastSquaresFit) -> IRLS:
        qr = linear.qr
        norms = self.linear.reduced.norms[qr.columns]
        is_ill = squares(qr.inverse.T).max(initial=0) > MAX_INFLATION
        preconditioner = Preconditioner(qr.columns, qr.inverse / norms if is_ill else 1 / norms)
        return IRLS(self.family, preconditioner, self.rows.n, 1e-8 * self.null_loss / self.rows.n)

    def _sums(self, solvers: list[IRLS], optima: list[Optimum]) -> list[tuple[float, float, float]]:
        """Each fit's deviance, -2 log-likelihood and Pearson statistic."""
        if not self.family.has_scale and not self.family.has_free_theta:
            return [(max(o.loss, 0.0), o.loss + self.constant, np.nan) for o in optima]
        floor = self.resolution  # perfect fits must tie, or rounding would choose among them
        predictors = [irls.predictor(o.point) for irls, o in zip(solvers, optima, strict=True)]
        if self.family.has_free_theta:  # its loss is the likelihood already
            found = self.rows.sum(partial(deviances, predictors))
            return [(max(d, floor), o.loss, np.nan) for d, o in zip(found, optima, strict=True)]
        scales = [max(optimum.loss, floor) / self.rows.n for optimum in optima]
        sums = self.rows.sum(partial(fit_sums, predictors, scales))
        sums = [(max(deviance, floor), minus2ll, max(x2, floor)) for deviance, minus2ll, x2 in sums]
        if self.family.has_series and self.family.has_likelihood:
            return [(d, self.maximised(d)[0] if np.isfinite(d) else d, x2) for d, _, x2 in sums]
        return sums

    def maximised(self, deviance: float) -> tuple[float, float]:
        """-2 log-likelihood and the dispersion, for a family whose likelihood is a series."""
        return self.family.maximised(
            deviance, self.rows.n, lambda f: self.rows.total(OfResponse(f))
        )

    def warm(self, parent: GLMFit, job: Job) -> Warm:
        current, warm = parent.predictor, []
        if job.step is not None:
            columns, change = job.step
            beta = change + current.on(columns)
            ceiling = parent.optimum.loss if job.is_addition else self.null_loss
            warm.append((GLMPredictor(columns, beta, current.family), ceiling))
        return [*warm, (current, np.inf)] if job.is_addition else warm

    def _intercepts(self) -> Iterator[Floats]:
        """Starts for the null model. The last keeps every predictor at or above the mean's."""
        mean, offset, weight = self.rows.sum(partial(first_guess, self.family))
        typical = self.family.link.linkfun(np.array([mean / weight]))
        yield typical - offset / weight
        yield np.array([self.linear.mean])
        yield typical - self.rows.sum(lambda block: np.min(block.offset), min)

    def starts(self, irls: IRLS, linear: LeastSquaresFit, warm: Warm) -> Iterator[Start]:
        """Warm starts, least squares on the transformed response, a flat predictor, R's."""
        qr = linear.qr
        reduced, is_ill = self.linear.reduced, irls.preconditioner.rotates
        for near, ceiling in () if is_ill else warm:
            yield irls.point(near.on(qr.columns) * reduced.norms[qr.columns], near.family), ceiling
        family = (warm[0][0] if warm else self.null).family
        yield irls.point(qr.fitted if is_ill else qr.beta, family), self.null_loss
        yield irls.point(self.flat(linear, irls), self.null.family), np.inf
        # Only this one can put the means on both sides of the inverse link's pole.
        yield irls.point(solve(*self.rows.sum(irls.first_step)), self.null.family), np.inf

    def flat(self, linear: LeastSquaresFit, irls: IRLS) -> Floats:
        """The coordinates nearest to the null model."""
        qr, reduced = linear.qr, self.linear.reduced
        flat = qr.inverse @ (reduced.store(qr.columns) @ reduced.ones) * self.null.beta[0]
        return flat if irls.preconditioner.rotates else flat @ qr.inverse
