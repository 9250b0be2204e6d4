"""Type II tests: of some terms of a fit, given every other term that does not contain them."""

from collections.abc import Callable, Collection
from functools import cached_property

import numpy as np

from stepwise.inference.tests import with_last
from stepwise.models.base import Fit
from stepwise.models.estimates import Covariance, Estimates
from stepwise.models.moves import Moves, Terms
from stepwise.models.tails import Tested


class TypeTwo:
    """Wald tests, which need no refit. Where they fail, likelihood ratios take their place."""

    def __init__(
        self,
        fit: Fit,
        covariance: Covariance,
        is_classical: bool,
        dependants: Callable[[int, Terms], list[int]],
        separated: Collection[int],
    ) -> None:
        """`separated` are the terms that Wald tests cannot serve."""
        self.fit, self._covariance, self._is_classical = fit, covariance, is_classical
        self._has_ratio = is_classical and fit.model.kind.can("lr")
        self._dependants = dependants
        self._separated = set(separated)

    @cached_property
    def estimates(self) -> Estimates:
        return self._covariance.estimates(self.fit)

    def test(self, terms: Collection[int]) -> Tested:
        test = self._likelihood_ratio if self.needs_refit(terms) else self._wald
        return test(terms, self._above(terms))

    def needs_refit(self, terms: Collection[int]) -> bool:
        return self._has_ratio and not self._separated.isdisjoint(terms)

    def pvalue(self, terms: Collection[int]) -> float:
        """It is 1 for terms that add nothing to the others."""
        pvalue = self.test(terms).pvalue.item()
        return 1.0 if np.isnan(pvalue) else pvalue

    def _above(self, terms: Collection[int]) -> set[int]:
        above = {high for term in terms for high in self._dependants(term, self.fit.terms)}
        return above.difference(terms)

    def _wald(self, terms: Collection[int], above: set[int]) -> Tested:
        if not above:
            known = self._singles.get(min(terms)) if len(terms) == 1 else None
            return known or self._joint(terms)
        if not self._is_classical:
            return self._covariance.estimates(with_last(self._without(above), terms)).wald(terms)
        # What they add to the test of those above: for least squares, the usual F of type II.
        both, rest = self._joint({*terms, *above}), self._joint(above)
        return Tested.of(both.chi2 - np.nan_to_num(rest.chi2), both.df - rest.df, both.df_resid)

    def _joint(self, terms: Collection[int]) -> Tested:
        fit = with_last(self.fit, terms)
        return (self.estimates if fit is self.fit else self._covariance.estimates(fit)).wald(terms)

    @cached_property
    def _singles(self) -> dict[int, Tested]:
        """All at once, for the terms whose coefficients are just what they add."""
        fit, terms = self.fit, np.array(self.fit.terms, int)
        widths = self.estimates.widths(terms)
        df = widths
        if fit.stats.rank < fit.model.n_parameters(fit.terms):
            df = fit.stats.rank - fit.model.ranks(fit, Moves(removals=terms))
        singles = dict.fromkeys(terms[df == 0].tolist(), Tested.of(0.0, 0))
        plain = terms[(df == widths) & (df > 0)].tolist()
        tested = self.estimates.wald_each(plain)
        return singles | {term: tested.take(slice(at, at + 1)) for at, term in enumerate(plain)}

    def _likelihood_ratio(self, terms: Collection[int], above: set[int]) -> Tested:
        larger = self._without(above)
        fewer = tuple(term for term in larger.terms if term not in terms)
        # A profile finds its own optimum under the constraint.
        smaller = larger if larger.estimates.is_profiled else self._without({*terms, *above})
        tested = larger.model.likelihood_ratio(smaller.stats, larger.stats, [(fewer, larger.terms)])
        if larger.model.kind.has_scale:
            return tested
        return Tested.of(tested.chi2 / self.estimates.scale, tested.df)

    def _without(self, terms: Collection[int]) -> Fit:
        if not terms:
            return self.fit
        if len(terms) == 1 and self.fit.model.may_fail:  # it iterates, so a warm start pays
            (fit,) = self.fit.model.move_each(self.fit, Moves(np.array([*terms])))
            if fit.converged:
                return fit
        return self.fit.model.fit(
            tuple(term for term in self.fit.terms if term not in terms), False
        )


def separated_terms(fit: Fit) -> set[int]:
    """Those with infinite estimates; or all, if the fit is perfect or has its own tests."""
    estimates = fit.estimates
    if estimates.is_profiled or fit.perfect:
        return set(fit.terms)
    return set(estimates.owners[list(estimates.infinite)].tolist()) - {-1}
