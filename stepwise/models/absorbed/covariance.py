"""The covariance of a fit with sparse columns, which is never formed.

With G the sparse columns' information, Γ the regression of the narrow columns on them and F'F
the narrow coefficients' covariance, the errors of the estimates are

    narrow: F'u        sparse: e - Γ'F'u        u ~ (0, I),  e ~ (0, G⁻),  independent
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, eye_array

from stepwise.arrays import Floats, Ints, squares
from stepwise.data.blocks import Block
from stepwise.models.absorbed.columns import SparseColumns
from stepwise.models.absorbed.elimination import Matrix, Solver


@dataclass(frozen=True)
class Partitioned:
    """A `Vcov` whose parameters are the narrow `columns`, then the sparse columns `shown`."""

    sparse: SparseColumns
    products: list[Matrix]  # of G
    floors: Floats  # infinite for the sparse columns that are aliased
    solver: Solver
    columns: Ints  # (k,) of the layout
    gamma: Floats  # (k, sparse columns)
    factor: Floats  # (any, k)
    scale: float = 1.0  # the dispersion, which the others leave out

    @cached_property
    def shown(self) -> Ints:
        """The sparse columns that have an estimate and belong to a term."""
        return np.flatnonzero(np.isfinite(self.floors) & (self.sparse.columns >= 0))

    def std_errors(self) -> Floats:
        return self._std_errors

    def std_errors_of(self, combinations: Floats) -> Floats:
        narrow, levels = self.split(combinations)
        shared = squares((narrow - levels @ self.gamma.T) @ self.factor.T)
        return np.sqrt((shared + self.solver.quadratic(csr_array(levels))) * self.scale)

    def covariance_of(self, combinations: Floats) -> Floats:
        narrow, levels = self.split(combinations)
        shared = (narrow - levels @ self.gamma.T) @ self.factor.T
        return (shared @ shared.T + self.solver.solve(levels) @ levels.T) * self.scale

    def wald(self, at: Ints, values: Floats) -> tuple[float, int]:
        """The least u'u + e'Ge with which the errors could equal these values."""
        is_narrow = at < len(self.columns)
        own = self.factor[:, at[is_narrow]]
        units = np.hypot.reduce(own, axis=0, initial=0.0)
        axes, triangle = np.linalg.qr(own / units, mode="complete")
        forced = np.linalg.solve(triangle[: len(units)].T, values[is_narrow] / units)
        statistic = forced @ forced
        if not is_narrow.all():
            levels = self.shown[at[~is_narrow] - len(self.columns)]
            paths = axes.T @ self.factor @ self.gamma[:, levels]
            start = values[~is_narrow] + forced @ paths[: len(units)]
            form = self._precision(levels, np.vstack([start, paths[len(units) :]]))
            free = np.linalg.solve(form[1:, 1:] + np.eye(len(form) - 1), form[0, 1:])
            statistic += max(form[0, 0] - form[0, 1:] @ free, 0.0)
        return float(statistic / (self.scale or 1e-300)), len(at)

    def split(self, combinations: Floats) -> tuple[Floats, Floats]:
        """Weights on the parameters, as weights on the narrow and on all the sparse columns."""
        levels = np.zeros((len(combinations), self.sparse.size))
        levels[:, self.shown] = combinations[:, len(self.columns) :]
        return combinations[:, : len(self.columns)], levels

    def solve(self, narrow: Floats, levels: Floats) -> tuple[Floats, Floats]:
        """Some vectors, each in two parts, times the inverse of the information."""
        beta = (narrow - levels @ self.gamma.T) @ self.factor.T @ self.factor
        return beta, self.solver.solve(levels) - beta @ self.gamma

    def within(self, block: Block) -> Floats:
        """(k, rows) the narrow columns, less their regression on the sparse ones."""
        return self.sparse.subtract(block, block.x(self.columns), self.gamma)

    def variances(self, block: Block) -> Floats:
        """(rows,) of the linear predictor, at a dispersion of one."""
        own = self.solver.quadratic(self.sparse.matrix(block))
        return own + squares((self.factor @ self.within(block)).T)

    @cached_property
    def _std_errors(self) -> Floats:
        own = self.solver.quadratic(eye_array(self.sparse.size, format="csr")[self.shown])
        own[~self.solver.independent[self.shown]] = np.inf  # separation has left it no weight
        levels = np.sqrt(own + squares((self.factor @ self.gamma[:, self.shown]).T))
        narrow = np.hypot.reduce(self.factor, axis=0, initial=0.0)
        return np.append(narrow, levels) * self.scale**0.5

    def _precision(self, levels: Ints, values: Floats) -> Floats:
        """v P v' among the rows v of `values`, where P inverts these levels' part of G⁻."""
        vectors, floors = np.zeros((len(values), self.sparse.size)), self.floors.copy()
        vectors[:, levels], floors[levels] = values, np.inf
        others = self.sparse.factorise(self.products, floors, is_full_rank=True)
        pulls = vectors @ self.sparse.gram(self.products)
        return pulls @ (vectors - others.solve(pulls)).T
