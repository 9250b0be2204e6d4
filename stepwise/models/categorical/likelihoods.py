"""The two likelihoods on one block of rows. Columns are (columns, rows), and are overwritten."""

from functools import cached_property
from itertools import combinations
from typing import Protocol

import numpy as np

from stepwise.arrays import Floats, Ints, squares
from stepwise.models.categorical.latent import FAR, INTERVALS
from stepwise.models.categorical.squares import SparseSquares
from stepwise.models.one_step import Curvature

# A fitted probability that separation has driven this low is left out of the dual bound, which
# it would only spoil: it can move the deviance by less than the room left for rounding.
_SETTLED = 1e-10


class Likelihood(Protocol):
    """At one fit. Parameters are in the order of `Estimates`."""

    log_probabilities: Floats  # (rows,) of each row's own level

    def score(self, x: Floats) -> Floats: ...

    def estfun(self, x: Floats) -> Floats:
        """(parameters, rows)"""

    def information(self, x: Floats) -> Floats: ...

    def curvature(self, x: Floats, z: Floats, blocks: list[slice]) -> Curvature:
        """For the columns `z` that may enter. `blocks` are among their parameters."""

    def reach(self, cutpoints: Floats, eta: Floats) -> Floats:
        """(moves,) the u of the dual bound, for steps of (moves, cutpoints) and of (moves,
        equations, rows)."""


class Cumulative:
    """P(y <= level) = F(cutpoint - eta). The information is the observed one, as in R's polr."""

    def __init__(
        self, link: str, cutpoints: Floats, eta: Floats, y: Ints, weights: Floats | None
    ) -> None:
        ends = np.concatenate([[-FAR], cutpoints, [FAR]])
        self.y, self.n_levels = y, len(cutpoints) + 1
        self.a, self.b = ends[1:].take(y) - eta, ends.take(y) - eta
        self.log_probabilities, upper, lower, *bends = INTERVALS[link](self.a, self.b)
        parts = [upper, lower, *bends, upper * lower]
        if weights is not None:
            parts = [part * weights for part in parts]
        self.upper, self.lower, self.upper_weight, self.lower_weight, self.gap_weight = parts

    def by_cutpoint(self, upper: Floats, lower: Floats) -> Floats:
        """(cutpoints, rows) with each row's two values at the cutpoints above and below it."""
        n = len(self.y)
        spread, places = np.zeros((self.n_levels + 1) * n), self.y * n + np.arange(n)
        spread[places], spread[places + n] = lower, upper
        return spread[n:-n].reshape(-1, n)

    def score(self, x: Floats) -> Floats:
        by_cutpoint = self._by_level(self.upper)[:-1] - self._by_level(self.lower)[1:]
        return np.concatenate([by_cutpoint, x @ (self.lower - self.upper)])

    def estfun(self, x: Floats) -> Floats:
        return np.vstack([self.by_cutpoint(self.upper, -self.lower), x * (self.lower - self.upper)])

    def information(self, x: Floats) -> Floats:
        mixed, cuts = self.by_cutpoint(self.upper_weight, self.lower_weight), self.n_levels - 1
        information = np.empty((cuts + len(x), cuts + len(x)))
        upper, lower, gap = map(
            self._by_level, (self.upper_weight, self.lower_weight, self.gap_weight)
        )
        information[:cuts, :cuts] = tridiagonal((upper + gap)[:-1] + (lower + gap)[1:], -gap[1:-1])
        information[:cuts, cuts:] = -(mixed @ x.T)
        information[cuts:, :cuts] = information[:cuts, cuts:].T
        x *= self._root()
        information[cuts:, cuts:] = x @ x.T
        return information

    def curvature(self, x: Floats, z: Floats, blocks: list[slice]) -> Curvature:
        score = z @ (self.lower - self.upper)
        by_cutpoint = z @ self.by_cutpoint(self.upper_weight, self.lower_weight).T
        information = self.information(x)
        z *= self._root()
        own = squares(z)
        own_blocks: list[Floats] = [z[part] @ z[part].T for part in blocks]
        return Curvature(information, np.hstack([-by_cutpoint, z @ x.T]), score, own, own_blocks)

    def reach(self, cutpoints: Floats, eta: Floats) -> Floats:
        """For the logit, whose factors are two Bernoulli likelihoods and a geometric one."""
        from scipy.special import expit

        ends = np.zeros((len(cutpoints), self.n_levels + 1))
        ends[:, 1:-1], reach = cutpoints, np.zeros(len(cutpoints))
        for end, at in ((self.a, self.y + 1), (self.b, self.y)):
            mean, step = expit(end), ends.take(at, axis=1)
            is_live = mean * (1 - mean) > _SETTLED
            step -= eta[:, 0]
            rise = (step * (mean * is_live)).max(axis=1)
            step *= (mean - 1) * is_live
            reach = np.maximum(reach, np.maximum(rise, step.max(axis=1)))
        gaps = np.full(self.n_levels, np.inf)
        gaps[self.y] = self.a - self.b
        widening = np.diff(cutpoints, axis=1) / np.tanh(gaps[1:-1] / 2)
        return np.maximum(reach, widening.max(axis=1, initial=0))

    def _by_level(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.y, values, self.n_levels), float)

    def _root(self) -> Floats:
        return np.sqrt(np.maximum(self.upper_weight + self.lower_weight, 0))


def tridiagonal(diagonal: Floats, beside: Floats) -> Floats:
    matrix, size = np.diag(diagonal), len(diagonal)
    matrix.flat[1 :: size + 1] = matrix.flat[size :: size + 1] = beside
    return matrix


def softmax(eta: Floats) -> tuple[Floats, Floats]:
    """The (levels, rows) probabilities and their logs, where the first level's predictor is 0."""
    logs = np.zeros((len(eta) + 1, eta.shape[1]))
    logs[1:] = eta
    logs -= logs.max(axis=0)
    probabilities = np.exp(np.maximum(logs, -300))  # their squares must not be subnormal
    total = probabilities.sum(axis=0)
    probabilities /= total
    logs -= np.log(total)
    return probabilities, logs


class Softmax:
    """log(P(level) / P(first level)) = that level's eta."""

    def __init__(self, eta: Floats, y: Ints, weights: Floats | None) -> None:
        self.probabilities, logs = softmax(eta)
        self.weights, own = weights, y * len(y) + np.arange(len(y))
        self.log_probabilities = logs.take(own)
        residuals = -self.probabilities
        residuals.ravel()[own] += 1
        self.residuals = residuals[1:] if weights is None else residuals[1:] * weights

    def score(self, x: Floats) -> Floats:
        return (x @ self.residuals.T).ravel()

    def estfun(self, x: Floats) -> Floats:
        return _products(x, self.residuals)

    def information(self, x: Floats) -> Floats:
        if (sparse := SparseSquares.of(x)) is None:
            spread = self._spread(x)
            return self._between(spread, x, spread)
        p, n_levels = self.probabilities, len(self.probabilities)
        weighted = p if self.weights is None else p * self.weights
        information = np.zeros((n_levels, n_levels, len(x), len(x)))
        for a, b in combinations(range(n_levels), 2):
            square = sparse(weighted[a] * p[b])
            information[a, b] = information[b, a] = -square
            information[a, a] += square
            information[b, b] += square
        return information[1:, 1:].transpose(2, 0, 3, 1).reshape(2 * [len(x) * (n_levels - 1)])

    def curvature(self, x: Floats, z: Floats, blocks: list[slice]) -> Curvature:
        score, width = self.score(z), len(self.residuals)
        information = self.information(x.copy())
        spread, entering = self._spread(x), self._spread(z)
        own_blocks = [
            self._between(each, z[part.start // width : part.stop // width], each)
            for part in blocks
            for each in [entering[part]]
        ]
        own = ((z * z) @ (self.probabilities[1:] * self._complements).T).ravel()
        return Curvature(information, self._between(entering, x, spread), score, own, own_blocks)

    def reach(self, cutpoints: Floats, eta: Floats) -> Floats:
        """A step scales each probability by 1 + its own change in eta - the mean change."""
        p, is_live = self.probabilities, self.probabilities > _SETTLED
        mean = np.einsum("mer,er->mr", eta, p[1:])
        if is_live.all():
            return (mean - eta.min(axis=1, initial=0)).max(axis=1)
        least = eta.min(axis=1, initial=np.inf, where=is_live[1:])
        return (mean - np.where(is_live[0], np.minimum(least, 0), least)).max(axis=1)

    def _spread(self, x: Floats) -> Floats:
        """(parameters, rows) columns times probabilities. Both get the root of the weights."""
        if self.weights is not None:
            x *= np.sqrt(self.weights)
        return _products(x, self.probabilities[1:])

    def _between(self, left: Floats, x: Floats, right: Floats) -> Floats:
        """The information between two `_spread`s, of which the right is that of `x`."""
        width, information = len(self.residuals), -(left @ right.T)
        for each, rest in enumerate(self._complements):
            information[each::width, each::width] = left[each::width] @ (x * rest).T
        return information

    @cached_property
    def _complements(self) -> Floats:
        """(equations, rows) 1 - p as the sum of the others, which keeps its digits near p = 1."""
        return (1 - np.eye(len(self.probabilities))[1:]) @ self.probabilities


def _products(x: Floats, by_equation: Floats) -> Floats:
    return (x[:, None] * by_equation).reshape(len(x) * len(by_equation), x.shape[1])
