"""The coefficients of least squares or a GLM, with their family."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from stepwise.arrays import Floats
from stepwise.data.blocks import Block
from stepwise.data.rows import Rows
from stepwise.errors import StepwiseError
from stepwise.families.family import Family
from stepwise.models.one_step import Neighbours
from stepwise.models.performance import Predictions
from stepwise.models.predictor import (
    Assessment,
    Cases,
    LinearPredictor,
    Predictor,
    Scorer,
    total_weight,
)


@dataclass(frozen=True)
class GLMPredictor(LinearPredictor):
    family: Family  # at the fit's own theta, for a negative binomial

    def predict(self, cases: Cases) -> Floats:
        return self.family.link.linkinv(self.eta(cases))

    def probabilities(self, cases: Cases) -> Floats:
        if not self.family.has_events:
            return super().probabilities(cases)
        chance = self.predict(cases)
        return np.array([1 - chance, chance])

    @property
    def has_normal_errors(self) -> bool:
        return self.family.least_squares

    def limit(self, eta: Floats) -> Floats:
        if self.effects:
            raise StepwiseError(
                "With absorbed or random effects, predictions have no intervals, which would need "
                "the error in each group's effect. A kept term factor(g) has them."
            )
        return self.family.link.limit(eta)

    @property
    def inverse_link(self) -> str:
        return self.family.link.notation

    @property
    def probability_formulas(self) -> list[str]:
        return [f"1 - ({self.inverse_link})", self.inverse_link] if self.family.has_events else []

    @property
    def range_trouble(self) -> str:
        return self.family.range_trouble

    def deviance(self, rows: Rows, reference: Predictor) -> float:
        deviance = rows.sum(partial(_deviance, self, _family_of(reference)))
        return np.inf if np.isnan(deviance) else float(deviance)

    def assessor(self, rows: Rows) -> Callable[[Block], Assessment]:
        return partial(Predictions.of_block, self.family, self.eta, not rows.in_memory)


class MeanDeviance(Scorer):
    """Scores all of a step's moves in one pass."""

    def of_neighbours(self, neighbours: Neighbours, family: Family) -> Floats:
        deviances = self.test.sum(partial(_deviances, neighbours, _family_of(self.reference)))
        return -np.where(np.isnan(deviances), np.inf, deviances) / self.test.total(total_weight)


def _family_of(reference: Predictor) -> Family:
    """One theta measures every negative binomial: deviances at different ones do not compare."""
    assert isinstance(reference, GLMPredictor)
    return reference.family


def _deviance(predictor: GLMPredictor, family: Family, block: Block) -> float:
    with np.errstate(all="ignore"):
        return family.deviances(block.y, predictor.eta(block), block.weights)


def _deviances(neighbours: Neighbours, family: Family, block: Block) -> Floats:
    with np.errstate(all="ignore"):
        return family.deviances(block.y, neighbours.predict(block.x) + block.offset, block.weights)
