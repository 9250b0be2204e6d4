"""Predicted means beside the responses: the metrics, and the curves that show them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from stepwise.arrays import Floats
from stepwise.data.blocks import Block
from stepwise.data.rows import Rows
from stepwise.errors import StepwiseError
from stepwise.families.distributions import GAUSSIAN, Binomial
from stepwise.families.family import Family
from stepwise.families.links import LINKS
from stepwise.models.newton import Derivatives, Newton
from stepwise.models.predictor import Assessment, Predictor

Eta: TypeAlias = Callable[[Block], Floats]  # the linear predictor, with the offset

MAX_POINTS = 200_000  # of a Dask frame's predictions; past this, neighbours are averaged
_KEPT_POINTS = 30_000


class Points(NamedTuple):
    """Each (rows,)."""

    weight: Floats
    y: Floats
    mean: Floats  # predicted
    linear: Floats  # the linear predictor, without the offset
    offset: Floats


@dataclass(frozen=True)
class Predictions:
    """The assessment of least squares, a GLM, or an estimator of a number or of two classes."""

    family: Family
    sums: Floats  # of the weights, and of the weighted squared errors, absolute errors and hits
    parts: tuple[Floats, ...]  # each the stacked fields of `Points`
    is_bounded: bool = False  # whether memory forbids a point for every row

    @classmethod
    def of(cls, family: Family, rows: Rows, eta: Eta) -> "Predictions":
        return rows.sum(partial(cls.of_block, family, eta, not rows.in_memory))

    @classmethod
    def of_block(cls, family: Family, eta: Eta, is_bounded: bool, block: Block) -> "Predictions":
        part = np.empty((len(Points._fields), len(block)))
        weight, y, mean, linear, offset = part
        weight[:] = 1 if block.weights is None else block.weights
        y[:], offset[:] = block.y, block.offset
        with np.errstate(all="ignore"):
            linear[:] = eta(block)
            if family.has_events:
                # Rounding joins predictions that differ by rounding error alone.
                mean[:] = family.link.linkinv(linear.round(10))
                squared = y * (1 - mean) ** 2 + (1 - y) * mean**2  # trial by trial
                sums = [squared @ weight, np.nan, np.where(mean > 0.5, y, 1 - y) @ weight]
            else:
                mean[:] = family.link.linkinv(linear)
                errors = np.abs(y - mean)
                sums = [errors**2 @ weight, errors @ weight, np.nan]
            linear -= offset
        return cls(family, np.array([weight.sum(), *sums]), (part,), is_bounded)

    def __add__(self, other: "Predictions") -> "Predictions":
        parts = self.parts + other.parts
        if self.is_bounded and sum(part.shape[1] for part in parts) > MAX_POINTS:
            parts = (_average_neighbours(np.hstack(parts)),)
        return replace(self, sums=self.sums + other.sums, parts=parts)

    @property
    def is_binary(self) -> bool:
        return self.family.has_events

    def metrics(self) -> dict[str, float]:
        squared, absolute, hits = (self.sums[1:] / self.sums[0]).tolist()
        slope = _calibration_slope(self._points, self.family)
        if not self.is_binary:
            return {"rmse": squared**0.5, "mae": absolute, "calibration_slope": slope}
        false, true = self.roc()
        auc = float(np.diff(false) @ (true[1:] + true[:-1]) / 2)
        return {"auc": auc, "brier": squared, "calibration_slope": slope, "accuracy": hits}

    def scorecard_metrics(self) -> dict[str, float]:
        """The Gini coefficient, and the Kolmogorov-Smirnov distance between the two outcomes."""
        if not self.is_binary:
            return {}
        false, true = self.roc()
        gini = float(np.diff(false) @ (true[1:] + true[:-1]) - 1)
        return {"gini": gini, "ks": float(np.abs(true - false).max())}

    @cached_property
    def outcomes(self) -> Floats:
        """(3, distinct predictions): the probability, ascending; successes; failures."""
        if not self.is_binary:
            raise StepwiseError("A ROC curve needs a binomial model.")
        means, weights, totals = self.by_prediction
        return np.array([means, totals, weights - totals])

    def roc(self) -> tuple[Floats, Floats]:
        """The false and the true positive rates, from the highest threshold down."""
        means, successes, failures = self.outcomes
        if np.isnan(means).any():
            return np.full(2, np.nan), np.full(2, np.nan)
        return _share_from_top(failures), _share_from_top(successes)

    def gains(self) -> tuple[Floats, Floats]:
        """The share of the rows, from the highest prediction down, and their share of the total."""
        _, weights, totals = self.by_prediction
        return _share_from_top(weights), _share_from_top(totals)

    def by_tenths(self) -> pd.DataFrame:
        """`weight`, mean `predicted`, mean `observed` and `lift`, by ascending prediction.

        Rows with one prediction stay together, so there may be fewer than ten.
        """
        means, weights, totals = self.by_prediction
        tenths = ((weights.cumsum() - weights / 2) * 10 // weights.sum()).astype(int) + 1
        columns = {"weight": weights, "predicted": weights * means, "observed": totals}
        table = pd.DataFrame(columns).groupby(tenths).sum().rename_axis("tenth")
        table[["predicted", "observed"]] /= table[["weight"]].to_numpy()
        return table.assign(lift=table["observed"] * weights.sum() / (totals.sum() or np.nan))

    @cached_property
    def _points(self) -> Points:
        return Points(*(self.parts[0] if len(self.parts) == 1 else np.hstack(self.parts)))

    @cached_property
    def by_prediction(self) -> tuple[Floats, Floats, Floats]:
        """The distinct predictions, ascending, with their weights and their responses' totals."""
        weight, y, mean = self._points[:3]
        means, which = np.unique(mean, return_inverse=True)
        return means, np.bincount(which, weight) * 1.0, np.bincount(which, weight * y) * 1.0


def _share_from_top(amounts: Floats) -> Floats:
    running = np.append(0, amounts[::-1].cumsum())
    return running / (running[-1] or np.nan)


def _average_neighbours(points: Floats) -> Floats:
    """Fewer points, with the same weighted means. Equal predictions stay together."""
    which = np.unique(Points(*points).mean, return_inverse=True)[1]
    weights = np.bincount(which, points[0])
    if len(weights) > _KEPT_POINTS:
        bins = weights.cumsum() * _KEPT_POINTS // weights.sum()
        which = np.unique(bins, return_inverse=True)[1][which]
    sums = np.array([np.bincount(which, points[0] * x) for x in (1, *points[1:])], float)
    sums[1:] /= sums[0]
    sums[2] = sums[2].round(14)
    return sums


def _calibration_slope(points: Points, family: Family) -> float:
    """The coefficient of the linear predictor, when the response is regressed on it alone."""
    weight, y, _, linear, offset = points
    share = weight / weight.sum()
    with np.errstate(all="ignore"):
        centred = linear - share @ linear
        spread = np.sqrt(share @ centred**2)
        if not spread > 1e-12 * np.abs(linear).max() or y.min() == y.max():
            return np.nan
        if family.least_squares:
            target = y - offset
            return float((share * centred) @ (target - share @ target) / spread**2)
        x = np.array([np.ones(len(y)), centred / spread])
        level = family.link.linkfun(np.array([share @ y]))[0] - share @ offset

    def measure(point: Floats, _: bool) -> Derivatives:
        deviance, score, information = family.working(y, point @ x + offset, weight)
        return Derivatives(deviance, x @ score, x * information @ x.T)

    found = Newton(len(y)).minimise(np.array([level, 0.0]), measure)
    is_finite = found.converged and abs(found.last_step[1]) < 1e-3 * (1 + abs(found.point[1]))
    return float(found.point[1] / spread) if is_finite else np.nan


def assess_estimator(predictor: Predictor, rows: Rows, has_probabilities: bool) -> Assessment:
    """For a predictor that has no family, and may have no probabilities."""
    block, classes = rows.whole("estimator="), rows.design.response.classes
    if classes is None:
        return Predictions.of(GAUSSIAN, rows, predictor.predict)
    weights = block.weights_or_ones
    sums = {"accuracy": weights @ (predictor.predict(block) == block.y)}
    if not has_probabilities:
        return Means(weights.sum(), sums)
    if len(classes.levels) == 2:
        return Predictions.of(Binomial(LINKS["logit"]), rows, partial(_log_odds, predictor))
    truth = block.y == np.arange(len(classes.levels))[:, None]
    sums["brier"] = weights @ ((predictor.probabilities(block) - truth) ** 2).sum(axis=0)
    return Means(weights.sum(), sums)


@dataclass(frozen=True)
class Means:
    """Metrics that are weighted means over the rows."""

    weight: float
    sums: dict[str, float]

    def __add__(self, other: "Means") -> "Means":
        sums = {name: own + other.sums[name] for name, own in self.sums.items()}
        return Means(self.weight + other.weight, sums)

    def metrics(self) -> dict[str, float]:
        return {name: float(total / self.weight) for name, total in self.sums.items()}


def _log_odds(predictor: Predictor, block: Block) -> Floats:
    chances = predictor.probabilities(block).clip(1e-15, 1)
    return np.log(chances[1] / chances[0])
