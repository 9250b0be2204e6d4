"""Any model with a smooth likelihood: give its `derivatives` and its `predictor`.

Parameters are laid out as in `Estimates`: the cutpoints, then each column's equations. They are
on the centred columns, in those columns' own units.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from stepwise.arrays import Floats, Ints
from stepwise.models.estimates import Estimates, Factored
from stepwise.models.iterative import PERFECT, IterativeFit, IterativeModel, Job
from stepwise.models.moves import Moves, Statistics, Terms
from stepwise.models.newton import Derivatives, Newton, Optimum, solve_scaled
from stepwise.models.ols.model import LeastSquaresFit
from stepwise.models.one_step import SLACK, Curvature, Entering, Neighbours, OneStep, Probe
from stepwise.models.predictor import Predictor, align
from stepwise.models.separation import Separation, find_separation


class LikelihoodFit(IterativeFit):
    model: "LikelihoodModel"

    @cached_property
    def columns(self) -> Ints:
        return self.model.columns_of(self.linear)

    @cached_property
    def predictor(self) -> Predictor:
        return self.model.predictor(self.columns, self.optimum.point)

    @cached_property
    def information(self) -> Floats:
        information = self.model.derivatives(self.columns, self.optimum.point, True).information
        assert information is not None
        return information

    @cached_property
    def separation(self) -> Separation:
        step, width = self.optimum.last_step, len(self.model.equations)
        inflation = align(self.inflation, self.linear.qr.columns, self.columns)
        return find_separation(self, step, self.columns, self.finite_estimates, width, inflation)

    @cached_property
    def estimates(self) -> Estimates:
        return replace(self.finite_estimates(), infinite=self.separation.infinite)

    def finite_estimates(self) -> Estimates:
        """As they stand, whether or not some run to infinity."""
        model = self.model
        return Estimates(
            model.layout,
            self.terms,
            self.columns,
            self.optimum.point,
            Factored.from_information(self.information),
            has_intercept=model.has_intercept,
            cutpoints=model.cutpoints,
            equations=model.equations,
        )


class LikelihoodModel(IterativeModel[LikelihoodFit]):
    fit_class = LikelihoodFit  # subclass it for `estfun`, findings and a statsmodels result
    has_intercept = True  # false where cutpoints or a baseline hazard stand in for column 0
    cutpoints: tuple[str, ...] = ()
    equations: tuple[str, ...] = ("",)
    saturated = 0.0  # the loss of the saturated model, from which the deviance is measured
    has_dual_bound = False  # if true, give `reach`
    slack = SLACK

    def derivatives(self, columns: Ints, point: Floats, wants_information: bool) -> Derivatives:
        """With -2 log-likelihood as the loss."""
        raise NotImplementedError

    def predictor(self, columns: Ints, point: Floats) -> Predictor:
        raise NotImplementedError

    def start(self, columns: Ints) -> Floats:
        return np.zeros(len(self.cutpoints) + len(columns) * len(self.equations))

    def curvature(self, fit: LikelihoodFit, columns: Ints, entering: Entering) -> Curvature:
        """For the entering `columns`. The default forms their whole information matrix."""
        k = len(fit.optimum.point)
        point = np.append(fit.optimum.point, np.zeros(len(entering.parameters)))
        _, score, information = self.derivatives(np.append(fit.columns, columns), point, True)
        assert information is not None
        own = information[k:, k:]
        blocks = [own[part, part] for part in entering.blocks]
        return Curvature(
            information[:k, :k], information[k:, :k], score[k:], own.diagonal(), blocks
        )

    def reach(self, columns: Ints, point: Floats, steps: Neighbours) -> Floats:
        """(moves,) the u of the dual bound, for steps from this point."""
        raise NotImplementedError

    def columns_of(self, linear: LeastSquaresFit) -> Ints:
        columns = linear.qr.columns
        return columns if self.has_intercept else columns[columns > 0]

    def parameters(self, columns: Ints) -> Ints:
        """A number above zero for each parameter, which is the same in every fit."""
        first, width = len(self.cutpoints), len(self.equations)
        by_column = first + width * columns[:, None] + np.arange(width)
        return 1 + np.append(np.arange(first), by_column)

    def units(self, columns: Ints) -> Floats:
        """(parameters,) how far a change of one in each moves the linear predictor."""
        reduced = self.linear.reduced
        sizes = (reduced.norms[columns] / reduced.weight**0.5).repeat(len(self.equations))
        return np.append(np.ones(len(self.cutpoints)), sizes)

    def rank_from(self, linear_rank: Ints) -> Ints:
        n_columns = linear_rank - (self.layout.intercept and not self.has_intercept)
        return len(self.cutpoints) + len(self.equations) * n_columns

    def n_parameters(self, terms: Iterable[int]) -> int:
        return int(self.rank_from(np.array(super().n_parameters(terms))))

    def max_rank(self, spare_rows: int) -> float:
        return float(self.rank_from(np.array(self.rows.n - spare_rows)))

    def fit(self, terms: Terms, grows: bool = True) -> LikelihoodFit:
        return self._maximise(self.linear.fit(terms, grows), [])

    def refit(self, parent: LikelihoodFit, jobs: list[Job]) -> list[LikelihoodFit]:
        known, fits = self.parameters(parent.columns), []
        for job in jobs:
            wanted = self.parameters(self.columns_of(job.linear))
            here = align(parent.optimum.point, known, wanted)
            ahead = [] if job.step is None else [here + job.change(wanted)]
            ceiling = (
                parent.optimum.loss if job.is_addition else self.null_deviance + self.saturated
            )
            fits.append(self._maximise(job.linear, [*ahead, here], ceiling + 1e-9 * abs(ceiling)))
        return fits

    def one_step(self, fit: LikelihoodFit, moves: Moves, df: Ints) -> OneStep:
        first, width = len(self.cutpoints), len(self.equations)
        columns = self.layout.columns(moves.additions.tolist())
        widths = self.layout.widths[moves.additions] * width
        entering = Entering(self.parameters(columns)[first:], widths)
        owners = self.layout.owners[fit.columns].repeat(width)
        leaving = [first + np.flatnonzero(owners == term) for term in moves.removals.tolist()]
        current = self.parameters(fit.columns), fit.optimum.point, self.units(fit.columns)
        return OneStep(*current, self.curvature(fit, columns, entering), leaving, entering, df)

    def least_change(self, fit: LikelihoodFit, one_step: OneStep) -> Floats:
        if not self.has_dual_bound:
            return super().least_change(fit, one_step)
        reach = self.reach(fit.columns, fit.optimum.point, one_step.steps)
        return one_step.dual_bound(reach, fit.stats.deviance, self.slack)

    def probe(self, parent: LikelihoodFit, job: Job) -> Probe | None:
        if not self.has_dual_bound:
            return None
        columns = self.columns_of(job.linear)
        wanted = self.parameters(columns)
        change = job.change(wanted)
        start = align(parent.optimum.point, self.parameters(parent.columns), wanted) + change
        loss, score, information = self.derivatives(columns, start, True)
        if information is None or not np.isfinite(loss):  # the step led to an impossible point
            return None
        step = solve_scaled(information, score, self.units(columns))
        reach = self.reach(columns, start, Neighbours.one(wanted, step))
        deviance = (loss - self.saturated) * (1 - self.slack)
        return Probe(deviance, float(step @ score), reach, (wanted, change + step))

    def _maximise(
        self, linear: LeastSquaresFit, warm: list[Floats], ceiling: float = np.inf
    ) -> LikelihoodFit:
        """From the first warm start whose loss is within the ceiling, or else from a cold one."""
        columns = self.columns_of(linear)
        newton = _Scaled(self.rows.n, self.units(columns))
        measure = partial(self.derivatives, columns)
        optimum: Optimum | None = None
        for start in warm:
            if (optimum := newton.minimise(start, measure, ceiling)).converged:
                break
        if optimum is None or not optimum.converged:
            optimum = newton.minimise(self.start(columns), measure)
        # Perfect fits must tie, or the error of convergence would choose among them.
        perfect = optimum.loss - self.saturated < PERFECT
        loss = self.saturated if perfect else optimum.loss
        stats = Statistics(len(linear.terms), len(optimum.point), loss - self.saturated, loss)
        fit = self.fit_class(self, linear, stats, optimum)
        fit.perfect = perfect
        return fit


class _Scaled(Newton):
    def __init__(self, n_rows: int, units: Floats) -> None:
        super().__init__(n_rows)
        self.units = units

    def direction(self, point: Floats, score: Floats, information: Floats) -> tuple[Floats, float]:
        step = solve_scaled(information, score, self.units)
        return step, float(step @ score)
