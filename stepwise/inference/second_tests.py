"""A second test, where a term's first one cannot be trusted in the tail. The larger p-value counts.

- A term that rests on few rows inherits their skew. A linear model then takes a score test on the
  normal scores of the residuals, and other models of amounts or times take the likelihood ratio.
- A likelihood ratio on many sparse cells is too large on average, while the score statistic is not.
- Many small cells of counts or amounts pick up skew and overdispersion. An F test on the deviances
  allows for both.
"""

from collections.abc import Collection, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from stepwise.arrays import Floats
from stepwise.data.blocks import Block
from stepwise.data.design import Design
from stepwise.inference.cautious import Cautious
from stepwise.inference.effective_units import Columns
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
        model, above = self.fit.model, self._above(terms)
        is_refitted, design = self.needs_refit(terms), model.rows.design
        if len(terms) == 1 and model.layout.widths[min(terms)] >= _MANY_CELLS and self._has_ratio:
            if is_refitted and model.kind.can("score") and not model.kind.has_scale:
                yield model.score_test(self._without({*terms, *above}), np.array([*terms]))
            if not (self.fit.is_linear or _is_bounded(design) or design.times):
                yield self._on_deviance(terms, above)
        if is_refitted or not (sizes := [self._thin[term] for term in terms if term in self._thin]):
            return
        test = self._on_normal_scores if self.fit.is_linear else self._likelihood_ratio
        # On a handful of rows even these are liberal, about as a z is in place of a t.
        tested = test(terms, above)
        df_resid = np.minimum(tested.df_resid, 10 * tested.df * min(sizes))
        yield Tested.of(tested.chi2, tested.df, df_resid)

    def _on_deviance(self, terms: Collection[int], above: set[int]) -> Tested:
        """An F test, on the deviance that is left. NaN where too little is, as in a small table."""
        larger, null = self._without(above).stats, self._without({*terms, *above}).stats
        df, df_resid = larger.rank - null.rank, self.fit.model.rows.n - larger.rank
        if df_resid < df:
            return Tested.of(np.nan, df)
        has_scale = self.fit.model.kind.has_scale
        fall = null.deviance - larger.deviance if has_scale else null.minus2ll - larger.minus2ll
        return Tested.of(fall * df_resid / (larger.deviance or 1e-300), df, df_resid)

    @cached_property
    def _thin(self) -> dict[int, float]:
        """The terms with a coefficient that rests on too few rows or events, and how few."""
        if not (least := self._enough_rows()):
            return {}
        model, columns = self.fit.model, Columns(self.fit)
        measure = partial(columns.concentration, model.rows.counts is not None)
        sizes = model.sample_size / model.rows.n / model.rows.sum(measure)
        owners = model.layout.owners[columns.columns].tolist()
        pairs = zip(sizes.clip(min=1).tolist(), owners, strict=True)
        thin = {term: size for size, term in sorted(pairs, reverse=True) if size < least}
        many_levels = set(self.fit.terms).difference(owners) if self.fit.is_linear else ()
        return thin | dict.fromkeys(many_levels, 1.0)

    def _enough_rows(self) -> float:
        """For a coefficient's first test, under these errors. Zero where there is no second."""
        fit, n_rows = self.fit, self.fit.model.rows.n
        if _is_bounded(fit.model.rows.design):
            return 0.0
        if not fit.is_linear:
            return _FEW_ROWS * self._has_ratio
        measure = partial(_even_moments, fit.predictor, fit.estimates.scale**0.5 or 1.0)
        second, fourth = fit.model.rows.sum(measure) / n_rows
        if not fourth > second**2 * (3 + 4 * (24 / n_rows) ** 0.5):
            return 0.0
        # A residual mixes errors, so the less of their variance it keeps, the more normal it looks.
        kurtosis = (fourth / second**2 - 3) / second**2
        return 1 / (_KURTOSIS / kurtosis + 3 / n_rows)  # a normal column rests on n / 3

    def _on_normal_scores(self, terms: Collection[int], above: set[int]) -> Tested:
        """Without the terms, the residuals could be in any order, and so could their scores."""
        from scipy.special import ndtri

        larger, null = with_last(self._without(above), terms), self._without({*terms, *above})
        rows, estimates = larger.model.rows, larger.estimates
        residuals = rows.gather(partial(_residuals, null.predictor))
        values, counts = np.unique(residuals, return_counts=True)
        scores = ndtri((counts.cumsum() - counts / 2) / rows.n)
        steps = np.diff(np.floor(256 * scores), prepend=-np.inf) > 0  # a short table is quicker
        spread = residuals.std() / (np.sqrt(counts @ scores**2 / rows.n) or 1.0)
        table = values[steps], residuals.mean() + spread * scores[steps]
        beta = estimates.values + larger.shift(partial(_to_scores, null.predictor, *table))
        at = estimates.parameters_of(terms)
        chi2, df = estimates.vcov.wald(at, beta[at])
        return Tested.of(chi2 * estimates.scale / null.estimates.scale, df)


def _is_bounded(design: Design) -> bool:
    return design.response.is_share or design.response.classes is not None


def _residuals(predictor: Predictor, block: Block) -> Floats:
    return block.whiten(block.y - predictor.predict(block))


def _even_moments(predictor: Predictor, unit: float, block: Block) -> Floats:
    squared = (_residuals(predictor, block) / unit) ** 2
    return np.array([squared.sum(), squared @ squared])


def _to_scores(null: Predictor, values: Floats, scores: Floats, block: Block) -> Floats:
    """The change in the response that turns each residual into its score."""
    residuals = _residuals(null, block)
    change = scores[(values.searchsorted(residuals, "right") - 1).clip(min=0)] - residuals
    return change if block.weights is None else change / np.sqrt(block.weights)
