"""Bounds for best subsets by least squares, for many nodes in each array operation.

Removing the columns D from a fit with coefficients b and inverse cross-products A adds
b[D] @ inv(A[D, D]) @ b[D] to its residual sum of squares. That is at least the sum of each
term's own cost, over the largest eigenvalue of the correlations in A: their "overlap".
"""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from stepwise.arrays import Floats, Ints, Mask, squares
from stepwise.models.moves import Candidates, Statistics, Terms
from stepwise.models.ols.candidates import LinearCandidates, by_width, directions
from stepwise.models.ols.qr import QR
from stepwise.models.subsets import Bounds, Nodes, Subsets

if TYPE_CHECKING:
    from stepwise.models.ols.model import LeastSquares

MAX_CONDITION = 1e8  # past this, cross-products have lost too many digits
SLACK = 1e-6  # the share of a bound that is given up to cover their rounding
MIN_DIAGONAL = 0.05  # the typical share of a column's square that makes the relaxation pay


def least_squares_subsets(model: "LeastSquares", keep: Terms, price: float) -> Subsets:
    """The quickest bounds that are safe on these columns."""
    layout = model.layout
    if layout.size >= model.rows.n or not layout.widths.all() or len(keep) == len(layout.terms):
        return Updated(model, keep)
    full = model.fit((*keep, *(term for term in range(len(layout.terms)) if term not in keep)))
    qr = full.qr
    condition = max(float(squares(qr.inverse).sum()), squares(qr.fitted) / full.stats.deviance)
    if len(qr.aliased) or full.perfect or condition > MAX_CONDITION:
        return Updated(model, keep)
    products = CrossProducts(model, keep, qr)
    if (products.gram.diagonal() * MIN_DIAGONAL < 1).mean() > 0.5:
        return Relaxed(model, keep, products, price * qr.rss)
    return Swept(model, keep, products)


class CrossProducts:
    """Of the columns that may leave, given those that may not.

    Each term's columns are rescaled until `gram` exceeds the identity by as little as it can.
    """

    def __init__(self, model: "LeastSquares", keep: Terms, qr: QR) -> None:
        self.n_kept = first = model.n_parameters(keep)
        self.rss, self.widths = qr.rss, model.layout.widths
        self.owners = owners = model.layout.owners[qr.columns[first:]]
        self.fitted, root = qr.fitted[first:], qr.inverse[first:, first:].T
        root = _whiten((root @ root.T)[None], owners[None], root[None])[0]
        root /= np.sqrt(np.linalg.eigvalsh(root @ root.T)[-1] * (1 + SLACK))
        self.inverse, self.beta, self.factor = (
            root @ root.T,
            root @ self.fitted,
            np.linalg.inv(root),
        )
        self.gram = self.factor.T @ self.factor


class LeastSquaresSubsets(Subsets):
    model: "LeastSquares"

    def minus2ll(self, deviance: Floats) -> Floats:
        return self.model.minus2ll(np.maximum(deviance, 1e-300))


class Updated(LeastSquaresSubsets):
    """By orthogonal updates, a node at a time: right however aliased the columns are."""

    def __init__(self, model: "LeastSquares", keep: Terms) -> None:
        super().__init__(model, keep)
        n_columns = model.layout.size
        self.batch = _batch(n_columns * len(model.reduced.target), 64)
        self.max_models = _affordable(250 + n_columns**2 / 20)

    def overlap(self, table: Candidates) -> float:
        assert isinstance(table, LinearCandidates)
        qr, terms = table.qr, table.terms
        if len(qr.aliased) or table.fit.perfect or len(terms) < 4:
            return np.inf
        positions = self.model.positions(qr)
        stacked = np.concatenate(
            [
                directions(qr, positions[columns]).reshape(-1, len(qr.columns))
                for _, columns in by_width(self.model.layout, terms, slice(len(terms)))
            ]
        )
        return np.linalg.eigvalsh(stacked @ stacked.T)[-1] * (1 + 1e-9)


class FullRank(LeastSquaresSubsets):
    is_full_rank = True

    def __init__(self, model: "LeastSquares", keep: Terms, products: CrossProducts) -> None:
        super().__init__(model, keep)
        self.products = products

    def statistics(self, subsets: Mask) -> Statistics:
        """Errors in the coefficients reach the residuals' squares only at second order."""
        products = self.products
        inside = subsets[:, products.owners]
        columns, is_real = _left_aligned(inside)
        gram = products.gram[columns[:, :, None], columns[:, None]]
        gram = np.where(is_real[:, :, None] & is_real[:, None], gram, np.eye(columns.shape[1]))
        pulls = (products.fitted @ products.factor)[columns] * is_real
        beta = np.zeros(inside.shape)
        beta[inside] = np.linalg.solve(gram, pulls[..., None])[is_real, 0]
        rss = products.rss + squares(products.fitted - beta @ products.factor.T)
        rank = products.n_kept + inside.sum(axis=1)
        return Statistics(subsets.sum(axis=1), rank, rss, self.model.minus2ll(rss), rss)


class Swept(FullRank):
    """A child's inverse cross-products are its parent's, with the leaving columns swept out.

    Each node holds a matrix over its free columns, bordered by their coefficients. Zeros pad
    it to the size of the batch's largest, and there is always a row of them before the border.
    """

    def __init__(self, model: "LeastSquares", keep: Terms, products: CrossProducts) -> None:
        super().__init__(model, keep, products)
        n_columns = len(products.owners)
        self.batch = _batch(n_columns**2, 512)
        self.max_models = _affordable(
            20 + n_columns**2 / (80 if model.layout.is_simple else 30) + n_columns**3 / 20_000
        )

    def start(self, root: Nodes) -> Bounds:
        products = self.products
        matrix = np.zeros((len(products.beta) + 2,) * 2)
        matrix[:-2, :-2] = products.inverse
        matrix[-1, :-2] = matrix[:-2, -1] = products.beta
        return self._bound_swept(root, matrix[None], np.append(products.owners, -1)[None])

    def _sweep(self, matrices: Floats, owners: Ints, nodes: Nodes) -> Bounds:
        owners, rows = owners[nodes.parent], np.arange(len(nodes.parent))[:, None]
        free = nodes.free[rows, owners] & (owners >= 0)
        leaving = ~(nodes.free | nodes.fixed)[rows, owners] & (owners >= 0)
        size = matrices.shape[1]
        gone, is_gone = _left_aligned(leaving)
        stay, is_free = _left_aligned(free, spare=1)
        gone, stay = np.where(is_gone, gone, size - 2), np.where(is_free, stay, size - 2)
        at = np.concatenate([gone, stay, np.full_like(rows, size - 1)], axis=1)
        block = matrices.take((nodes.parent[:, None] * size + at)[..., None] * size + at[:, None])
        k = gone.shape[1]
        pivots, across = block[:, :k, :k] + np.eye(k) * ~is_gone[:, None], block[:, :k, k:]
        swept = block[:, k:, k:] - across.swapaxes(1, 2) @ (np.linalg.inv(pivots) @ across)
        return self._bound_swept(nodes, swept, owners[rows, stay])

    def _bound_swept(self, nodes: Nodes, matrices: Floats, owners: Ints) -> Bounds:
        products, inverse = self.products, matrices[:, :-1, :-1]
        half = _whiten(inverse, owners, matrices[:, :-1])
        power = _whiten(inverse, owners, half[..., :-1].swapaxes(1, 2))
        for _ in range(3):  # the root of the trace of a high power is just above the overlap
            power = power @ power
        overlap = np.maximum(squares(power).sum(axis=1) ** (1 / 16), 1)
        n_nodes, n_terms = nodes.free.shape
        cells = (np.arange(n_nodes)[:, None] * n_terms + np.maximum(owners, 0)).ravel()
        sums = np.bincount(cells, half[..., -1].ravel() ** 2, nodes.free.size)
        costs: Floats = sums.reshape(n_nodes, n_terms) * (1 - SLACK)
        base = (products.rss - matrices[:, -1, -1]) * (1 - SLACK)
        deviance = base[:, None] + costs
        return Bounds(
            base,
            costs / overlap[:, None],
            np.broadcast_to(products.widths, costs.shape),
            deviance,
            self.minus2ll(deviance),
            costs,
            nodes.free.sum(axis=1),
            partial(self._sweep, matrices, owners),
        )


class Relaxed(FullRank):
    """The perspective relaxation, for columns that are far from collinear.

    With gram = I + H, coefficients that are e from the full fit's add e @ e + e @ H @ e to the
    residual sum of squares. Any tangent to the second part lies below it, and leaves a sum
    over terms. The best tangent solves a convex problem, in which a column costs `price`. A few
    Douglas-Rachford steps come close to it, and stopping early only loosens the bound.
    """

    STEPS, STIFFNESS, OVERSHOOT = 6, 2.0, 1.8

    def __init__(
        self, model: "LeastSquares", keep: Terms, products: CrossProducts, price: float
    ) -> None:
        super().__init__(model, keep, products)
        identity = np.eye(len(products.owners))
        self.batch = _batch(identity.size // 10, 256)  # only good guesses need a matrix each
        self.max_models = _affordable(15 + len(identity) / 3 + identity.size / 1000)
        self.excess, self.price = products.gram - identity, price
        self.smoother = self.STIFFNESS * np.linalg.inv(self.excess + self.STIFFNESS * identity)
        self.members = 1.0 * (products.owners[:, None] == np.arange(len(products.widths)))
        self.thresholds = np.sqrt(price * products.widths[products.owners])

    def start(self, root: Nodes) -> Bounds:
        return self._relax(self.products.beta[None] * (1 + self.STIFFNESS), root)

    def _relax(self, starts: Floats, nodes: Nodes) -> Bounds:
        products, stiffness = self.products, self.STIFFNESS
        beta, owners, point = products.beta, products.owners, starts[nodes.parent]
        absent = ~(nodes.free | nodes.fixed)
        thresholds = np.where(absent[:, owners], np.inf, self.thresholds * nodes.free[:, owners])
        for _ in range(self.STEPS):
            if self.model.layout.is_simple:
                lengths = np.abs(point)
            else:
                lengths = np.sqrt(point**2 @ self.members)[:, owners]
            share = 1 - thresholds / np.maximum(lengths, 1e-150 * self.thresholds)
            shrunk = point * np.minimum(np.maximum(share, 0), stiffness / (1 + stiffness))
            error = (2 * shrunk - point + (1 - stiffness) * beta) @ self.smoother
            point += self.OVERSHOOT * (error - shrunk + stiffness * beta)
        error /= stiffness
        slope = error @ self.excess
        costs = (beta - slope) ** 2 @ self.members * (1 - SLACK)
        base = products.rss * (1 - SLACK) - (slope * (error + slope)).sum(axis=1) * (1 + SLACK)
        base += (costs * absent).sum(axis=1)
        deviance, worth = base[:, None] + costs, costs / products.widths
        # Where the relaxation takes part of a term, cost and price are level: the part decides.
        taken = np.sqrt(shrunk**2 @ self.members / products.widths / self.price) / stiffness
        priority = np.where(taken > 0, 1 + taken, np.minimum(worth / self.price, 1))
        return Bounds(
            base,
            costs,
            np.broadcast_to(products.widths, costs.shape),
            deviance,
            self.minus2ll(deviance),
            priority,
            (nodes.free & (taken > 0.5)).sum(axis=1),
            partial(self._relax, point),
        )


def _batch(cells: int, most: int) -> int:
    """The nodes to examine at once, if each holds this many numbers."""
    return min(most, 1 + 500_000 // max(cells, 1))


def _affordable(microseconds: float) -> int:
    """The nodes that take about 25 seconds, at a rough cost for each."""
    return int(float(f"{25e6 / microseconds:.1g}"))


def _left_aligned(mask: Mask, spare: int = 0) -> tuple[Ints, Mask]:
    """Each row's true positions, padded to one width, and which of those are not padding."""
    counts = mask.sum(axis=1)
    is_real = np.arange(counts.max() + spare) < counts[:, None]
    positions = np.zeros(is_real.shape, int)
    positions[is_real] = mask.nonzero()[1]
    return positions, is_real


def _whiten(inverse: Floats, owners: Ints, rows: Floats) -> Floats:
    """The rows, in coordinates that make each term's own block of `inverse` the identity."""
    is_padding = owners < 0
    if not np.count_nonzero((owners[:, 1:] == owners[:, :-1]) > is_padding[:, 1:]):
        return rows / np.sqrt(inverse.diagonal(0, 1, 2) + is_padding)[..., None]
    own = inverse * (owners[:, :, None] == owners[:, None])
    own += np.eye(owners.shape[1]) * is_padding[:, None]
    return np.linalg.solve(np.linalg.cholesky(own), rows)
