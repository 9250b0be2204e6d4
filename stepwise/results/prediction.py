"""Predictions for new rows. A row that cannot be predicted costs that row alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stepwise.arrays import Floats
from stepwise.data.design import Design
from stepwise.data.frames import is_dask
from stepwise.data.new_rows import Aliases, NewRows
from stepwise.data.rows import Rows
from stepwise.data.values import Coded
from stepwise.errors import StepwiseError, choose, warn
from stepwise.formula.coercion import label_values
from stepwise.formula.vectors import vector
from stepwise.models.estimates import Estimates
from stepwise.models.moves import Terms
from stepwise.models.predictor import Predictor
from stepwise.phrases import count


@dataclass(frozen=True)
class FinalModel:
    """All that prediction needs, and no rows: what is saved, or sent to a Dask worker."""

    design: Design
    terms: Terms
    predictor: Predictor
    aliases: Aliases | None = None
    estimates: Estimates | None = None  # for intervals

    def predict(
        self, data: object, interval: str | None, level: float, scale: str, unseen: str
    ) -> Any:
        on_link = choose("scale", scale, ("response", "link")) == "link"
        if (
            interval is None
            and self.predictor.predicts_levels
            and not on_link
            and _n_copies(data) > 1
        ):
            return (
                self.predict_proba(data, unseen)
                .idxmax(axis=1)
                .rename(self.design.response.source.label)
            )
        if interval is None:
            if level != 0.95:
                raise StepwiseError("level is the coverage of an interval: give interval= too.")
            bare = self._bare
            return bare._on(data, unseen, bare._linear if on_link else bare._values)
        is_new = choose("interval", interval, ("confidence", "prediction")) == "prediction"
        if _n_copies(data) > 1:
            raise StepwiseError("An interval is for rows whose values are known: pass one frame.")
        if self.estimates is None:
            raise StepwiseError("An interval needs standard errors, which this model lacks.")
        if is_new and not self.predictor.has_normal_errors:
            raise StepwiseError("Only least squares has prediction intervals: use 'confidence'.")
        bands = partial(self._intervals, self.estimates, checked_level(level), is_new, on_link)
        return self._on(data, unseen, bands)

    def predict_proba(self, data: object, unseen: str) -> pd.DataFrame:
        return self._bare._on(data, unseen, self._bare._probabilities)

    def predict_survival(self, data: object, times: ArrayLike, unseen: str) -> pd.DataFrame:
        given = vector(pd.Series(np.ravel(times)).array, "times")
        if isinstance(given, pd.Series) and not self.design.dates:
            raise StepwiseError("The model's times are plain numbers, so give times in their unit.")
        moments = label_values(given)
        if not (moments >= 0).all():
            raise StepwiseError(f"times must be numbers of zero or more, not {times!r}.")
        return self._on(data, unseen, partial(self._survival, moments))

    @property
    def _bare(self) -> "FinalModel":
        """Without the estimates, which a Dask worker has no use for."""
        return replace(self, estimates=None)

    def _on(self, data: Any, unseen: str, compute: Callable[[NewRows], Any]) -> Any:
        """On the training rows, on frames, or lazily on each partition of a Dask frame."""
        on_frame = partial(self._on_frame, choose("unseen", unseen, ("nan", "average")), compute)
        if isinstance(data, Rows):
            copies = data.under(self.design).copies
            return _pooled([compute(NewRows.training(each, self.terms)) for each in copies])
        if is_dask(data):
            from stepwise.data.partitions import map_new_rows

            return map_new_rows(self.design, self.terms, data, on_frame)
        if (
            isinstance(data, list | tuple)
            and data
            and all(hasattr(each, "columns") for each in data)
        ):
            return _pooled([on_frame(each) for each in data])
        return on_frame(data)

    def _on_frame(self, unseen: str, compute: Callable[[NewRows], Any], data: object) -> Any:
        return compute(NewRows.read(self.design, self.terms, data, self.aliases, unseen))

    def _values(self, new: NewRows) -> pd.Series:
        values, response = self._predicted(new), self.design.response
        if response.classes is None or not self.predictor.predicts_levels:
            return pd.Series(values, new.index, name=response.source.label)
        levels = pd.Series(response.classes.levels, name=response.source.label)
        return levels.reindex(np.where(np.isnan(values), -1, values).astype(int)).set_axis(
            new.index
        )

    def _predicted(self, new: NewRows) -> Floats:
        values = np.where(new.bad, np.nan, self.predictor.predict(new))
        if impossible := np.count_nonzero(np.isnan(values) & ~new.bad):
            warn(f"{count(int(impossible), 'row')} got NaN: {self.predictor.range_trouble}.")
        return values

    def _linear(self, new: NewRows) -> pd.Series | pd.DataFrame:
        eta, response = np.where(new.bad, np.nan, self.predictor.eta(new)), self.design.response
        if eta.ndim == 1 or response.classes is None:
            return pd.Series(eta, new.index, name=response.source.label)
        return pd.DataFrame(eta.T, new.index, response.classes.levels[-len(eta) :])

    def _probabilities(self, new: NewRows) -> pd.DataFrame:
        chances = np.where(new.bad, np.nan, self.predictor.probabilities(new))
        classes = self.design.response.classes
        return pd.DataFrame(chances.T, new.index, classes.levels if classes else [0, 1])

    def _survival(self, times: Floats, new: NewRows) -> pd.DataFrame:
        chances = np.where(new.bad, np.nan, self.predictor.survival(new, times))
        return pd.DataFrame(chances.T, new.index, pd.Index(times, name="time"))

    def _intervals(
        self, estimates: Estimates, level: float, is_new: bool, on_link: bool, new: NewRows
    ) -> pd.DataFrame:
        self.predictor.limit(np.zeros(0))  # refuses a model without intervals before any work
        eta, places = self.predictor.eta(new), new.places(estimates.columns)
        fit, reach = eta if on_link else self._predicted(new), np.empty(len(new))
        noise = np.zeros(len(new)) + (estimates.scale / self._weights(new) if is_new else 0)
        for rows, x in new.blocks(centre=True):
            combinations = x[places].T - self.predictor.origin(estimates.columns)
            errors = np.sqrt(estimates.vcov.std_errors_of(combinations) ** 2 + noise[rows])
            reach[rows] = estimates.quantile(level, estimates.df_of(combinations)) * errors
        reach[np.isnan(fit)] = np.nan
        low, high = (
            end if on_link else self.predictor.limit(end) for end in (eta - reach, eta + reach)
        )
        spans_pole = (low - fit) * (high - fit) > 0  # as the inverse link can
        low, high = (
            np.where(spans_pole & (end * fit < 0), np.copysign(np.inf, fit), end)
            for end in (low, high)
        )
        table = {"fit": fit, "lower": np.minimum(low, high), "upper": np.maximum(low, high)}
        return pd.DataFrame(table, index=new.index)

    def _weights(self, new: NewRows) -> Floats | float:
        if new.weights is None:
            if "weights" in self.design.extras:
                warn("The new rows have no weights column, so the intervals are for a weight of 1.")
            return 1.0
        if isinstance(new.weights, Coded) or (new.weights <= 0).any():
            label = self.design.extras["weights"].label
            raise StepwiseError(f"A prediction interval needs weights {label!r} above zero.")
        return new.weights


def _n_copies(data: object) -> int:
    copies = data.copies if isinstance(data, Rows) else data
    return len(copies) if isinstance(copies, list | tuple) else 1


def _pooled(predictions: list[pd.Series | pd.DataFrame]) -> pd.Series | pd.DataFrame:
    """The mean over imputed copies."""
    first, *others = predictions
    if not all(other.index.equals(first.index) for other in others):
        raise StepwiseError("The imputed copies must have the same rows, with the same index.")
    return sum(others, first) / len(predictions) if others else first


def checked_level(level: object) -> float:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise StepwiseError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    return float(level)
