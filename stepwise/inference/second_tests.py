"""A second test, where a term's first one cannot be trusted in the tail. The larger p-value counts.

- A term that rests on few rows inherits their skew. Least squares then repeats its F test on the
  normal scores of the residuals, and other models of amounts or times take the likelihood ratio.
- A likelihood ratio on many sparse cells is too large on average, while the score statistic is not.
"""

from collections.abc import Collection
from functools import cached_property, partial

import numpy as np

from stepwise.arrays import Floats
from stepwise.data.blocks import Block
from stepwise.data.design import Design
from stepwise.inference.effective_units import Columns
from stepwise.inference.tests import with_last
from stepwise.inference.type_two import TypeTwo
from stepwise.models.estimates import Estimates, Factored
from stepwise.models.predictor import Predictor
from stepwise.models.tails import Tested

_FEW_ROWS = 30.0  # or events
_KURTOSIS = 0.15  # in a t statistic, as much about doubles its tail beyond 3
_MANY_CELLS = 10


class Rechecked(TypeTwo):
    def pvalue(self, terms: Collection[int]) -> float:
        first = super().pvalue(terms)
        second = self._second(terms) if first < 0.05 else None
        return first if second is None else float(np.fmax(first, second.pvalue.item()))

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

    def _second(self, terms: Collection[int]) -> Tested | None:
        model, above = self.fit.model, self._above(terms)
        if self.needs_refit(terms):
            is_sparse = len(terms) == 1 and model.layout.widths[min(terms)] >= _MANY_CELLS
            if not (is_sparse and model.kind.can("score") and not model.kind.has_scale):
                return None
            return model.score_test(self._without({*terms, *above}), np.array([*terms]))
        if not (sizes := [self._thin[term] for term in terms if term in self._thin]):
            return None
        if self.fit.predictor.has_normal_errors:
            return self._on_normal_scores(terms, above)
        # On a handful of rows even this is liberal, about as a z is in place of a t.
        ratio = self._likelihood_ratio(terms, above)
        df_resid = np.minimum(ratio.df_resid, 10 * ratio.df * min(sizes))
        return Tested.of(ratio.chi2, ratio.df, df_resid)

    @cached_property
    def _thin(self) -> dict[int, float]:
        """The terms with a coefficient that rests on too few rows or events, and how few."""
        if not (least := self._enough_rows()):
            return {}
        model, columns = self.fit.model, self.fit.estimates.columns
        measure = partial(self._columns.concentration, model.rows.counts is not None)
        sizes = model.sample_size / model.rows.n / model.rows.sum(measure)[-len(columns) :]
        pairs = zip(sizes.clip(min=1).tolist(), model.layout.owners[columns].tolist(), strict=True)
        return {term: size for size, term in sorted(pairs, reverse=True) if size < least}

    def _enough_rows(self) -> float:
        """For a coefficient's first test, under these errors. Zero where there is no second."""
        fit, rows = self.fit, self.fit.model.rows
        design, is_dense = rows.design, isinstance(fit.estimates.vcov, Factored)
        has_effects = any(grouping.role != "strata" for grouping in design.groupings)
        if has_effects or _is_bounded(design) or len(rows.copies) > 1 or not is_dense:
            return 0.0
        if not fit.predictor.has_normal_errors:
            return _FEW_ROWS * self._has_ratio
        if design.layout.intercept and (kurtosis := self._kurtosis()) > 4 * (24 / rows.n) ** 0.5:
            return 1 / (_KURTOSIS / kurtosis + 3 / rows.n)  # a normal column rests on n / 3
        return 0.0

    @cached_property
    def _columns(self) -> Columns:
        return Columns(self.fit)

    def _kurtosis(self) -> float:
        """Of the residuals, beyond the normal's."""
        rows, unit = self.fit.model.rows, self.fit.estimates.scale**0.5
        second, fourth = rows.sum(partial(_even_moments, self.fit.predictor, unit or 1.0))
        return rows.n * fourth / second**2 - 3 if second > 0 else 0.0

    def _on_normal_scores(self, terms: Collection[int], above: set[int]) -> Tested:
        """Without the terms, the residuals could be in any order, and so could their scores."""
        from scipy.special import ndtri

        larger, rows = with_last(self._without(above), terms), self.fit.model.rows
        null = self._without({*terms, *above}).predictor
        columns = self._columns if larger is self.fit else Columns(larger)
        values, counts = np.unique(rows.gather(partial(_residuals, null)), return_counts=True)
        scores = ndtri((counts.cumsum() - counts / 2) / rows.n)
        steps = np.diff(np.floor(256 * scores), prepend=-np.inf) > 0  # a short table is quicker
        products = rows.sum(partial(_products, null, values[steps], scores[steps], columns))
        fitted, df = columns.whitener @ products, max(rows.n - len(products), 1)
        spread = np.sqrt(max(counts @ scores**2 - fitted @ fitted, 1e-9) / df)
        beta, vcov = fitted @ columns.whitener, Factored(columns.whitener * spread)
        of_scores = Estimates(larger.model.layout, larger.terms, columns.columns, beta, vcov, df)
        return of_scores.wald(terms)


def _is_bounded(design: Design) -> bool:
    return design.response.is_share or design.response.classes is not None


def _residuals(predictor: Predictor, block: Block) -> Floats:
    residuals = block.y - predictor.predict(block)
    return residuals if block.weights is None else residuals * np.sqrt(block.weights)


def _even_moments(predictor: Predictor, unit: float, block: Block) -> Floats:
    squared = (_residuals(predictor, block) / unit) ** 2
    return np.array([squared.sum(), squared @ squared])


def _products(
    null: Predictor, values: Floats, scores: Floats, columns: Columns, block: Block
) -> Floats:
    own = scores[(values.searchsorted(_residuals(null, block), "right") - 1).clip(min=0)]
    return block.x(columns.columns) @ (own if block.weights is None else own * block.weights**0.5)
