"""One set of fixed terms. Criteria compare its ML fit; everything reported is from its REML fit."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from stepwise.arrays import Floats
from stepwise.data.blocks import Block
from stepwise.data.new_rows import Aliases
from stepwise.errors import StepwiseError
from stepwise.families.distributions import GAUSSIAN
from stepwise.models.base import ByRow, Fit
from stepwise.models.estimates import Factored
from stepwise.models.glm.predictor import GLMPredictor
from stepwise.models.mixed import components
from stepwise.models.mixed.estimates import Satterthwaite
from stepwise.models.mixed.optimiser import Maximum
from stepwise.models.mixed.sums import Columns
from stepwise.models.moves import Statistics
from stepwise.models.ols.model import LeastSquaresFit
from stepwise.models.predictor import GroupEffects
from stepwise.models.summary import Finding, Summary

if TYPE_CHECKING:
    from stepwise.models.mixed.model import MixedModel


@dataclass(frozen=True)
class MixedPredictor(GLMPredictor):
    @property
    def has_normal_errors(self) -> bool:
        """Not independent ones, on which least squares' intervals and corrections rest."""
        return False


class MixedFit(Fit):
    """Both fits are lazy. Each starts from `starts[reml]`, a neighbouring model's theta."""

    model: "MixedModel"
    is_linear = True  # at the estimated variances

    def __init__(
        self, model: "MixedModel", linear: LeastSquaresFit, starts: dict[bool, Floats] | None = None
    ) -> None:
        self.model, self.linear, self.terms = model, linear, linear.terms
        self.starts = dict(starts or {})

    @cached_property
    def ml(self) -> Maximum:
        return self._maximise(reml=False)

    @cached_property
    def reml(self) -> Maximum:
        return self._maximise(reml=True)

    @property
    def converged(self) -> bool:  # type: ignore[override]
        return self.ml.converged

    @cached_property
    def stats(self) -> Statistics:  # type: ignore[override]
        """The deviance is the fixed terms' squared error, as it would be in new groups."""
        profile, linear = self.ml.profile, self.linear.stats
        deviance = linear.deviance + float(profile.beta @ profile.beta)
        minus2ll = profile.minus2ll - self.model.log_weights
        return Statistics(linear.size, linear.rank, deviance, minus2ll)

    def least_minus2ll(self) -> float:
        least = self.model.optimiser.least_minus2ll(self._columns(), self.starts[False])
        return least - self.model.log_weights

    @property
    def reml_criterion(self) -> float:
        """-2 times the restricted log-likelihood, for the columns as the user wrote them."""
        change_of_basis = 2 * np.linalg.slogdet(self._basis)[1]
        return float(self.reml.profile.minus2ll - change_of_basis - self.model.log_weights)

    @cached_property
    def estimates(self) -> Satterthwaite:
        profile, linear = self.reml.profile, self.linear.predictor
        return Satterthwaite(
            self.model.layout,
            self.terms,
            linear.columns,
            linear.beta + profile.beta @ self._basis,
            Factored(profile.factor @ self._basis * profile.scale**0.5),
            scale=profile.scale,
            profile=profile,
        ).with_df()

    @cached_property
    def predictor(self) -> MixedPredictor:
        sums, profile, linear = self.model.sums, self.reml.profile, self.linear.predictor
        effects = []
        for at, term in enumerate(sums.terms):
            # A group that these rows lack is predicted as any new group is.
            values = np.zeros((term.width, len(self.model.rows.design.groupings[at].levels)))
            places = [sums.places[row] for row in np.flatnonzero(sums.parameters.term_of == at)]
            values[:, term.levels] = term.transform.T @ profile.effects[np.array(places)]
            effects.append(GroupEffects(at, values, 0.0))
        beta = linear.beta + profile.beta @ self._basis
        return MixedPredictor(linear.columns, beta, GAUSSIAN, effects=tuple(effects))

    def estfun(self) -> ByRow:
        """V^-1 times the fixed terms' residuals is the weighted residual from the whole fit. So
        these rows add up to a cluster's score, provided that no group crosses its border."""
        if crossing := self.model.crossing_clusters:
            raise StepwiseError(
                f"Clustered errors need each group of {crossing} to lie within one cluster of "
                "groups=. Name a coarser column, or give cov='classical', with which the random "
                "effects allow for the groups and groups= only cuts the folds."
            )
        return partial(_estfun, self.predictor, self.reml.profile.scale)

    def shift(self, change: ByRow) -> Floats:
        block, profile = self.model.block, self.reml.profile
        values, factor = change(block), profile.factor @ self._basis
        products = factor @ (block.x(self.linear.qr.columns) @ block.weighted(values))
        on_effects = self.model.sums.by_effect(block.whiten(values))
        return (products - on_effects @ profile.column_effects) @ factor

    def aliases(self) -> Aliases | None:
        return self.linear.aliases()

    def residuals(self) -> tuple[Floats, Floats]:
        block = self.model.block
        fitted = self.predictor.eta(block)
        return fitted, block.whiten(block.y - fitted) / self.reml.profile.scale**0.5

    def findings(self) -> list[Finding]:
        return components.findings(self)

    def summary(self) -> Summary:
        return components.summary(self)

    def external(self) -> object:
        from stepwise.models.mixed.to_statsmodels import mixed_lm

        return mixed_lm(self)

    @property
    def _basis(self) -> Floats:
        """(k, k) the combinations of the centred columns that are orthonormal."""
        return self.linear.unscaled.factor

    def _columns(self) -> Columns:
        """The orthonormal columns, and the residual from least squares for the response, so that
        neither collinearity nor a close fit costs digits in the cross-products."""
        qr, basis = self.linear.qr, self._basis
        if self.linear.perfect:
            labels = [self.model.layout.labels[term] for term in self.terms]
            raise StepwiseError(
                f"The response is an exact function of {' + '.join(labels) or 'the offset'}, "
                "which leaves no variance for the random effects. Does a term hold the response?"
            )
        coefficients = np.zeros((self.model.layout.size + 1, len(basis) + 1))
        coefficients[qr.columns, :-1] = basis.T
        coefficients[qr.columns, -1], coefficients[-1, -1] = -qr.fitted @ basis, 1.0
        return self.model.sums.columns.combine(coefficients)

    def _maximise(self, reml: bool) -> Maximum:
        solved, key = self.model.solved, (frozenset(self.terms), reml)
        near = solved.get(key, self.starts.get(reml, self.starts.get(not reml)))
        maximum = self.model.optimiser.maximise(self._columns(), reml, near)
        solved[key] = self.starts[reml] = maximum.profile.theta
        return maximum


def _estfun(predictor: MixedPredictor, scale: float, block: Block) -> Floats:
    return block.x(predictor.columns) * block.weighted((block.y - predictor.eta(block)) / scale)
