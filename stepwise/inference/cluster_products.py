"""Each cluster's cross-products, of a least-squares model's columns and then its target.

A recipe is a combination of those columns and the target.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from stepwise.arrays import Floats, Ints
from stepwise.data.rows import Rows
from stepwise.inference.clusters import cluster_codes

MAX_CELLS = 20_000_000  # of the copy of the data that these keep


class ClusterProducts(Protocol):
    """Each is built from the whitened (rows, columns + 1), cluster after cluster, and the
    clusters' sizes, which never fall."""

    def total(self) -> Floats:
        """The cross-product of all the rows."""

    def times(self, recipe: Floats) -> Floats:
        """(clusters, columns + 1) each column's product with the recipe."""

    def diagonals(self) -> Floats:
        """(clusters, columns + 1) each column's sum of squares."""

    def squares(self, recipes: Floats) -> Floats:
        """(clusters, recipes) each recipe's sum of squares."""


class FormedProducts:
    """For large clusters, whose products are hardly more than their rows."""

    def __init__(self, x: Floats, sizes: Ints) -> None:
        width = x.shape[1]
        # Column first, and those in use foremost, so that a recipe reads no others.
        self._products, self._order = np.empty((width, len(sizes), width)), np.arange(width)
        out = self._products.swapaxes(0, 1)
        for stack in _stacks(x, sizes):
            # Without the copy NumPy mirrors a triangle, which is slower at this size.
            np.matmul(stack.swapaxes(1, 2), stack.copy(), out[: len(stack)])
            out = out[len(stack) :]

    def total(self) -> Floats:
        return (np.ones(self._products.shape[1]) @ self._products)[self._order.argsort()]

    def times(self, recipe: Floats) -> Floats:
        products, order = self._products, self._order
        is_used = recipe[order] != 0
        n_used = np.count_nonzero(is_used)
        idle, wanted = (~is_used[:n_used]).nonzero()[0], n_used + is_used[n_used:].nonzero()[0]
        for a, b in zip(idle.tolist(), wanted.tolist(), strict=True):
            products[a], products[b] = products[b], products[a].copy()
            order[a], order[b] = order[b], order[a]
        mixed = recipe[order[:n_used]] @ products[:n_used].reshape(n_used, -1)
        return mixed.reshape(products.shape[1:])

    def diagonals(self) -> Floats:
        return self._products[self._order.argsort(), :, np.arange(len(self._order))].T.copy()

    def squares(self, recipes: Floats) -> Floats:
        mixed = recipes[:, self._order] @ self._products.reshape(len(self._order), -1)
        mixed = mixed.reshape(len(recipes), *self._products.shape[1:])
        return np.einsum("rgi,ri->gr", mixed, recipes, order="C")


class ImpliedProducts:
    """For small clusters: each use is a pass over the rows."""

    def __init__(self, x: Floats, sizes: Ints) -> None:
        from scipy.sparse import csr_array

        self._x, self._sizes = x, sizes
        self._members = csr_array((x[:, 0], np.arange(len(x)), np.append(0, sizes.cumsum())))

    def total(self) -> Floats:
        return self._x.T @ self._x

    def times(self, recipe: Floats) -> Floats:
        self._members.data = self._x @ recipe
        return self._members @ self._x

    def diagonals(self) -> Floats:
        return self._squares(self._x)

    def squares(self, recipes: Floats) -> Floats:
        return self._squares(self._x @ recipes.T)

    def _squares(self, x: Floats) -> Floats:
        stacks = _stacks(x, self._sizes)
        return np.concatenate([np.einsum("gri,gri->gi", stack, stack) for stack in stacks])


def has_room(rows: Rows) -> bool:
    size = rows.design.layout.size
    return rows.in_memory and size * max(rows.n, size) <= MAX_CELLS


def cluster_products(rows: Rows) -> ClusterProducts:
    codes = cluster_codes(rows.whole("A clustered search"))[0]
    sizes = np.bincount(codes)
    # The smallest type that holds the numbers gets a radix sort.
    by_size = sizes.argsort().argsort().astype(np.min_scalar_type(len(sizes)))
    places = np.empty(rows.n, int)
    places[by_size[codes].argsort(kind="stable")] = np.arange(rows.n)
    x = np.empty((rows.n, rows.design.layout.size + 1))
    for block in rows.sum(lambda block: [block], list.__add__):
        x[places[: len(block)]] = block.whitened().T
        places = places[len(block) :]
    is_large = len(sizes) * x.shape[1] <= 1.5 * rows.n
    return (FormedProducts if is_large else ImpliedProducts)(x, np.sort(sizes))


def _stacks(x: Floats, sizes: Ints) -> Iterator[Floats]:
    """(clusters, rows, columns) for each size of cluster, so that one call serves them all."""
    for size, count in Counter(sizes.tolist()).items():
        yield x[: size * count].reshape(count, size, -1)
        x = x[size * count :]
