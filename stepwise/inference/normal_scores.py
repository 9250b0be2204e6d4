"""Score tests on the normal scores of the residuals, which no outlier or skew can sway.

Without the tested terms the residuals could be in any order, and so could their scores.
"""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import numpy as np

from stepwise.arrays import Floats
from stepwise.data.blocks import Block
from stepwise.models.base import Fit
from stepwise.models.glm.predictor import GLMPredictor
from stepwise.models.iterative import IterativeFit
from stepwise.models.predictor import Predictor
from stepwise.models.tails import Tested


def of_linear_model(larger: Fit, null: Fit, terms: Collection[int]) -> Tested:
    """The scores take the residuals' place in the response, so that any random effects stay."""
    scores = _Scores.of(null)
    values = larger.estimates.values + larger.shift(scores.change)
    return _score_test(larger, terms, values, null.estimates.scale)


def of_glm(larger: Fit, null: Fit, terms: Collection[int]) -> Tested:
    """Least squares of the scores on the larger model's columns."""
    assert isinstance(larger, IterativeFit)
    scores, least_squares = _Scores.of(null), larger.linear
    variance = scores.sum_of_squares / (null.model.rows.n - null.stats.rank)
    return _score_test(least_squares, terms, least_squares.shift(scores.response), variance)


def _score_test(fit: Fit, terms: Collection[int], values: Floats, variance: float) -> Tested:
    estimates = fit.estimates
    at = estimates.parameters_of(terms)
    chi2, df = estimates.vcov.wald(at, values[at])
    return Tested.of(chi2 * estimates.scale / variance, df)


class _Scores(NamedTuple):
    """A table from residuals to scores of the same mean and spread, which Dask can send."""

    null: Predictor
    residuals: Floats
    scores: Floats
    sum_of_squares: float

    @classmethod
    def of(cls, null: Fit) -> "_Scores":
        from scipy.special import ndtri

        each = null.model.rows.gather(partial(_residuals, null.predictor))
        values, counts = np.unique(each, return_counts=True)
        scores = ndtri((counts.cumsum() - counts / 2) / len(each))
        steps = np.diff(np.floor(256 * scores), prepend=-np.inf) > 0  # a short table is quicker
        scores -= counts @ scores / len(each)
        total = len(each) * each.var()
        scores = each.mean() + scores * np.sqrt(total / (counts @ scores**2 or 1.0))
        return cls(null.predictor, values[steps], scores[steps], total)

    def response(self, block: Block) -> Floats:
        return _unweighted(block, self._look_up(_residuals(self.null, block)))

    def change(self, block: Block) -> Floats:
        residuals = _residuals(self.null, block)
        return _unweighted(block, self._look_up(residuals) - residuals)

    def _look_up(self, residuals: Floats) -> Floats:
        return self.scores[(self.residuals.searchsorted(residuals, "right") - 1).clip(min=0)]


def _residuals(predictor: Predictor, block: Block) -> Floats:
    """Working residuals: under a log link the zeros tie, whatever their means."""
    assert isinstance(predictor, GLMPredictor)
    eta, link = predictor.eta(block), predictor.family.link
    with np.errstate(all="ignore"):
        mu = link.linkinv(eta)
        return block.whiten(np.nan_to_num((block.y - mu) / link.mu_eta(eta, mu), False, 0, 0, 0))


def _unweighted(block: Block, values: Floats) -> Floats:
    return values if block.weights is None else values / np.sqrt(block.weights)
