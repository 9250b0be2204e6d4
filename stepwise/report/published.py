"""What a selected model offers a reader: its report, its tables of effects and its plots."""

from collections.abc import Callable, Mapping
from math import nan

import pandas as pd

from stepwise.errors import StepwiseError
from stepwise.inference.tests import LikelihoodRatio, Wald
from stepwise.models.estimates import Estimates
from stepwise.models.moves import Terms
from stepwise.report import plots, plots_of_effects, plots_of_fit
from stepwise.report.describe_model import WIDEST
from stepwise.report.describe_others import describe_lasso
from stepwise.report.describe_selection import describe
from stepwise.report.document import Document
from stepwise.report.drawing import Plot
from stepwise.report.paper import PaperTable
from stepwise.report.reportable import Reportable
from stepwise.results.assessed import Assessed
from stepwise.results.effects.table import Effects, Per
from stepwise.results.lasso import LassoFit
from stepwise.results.paper import Paper
from stepwise.results.partial import partial_effect
from stepwise.results.prediction import checked_level
from stepwise.results.selection import Selection

Plots = Mapping[str, Callable[..., Plot]]


class Published(Assessed, Reportable):
    def effect_table(
        self, per: Per = None, level: float = 0.95, *, adjusted: bool = False
    ) -> pd.DataFrame:
        """Odds ratios, other ratios or coefficients, with intervals and readable labels.

        A spline or polynomial gives the contrast between its quartiles. An effect inside an
        interaction is given for each level of the other term, or at its median.

        Parameters
        ----------
        per : dict, optional
            Amounts to state effects for, such as ``{"Income": 1000}``.
        level : float
            The intervals' coverage.
        adjusted : bool
            Give the effects in the model of all the candidates, with intervals and p-values that
            hold together, and so hold after any selection.
        """
        level = checked_level(level)
        effects, own_level = self._adjusted(level) if adjusted else (self._effects, level)
        table = effects.table(per, own_level)
        table["pvalue"] = (table["pvalue"] * ((1 - level) / (1 - own_level))).clip(upper=1)
        if adjusted and (keep := self.held_out.plan.scope.keep):  # chosen in advance
            kept = table["term"].isin([self.design.layout.labels[term] for term in keep])
            table[kept] = effects.table(per, level)[kept]
        return table

    def paper_table(self, per: Per = None, level: float = 0.95) -> PaperTable:
        """A paper's table: counts, crude and adjusted effects, and a p-value for each term.

        `per` and `level` are as in `effect_table`. A number of very wide or narrow spread is
        stated for a round amount, unless `per` names it.
        """
        effects, level = self._effects, checked_level(level)
        amounts = effects.round_amounts(WIDEST) | effects.amounts(per)
        rows = Paper(effects, self._refit, self._test, level).rows(amounts)
        return PaperTable(effects, rows, level, self._caveat)

    @property
    def _effects(self) -> Effects:
        raise NotImplementedError

    def _adjusted(self, level: float) -> tuple[Effects, float]:
        """The full model's effects, and the level at which their intervals hold together."""
        raise NotImplementedError

    def _refit(self, terms: Terms) -> Estimates:
        raise NotImplementedError

    def _test(self, terms: Terms) -> float:
        return nan

    @property
    def _caveat(self) -> str:
        raise NotImplementedError

    @property
    def _caption(self) -> str:
        raise NotImplementedError

    def _forest(self, per: Per = None, adjusted: bool = False) -> Plot:
        effects, level = self._adjusted(0.95) if adjusted else (self._effects, 0.95)
        amounts = effects.round_amounts(10**0.5) if per is None else effects.amounts(per)
        caption = "full model, with 95% intervals that hold together" if adjusted else self._caption
        return plots_of_effects.forest(effects, amounts, level, caption)

    def _partial(self, term: str | None = None) -> Plot:
        effects = self._effects
        curve = partial_effect(effects, self.final_model.predictor, term)
        return plots_of_effects.partial(effects, curve)


_OF_ANY_MODEL: Plots = {
    "effects": Published._forest,
    "partial": Published._partial,
    "calibration": plots_of_fit.calibration,
    "roc": plots_of_fit.roc,
    "lift": plots_of_fit.lift,
}


class SelectionReport(Selection, Published):
    def _describe(self) -> Document:
        return describe(self)

    @property
    def _plots(self) -> Plots:
        return {
            "path": plots.criterion_path,
            "coefficients": plots.coefficient_path,
            "diagnostics": plots_of_fit.diagnostics,
            "residuals": plots_of_fit.residuals,
            "qq": plots_of_fit.qq,
            **_OF_ANY_MODEL,
            **{kind: plots_of_fit.chart(make) for kind, make in self.fit.charts().items()},
        }

    @property
    def _effects(self) -> Effects:
        self.kind.require("coefficients", "Effects")
        return Effects.of(self.fit, self.estimates)

    def _adjusted(self, level: float) -> tuple[Effects, float]:
        self.kind.require("coefficients", "Effects")
        fit, estimates, level = self.evidence_check.adjusted(level)
        return Effects.of(fit, estimates), level

    def _refit(self, terms: Terms) -> Estimates:
        if set(terms) == set(self.fit.terms):
            return self.estimates
        return self.plan.covariance.estimates(self.kind.finish(self.fit.model.fit(terms)))

    def _test(self, terms: Terms) -> float:
        return self.evidence_check.as_fitted(terms)

    @property
    def _caveat(self) -> str:
        covariance, estimates = self.plan.covariance, self.estimates
        is_profiled = covariance.is_classical and estimates.is_profiled
        test = (LikelihoodRatio if is_profiled else Wald)(covariance).label(self.kind)
        words = f"Each p is for the whole term, by the {test} test."
        if covariance.is_classical and estimates.infinite:
            words += " Where an estimate is infinite, it is by the likelihood ratio."
        if not covariance.is_classical:
            words += f" Standard errors are {covariance.describe(self.rows)}."
        if self.plan.searches:
            words += " Intervals and p are as fitted: they ignore the selection."
        return f"{words} {self.fit.summary().method}".rstrip()

    @property
    def _caption(self) -> str:
        return "with 95% interval" + ", as fitted" * self.plan.searches


class LassoReport(LassoFit, Published):
    def _describe(self) -> Document:
        return describe_lasso(self, self._effects)

    @property
    def _plots(self) -> Plots:
        return {"path": plots.lasso_path, "cv": plots.lasso_cv, **_OF_ANY_MODEL}

    @property
    def _effects(self) -> Effects:
        return Effects.shrunken(self.kind, self.rows, self.term_numbers, self.predictor)

    def _adjusted(self, level: float) -> tuple[Effects, float]:
        raise StepwiseError(
            "adjusted cannot apply to the lasso. The full model's effects do not depend on the "
            "search, so take them from stepwise() on the same formula."
        )

    def _refit(self, terms: Terms) -> Estimates:
        return self.kind.finish(self.held_out.model.fit(terms)).estimates

    @property
    def _caveat(self) -> str:
        return "The adjusted effects are the lasso's: shrunk towards none, and without intervals."

    @property
    def _caption(self) -> str:
        return "shrunk by the lasso"
