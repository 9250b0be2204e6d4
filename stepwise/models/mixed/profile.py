"""The likelihood of one set of fixed columns, with the coefficients and the scale profiled out."""

from functools import cached_property

import numpy as np

from stepwise.arrays import Floats
from stepwise.data.reduction import invert_lower
from stepwise.models.mixed.marginal import MarginalCovariance
from stepwise.models.mixed.sums import Columns

_CLOSE_FIT = 1e-3  # a residual this small a share of the response has lost too many digits


class Profile:
    """Generalised least squares at one theta, for k independent columns and then the response.

    `minus2ll` is -2 times the log-likelihood, or with `reml` the restricted one, of the weighted
    rows. `gradient` and `hessian` are its exact derivatives by theta.
    """

    def __init__(self, marginal: MarginalCovariance, columns: Columns, reml: bool) -> None:
        self.sums, self.theta, self.reml = marginal.sums, marginal.theta, reml
        gram, on_effects = marginal.products(columns)
        lower, shift = np.linalg.cholesky(gram), np.eye(len(gram))
        if lower[-1, -1] ** 2 < _CLOSE_FIT * gram[-1, -1]:  # start again, from the residual
            shift[:-1, -1] = -np.linalg.solve(lower[:-1, :-1].T, lower[-1, :-1])
            gram, on_effects = marginal.products(columns.combine(shift))
            lower = np.linalg.cholesky(gram)
        self.df = self.sums.n - reml * (len(gram) - 1)
        self.scale = float(lower[-1, -1] ** 2) / self.df
        self.minus2ll = marginal.logdet + self.df * (1 + np.log(2 * np.pi * self.scale))
        if reml:
            self.minus2ll += 2 * np.log(lower.diagonal()[:-1]).sum()
        # It makes the columns orthonormal under V^-1, and the response a unit residual.
        inverse = invert_lower(lower)
        self.factor = inverse[:-1, :-1]  # of the coefficients' covariance over the scale
        self.beta = lower[-1, :-1] @ self.factor - shift[:-1, -1]
        on_effects = on_effects @ inverse.T
        selected = (self.sums.selectors @ on_effects).reshape(-1, *on_effects.shape)
        # The conditional modes, for the standardised columns: had each orthonormal column been
        # the residual, and as they are.
        modes = (marginal.entries @ selected.reshape(len(selected), -1)).reshape(on_effects.shape)
        self.column_effects, self.effects = modes[:, :-1], modes[:, -1] * lower[-1, -1]
        # By each entry of G, the fall in the orthonormal columns' cross-product.
        self._falls = on_effects.T @ selected
        self.gradient, self.hessian = self._differentiate(marginal, selected)

    def _differentiate(
        self, marginal: MarginalCovariance, selected: Floats
    ) -> tuple[Floats, Floats]:
        falls, (k, n_effects, _) = self._falls, selected.shape
        fixed, mixed, own = falls[:, :-1, :-1], falls[:, -1, :-1], falls[:, -1, -1]
        gradient = marginal.gradient - self.df * own
        hessian = marginal.hessian - self.df * (2 * mixed @ mixed.T + own * own[:, None])
        if self.reml:
            gradient -= np.einsum("iaa->i", fixed)
            hessian -= np.einsum("iab,jab->ij", fixed, fixed)
        else:
            selected = selected[..., -1:]
        selected[..., -1] *= self.df**0.5
        weighted = marginal.times_w(selected.swapaxes(0, 1).reshape(n_effects, -1))
        weighted = weighted.reshape(n_effects, k, -1).swapaxes(0, 1)
        hessian += 2 * selected.reshape(k, -1) @ weighted.reshape(k, -1).T
        return self.sums.parameters.by_theta(self.theta, gradient, hessian)

    @cached_property
    def entry_spread(self) -> Floats:
        """S with 2 S S' the estimated covariance of G's entries. Flat directions, which only a
        singular or redundant random part has, are left out."""
        curvatures, axes = np.linalg.eigh(self.hessian)
        is_curved = curvatures > 1e-8
        jacobian = self.sums.parameters.jacobian(self.theta)
        return jacobian @ axes[:, is_curved] / np.sqrt(curvatures[is_curved])

    def satterthwaite(self, contrasts: Floats) -> Floats:
        """(m,) 2 over the variance of the log of each contrast's estimated variance.

        The (m, k) contrasts are on the coefficients of the columns that `factor` makes.
        """
        lengths = np.hypot.reduce(contrasts, axis=1, keepdims=True, initial=1e-300)
        unit = contrasts / lengths
        by_entry = ((unit @ self._falls[:, :-1, :-1]) * unit).sum(axis=2)
        slopes = (by_entry.T - self._falls[:, -1, -1]) @ self.entry_spread
        return 1 / (1 / self.df + (slopes**2).sum(axis=1))

    def denominator_df(self, contrasts: Floats) -> float:
        """For the F test of all the contrasts: that of the F whose mean is the mean of their
        principal components' squared t statistics (Fai and Cornelius 1996)."""
        each = self.satterthwaite(np.linalg.svd(contrasts, full_matrices=False)[2])
        if np.ptp(each) < 1e-8:
            return float(each.mean())
        return 2.0 if each.min() <= 2 else float(2 + 1 / np.mean(1 / (each - 2)))
