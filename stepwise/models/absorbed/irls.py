"""IRLS in which the sparse columns are eliminated at every step.

A point holds their coefficients, and then what it holds in any GLM.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stepwise.arrays import Floats, squares
from stepwise.data.blocks import Block
from stepwise.data.rows import add
from stepwise.families.family import Family
from stepwise.models.absorbed.columns import SparseColumns
from stepwise.models.absorbed.elimination import Matrix, Solver
from stepwise.models.absorbed.least_squares import AbsorbedLeastSquaresFit
from stepwise.models.glm.irls import IRLS, Preconditioner, theta_step, working
from stepwise.models.glm.model import MAX_INFLATION
from stepwise.models.glm.predictor import GLMPredictor
from stepwise.models.newton import solve

NEARLY_SPANNED = 1e-3  # the share of its square that a narrow column has left


@dataclass
class Information:
    sparse: SparseColumns
    floors: Floats
    products: list[Matrix]  # Z W Z'
    cross: Floats  # X W Z'
    gram: Floats  # X W X'
    by_theta: Floats  # (1,), or (0,) without a free theta

    def __add__(self, other: "Information") -> "Information":
        parts = [(each.products, each.cross, each.gram, each.by_theta) for each in (self, other)]
        return Information(self.sparse, self.floors, *add(*parts))

    @cached_property
    def solver(self) -> Solver:
        return self.sparse.factorise(self.products, self.floors, is_full_rank=True)

    @cached_property
    def gamma(self) -> Floats:
        return self.solver.solve(self.cross)

    @cached_property
    def schur(self) -> Floats:
        return self.gram - self.gamma @ self.cross.T

    def solve(self, score: Floats) -> Floats:
        levels, narrow = score[: self.sparse.size], score[self.sparse.size :]
        step = solve(self.schur, narrow - self.gamma @ levels)
        return np.append(self.solver.solve(levels[None])[0] - step @ self.gamma, step)


class AbsorbedIRLS(IRLS):
    """Narrow columns that the sparse ones nearly span have their regression on these, `shift`,
    taken off first, or the Schur complement would be rounding error. The intercept always has:
    only the reference level tells it from a factor, and separation can take that level's weight.
    """

    def __init__(self, family: Family, linear: AbsorbedLeastSquaresFit, least_unit: float) -> None:
        within, qr = linear.within, linear.qr
        self.sparse, self.floors = within.sparse, within.floors
        left, norms = squares(within.reduced.store(qr.columns)), within.reduced.norms[qr.columns]
        is_shifted = (left < NEARLY_SPANNED) | (qr.columns == 0)
        left[~is_shifted] = 1.0
        is_ill = (squares(qr.inverse.T) * left).max(initial=0) > MAX_INFLATION
        self.shifted = np.flatnonzero(is_shifted | is_ill)
        self.shift = within.gamma[qr.columns[self.shifted]]
        matrix = qr.inverse / norms if is_ill else 1 / norms / np.sqrt(left)
        preconditioner = Preconditioner(linear.model.narrow[qr.columns], matrix)
        super().__init__(family, preconditioner, linear.model.rows.n, least_unit)
        self.k += self.sparse.size

    def coordinates(self, levels: Floats, beta: Floats) -> Floats:
        matrix = self.preconditioner.matrix
        own = beta / matrix if matrix.ndim == 1 else np.linalg.solve(matrix.T, beta)
        return np.append(levels + beta[self.shifted] @ self.shift, own)

    def coefficients(self, point: Floats) -> tuple[Floats, Floats]:
        """The inverse of `coordinates`."""
        beta = self.preconditioner.beta(point[self.sparse.size : self.k])
        return point[: self.sparse.size] - beta[self.shifted] @ self.shift, beta

    def predictor(self, point: Floats) -> GLMPredictor:
        (levels, beta), columns = self.coefficients(point), self.preconditioner.columns
        return self.sparse.predictor(levels, columns, beta, self.family_at(point))

    def direction(
        self,
        point: Floats,
        score: Floats,
        information: Information,  # type: ignore[override]
    ) -> tuple[Floats, float]:
        step = information.solve(score[: self.k])
        if len(point) > self.k:
            along = theta_step(self.family, point[-1], score[-1], information.by_theta[0])
            step = np.append(step, along)
        return step, float(step @ score)

    def measure(self, point: Floats, wants_information: bool, block: Block) -> list:
        x, scale = self._narrow(block)
        eta = (point[self.sparse.size : self.k] * scale) @ x + block.offset
        self.sparse.subtract(block, eta[None], -point[None, : self.sparse.size])
        loss, by_row, weights, by_theta = working(self.family_at(point), block, eta)
        score = np.append(self._score(block, x, scale, by_row), by_theta[:1])
        if not wants_information:
            return [loss, score, 0.0]
        return [loss, score, self._information(block, x, scale, weights, by_theta[1:])]

    def at(self, predictor: GLMPredictor, block: Block) -> list[Floats | Information]:
        """The score and Fisher's information at any fit's predictor."""
        (x, scale), eta, family = self._narrow(block), predictor.eta(block), predictor.family
        score = self._score(block, x, scale, family.working(block.y, eta, block.weights).score)
        weights = family.expected(eta, block.weights)
        return [score, self._information(block, x, scale, weights, np.zeros(0))]

    def _narrow(self, block: Block) -> tuple[Floats, Floats]:
        """As `Preconditioner.apply`, after the shift."""
        x, matrix = block.x(self.preconditioner.columns), self.preconditioner.matrix
        for at, shift in zip(self.shifted.tolist(), self.shift, strict=True):
            self.sparse.subtract(block, x[at : at + 1], shift[None])
        return (x, matrix) if matrix.ndim == 1 else (matrix @ x, np.ones(len(x)))

    def _score(self, block: Block, x: Floats, scale: Floats, by_row: Floats) -> Floats:
        return np.append(self.sparse.sums(block, by_row[None]), x @ by_row * scale)

    def _information(
        self, block: Block, x: Floats, scale: Floats, weights: Floats, by_theta: Floats
    ) -> Information:
        weighted = x * weights
        cross = self.sparse.sums(block, weighted) * scale[:, None]
        gram = weighted @ x.T * scale * scale[:, None]
        products = self.sparse.products(block, weights)
        return Information(self.sparse, self.floors, products, cross, gram, by_theta)
