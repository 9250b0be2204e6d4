"""A GLM fitted by Firth's penalised likelihood."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from functools import cached_property, partial

import numpy as np

from stepwise.arrays import Floats, Ints
from stepwise.data.blocks import Block
from stepwise.data.rows import Rows
from stepwise.families.family import Family
from stepwise.models.base import ByRow
from stepwise.models.estimates import Estimates
from stepwise.models.firth.penalty import Penalised
from stepwise.models.firth.profile import Profile
from stepwise.models.glm.diagnostics import describe_separation
from stepwise.models.glm.model import GLM, GLMFit, Warm
from stepwise.models.glm.predictor import GLMPredictor
from stepwise.models.kind import Kind
from stepwise.models.moves import Candidates, Moves, Refitted, Statistics, Terms
from stepwise.models.newton import Newton
from stepwise.models.ols.model import LeastSquaresFit
from stepwise.models.separation import Separation
from stepwise.models.summary import Finding, Summary
from stepwise.models.tails import Tested


@dataclass(frozen=True, kw_only=True)
class ProfiledEstimates(Estimates):
    """Intervals and p-values from the profile of the penalised likelihood, found when asked for.

    The standard errors are still those of the Fisher information. Each statistic is the signed
    root of the likelihood ratio, so it is read as a z.
    """

    fit: "FirthFit" = field(repr=False)

    def rows(self, level: float) -> Floats:
        values, errors = self.reported()
        combinations, (at, intercept) = np.eye(len(values)), self.uncentring
        combinations[at] = intercept
        root, *rest = self._profiled(combinations, level)
        return np.array([values, errors, np.sign(values) * root, *rest])

    def contrasts(self, combinations: Floats, level: float) -> Floats:
        _, pvalue, low, high = self._profiled(combinations, level)
        return np.array([combinations @ self.values, low, high, pvalue])

    def _profiled(self, combinations: Floats, level: float) -> Floats:
        from scipy.special import ndtr

        z = float(self.quantile(level))
        chi2, *limits = np.reshape([self.fit.profiled(each, z) for each in combinations], (-1, 3)).T
        return np.array([chi2**0.5, 2 * ndtr(-(chi2**0.5)), *limits])

    def wald_only(self) -> Estimates:
        return self.fit.finite_estimates()


class FirthFit(GLMFit):
    model: "FirthModel"
    separation = Separation()
    replaces: GLMFit | None = None  # the plain fit, whose estimates did not exist

    @cached_property
    def estimates(self) -> Estimates:
        plain = self.finite_estimates()
        return ProfiledEstimates(*(getattr(plain, each.name) for each in fields(plain)), fit=self)

    @cached_property
    def profile(self) -> Profile:
        measure = partial(Penalised(self.irls).derivatives, self.model.rows)
        return Profile(
            measure, self.optimum, self.model.flat(self.linear, self.irls), self.model.rows.n
        )

    def likelihood_ratio(self, combinations: Floats) -> float:
        """That (m, coefficients) combinations are zero, with this fit's penalty on both sides."""
        return self.profile.likelihood_ratio(self._in_coordinates(combinations))

    def profiled(self, combination: Floats, z: float) -> tuple[float, float, float]:
        """The likelihood ratio of one combination, and its limits. Its multiples share the work."""
        size = np.abs(combination).max(initial=0)
        if not size > 0:
            return np.nan, size, size
        if (key := (z, (combination / size).tobytes())) not in self._profiled:
            held = self._in_coordinates(combination / size)
            low, high = (self.profile.limit(held, end) for end in (-z, z))
            self._profiled[key] = self.profile.likelihood_ratio(held[None]), low, high
        chi2, low, high = self._profiled[key]
        return chi2, low * size, high * size

    def estfun(self) -> ByRow:
        return partial(_estfun, self.predictor, super().estfun(), self.hatvalues())

    def findings(self) -> list[Finding]:
        if self.replaces is None:
            return super().findings()
        text = (
            f"{describe_separation(self.replaces)}, so the plain estimates are infinite. Those "
            "shown have Firth's penalty, which keeps them finite."
        )
        return [Finding(text, True), *super().findings()]

    def summary(self) -> Summary:
        plain = super().summary()
        return plain._replace(
            title=f"{plain.title}, with Firth's penalty",
            facts={**plain.facts, "firth": True},
            method="The coefficients were estimated by Firth's penalised likelihood, with profile "
            "intervals and penalised likelihood-ratio tests.",
        )

    @cached_property
    def _profiled(self) -> dict[tuple[float, bytes], tuple[float, float, float]]:
        return {}

    def _in_coordinates(self, combinations: Floats) -> Floats:
        return combinations @ self.irls.preconditioner.beta(np.eye(self.stats.rank)).T


class FirthModel(GLM):
    """Criteria compare the plain likelihood at these estimates. The penalty itself would not do:
    it changes with the columns' units. Nested fits bound nothing, so every move is refitted."""

    def __init__(self, kind: Kind, family: Family, rows: Rows, lazy: bool = False) -> None:
        super().__init__(kind, family, rows, lazy)
        self._fits: dict[frozenset[int], FirthFit] = {}  # the latest, for the tests between them

    def fit_all(self, jobs: list[tuple[LeastSquaresFit, Warm]]) -> list[GLMFit]:
        """Always from a flat start: there may be several optima, and the path must not choose."""
        return [self.penalised(linear) for linear, _ in jobs]

    def penalised(self, linear: LeastSquaresFit) -> FirthFit:
        irls, newton = self.irls(linear), Newton(self.rows.n)
        newton.may_leap, newton.max_steps = False, 300
        measure = partial(Penalised(irls).derivatives, self.rows)
        optimum = newton.minimise(self.flat(linear, irls), measure)
        deviance = self.rows.sum(partial(irls.measure, optimum.point, False))[0]
        stats = Statistics(len(linear.terms), linear.stats.rank, deviance, deviance + self.constant)
        fit = self._fits[frozenset(linear.terms)] = FirthFit(self, linear, stats, optimum, irls)
        if len(self._fits) > 2 * len(self.layout.terms) + 2:
            del self._fits[next(iter(self._fits))]
        return fit

    def candidates(self, fit: GLMFit, moves: Moves) -> Candidates:  # type: ignore[override]
        return Refitted(fit, moves)

    def likelihood_ratio(
        self, before: Statistics, after: Statistics, pairs: Iterable[tuple[Terms, Terms]]
    ) -> Tested:
        tests = [self._test(*sorted(pair, key=len)) for pair in pairs]
        return Tested.of([chi2 for chi2, _ in tests], [df for _, df in tests])

    def _test(self, smaller: Terms, larger: Terms) -> tuple[float, int]:
        """Heinze and Schemper's (2002)."""
        fit = self._fits.get(frozenset(larger)) or self.penalised(self.linear.fit(larger))
        beyond = self._beyond(self.linear.fit(smaller).qr.columns, fit.linear)
        return fit.likelihood_ratio(beyond) if len(beyond) else np.nan, len(beyond)

    def _beyond(self, columns: Ints, linear: LeastSquaresFit) -> Floats:
        """Combinations of a fit's coefficients that are all zero just where it lies in the span of
        `columns`. Where some are aliased in it, that is more than leaving out the others."""
        qr, reduced = linear.qr, self.linear.reduced
        if np.isin(columns, qr.columns).all():
            return np.eye(len(qr.columns))[~np.isin(qr.columns, columns)]
        recipes = reduced.store(columns) @ qr.basis.T @ qr.inverse
        return np.linalg.svd(recipes)[2][len(columns) :] * reduced.norms[qr.columns]


def _estfun(predictor: GLMPredictor, plain: ByRow, hatvalues: ByRow, block: Block) -> Floats:
    """With each row's share of the penalty, so that the scores sum to zero."""
    pull = hatvalues(block) * predictor.family.weight_slope(predictor.eta(block)) / 2
    return plain(block) + block.x(predictor.columns) * pull
