"""A second test, where a term's first one cannot be trusted in the tail. The larger p-value counts.

- A term that rests on few rows inherits their skew. Where the errors' spread is unknown, it takes a
  test on the normal scores of the residuals. Models of amounts or times take the likelihood ratio.
- A likelihood ratio on many sparse cells is too large on average, while the score statistic is not.
"""

from collections.abc import Collection, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from stepwise.arrays import Floats
from stepwise.data.blocks import Block
from stepwise.data.design import Design
from stepwise.inference import normal_scores
from stepwise.inference.cautious import OVERDISPERSED, Cautious
from stepwise.inference.effective_units import by_row
from stepwise.inference.tests import with_last
from stepwise.inference.type_two import TypeTwo
from stepwise.models.base import Fit
from stepwise.models.estimates import Covariance
from stepwise.models.predictor import Predictor
from stepwise.models.tails import Tested

_FEW_ROWS = 30.0  # or events
_KURTOSIS = 0.15  # in a t statistic, as much about doubles its tail beyond 3
_MANY_CELLS = 10


class Rechecked(TypeTwo):
    def __init__(self, fit: Fit, chosen: Covariance, *context: Any) -> None:
        """The `context` is `TypeTwo`'s."""
        super().__init__(fit, fit.model.kind.covariance(Cautious(chosen)), *context)
        self._copies = [Rechecked(one, chosen, *context) for one in fit.by_copy if one is not fit]

    def pvalue(self, terms: Collection[int]) -> float:
        """Of imputed copies, the median second test counts. The first allows for the gaps."""
        if (first := super().pvalue(terms)) >= 0.05:
            return first
        tests = (copy._second_tests(terms) for copy in self._copies or [self])
        seconds = [np.nanmax([0.0, *(test.pvalue.item() for test in each)]) for each in tests]
        return max(first, float(np.median(seconds)))

    def sharper_pvalue(self, terms: Collection[int]) -> float:
        """Near separation a Wald statistic shrinks as the effect grows (Hauck and Donner 1977).
        Half the likelihood ratio is safe there, at the price of a refit."""
        fit, first = self.fit, self.pvalue(terms)
        is_strong = (
            _is_bounded(fit.model.rows.design) and fit.stats.deviance < fit.null_deviance / 2
        )
        if not (is_strong and self._has_ratio and first > 1e-4) or self.needs_refit(terms):
            return first
        ratio = self._likelihood_ratio(terms, self._above(terms))
        halved = Tested.of(ratio.chi2 / 2, ratio.df, ratio.df_resid)
        return float(np.fmin(first, halved.pvalue.item()))

    def _second_tests(self, terms: Collection[int]) -> Iterator[Tested]:
        fit, above, is_refitted = self.fit, self._above(terms), self.needs_refit(terms)
        model, kind = fit.model, fit.model.kind
        is_sparse = len(terms) == 1 and model.layout.widths[min(terms)] >= _MANY_CELLS
        if is_refitted and is_sparse and kind.can("score") and not kind.has_scale:
            others = tuple(term for term in fit.terms if term not in {*terms, *above})
            yield model.score_test(model.fit(others, grows=True), np.array([*terms]))
        if fit.perfect or not (sizes := [self._thin[t] for t in terms if t in self._thin]):
            return
        if self._takes_scores:
            test = normal_scores.of_linear_model if fit.is_linear else normal_scores.of_glm
            larger, null = with_last(self._without(above), terms), self._without({*terms, *above})
            yield _on_few_rows(test(larger, null, terms), min(sizes))
        if self._takes_ratio and not is_refitted:
            yield _on_few_rows(self._likelihood_ratio(terms, above), min(sizes))

    @cached_property
    def _takes_scores(self) -> bool:
        """With few spare rows, as in a small table, no order of the residuals is surprising."""
        fit, model = self.fit, self.fit.model
        has_room = model.rows.n - fit.stats.rank >= _FEW_ROWS
        is_dispersed = model.kind.has_scale or fit.overdispersion > OVERDISPERSED
        return fit.is_linear or (has_room and is_dispersed)

    @property
    def _takes_ratio(self) -> bool:
        return self._has_ratio and not (
            self.fit.is_linear or _is_bounded(self.fit.model.rows.design)
        )

    @cached_property
    def _thin(self) -> dict[int, float]:
        """The terms with a coefficient that rests on too few rows or events, and how few."""
        if not (least := self._enough_rows()):
            return {}
        model = self.fit.model
        units = by_row(self.fit, model.rows.counts is not None)
        sizes = units.df * model.sample_size / model.rows.n
        owners = model.layout.owners[units.columns].tolist()
        pairs = zip(sizes.clip(min=1).tolist(), owners, strict=True)
        thin = {term: size for size, term in sorted(pairs, reverse=True) if size < least}
        many_levels = set(self.fit.terms).difference(owners) if self._takes_scores else ()
        return thin | dict.fromkeys(many_levels, 1.0)

    def _enough_rows(self) -> float:
        """For a coefficient's first test, under these errors. Zero where there is no second."""
        fit, n_rows = self.fit, self.fit.model.rows.n
        if not fit.is_linear:
            return _FEW_ROWS * (self._takes_ratio or self._takes_scores)
        measure = partial(_even_moments, fit.predictor, fit.estimates.scale**0.5 or 1.0)
        second, fourth = fit.model.rows.sum(measure) / n_rows
        if not fourth > second**2 * (3 + 2 * (24 / n_rows) ** 0.5):
            return 0.0
        # A residual mixes errors, so the less of their variance it keeps, the more normal it looks.
        kurtosis = (fourth / second**2 - 3) / second**2
        return 1 / (_KURTOSIS / kurtosis + 3 / n_rows)  # a normal column rests on n / 3


def _on_few_rows(tested: Tested, n_rows: float) -> Tested:
    """There even a second test is liberal, about as a z is in place of a t."""
    return Tested.of(tested.chi2, tested.df, np.minimum(tested.df_resid, 10 * tested.df * n_rows))


def _is_bounded(design: Design) -> bool:
    return design.response.is_share or design.response.classes is not None


def _even_moments(predictor: Predictor, unit: float, block: Block) -> Floats:
    squared = block.weighted(((block.y - predictor.predict(block)) / unit) ** 2)
    return np.array([squared.sum(), squared @ squared])
