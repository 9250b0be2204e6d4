"""Upper bounds on the Wald statistic of each column that might enter, with no refit.

Under the logit, or the log link for counts, moving a row's predictor by t changes its weight by at
most a factor of exp(t). Take coordinates in which the information at the current fit is I. Let b²
be an addition's score statistic, and R the length of the longest row. If u = R b is below 1, its
refit moves no predictor by more than t = -log(1 - u), and the coefficients by no more than b t / u.
Everything in the refit is then within a known factor of the one-step estimate. Least squares has
constant weights, which is the case u = 0.

That rules out weak additions. The strong ones are measured at the end of their Newton step, or of
further ones, and the same argument holds from there, with what is left of the score in place of b.
"""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from stepwise.arrays import Floats, Ints, squares
from stepwise.data.blocks import Block
from stepwise.data.rows import Combine, Rows, Total
from stepwise.inference.clusters import ClusterSums, cluster_codes, combine
from stepwise.models.estimates import Factored
from stepwise.models.glm.curvature import curvature
from stepwise.models.glm.fit import FamilyFit
from stepwise.models.glm.predictor import GLMPredictor

_SLACK = 1 + 1e-4  # for rounding, and the error of convergence
_NEWTON_STEPS = 3


class Spread(NamedTuple):
    """Over the independent units, for c additions to a fit of k columns."""

    after: Floats  # (c,) the sum of squares of the addition's scores, after its one step
    before: Floats  # (c,) and before it
    meat: Floats  # (k, k) of the current fit
    own: Floats  # (c,) the most information that a unit has on the addition
    trace: Floats  # (c,) and on all the parameters


class _Reach(NamedTuple):
    """Bounds on the way to the refit."""

    step: Floats  # its length
    at_end: Floats  # the factor by which a weight changes along it
    mean: Floats  # and by which its mean along it does

    @classmethod
    def of(cls, longest: Floats, b: Floats) -> "_Reach":
        u = np.maximum(np.sqrt(longest) * b, 1e-9)
        u = np.where(u < 0.99, u, np.nan)
        t = -np.log1p(-u)
        return cls(b * t / u, 1 / (1 - u), u / (1 - u) / t)


class OneStepScores(NamedTuple):
    current: GLMPredictor
    columns: Ints  # (c,)
    whitener: Floats  # (k, k)
    coordinates: Floats  # (c, k) of the entering columns, in the whitened current ones
    lengths: Floats  # (c,) of what is left of them
    steps: Floats  # (c,) b

    def longest(self, block: Block) -> Floats:
        """(c,) R²"""
        x, z, _ = self._whitened(block)
        z *= z
        z += squares(x.T)
        return z.max(axis=1)

    def by_row(self, block: Block) -> tuple[Floats, Floats]:
        """R², and (2c + k + 1, rows): the entering columns' scores and information, the current
        ones' scores, and the trace of their information."""
        (x, z, eta), c = self._whitened(block), len(self.columns)
        leverages = squares(x.T)
        _, score, weights = self.current.family.working(block.y, eta, block.weights)
        values = np.empty((2 * c + len(x) + 1, len(block)))
        np.multiply(z, score, out=values[:c])
        np.multiply(np.square(z, out=z), weights, out=values[c : 2 * c])
        values[2 * c : -1], values[-1] = x * score, leverages * weights
        z += leverages
        return z.max(axis=1), values

    def spread(self, by_unit: Floats) -> Spread:
        c = len(self.columns)
        scores, own, current = by_unit[:c], by_unit[c : 2 * c], by_unit[2 * c : -1]
        after = squares(scores - self.steps[:, None] * own)
        trace = (own + by_unit[-1]).max(axis=1)
        return Spread(after, squares(scores), current @ current.T, own.max(axis=1), trace)

    def take(self, which: Ints) -> "OneStepScores":
        own = (self.coordinates[which], self.lengths[which], self.steps[which])
        return OneStepScores(self.current, self.columns[which], self.whitener, *own)

    def at(self, points: Floats, is_clustered: bool | None, block: Block) -> tuple[Floats, Total]:
        """At (c, k + 1) changes to the coefficients: each one's information with its score below
        it, and for a sandwich the clusters' scores or the rows' meat."""
        (x, z, start), family = self._whitened(block), self.current.family
        both, weights = np.vstack([x, z[0]]), 1.0 if block.weights is None else block.weights
        slopes, parts = np.empty((len(points), len(both) + 1, len(both))), []
        with np.errstate(all="ignore"):
            for point, column, own in zip(points, z, slopes, strict=True):
                both[-1] = column
                mu = family.link.linkinv(start + point @ both)
                residuals = (block.y - mu) * weights
                own[:-1], own[-1] = (
                    both * (family.variance(mu) * weights) @ both.T,
                    both @ residuals,
                )
                if is_clustered:
                    parts.append(ClusterSums.of(block, both * residuals).sums)
                elif is_clustered is not None:
                    parts.append(both * residuals**2 @ both.T)
        if is_clustered:
            return slopes, [ClusterSums(cluster_codes(block)[1], np.vstack(parts))]
        return slopes, [np.array(parts)]

    def _whitened(self, block: Block) -> tuple[Floats, Floats, Floats]:
        """The current columns, the entering ones, and the linear predictor."""
        x, z = block.x(self.current.columns), block.x(self.columns)
        x, eta = self.whitener @ x, self.current.beta @ x + block.offset
        z -= self.coordinates @ x
        z *= 1 / self.lengths[:, None]
        return x, z, eta


def classical_bounds(fit: FamilyFit, columns: Ints) -> Floats:
    """(columns,) for a canonical link and a fixed scale. NaN where there is no bound."""
    scores = _one_step(fit, columns, fit.model.rows)
    longest, b = fit.model.rows.sum(scores.longest, np.maximum), np.abs(scores.steps)
    bounds = _Reach.of(longest, b).step ** 2 * _SLACK
    return _tightened(fit.model.rows, scores, longest, bounds, b**2, None)


def sandwich_bounds(fit: FamilyFit, columns: Ints, rows: Rows, is_clustered: bool) -> Floats:
    """The same with an uncorrected sandwich over the clusters, or else the rows.

    `rows` are the fit's, in any order.
    """
    scores = _one_step(fit, columns, rows)
    if is_clustered:
        longest, sums = rows.sum(partial(_by_cluster, scores), partial(_join, np.maximum, combine))
        spreads = [scores.spread(ClusterSums.merged(sums).sums)]
    else:
        longest, spreads = rows.sum(
            partial(_by_row, scores), partial(_join, np.maximum, operator.add)
        )
    parts = list(zip(*spreads, strict=True))
    after, before, meat = (np.sum(each, axis=0) for each in parts[:3])
    own, trace = (np.max(each, axis=0) for each in parts[3:])
    b, is_linear = np.abs(scores.steps), fit.predictor.family.least_squares
    step, at_end, mean = _Reach.of(longest * (not is_linear), b)
    residuals_moved = np.sqrt(own) * (mean * step - b)
    largest = np.sqrt(np.linalg.eigvalsh(meat).max(initial=0) + before)
    bread_moved = (at_end - 1) * (largest + np.sqrt(trace) * mean * step)
    error = np.sqrt(after) - residuals_moved - bread_moved
    bounds = (step / np.where(error > 1e-4 * np.sqrt(before), error, np.nan)) ** 2 * _SLACK
    if is_linear:
        return bounds
    return _tightened(rows, scores, longest, bounds, b**2 / (after + 1e-300), is_clustered)


def _tightened(
    rows: Rows,
    scores: OneStepScores,
    longest: Floats,
    bounds: Floats,
    guesses: Floats,
    is_clustered: bool | None,
) -> Floats:
    """Closer bounds for the additions that might win. `is_clustered` is None with no sandwich."""
    bar, size = max(np.fmax.reduce(guesses, initial=0) / 2, 2), len(scores.whitener) + 1
    points, is_open = np.outer(scores.steps, np.eye(size)[-1]), np.isfinite(scores.steps)
    for _ in range(_NEWTON_STEPS):
        chosen = np.flatnonzero(is_open & ~(bounds < bar))
        if len(chosen) < 2:
            break
        at = partial(scores.take(chosen).at, points[chosen], is_clustered)
        slopes, parts = rows.sum(
            at, partial(_join, np.add, combine if is_clustered else operator.add)
        )
        further, inverse, least = _newton(slopes)
        left = np.sqrt(np.abs(np.einsum("ci,ci->c", further, slopes[:, -1])))
        step, at_end, mean = _Reach.of(longest[chosen] / least, left)
        own = error = np.sqrt(inverse[:, -1, -1])
        moved = 1 - 1 / np.sqrt(at_end)
        if is_clustered is not None:
            if is_clustered:
                sums = ClusterSums.merged(parts).sums.reshape(len(chosen), size, -1)
                parts = [sums @ sums.swapaxes(1, 2)]
            pulled = inverse @ np.sum(parts, axis=0)
            moved = (at_end - 1) * np.sqrt(np.einsum("cii->c", pulled)) + at_end * mean * step
            error = np.sqrt(np.abs(np.einsum("ci,ci->c", pulled[:, -1], inverse[:, -1])))
        least_error = np.where(error - own * moved > 1e-4 * own, error - own * moved, np.nan)
        closer = (np.abs(points[chosen, -1]) + own * step) / least_error
        bounds[chosen] = np.fmin(bounds[chosen], closer**2 * _SLACK)
        points[chosen] += further
        is_open[chosen] = left > 1e-2  # the others have nothing to gain from another step
        with np.errstate(all="ignore"):
            bar = max(np.fmax.reduce((points[chosen, -1] / error) ** 2, initial=0), 2)
    return bounds


def _newton(slopes: Floats) -> tuple[Floats, Floats, Floats]:
    """Each step, inverse information and least eigenvalue. NaN where it is too flat."""
    is_finite = np.isfinite(slopes).all(axis=(1, 2), keepdims=True)
    strengths, axes = np.linalg.eigh(np.where(is_finite, slopes[:, :-1], 0))
    is_firm = strengths[:, :1] > 1e-6 * np.maximum(strengths[:, -1:], 1)
    strengths = np.where(is_firm, strengths, np.nan)
    inverse = axes / strengths[:, None] @ axes.swapaxes(1, 2)
    return np.einsum("cij,cj->ci", inverse, slopes[:, -1]), inverse, strengths[:, 0]


def _one_step(fit: FamilyFit, columns: Ints, rows: Rows) -> OneStepScores:
    current = fit.predictor
    measure = partial(curvature, current, columns, [], 0.0, False)
    information, cross, score, own, _ = rows.sum(measure)
    whitener = Factored.from_information(information).factor
    coordinates = cross @ whitener.T
    left = own - squares(coordinates)
    is_firm = (squares(whitener.T) * information.diagonal()).max(initial=0) < 1e6
    lengths = np.sqrt(np.where(is_firm & (left > 1e-6 * own), left, np.nan))
    return OneStepScores(current, columns, whitener, coordinates, lengths, score / lengths)


def _by_cluster(scores: OneStepScores, block: Block) -> tuple[Floats, list[ClusterSums]]:
    longest, values = scores.by_row(block)
    return longest, [ClusterSums.of(block, values)]


def _by_row(scores: OneStepScores, block: Block) -> tuple[Floats, list[Spread]]:
    longest, values = scores.by_row(block)
    return longest, [scores.spread(values)]


def _join(arrays: Combine, lists: Combine, first: Total, second: Total) -> Total:
    return arrays(first[0], second[0]), lists(first[1], second[1])
