"""Coefficients with a covariance matrix: their table, their intervals and the Wald test."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pandas as pd

from stepwise.arrays import Floats, Ints, squares
from stepwise.data.layout import Layout
from stepwise.data.rows import Rows
from stepwise.models.tails import Tested

if TYPE_CHECKING:
    from stepwise.models.base import ByRow, Fit

COLUMNS = pd.Index(["estimate", "std_error", "statistic", "pvalue", "conf_low", "conf_high"])


class Vcov(Protocol):
    """The covariance matrix of k parameters. With thousands of levels it is never formed."""

    def std_errors(self) -> Floats:
        """(k,)"""

    def std_errors_of(self, combinations: Floats) -> Floats:
        """(m,) for (m, k) linear combinations."""

    def covariance_of(self, combinations: Floats) -> Floats:
        """(m, m)"""

    def wald(self, at: Ints, values: Floats) -> tuple[float, int]:
        """b' V⁻¹ b and its degrees of freedom, for the parameters `at` with the values b."""


class Meat(Protocol):
    """The middle of a sandwich, small-sample corrections included."""

    def __call__(self, scores: "ByRow", whitener: Floats | None = None) -> Floats:
        """(any, m) T, where T'T is the covariance of the sum of (m, rows) scores.

        A `whitener` multiplies the scores first, and makes their classical covariance I.
        """


def lengths(factor: Floats) -> Floats:
    """Of each column, even where their squares would overflow or vanish."""
    plain = np.sqrt(squares(factor.T))
    if plain.min(initial=1) > 1e-140 and plain.max(initial=1) < 1e140:
        return plain
    return np.hypot.reduce(factor, axis=0, initial=0.0)


@dataclass(frozen=True)
class Factored:
    """V = factor' factor, which keeps the digits that V itself would lose."""

    factor: Floats  # (any, k)

    @classmethod
    def from_information(cls, information: Floats) -> "Factored":
        units = np.sqrt(np.abs(information.diagonal())) + 1e-150
        strengths, axes = np.linalg.eigh(information / units / units[:, None])
        return cls(axes.T / units / np.sqrt(np.maximum(strengths, 1e-16))[:, None])

    @classmethod
    def from_covariance(cls, covariance: Floats) -> "Factored":
        units = np.sqrt(np.abs(covariance.diagonal())) + 1e-150
        strengths, axes = np.linalg.eigh(covariance / units / units[:, None])
        return cls(axes.T * units * np.sqrt(np.maximum(strengths, 0))[:, None])

    def std_errors(self) -> Floats:
        return lengths(self.factor)

    def std_errors_of(self, combinations: Floats) -> Floats:
        return lengths(self.factor @ combinations.T)

    def covariance_of(self, combinations: Floats) -> Floats:
        own = self.factor @ combinations.T
        return own.T @ own

    def wald(self, at: Ints, values: Floats) -> tuple[float, int]:
        own = self.factor[:, at]
        units = lengths(own) + 1e-300
        if len(at) <= 1:
            with np.errstate(over="ignore"):
                return float(((values / units) ** 2).sum()), len(at)
        _, spreads, axes = np.linalg.svd(own / units, full_matrices=False)
        clear = spreads > 1e-12
        z = axes[clear] @ (values / units) / spreads[clear]
        return float(z @ z), int(clear.sum())


@dataclass(frozen=True)
class Robust(Factored):
    """A sandwich, beside the classical covariance that it replaces."""

    classical: Factored

    def wald(self, at: Ints, values: Floats) -> tuple[float, int]:
        """With more parameters than clusters there is no inverse. The classical statistic over the
        mean design effect then stands in (Rao and Scott's first-order correction)."""
        own = self.classical.factor[:, at]
        if len(at) <= 1 or not (units := lengths(own)).all():
            return super().wald(at, values)
        _, spreads, axes = np.linalg.svd(own / units, full_matrices=False)
        whitener = axes.T / spreads.clip(min=1e-14) / units[:, None]
        robust = self.factor[:, at] @ whitener
        effects, axes = np.linalg.eigh(robust.T @ robust)
        if effects[0] <= 1e-10 * effects[-1]:
            effects[:] = effects.mean() + 1e-100
        return float(((values @ whitener @ axes) ** 2 / effects).sum()), len(at)


@dataclass(frozen=True)
class Estimates:
    """The parameters are the `cutpoints`, then for each of `columns` one for each equation.

    They are on the centred columns. A model with tests or intervals of its own subclasses this.
    """

    layout: Layout
    terms: tuple[int, ...]
    columns: Ints  # those that are not aliased, in any order; 0 is the intercept
    values: Floats
    vcov: Vcov
    df_resid: float | Floats = np.inf  # of t and F, perhaps by parameter; infinite for z and χ²
    scale: float = 1.0  # the dispersion, which `vcov` already holds
    has_intercept: bool = True  # false where cutpoints or a baseline hazard stand in for it
    cutpoints: tuple[str, ...] = ()  # each stands against the linear predictor: cutpoint - eta
    equations: tuple[str, ...] = ("",)
    infinite: tuple[int, ...] = ()  # the parameters whose estimates run to infinity

    @property
    def is_profiled(self) -> bool:
        """Whether its p-values are likelihood ratios."""
        return self.wald_only() is not self

    def wald_only(self) -> "Estimates":
        """Without any hold on the rows, which a profile of the likelihood needs."""
        return self

    def with_vcov(self, vcov: Vcov, df_resid: float | Floats) -> "Estimates":
        """Never a subclass: a model's own tests and intervals rest on its own covariance."""
        plain = Estimates(*(getattr(self, field.name) for field in fields(Estimates)))
        return replace(plain, vcov=vcov, df_resid=df_resid)

    @cached_property
    def owners(self) -> Ints:
        """(parameters,) each one's term, or -1."""
        by_column = self.layout.owners[self.columns].repeat(len(self.equations))
        return np.concatenate([np.full(len(self.cutpoints), -1), by_column])

    def parameters_of(self, terms: Iterable[int]) -> Ints:
        chosen = np.zeros(len(self.layout.terms) + 1, bool)  # the last stands for no term
        chosen[list(terms)] = True
        return chosen[self.owners].nonzero()[0]

    def widths(self, terms: Ints) -> Ints:
        """(terms,) how many parameters each has."""
        return np.bincount(self.owners + 1, minlength=len(self.layout.terms) + 1)[terms + 1]

    @cached_property
    def names(self) -> list[str]:
        """The rows of the table, aliased columns included."""
        names = self.layout.column_names(self.terms)
        names = names[self.layout.intercept and not self.has_intercept :]
        return [*self.by_equation(names), *self.cutpoints]

    def by_equation(self, names: list[str]) -> list[str]:
        if self.equations == ("",):
            return names
        return [f"{equation}: {name}" for equation in self.equations for name in names]

    @cached_property
    def places(self) -> Ints:
        """(parameters,) each one's row in `names`."""
        listed = self.layout.columns(self.terms, intercept=self.has_intercept)
        rows = np.zeros(self.layout.size, int)
        rows[listed] = np.arange(len(listed))
        if not self.cutpoints and len(self.equations) == 1:
            return rows[self.columns]
        by_column = rows[self.columns, None] + len(listed) * np.arange(len(self.equations))
        first = len(listed) * len(self.equations)
        return np.concatenate([first + np.arange(len(self.cutpoints)), by_column.ravel()])

    def combine(self, columns: Ints, weights: Floats, equation: int = 0) -> Floats:
        """(m, parameters) combinations, from (m, columns) weights. Aliased columns count zero."""
        dense = np.zeros((len(weights), self.layout.size))
        dense[:, columns] = weights
        combinations = np.zeros((len(weights), len(self.values)))
        combinations[:, len(self.cutpoints) + equation :: len(self.equations)] = dense[
            :, self.columns
        ]
        return combinations

    @cached_property
    def uncentring(self) -> tuple[Ints, Floats]:
        """The intercepts and cutpoints, and the combinations that give them for the user's own
        columns. No other parameter depends on the centres."""
        n_cuts, width = len(self.cutpoints), len(self.equations)
        centres = self.layout.centres[self.columns]
        intercepts = [(at, 0, 1) for at in range(n_cuts)]
        for at in (self.columns == 0).nonzero()[0].tolist():
            intercepts += [(n_cuts + at * width + each, each, -1) for each in range(width)]
        combinations = np.zeros((len(intercepts), len(self.values)))
        for row, (at, equation, sign) in zip(combinations, intercepts, strict=True):
            row[n_cuts + equation :: width], row[at] = sign * centres, 1.0
        return np.array([at for at, _, _ in intercepts], int), combinations

    def reported(self) -> tuple[Floats, Floats]:
        """(parameters,) estimates and standard errors for the user's own columns."""
        values, errors = self.values.copy(), self.vcov.std_errors().copy()
        at, combinations = self.uncentring
        values[at], errors[at] = combinations @ self.values, self.vcov.std_errors_of(combinations)
        if self.infinite:
            at = np.array(self.infinite)
            values[at], errors[at] = np.copysign(np.inf, values[at]), np.inf
        return values, errors

    def df_of(self, combinations: Floats) -> float | Floats:
        """The degrees of freedom for (m, parameters) linear combinations."""
        return self._least_df

    def quantile(self, level: float, df: float | Floats | None = None) -> float | Floats:
        """For a two-sided interval; by default, of each parameter."""
        from scipy.special import ndtri, stdtrit

        upper = (1 + level) / 2
        return (
            ndtri(upper) if self.is_normal else stdtrit(self.df_resid if df is None else df, upper)
        )

    @property
    def is_normal(self) -> bool:
        return bool(np.isinf(self.df_resid).all())

    def rows(self, level: float) -> Floats:
        """(`COLUMNS`, parameters)"""
        from scipy.special import ndtr, stdtr

        values, errors = self.reported()
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic, reach = values / errors, self.quantile(level) * errors
            far = -np.abs(statistic)
            pvalue = 2 * (ndtr(far) if self.is_normal else stdtr(self.df_resid, far))
            centre = np.where(np.isinf(values), 0.0, values)  # so that its limits are infinite
            return np.array([values, errors, statistic, pvalue, centre - reach, centre + reach])

    def contrasts(self, combinations: Floats, level: float) -> Floats:
        """(4, m) for (m, parameters) combinations: the value, its two limits and the p-value."""
        from scipy.special import stdtr

        values, df = combinations @ self.values, self.df_of(combinations)
        errors = self.vcov.std_errors_of(combinations)
        with np.errstate(all="ignore"):
            # Infinities may cancel, as in a cell that has events: then the error is small.
            runs = combinations[:, list(self.infinite)].any(axis=1) & (errors > np.abs(values))
            reach = np.where(runs, np.inf, self.quantile(level, df) * errors)
            pvalues = 2 * stdtr(np.minimum(df, 1e12), -np.abs(values / errors))
        shown = np.where(runs, np.copysign(np.inf, values), values)
        return np.array([shown, values - reach, values + reach, np.where(runs, np.nan, pvalues)])

    def table(self, level: float = 0.95) -> pd.DataFrame:
        table = np.full((len(self.names), len(COLUMNS)), np.nan)
        table.T[:, self.places] = self.rows(level)
        return pd.DataFrame(table, index=self.names, columns=COLUMNS.view(), copy=False)

    def sandwich(self, scores: "ByRow", meat: Meat) -> Vcov:
        """With `vcov` as the bread. A model with too many parameters for that overrides it."""
        bread = self.vcov
        if not isinstance(bread, Factored):
            bread = Factored.from_covariance(bread.covariance_of(np.eye(len(self.values))))
        middle = meat(scores, bread.factor)
        if self.infinite or self.is_profiled:
            # Separated rows have next to no residuals, which would pass for precision.
            effects, axes = np.linalg.eigh(middle.T @ middle)
            effects[effects < (1 if self.is_profiled else 1e-3)] = 1
            middle = (axes * np.sqrt(effects)).T
        return Robust(middle @ bread.factor, bread)

    def wald(self, terms: Collection[int]) -> Tested:
        """The Wald test that all these terms' coefficients are zero."""
        at = self.parameters_of(terms)
        statistic, df = self.vcov.wald(at, self.values[at])
        return Tested.of(statistic, df, self.denominator_df(terms))

    def wald_each(self, terms: Iterable[int]) -> Tested:
        """(terms,) one Wald test for each term."""
        terms = np.fromiter(terms, int)
        counts = self.widths(terms)
        with np.errstate(all="ignore"):
            chi2 = (self.values / self.vcov.std_errors()) ** 2
        statistics = np.bincount(self.owners + 1, chi2, len(self.layout.terms) + 1)[terms + 1]
        for test in (counts > 1).nonzero()[0].tolist():
            at = (self.owners == terms[test]).nonzero()[0]
            statistics[test], counts[test] = self.vcov.wald(at, self.values[at])
        return Tested.of(
            statistics, counts, [self.denominator_df([term]) for term in terms.tolist()]
        )

    def denominator_df(self, terms: Collection[int]) -> float:
        """For the Wald test of these terms."""
        return self._least_df

    @cached_property
    def _least_df(self) -> float:
        return float(np.min(np.asarray(self.df_resid, float), initial=np.inf))


class Covariance:
    """A way to estimate a fit's covariance. This one is classical: the inverse information."""

    label = "classical"  # as in "with classical standard errors"
    is_classical = True  # if not, every test is a Wald test

    def reading(self, rows: Rows) -> Rows:
        """The rows, with their weights understood as this covariance understands them."""
        return rows

    def estimates(self, fit: "Fit") -> Estimates:
        return fit.estimates

    def describe(self, rows: "Rows") -> str:
        """As in "Standard errors are clustered by firm (545 groups)"."""
        return self.label
