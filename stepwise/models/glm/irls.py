"""Iteratively reweighted least squares. Many fits advance together, one pass over the rows a step.

A point holds the coefficients in the preconditioner's coordinates, and then log(theta) where
that is estimated. Theta is orthogonal to the coefficients, so it takes a step of its own.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from stepwise.arrays import Floats, Ints
from stepwise.data.blocks import Block
from stepwise.data.rows import Rows
from stepwise.families.distributions import tally
from stepwise.families.family import Family
from stepwise.models.glm.predictor import GLMPredictor
from stepwise.models.newton import Derivatives, Iteration, Newton, Optimum, solve

Start: TypeAlias = tuple[Floats, float]  # a point, and the most loss that it may have


@dataclass(frozen=True)
class Preconditioner:
    """Coordinates in which a model's columns are well scaled.

    `matrix` is (k,) for plain scaling, or (k, k) to make ill-conditioned columns orthonormal.
    """

    columns: Ints
    matrix: Floats

    @property
    def rotates(self) -> bool:
        return self.matrix.ndim == 2

    def beta(self, coordinates: Floats) -> Floats:
        return coordinates @ self.matrix if self.rotates else coordinates * self.matrix

    def apply(self, block: Block) -> tuple[Floats, Floats]:
        """The block's columns in these coordinates, and the scale still owed to them."""
        if not self.rotates:
            return block.x(self.columns), self.matrix
        owner, x = block.memo.get("rotated", (None, None))
        if owner is not self:  # a rotation costs more than the rest of a pass, so the last is kept
            block.memo["rotated"] = self, (x := self.matrix @ block.x(self.columns))
        return x.copy(), np.ones(len(x))


class Working(NamedTuple):
    loss: float  # the deviance, or -2 log-likelihood while theta is free
    score: Floats  # (rows,)
    weights: Floats  # (rows,)
    by_theta: Floats  # the log-likelihood's slope and minus its curvature, by log(theta)


def working(family: Family, block: Block, eta: Floats) -> Working:
    loss, score, weights = family.working(block.y, eta, block.weights)
    if not family.has_free_theta:
        return Working(loss, score, weights, score[:0])
    if "tally" not in block.memo:
        block.memo["tally"] = tally(block.y, block.weights)
    mu = family.link.linkinv(eta)
    loglik, first, second = family.by_theta(block.y, mu, block.weights, block.memo["tally"])
    return Working(-2 * loglik, score, weights, np.array([first, -second]))


class IRLS(Newton):
    def __init__(
        self, family: Family, preconditioner: Preconditioner, n_rows: int, least_unit: float
    ) -> None:
        super().__init__(n_rows)
        self.family, self.preconditioner, self.least_unit = family, preconditioner, least_unit
        self.is_unbounded, self.k = family.link.is_total, len(preconditioner.columns)

    def point(self, coordinates: Floats, family: Family) -> Floats:
        is_free = self.family.has_free_theta
        return np.append(coordinates, math.log(family.theta)) if is_free else coordinates

    def family_at(self, point: Floats) -> Family:
        return self.family.at_theta(np.exp(point[-1])) if len(point) > self.k else self.family

    def predictor(self, point: Floats) -> GLMPredictor:
        beta = self.preconditioner.beta(point[: self.k])
        return GLMPredictor(self.preconditioner.columns, beta, self.family_at(point))

    def unit(self, loss: float) -> float:
        return max(loss / self.n_rows, self.least_unit) if self.family.has_scale else 1.0

    def direction(self, point: Floats, score: Floats, information: Floats) -> tuple[Floats, float]:
        k = self.k
        step = solve(information[:k, :k], score[:k])
        if len(point) > k:
            step = np.append(step, theta_step(self.family, point[k], score[k], information[k, k]))
        return step, float(step @ score)

    def moved(self, point: Floats, step: Floats, length: float) -> Floats:
        moved = point + step * length
        if length > 1:  # only the coefficients leap
            moved[self.k :] = point[self.k :] + step[self.k :]
        return moved

    def measure(self, point: Floats, wants_information: bool, block: Block) -> list:
        """The fields of `Derivatives` for one block, with 0 for information that is not wanted."""
        x, scale = self.preconditioner.apply(block)
        eta = (point[: self.k] * scale) @ x + block.offset
        loss, by_row, weights, by_theta = working(self.family_at(point), block, eta)
        score = x @ by_row * scale
        information = _weighted_square(x, scale, weights) if wants_information else 0.0
        if len(by_theta):
            score = np.append(score, by_theta[0])
            if wants_information:
                information, inner = np.zeros((self.k + 1, self.k + 1)), information
                information[:-1, :-1], information[-1, -1] = inner, by_theta[1]
        return [loss, score, information]

    def fisher_information(self, point: Floats, block: Block) -> Floats:
        x, scale = self.preconditioner.apply(block)
        eta = (point[: self.k] * scale) @ x + block.offset
        return _weighted_square(x, scale, self.family_at(point).expected(eta, block.weights))

    def first_step(self, block: Block) -> list[Floats]:
        """The normal equations of a step from means that are the responses, as R's glm starts."""
        x, scale = self.preconditioner.apply(block)
        eta = self.family.link.linkfun(self.family.start(block.y, block.weights))
        weights = self.family.expected(eta, block.weights)
        right = x @ (weights * (eta - block.offset)) * scale
        return [_weighted_square(x, scale, weights), right]

    def from_starts(self, starts: Iterable[Start]) -> Iteration:
        """From the first start that converges, or the best of all if the optima may differ."""
        reached = []
        for point, ceiling in starts:
            optimum = yield from self.iterate(point, (yield point, True), ceiling)
            if optimum.converged and self.family.has_free_theta and self.n_rows < 20 * self.k:
                optimum = yield from self._higher_peak(optimum)
            if optimum.converged and not self.family.has_local_optima:
                return optimum
            reached.append(optimum)
        return min(reached, key=lambda optimum: (not optimum.converged, optimum.loss))

    def _higher_peak(self, optimum: Optimum) -> Iteration:
        """On few rows, the likelihood can peak both at the Poisson limit and at a finite theta."""
        limit = math.log(self.family.MAX_THETA)
        is_at_limit = optimum.point[-1] > limit - 1
        start = np.append(optimum.point[:-1], 0.0 if is_at_limit else limit)
        here = yield start, True
        if (
            not is_at_limit
        ):  # the Poisson fit gains at most about twice what its first step promises
            assert here.information is not None
            _, promise = self.direction(start, np.append(here.score[:-1], 0.0), here.information)
            if not here.loss - 3 * promise < optimum.loss:
                return optimum
        other = yield from self.iterate(start, here)
        return other if other.converged and other.loss < optimum.loss - 1e-6 else optimum


def theta_step(family: Family, log_theta: float, score: float, information: float) -> float:
    step = score / information if information > 0 else np.sign(score)
    return min(max(step, -1.5), 1.5, math.log(family.MAX_THETA) - log_theta)


def run_together(rows: Rows, jobs: Sequence[tuple[IRLS, Iterable[Start]]]) -> list[Optimum]:
    if rows.in_memory and len(jobs) > 1 and jobs[0][0].preconditioner.rotates:
        return [run_together(rows, [job])[0] for job in jobs]  # so that each rotates only once
    iterations = [irls.from_starts(starts) for irls, starts in jobs]
    asked, optima = {at: next(iteration) for at, iteration in enumerate(iterations)}, {}
    while asked:
        sums = rows.sum(partial(_measure, [(jobs[at][0], *asked[at]) for at in asked]))
        for at, (loss, score, information) in zip(list(asked), sums, strict=True):
            try:
                here = Derivatives(loss, score, information if asked[at][1] else None)
                asked[at] = iterations[at].send(here)
            except StopIteration as finished:
                optima[at] = finished.value
                del asked[at]
    return [optima[at] for at in range(len(jobs))]


def _measure(asked: list[tuple[IRLS, Floats, bool]], block: Block) -> list[list]:
    with np.errstate(all="ignore"):
        return [irls.measure(point, wants, block) for irls, point, wants in asked]


def _weighted_square(x: Floats, scale: Floats, weights: Floats) -> Floats:
    x *= np.sqrt(weights)
    return x @ x.T * scale * scale[:, None]
