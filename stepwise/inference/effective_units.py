"""How many independent units each coefficient's sandwich really rests on.

That is as many as would carry its information evenly, judged from the predictors as least squares
would see them.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from stepwise.arrays import Floats, Ints, squares
from stepwise.data.blocks import Block
from stepwise.inference.clusters import ClusterSums, combine
from stepwise.inference.covariances import Clustered, NeweyWest
from stepwise.models.base import ByRow, Fit
from stepwise.models.estimates import Factored


class Units(NamedTuple):
    """For each of a fit's regressors."""

    columns: Ints
    seen: Floats  # the share of the variance that the sandwich sees
    df: Floats


class Columns:
    """A fit's regressors, as least squares would see them."""

    def __init__(self, fit: Fit) -> None:
        self.columns, self.x = fit.regressors()
        units = fit.model.rows.sum(partial(_largest, self.x), np.maximum) + 1e-300
        factor = Factored.from_information(fit.model.rows.sum(partial(_gram, self.x, units))).factor
        self.whitener, inverse = factor / units, factor.T @ factor
        # What is left of each column given the others, at unit length.
        self.partial = inverse / np.sqrt(inverse.diagonal())[:, None] / units

    def shares(self, block: Block) -> Floats:
        """(columns, rows) each row's share of the information on each coefficient."""
        return block.weighted((self.partial @ self.x(block)) ** 2)

    def concentration(self, is_counted: bool, block: Block) -> Floats:
        shares = self.shares(block)
        return squares(shares / np.sqrt(block.weights_or_ones) if is_counted else shares)

    def by_row(self, block: Block) -> Floats:
        """(2 columns + 1, rows): the shares, the weighted columns and the weights."""
        return np.vstack([self.shares(block), block.weighted(self.x(block)), block.weights_or_ones])

    def by_cluster(self, block: Block) -> list[ClusterSums]:
        return [ClusterSums.of(block, self.by_row(block))]


def by_row(fit: Fit, is_counted: bool) -> Units:
    columns = Columns(fit)
    concentration = fit.model.rows.sum(partial(columns.concentration, is_counted))
    return Units(columns.columns, np.ones(len(concentration)), 1 / concentration)


def by_cluster(fit: Fit, covariance: Clustered | NeweyWest) -> Units:
    """The fit hides a cluster's error to the extent that the cluster carries the coefficient, or
    that other columns fit the cluster's mean. Half of each error is taken to be its cluster's."""
    columns, rows = Columns(fit), fit.model.rows
    if isinstance(covariance, NeweyWest):  # its stretches stand for clusters
        starts = np.arange(0, rows.n, covariance.lags(rows) + 1)
        sums = np.add.reduceat(columns.by_row(rows.whole("HAC")), starts, axis=1)
    else:
        sums = ClusterSums.merged(rows.sum(columns.by_cluster, combine)).sums
    k, n_clusters = len(columns.columns), sums.shape[1]
    shares, totals, weights = sums[:k], sums[k:-1], sums[-1]
    pulls = (columns.partial @ totals) ** 2
    between = pulls @ (1 / weights)  # the share of each column that lies between clusters
    fitted = (squares((columns.whitener @ totals).T) @ (1 / weights) - between) / n_clusters
    shares = shares + pulls * (rows.n / weights.sum())
    concentration = squares(shares) / shares.sum(axis=1) ** 2
    seen = ((1 - concentration) * (1 - np.sqrt(between) * fitted)).clip(min=1e-3)
    allowed_for = n_clusters / max(n_clusters - 1, 1) if isinstance(covariance, Clustered) else 1
    return Units(columns.columns, seen * allowed_for, seen / concentration)


def _largest(x: ByRow, block: Block) -> Floats:
    return np.abs(x(block)).max(axis=1)


def _gram(x: ByRow, units: Floats, block: Block) -> Floats:
    whitened = block.whiten(x(block) / units[:, None])
    return whitened @ whitened.T
