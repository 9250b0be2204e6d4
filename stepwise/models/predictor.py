"""What is left of a fit for other rows: plain data that predicts, and can be judged and saved."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from stepwise.arrays import Floats, Ints
from stepwise.data.blocks import Block
from stepwise.data.layout import Layout
from stepwise.data.new_rows import NewRows
from stepwise.data.rows import Rows
from stepwise.errors import StepwiseError
from stepwise.families.family import Family

if TYPE_CHECKING:
    from stepwise.models.one_step import Neighbours

Cases: TypeAlias = Block | NewRows  # rows with a response, or without


class Assessment(Protocol):
    """Predictions beside outcomes. Those of several folds, each from its own fit, add up."""

    def __add__(self, other: Self) -> Self: ...

    def metrics(self) -> dict[str, float]:
        """Of `r2`, `rmse`, `mae`, `auc`, `brier`, `calibration_slope`, `concordance` and
        `accuracy`, those that apply."""


class Predictor:
    def predict(self, cases: Cases) -> Any:
        """(rows,) what `result.predict` gives: a mean, a relative risk, or a level's code."""
        raise NotImplementedError

    @property
    def predicts_levels(self) -> bool:
        """Whether `predict` gives positions among the response's classes."""
        return False

    @property
    def has_mean(self) -> bool:
        return not self.predicts_levels

    def mean(self, cases: Cases) -> Floats:
        """(rows,) the expected response; of ordered levels, the expected position."""
        return self.predict(cases)

    @property
    def has_normal_errors(self) -> bool:
        """Whether a new response is the prediction plus normal noise of the estimated scale."""
        return False

    def eta(self, cases: Cases) -> Floats:
        """(rows,) or (equations, rows): the linear predictor, with any offset."""
        raise StepwiseError("This model has no linear predictor, so no scale='link'.")

    def probabilities(self, cases: Cases) -> Floats:
        """(levels, rows)"""
        raise StepwiseError("predict_proba needs a model of an outcome with levels: use predict.")

    def survival(self, cases: Cases, times: Floats) -> Floats:
        """(times, rows)"""
        raise StepwiseError("predict_survival needs a Cox model, with Surv() on the left side.")

    def origin(self, columns: Ints) -> Floats:
        """The centred columns' values at which the linear predictor is known exactly."""
        return np.zeros(len(columns))

    def limit(self, eta: Floats) -> Floats:
        """The end of an interval on the scale of `predict`, from one on the linear predictor's."""
        raise StepwiseError("This model's predictions have no intervals.")

    @property
    def range_trouble(self) -> str:
        """What to say when other rows get no prediction, or an infinite deviance."""
        return "the model gives some of them no possible prediction"

    def deviance(self, rows: Rows, reference: "Predictor") -> float:
        """On any rows. Where deviances depend on a shape parameter, it is that of `reference`."""
        raise NotImplementedError

    def assess(self, rows: Rows) -> Assessment:
        return rows.sum(self.assessor(rows))

    def assessor(self, rows: Rows) -> Callable[[Block], Assessment]:
        """For a model that streams. Any other overrides `assess`."""
        raise NotImplementedError

    def signs(self, layout: Layout) -> dict[int, int]:
        """The sign of the coefficient of each term that has just one."""
        return {}


class GroupEffects(NamedTuple):
    """Absorbed or random effects, for one of `Design.groupings`."""

    grouping: int
    values: Floats  # (slopes, levels), for the rows of `Block.slopes`; NaN for a level without
    unseen: float  # what an unknown level adds: 0 for random effects, NaN for absorbed ones

    def __call__(self, cases: Cases) -> Floats:
        padded = np.append(self.values, np.full((len(self.values), 1), self.unseen), axis=1)
        chosen = padded[:, cases.group_codes(self.grouping)]
        return (chosen * cases.slopes(self.grouping)).sum(axis=0)


@dataclass(frozen=True)
class LinearPredictor(Predictor):
    """Subclass it as a frozen dataclass of arrays, numbers, words, families and links."""

    columns: Ints  # of the layout
    beta: Floats  # (columns,) or (equations, columns), on the centred columns
    effects: tuple[GroupEffects, ...] = field(default=(), kw_only=True)

    def eta(self, cases: Cases) -> Floats:
        eta = cases.linear(self.columns, self.beta) + cases.offset
        return sum((effects(cases) for effects in self.effects), eta)

    @property
    def inverse_link(self) -> str:
        """`predict` in a formula's notation, of `eta` (or `eta1`, `eta2`, ...), for the exports."""
        raise NotImplementedError

    @property
    def probability_formulas(self) -> list[str]:
        """As `inverse_link`, each level's probability, where the response has more than two."""
        return []

    def on(self, columns: Ints) -> Floats:
        """The coefficients of `columns`, with zero for those not in the model."""
        return align(self.beta, self.columns, columns)

    def signs(self, layout: Layout) -> dict[int, int]:
        if self.beta.ndim > 1:
            return {}
        pairs = zip(layout.owners[self.columns].tolist(), np.sign(self.beta).tolist(), strict=True)
        return {term: int(sign) for term, sign in pairs if term >= 0 and layout.widths[term] == 1}


def align(values: Floats, own: Ints, wanted: Ints) -> Floats:
    """Values numbered by `own` along their last axis, for the numbers `wanted`; zero if absent."""
    dense = np.zeros((*values.shape[:-1], max(wanted.max(initial=0), own.max(initial=0)) + 1))
    dense[..., own] = values
    return dense[..., wanted]


class Scorer:
    """Scores predictors on one test fold, by minus their mean deviance. Higher is better."""

    def __init__(self, test: Rows, reference: Predictor) -> None:
        self.test, self.reference = test, reference

    def __call__(self, predictor: Predictor) -> float:
        return -predictor.deviance(self.test, self.reference) / self.test.total(total_weight)

    def of_neighbours(self, neighbours: "Neighbours", family: Family) -> Floats:
        """(moves,) for many coefficient vectors of one GLM family."""
        from stepwise.models.glm.predictor import GLMPredictor

        moves = range(len(neighbours.shared))
        return np.array([self(GLMPredictor(*neighbours.get(move), family)) for move in moves])


def total_weight(block: Block) -> float:
    return float(len(block) if block.weights is None else block.weights.sum())
