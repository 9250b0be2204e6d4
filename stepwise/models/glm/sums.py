"""The sums over the rows that a GLM needs before and after its iterations."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stepwise.arrays import Floats
from stepwise.data.blocks import Block
from stepwise.families.distributions import log_ways
from stepwise.families.family import Family, total
from stepwise.models.glm.predictor import GLMPredictor


@dataclass(frozen=True)
class OfResponse:
    """Equal whenever its function is, so that `Rows.total` knows it again."""

    function: Callable[[Floats, Floats | None], Floats]

    def __call__(self, block: Block) -> Floats:
        return self.function(block.y, block.weights)


def first_guess(family: Family, block: Block) -> list[float]:
    """Weighted sums of the starting means, of the offset and of ones."""
    ones, means = np.ones(len(block)), family.start(block.y, block.weights)
    return [total(values, block.weights) for values in (means, ones * block.offset, ones)]


def deviances(predictors: list[GLMPredictor], block: Block) -> list[float]:
    with np.errstate(all="ignore"):
        return [p.family.deviances(block.y, _eta(p, block), block.weights) for p in predictors]


def _eta(predictor: GLMPredictor, block: Block) -> Floats:
    """From the columns that the iterations have kept, where they have."""
    if predictor.effects or not block.x.holds(predictor.columns):
        return predictor.eta(block)
    return predictor.beta @ block.x(predictor.columns) + block.offset


def fit_sums(
    predictors: list[GLMPredictor], scales: list[float], block: Block
) -> list[list[float]]:
    """For each predictor, its deviance, -2 log-likelihood and Pearson statistic."""
    y, weights, sums = block.y, block.weights, []
    for predictor, scale in zip(predictors, scales, strict=True):
        family = predictor.family
        with np.errstate(all="ignore"):
            eta = _eta(predictor, block)
            mu = family.link.linkinv(eta)
            is_skipped = family.quasi or family.has_series
            loglik = np.nan if is_skipped else family.loglik(y, mu, weights, scale)
            if block.trials is not None and weights is not None:
                # Prior weights repeat a group of trials; they do not enlarge it.
                loglik += (
                    log_ways(y, block.trials) * weights / block.trials - log_ways(y, weights)
                ).sum()
            sums.append(
                [family.deviances(y, eta, weights), -2 * loglik, family.pearson(y, mu, weights)]
            )
    return sums
