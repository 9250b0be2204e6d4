"""Clustered Wald tests of every least-squares move, from one product with the data for each step.

A recipe is a combination of the columns and the target. The target's residual has one, and so has
each column's part outside the model. Moving one column changes them all by multiples of one recipe.
"""

import numpy as np

from stepwise.arrays import Floats, Ints, squares
from stepwise.data.reduction import MAX_INFLATION
from stepwise.inference.cluster_products import ClusterProducts, has_room
from stepwise.models.ols.model import LeastSquares, LeastSquaresFit


class ClusteredLeastSquares:
    """Follows a search from fit to fit."""

    def __init__(self, model: LeastSquares, products: ClusterProducts) -> None:
        self._products, self._norms = products, model.reduced.norms
        self._columns: set[int] | None = None  # of the fit that the next three belong to
        self._recipes: Floats = np.zeros(0)  # (columns + 1, columns + 1)
        self._scores: Floats = np.zeros(0)  # (clusters, columns + 1) times the residual
        self._squares: Floats = np.zeros(0)  # (clusters, columns + 1) of each recipe

    @staticmethod
    def suits(fit: LeastSquaresFit) -> bool:
        """Whether the data is at hand, and cross-products keep enough digits for this fit."""
        model, qr = fit.model, fit.qr
        size, norms = model.layout.size, model.reduced.norms
        return bool(
            has_room(model.rows)
            and len(model.reduced.store.data) == size
            and qr.rss * MAX_INFLATION > model.reduced.target @ model.reduced.target
            and squares(qr.inverse.T).max(initial=0) < MAX_INFLATION
            and 1e-50 < norms.min() <= norms.max() < 1e50
        )

    def influences(self, fit: LeastSquaresFit) -> Floats:
        """(clusters, k) each cluster's part in the error of each coefficient."""
        columns, factor = fit.qr.columns, fit.unscaled.factor
        is_known = self._columns == set(columns.tolist())
        scores = self._scores if is_known else self._products.times(self._residual(fit))
        bread = np.zeros((scores.shape[1], len(columns)))
        bread[columns] = factor.T @ factor
        return scores @ bread

    def removals(self, fit: LeastSquaresFit) -> Floats:
        """(k,) Wald statistics, uncorrected. The intercept's is that of the centred target."""
        errors = np.sqrt(squares(self.influences(fit).T)) * self._norms[fit.qr.columns]
        with np.errstate(all="ignore"):
            return (fit.qr.beta / errors) ** 2

    def additions(self, fit: LeastSquaresFit, columns: Ints) -> Floats:
        """(columns,) Wald statistics, uncorrected. NaN for a column too near the span to tell."""
        self._follow(fit)
        pulls, spreads = self._scores @ self._recipes.T.copy(), self._squares
        ones = np.ones(len(pulls))
        pull, spread = ones @ pulls, ones @ spreads
        with np.errstate(all="ignore"):
            pulls -= spreads * (pull / spread)
            pull, spread = pull[columns], spread[columns]
            statistics = pull**2 / squares(pulls.T)[columns]
            is_clear = spread * MAX_INFLATION > self._norms[columns] ** 2
            is_clear &= pull**2 / spread < fit.qr.rss * (1 - 1e-4)
        return np.where(is_clear, statistics, np.nan)

    def _follow(self, fit: LeastSquaresFit) -> None:
        qr, norms, columns = fit.qr, self._norms, set(fit.qr.columns.tolist())
        if columns == self._columns:
            return
        recipes = np.eye(len(norms) + 1)
        unit = fit.model.reduced.store(np.arange(len(norms))) @ qr.basis.T @ qr.inverse
        recipes[:-1, qr.columns] -= unit * norms[:, None] / norms[qr.columns]
        recipes[-1] = self._residual(fit)
        if self._columns is None and len(columns) == 1:  # one move from the empty model
            self._columns, self._recipes = set(), np.eye(len(recipes))
            self._squares = self._products.diagonals()
            self._scores = self._products.times(self._recipes[-1])
        if self._columns is not None and len(moved := columns ^ self._columns) == 1:
            (column,) = moved
            smaller = self._recipes if column in columns else recipes
            turn = self._products.times(smaller[column])
            shares = recipes[:, column] - self._recipes[:, column]
            self._squares += turn @ ((recipes + self._recipes).T * shares)
            self._scores += np.multiply(turn, shares[-1], out=turn)
        else:
            self._squares = self._products.squares(recipes)
            self._scores = self._products.times(recipes[-1])
        self._columns, self._recipes = columns, recipes

    def _residual(self, fit: LeastSquaresFit) -> Floats:
        recipe = np.zeros(len(self._norms) + 1)
        recipe[fit.qr.columns], recipe[-1] = -fit.qr.beta / self._norms[fit.qr.columns], 1.0
        return recipe
