"""What fits of least squares and of a GLM share: errors, scores and residuals, by the family."""

from functools import cached_property, partial

import numpy as np

from stepwise.arrays import Floats, squares
from stepwise.data.blocks import Block
from stepwise.models.base import ByRow, Fit
from stepwise.models.diagnostics import quantile_residuals
from stepwise.models.estimates import Estimates, Factored
from stepwise.models.glm.predictor import GLMPredictor
from stepwise.models.glm.response import trials_or_exposures


class FamilyFit(Fit):
    @property
    def predictor(self) -> GLMPredictor:
        raise NotImplementedError

    @property
    def pearson(self) -> float:
        return self.model.rows.sum(partial(_pearson, self.predictor))

    @property
    def unscaled(self) -> Factored:
        """The covariance of the coefficients at a dispersion of one."""
        raise NotImplementedError

    @property
    def df_resid(self) -> int:
        return self.model.rows.n - self.stats.rank

    @cached_property
    def dispersion(self) -> float:
        return self.pearson / self.df_resid if self.predictor.family.has_scale else 1.0

    @cached_property
    def estimates(self) -> Estimates:
        return self.finite_estimates()

    def finite_estimates(self) -> Estimates:
        """As they stand, whether or not some run to infinity."""
        predictor, scale = self.predictor, self.dispersion
        return Estimates(
            self.model.layout,
            self.terms,
            predictor.columns,
            predictor.beta,
            Factored(self.unscaled.factor * scale**0.5),
            self.df_resid if predictor.family.has_scale else np.inf,
            scale,
        )

    def estfun(self) -> ByRow:
        return partial(_estfun, self.predictor, self.dispersion or 1.0)

    def hatvalues(self) -> ByRow:
        return partial(_hatvalues, self.predictor, self.unscaled.factor)

    def residuals(self) -> tuple[Floats, Floats]:
        block, family = self.model.rows.whole("A plot of residuals"), self.predictor.family
        mu, scale = self.predictor.predict(block), self.dispersion or 1
        sizes = trials_or_exposures(family.has_events or family.has_scale, block)
        if not family.quasi and (chances := family.chances(block.y, mu, sizes, scale)):
            return mu, quantile_residuals(*chances)
        squared = block.weighted(family.unit_deviance(block.y, mu) / scale)
        return mu, np.sign(block.y - mu) * np.sqrt(np.maximum(squared, 0))


def _pearson(predictor: GLMPredictor, block: Block) -> float:
    return predictor.family.pearson(block.y, predictor.predict(block), block.weights)


def _estfun(predictor: GLMPredictor, dispersion: float, block: Block) -> Floats:
    x = block.x(predictor.columns)
    eta = predictor.beta @ x + block.offset
    x *= predictor.family.working(block.y, eta, block.weights).score / dispersion
    return x


def _hatvalues(predictor: GLMPredictor, factor: Floats, block: Block) -> Floats:
    whitened = factor @ block.x(predictor.columns)
    weights = predictor.family.expected(predictor.eta(block), block.weights)
    return squares(whitened.T) * weights
