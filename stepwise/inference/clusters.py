"""Sums within the clusters of the option `groups`, in memory or partition by partition."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from stepwise.arrays import Floats, Ints
from stepwise.data.blocks import Block
from stepwise.data.rows import Rows


class ClusterSums(NamedTuple):
    labels: np.ndarray  # (clusters,)
    sums: Floats  # (m, clusters)

    @classmethod
    def of(cls, block: Block, values: Floats) -> "ClusterSums":
        codes, labels = cluster_codes(block)
        if len(starts := _starts(block)) == len(labels):  # each cluster's rows stand together
            return cls(labels, np.add.reduceat(values, starts, axis=1))
        sums = [np.bincount(codes, row, len(labels)) for row in values]
        return cls(labels, np.array(sums, float).reshape(-1, len(labels)))

    @classmethod
    def merged(cls, parts: "list[ClusterSums]") -> "ClusterSums":
        if len(parts) == 1:
            return parts[0]
        codes, labels = pd.factorize(np.concatenate([part.labels for part in parts]))
        sums, start = np.zeros((len(parts[0].sums), len(labels))), 0
        for part in parts:  # within a part, no label comes twice
            sums[:, codes[start : start + len(part.labels)]] += part.sums
            start += len(part.labels)
        return cls(labels, sums)


def combine(first: list[ClusterSums], second: list[ClusterSums]) -> list[ClusterSums]:
    """Merges only once the parts have grown, which bounds both the memory and the work."""
    parts = first + second
    has_grown = sum(len(part.labels) for part in parts) > 4 * len(parts[0].labels)
    return [ClusterSums.merged(parts)] if has_grown else parts


def cluster_codes(block: Block) -> tuple[Ints, np.ndarray]:
    """Each row's position among the block's labels, and those labels."""
    if "clusters" not in block.memo:
        block.memo["clusters"] = pd.factorize(block.groups)
    return block.memo["clusters"]


def by_cluster(rows: Rows) -> Rows:
    """With each cluster's rows together, where they are at hand, which makes their sums quick."""
    if not rows.in_memory:
        return rows
    codes = cluster_codes(rows.whole("A clustered search"))[0]
    return rows if (np.diff(codes) >= 0).all() else rows.take(codes.argsort(kind="stable"))


def n_clusters(rows: Rows) -> int:
    return len(rows.total(_labels, _union))


def _labels(block: Block) -> np.ndarray:
    return cluster_codes(block)[1]


def _union(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return pd.unique(np.concatenate([first, second]))


def _starts(block: Block) -> Ints:
    """Where the cluster changes, from row to row."""
    if "cluster starts" not in block.memo:
        block.memo["cluster starts"] = np.flatnonzero(np.diff(cluster_codes(block)[0], prepend=-1))
    return block.memo["cluster starts"]
