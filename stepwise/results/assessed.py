"""What any selected model can say of its own accuracy, and the model shrunk to match it."""

from dataclasses import replace
from functools import cached_property
from numbers import Integral

import numpy as np
import pandas as pd

from stepwise.data.rows import Rows
from stepwise.errors import StepwiseError, choose, warn
from stepwise.models.base import Model
from stepwise.models.calibration import has_one_predictor, shrunk
from stepwise.models.performance import Predictions
from stepwise.models.predictor import Assessment
from stepwise.results.chosen import Chosen
from stepwise.results.prediction import FinalModel
from stepwise.selection.options import as_seed
from stepwise.validation.bootstrap import bootstrap, corrected
from stepwise.validation.held_out import HeldOut
from stepwise.validation.performance import Tested, assess, metrics, new_baseline, read_test_rows
from stepwise.validation.resampling import fixed_part


class Evaluable(Chosen):
    @property
    def _model(self) -> Model:
        raise NotImplementedError

    def evaluate(self, new: object, *, unseen: str = "nan") -> pd.Series:
        """The metrics of `performance` on new rows, with `gini` and `ks` beside any `auc`.

        Parameters
        ----------
        new : frame
            It needs the response and the selected columns.
        unseen : {"nan", "average"}
            As for `predict`. Rows without a prediction are left out, with a warning.
        """
        predictor, rows = self.final_model.predictor, self._test_rows(new, unseen)
        tested, baseline = [(predictor, rows)], new_baseline(self._model, predictor, rows)
        assessment = assess(tested)
        extra = assessment.scorecard_metrics() if isinstance(assessment, Predictions) else {}
        return metrics(self.kind, tested, assessment, r2=baseline.r2(predictor, rows), **extra)

    def _test_rows(self, new: object, unseen: str) -> Rows:
        final, unseen = self.final_model, choose("unseen", unseen, ("nan", "average"))
        rows, doubts = read_test_rows(final.design, final.terms, new, unseen, final.aliases)
        for doubt in doubts:
            warn(doubt)
        return rows


class Assessed(Evaluable):
    @property
    def held_out(self) -> HeldOut:
        """The folds in which the whole selection is repeated."""
        raise NotImplementedError

    @cached_property
    def apparent(self) -> pd.Series:
        """The metrics on the rows that the model was selected on, which flatter it."""
        return metrics(self.kind, self._own, self._apparent, r2=self.held_out.apparent_r2)

    @property
    def performance(self) -> pd.DataFrame:
        """By metric: `apparent`, and `held_out` with the whole selection repeated in each fold."""
        return self._performance.copy()

    @cached_property
    def _performance(self) -> pd.DataFrame:
        held_out = metrics(self.kind, self.held_out.folds, self._held_out, r2=self.held_out.r2)
        if not self._terms:  # the folds' predictions then differ by little but their intercepts
            held_out[held_out.index == "calibration_slope"] = np.nan
        return pd.DataFrame({"apparent": self.apparent, "held_out": held_out})

    def assessment(self, new: object = None, held_out: bool = True) -> Assessment:
        """Predictions beside outcomes: of new rows, or else held out or apparent."""
        if new is not None:
            return assess([(self.final_model.predictor, self._test_rows(new, "nan"))])
        return self._held_out if held_out else self._apparent

    def shrink(
        self, slope: float | None = None, *, resamples: int = 100, random_state: object = None
    ) -> "Shrunk":
        """The model with its coefficients times the calibration slope, and its intercept refitted.

        Parameters
        ----------
        slope : float, optional
            By default, the corrected slope of ``validate(method="bootstrap")``.
        resamples, random_state
            For that bootstrap. The default seed is that of the search.
        """
        if not has_one_predictor(self.final_model.predictor):
            raise StepwiseError(
                f"shrink() needs a model with one linear predictor, unlike {self.kind.title}."
            )
        self.rows.whole("shrink()")
        if slope is None:
            slope = self._bootstrap_slope(resamples, random_state)
        elif resamples != 100 or random_state is not None:
            raise StepwiseError("resamples and random_state cannot apply when slope is given.")
        elif not (isinstance(slope, int | float | np.number) and 0 <= slope < np.inf):
            raise StepwiseError(f"slope must be a number of zero or more, not {slope!r}.")
        return self._shrunk(float(slope))

    def _shrunk(self, slope: float) -> "Shrunk":
        return Shrunk(self, slope)

    def _bootstrap_slope(self, resamples: int, random_state: object) -> float:
        if not isinstance(resamples, Integral) or resamples < 2:
            raise StepwiseError(f"shrink() needs at least 2 resamples, not {resamples!r}.")
        if not self._terms:
            return 1.0
        folds, options = self.held_out, self.held_out.plan.options
        if random_state is not None:
            options = options.but(random_state=as_seed(random_state))
        drawn = bootstrap(folds.selector, self.kind, folds.baseline, self.rows, resamples, options)
        table = corrected(self.kind, folds.baseline, *self._own[0], drawn)
        slope = float(table.loc["calibration_slope", "corrected"])
        if np.isnan(slope):
            raise StepwiseError(
                "The calibration slope has no finite value, as when the outcomes are separated. "
                "Give shrink() a slope."
            )
        return max(slope, 0.0)

    @property
    def _model(self) -> Model:
        return self.held_out.model

    @property
    def _own(self) -> Tested:
        final = self.final_model
        rows = self.rows if final.design is self.design else self.rows.under(final.design)
        return [(final.predictor, rows)]

    @cached_property
    def _apparent(self) -> Assessment:
        return assess([(fixed_part(predictor, rows), rows) for predictor, rows in self._own])

    @cached_property
    def _held_out(self) -> Assessment:
        return assess(self.held_out.folds)


class Shrunk(Evaluable):
    """What `shrink` gives: a model to predict with, to evaluate and to export.

    Attributes
    ----------
    slope : float
        What every coefficient but the intercept was multiplied by.
    coefficients : DataFrame
        Each column's shrunken `estimate`, which has no standard error.
    """

    def __init__(self, result: Assessed, slope: float) -> None:
        super().__init__(result.kind, result.rows, result._terms, result.asked)
        self.slope, self._result = slope, result
        ((predictor, rows),) = result._own
        self.predictor, self.coefficients = shrunk(self.kind, rows, self._terms, predictor, slope)

    @property
    def final_model(self) -> FinalModel:
        return replace(self._result.final_model, predictor=self.predictor, estimates=None)

    @property
    def _model(self) -> Model:
        return self._result._model

    def __repr__(self) -> str:
        return f"<Shrunk by {self.slope:.3f}: {self.formula}>"
