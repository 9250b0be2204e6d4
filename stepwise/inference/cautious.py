"""Errors that can be trusted far in the tail, where an adjusted p-value is decided.

A sandwich that serves at 5% can be several times too liberal at 0.1%: it is biased low, and rests
on fewer units than it counts. Classical errors are liberal wherever the model's variance is wrong.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

from stepwise.arrays import Floats, Ints
from stepwise.inference.covariances import HC0, HC1, HC2, HC3, Clustered, NeweyWest
from stepwise.inference.effective_units import Units, by_cluster, by_row
from stepwise.models.base import Fit
from stepwise.models.estimates import Covariance, Estimates, Factored, Vcov
from stepwise.models.tails import Tested

_LEAST_DF, _MOST_DF = 0.05, 1e10
OVERDISPERSED = 1.5  # a mean design effect past which the model's variances are no guide


@dataclass(frozen=True)
class Cautious(Covariance):
    chosen: Covariance

    def estimates(self, fit: Fit) -> Estimates:
        chosen, kind, own = self.chosen, fit.model.kind, fit.estimates
        if not (own.owners >= 0).any():
            return chosen.estimates(fit)
        if isinstance(chosen, Clustered | NeweyWest):
            units = by_cluster(fit, chosen)
            units = units._replace(seen=units.seen * _left_in_residuals(fit))
            return _corrected(chosen.estimates(fit), units)
        if not chosen.is_classical:
            return _rowwise(fit, trusts_counts=False)
        if fit.is_linear or not (kind.can("sandwich") and kind.can("rowwise")):
            return own
        if not isinstance(own.vcov, Factored):  # a factor too big to write out
            return own if kind.has_scale else _for_many_levels(fit)
        return _pooled(fit, own.vcov) if _is_small_table(fit) else _checked(fit, own.vcov)


def _for_many_levels(fit: Fit) -> Estimates:
    """With few rows for each parameter, maximum likelihood overstates every effect by about the
    rows over those that are spare, and its variance by less. Overdispersion comes on top."""
    own, n_units = fit.estimates, HC0(trusts_counts=True).n_units(fit.model.rows)
    effect = max(fit.overdispersion, 1) * n_units / max(n_units - fit.stats.rank, 1)
    vcov = Biased(own.vcov, np.full(len(own.values), 1 / effect))
    return replace(own.with_vcov(vcov, own.df_resid), scale=own.scale * effect)


def _left_in_residuals(fit: Fit) -> Floats | float:
    """The share of each variance that survives the fit to single rows. A linear model's sandwich
    allows for that already. Effects that nest in the clusters take none of it."""
    model = fit.model
    if fit.is_linear:
        return 1.0
    spare = _spare_share(fit, fit.clustered_rank())
    if not (model.kind.can("leverage") and isinstance(fit.estimates.vcov, Factored)):
        return spare**2
    plain, unbiased = (each().estimates(fit).vcov.std_errors() for each in (HC0, HC2))
    nested = (fit.stats.rank - fit.clustered_rank()) / model.rows.n
    with np.errstate(all="ignore"):
        return spare * np.nan_to_num((plain / unbiased) ** 2 / (1 - nested), nan=1).clip(0.01, 1)


def _spare_share(fit: Fit, rank: int) -> float:
    """Of the events, or else of the rows: sampling weights may be on any scale."""
    rows = fit.model.rows
    size = fit.model.sample_size if rows.design.times else HC0().n_units(rows)
    return max(1 - rank / size, 0.1)


def _rowwise(fit: Fit, trusts_counts: bool) -> Estimates:
    """Without hat values, the mean leverage stands in for each row's."""
    has_leverage = fit.model.kind.can("leverage")
    covariance = (HC3 if has_leverage else HC1)(trusts_counts)
    units = by_row(fit, covariance.is_counted(fit.model.rows))
    if not has_leverage:
        units = units._replace(seen=units.seen * _spare_share(fit, fit.stats.rank))
    return _corrected(covariance.estimates(fit), units)


def _is_small_table(fit: Fit) -> bool:
    rows, layout = fit.model.rows, fit.model.layout
    is_table = len(layout.factors) == len(layout.variables) and not rows.design.times
    n_cells = HC0(trusts_counts=True).n_units(rows)
    return is_table and n_cells < 3 * fit.stats.rank and not fit.model.kind.has_scale


def _pooled(fit: Fit, classical: Factored) -> Estimates:
    """Its cells are fitted so closely that only their deviance as a whole shows overdispersion."""
    own, df = fit.estimates, fit.model.rows.n - fit.stats.rank
    if df < 1 or (dispersion := fit.stats.deviance / df) <= 1:
        return own
    vcov = Factored(classical.factor * dispersion**0.5)
    return replace(own.with_vcov(vcov, df), scale=dispersion)


def _checked(fit: Fit, classical: Factored) -> Estimates:
    """Never below the sandwich, nor the classical errors scaled by the mean design effect."""
    sandwich = HC0(trusts_counts=True)
    own, robust = fit.estimates, sandwich.estimates(fit).vcov
    rows = fit.model.rows
    # Censored rows tell less than events do, but more than nothing.
    size = sandwich.n_units(rows) * min(fit.model.sample_size / rows.n, 1) ** 0.5
    df = max(size - fit.stats.rank, 1)
    slopes = own.owners >= 0
    with np.errstate(all="ignore"):
        ratios = np.nan_to_num(robust.std_errors() / classical.std_errors(), nan=1)[slopes]
    effect = max(float(np.mean(ratios**2)) * size / df, fit.overdispersion, 1)
    # Skewed errors, as where a scale is estimated, need the more careful sandwich.
    is_doubtful = effect > OVERDISPERSED or fit.model.kind.has_scale
    other = _rowwise(fit, trusts_counts=True) if is_doubtful else None
    vcov = Wider(
        Factored(classical.factor * effect**0.5),
        other.vcov if other else Biased(robust, np.full(len(slopes), df / size)),
    )
    return replace(own.with_vcov(vcov, df), scale=own.scale * effect)


def _corrected(estimates: Estimates, units: Units) -> Estimates:
    """The constant's figures serve for cutpoints. The levels of a big factor have none."""
    seen, df = np.ones(estimates.layout.size), np.full(estimates.layout.size, np.inf)
    seen[units.columns], df[units.columns] = units.seen, units.df
    columns = estimates.columns.repeat(len(estimates.equations))
    at = np.append(np.zeros(len(estimates.cutpoints), int), columns)
    df = np.minimum(df[at], estimates.df_resid).clip(min=_LEAST_DF)
    return FewUnits(**vars(estimates.with_vcov(Biased(estimates.vcov, seen[at]), df)))


@dataclass(frozen=True)
class Biased:
    """A covariance that sees only a share of each variance. The least share involved counts."""

    vcov: Vcov
    seen: Floats  # (k,)

    def std_errors(self) -> Floats:
        return self.vcov.std_errors() / np.sqrt(self.seen)

    def std_errors_of(self, combinations: Floats) -> Floats:
        return self.vcov.std_errors_of(combinations) / np.sqrt(_least(self.seen, combinations))

    def covariance_of(self, combinations: Floats) -> Floats:
        seen = _least(self.seen, combinations).min(initial=_MOST_DF)
        return self.vcov.covariance_of(combinations) / seen

    def wald(self, at: Ints, values: Floats) -> tuple[float, int]:
        statistic, df = self.vcov.wald(at, values)
        return statistic * float(self.seen[at].min(initial=2)), df


@dataclass(frozen=True)
class Wider:
    """For each question, whichever of two covariances gives the less certain answer."""

    first: Vcov
    second: Vcov

    def std_errors(self) -> Floats:
        return np.maximum(self.first.std_errors(), self.second.std_errors())

    def std_errors_of(self, combinations: Floats) -> Floats:
        return np.maximum(*(each.std_errors_of(combinations) for each in (self.first, self.second)))

    def covariance_of(self, combinations: Floats) -> Floats:
        both = (each.covariance_of(combinations) for each in (self.first, self.second))
        return max(both, key=lambda matrix: np.linalg.slogdet(matrix)[1])

    def wald(self, at: Ints, values: Floats) -> tuple[float, int]:
        return min(self.first.wald(at, values), self.second.wald(at, values))


class FewUnits(Estimates):
    """Each parameter has its own degrees of freedom."""

    df_resid: Floats

    def df_of(self, combinations: Floats) -> Floats:
        return _least(self.df_resid, combinations)

    def denominator_df(self, terms: Collection[int]) -> float:
        return float(self.df_resid[self.parameters_of(terms)].min(initial=_MOST_DF))

    def wald(self, terms: Collection[int]) -> Tested:
        """Hotelling's T², or Bonferroni's test of each coefficient where that has too few units."""
        at, df = self.parameters_of(terms), self.denominator_df(terms)
        if len(at) <= 1 or df >= 2 * len(at):
            statistic, q = self.vcov.wald(at, self.values[at])
            left = df - max(q - 1, 0)
            return Tested.of(statistic * left / df, q, left)
        with np.errstate(all="ignore"):
            each = Tested.of((self.values / self.vcov.std_errors())[at] ** 2, 1, self.df_resid[at])
        best = each.take(np.argsort(each.log_pvalue)[:1])
        return best._replace(log_pvalue=np.minimum(best.log_pvalue + np.log(len(at)), 0))

    def wald_each(self, terms: Iterable[int]) -> Tested:
        return Tested.join([self.wald([term]) for term in terms])


def _least(by_parameter: Floats, combinations: Floats) -> Floats:
    return np.where(combinations != 0, by_parameter, _MOST_DF).min(axis=1)
