"""Reduces the rows to sums by group, which are all that the likelihood needs.

The factor with the most effects is the *main* one. Its effects are independent from group to
group, so they are eliminated one small block at a time. The *other* factors' effects then fall into
sets that the rows link together: many small sets if the factors nest, and one if they cross.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from stepwise.arrays import Floats, Ints
from stepwise.data.reduction import triangular_factor
from stepwise.errors import StepwiseError
from stepwise.models.mixed.parameters import Parameters, RandomTerm

MAX_LINKED = 4000  # other effects in one set, with two parameters: each matrix takes 128 MB
_DENSE_SPEED = 30  # about how many more sums a dense product does in a second than a sparse one
_ALWAYS_DENSE = 1e7  # sums, which take less time than a sparse product needs to start


class Columns(NamedTuple):
    """c weighted columns, split into their fit on the main factor's effects and the rest."""

    between: Floats  # (groups, width, c) coordinates in each group's orthonormal basis
    within: Floats  # (at most c, c) a factor of the cross-product of the rest
    others: Floats  # (other effects, c) the products of the rest with the other effects' columns

    def combine(self, coefficients: Floats) -> "Columns":
        """The linear combinations that the columns of `coefficients` give."""
        groups, width, c = self.between.shape
        between = (self.between.reshape(-1, c) @ coefficients).reshape(groups, width, -1)
        return Columns(between, self.within @ coefficients, self.others @ coefficients)


@dataclass
class LinkedSets:
    """Sets of other effects, padded to one size so that they can be factored together."""

    span: slice  # among the other effects
    size: int
    between: Floats | sparse.csr_array  # (main effects, sets * size) as in `Columns`
    selectors: list[sparse.csr_array]  # as in `GroupSums`, for the other factors' parameters
    within: Floats = field(init=False)  # (sets, size, size) the cross-product of the rest

    def cross(self, middle: Floats) -> Floats:
        """(sets, size, size) between' middle between, for (groups, width, width) `middle`."""
        if isinstance(self.between, np.ndarray):
            split = self.between.reshape(*middle.shape[:2], -1)
            return self.blocks(self.between.T @ (middle @ split).reshape(self.between.shape))
        return self.blocks(self.between.T @ (_block_diagonal(middle) @ self.between))

    def blocks(self, matrix: Floats | sparse.sparray) -> Floats:
        """The diagonal blocks, outside which the matrix is zero."""
        size, sets = self.size, matrix.shape[0] // self.size
        if isinstance(matrix, np.ndarray):
            return matrix.reshape(sets, size, sets, size)[np.arange(sets), :, np.arange(sets)]
        entries, blocks = matrix.tocoo(), np.zeros((sets * size, size))
        blocks[entries.row, entries.col % size] = entries.data
        return blocks.reshape(sets, size, size)


class GroupSums:
    """The random terms' columns Z, and the data's `columns`, reduced once for all the fits."""

    def __init__(self, terms: Sequence[RandomTerm], columns: Floats) -> None:
        self.terms, self.parameters, self.n = terms, Parameters(terms), columns.shape[1]
        main = _main_factor(terms)
        self.is_main = np.isin(self.parameters.term_of, main)  # by row of the covariance
        self.main_parameters = self.is_main[self.parameters.rows]
        basis = self._orthonormalise([terms[at] for at in main])
        self.n_main = basis.shape[1]
        rest = [at for at in range(len(terms)) if at not in main]
        most = int(MAX_LINKED * (5 / (3 + len(self.parameters))) ** 0.5)  # each needs matrices
        others, places, spans = _arrange(terms[main[0]].codes, [terms[at] for at in rest], most)
        self.n_effects = self.n_main + others.shape[1]

        # (levels,) the place among all the effects, for each row of the covariance
        in_main = iter(np.arange(self.n_main).reshape(self.root.shape[:2]).T)
        in_others = (self.n_main + place for place in places)
        self.places = [next(in_main if is_main else in_others) for is_main in self.is_main]
        # The derivatives of the effects' covariance by each of its entries, one above another.
        self.selectors = self._selectors()
        self.main_selectors = self._main_selectors()  # the same for one group of the main factor
        self.linked = [self._link(basis, others, span, size) for span, size in spans]

        data = np.ascontiguousarray(columns.T)
        between = basis.T @ data
        data = data - basis @ between
        between = between.reshape(*self.root.shape[:2], -1)
        self.columns = Columns(between, triangular_factor(data), others.T @ data)

    @property
    def n_affordable(self) -> int:
        """How many factored covariances may be kept at once, in about 200 MB."""
        size = self.root.size + sum(sets.within.size for sets in self.linked)
        return min(max(10**7 // size, 1), 16)

    def by_effect(self, values: Floats) -> Floats:
        """(effects,) Z' times one weighted column."""
        sums = np.zeros(self.n_effects)
        slopes = ((term.codes, column) for term in self.terms for column in term.columns)
        for places, (codes, column) in zip(self.places, slopes, strict=True):
            sums[places] = np.bincount(codes, column * values)
        return sums

    def _orthonormalise(self, terms: list[RandomTerm]) -> sparse.csr_array:
        """Z = basis @ root within each group of the main factor, by Gram and Schmidt's method."""
        codes, z = terms[0].codes, np.concatenate([term.columns for term in terms])
        groups, width = terms[0].n_levels, len(z)
        self.root = np.zeros((groups, width, width))
        for j, column in enumerate(z):
            before = np.bincount(codes, column**2)
            for i in [*range(j)] * 2:  # once leaves rounding error that is not orthogonal
                along = np.bincount(codes, z[i] * column)
                column -= along[codes] * z[i]
                self.root[:, i, j] += along
            after = np.bincount(codes, column**2)
            is_new = after > 1e-24 * before
            self.root[:, j, j] = np.sqrt(after) * is_new
            column /= np.where(is_new, np.sqrt(after), np.inf)[codes]
        return _by_row(z, codes * width + np.arange(width)[:, None], groups * width)

    def _selectors(self) -> sparse.csr_array:
        rows, columns, size = [], [], self.n_effects
        for at, pair in enumerate(zip(self.parameters.rows, self.parameters.columns, strict=True)):
            for a, b in {pair, pair[::-1]}:
                rows.append(self.places[a] + at * size)
                columns.append(self.places[b])
        where = np.concatenate(rows), np.concatenate(columns)
        return sparse.csr_array(
            (np.ones(len(where[0])), where), (len(self.parameters) * size, size)
        )

    def _main_selectors(self) -> Floats:
        parameters, size = self.parameters, len(self.is_main)
        selectors, each = np.zeros((len(parameters), size, size)), np.arange(len(parameters))
        selectors[each, parameters.rows, parameters.columns] = 1.0
        selectors[each, parameters.columns, parameters.rows] = 1.0
        return selectors[np.ix_(self.main_parameters, self.is_main, self.is_main)]

    def _link(
        self, basis: sparse.csr_array, others: sparse.csr_array, span: slice, size: int
    ) -> LinkedSets:
        z, first, last = others[:, span], self.n_main + span.start, self.n_main + span.stop
        between = (basis.T @ z).tocsr()
        sparse_work = (np.diff(between.indptr).astype(float) ** 2).sum()
        dense_work = between.shape[0] * between.shape[1] ** 2
        is_dense = dense_work < _DENSE_SPEED * sparse_work + _ALWAYS_DENSE
        starts = np.flatnonzero(~self.main_parameters) * self.n_effects
        selectors = [self.selectors[at + first : at + last, first:last] for at in starts]
        sets = LinkedSets(span, size, between.toarray() if is_dense else between, selectors)
        identity = np.broadcast_to(np.eye(self.root.shape[1]), self.root.shape)
        sets.within = sets.blocks(z.T @ z) - sets.cross(identity)
        return sets


def _main_factor(terms: Sequence[RandomTerm]) -> list[int]:
    """The terms that share the grouping with the most effects."""
    alike = [[at for at, b in enumerate(terms) if np.array_equal(a.codes, b.codes)] for a in terms]
    return max(alike, key=lambda ats: sum(terms[at].width * terms[at].n_levels for at in ats))


def _arrange(
    main: Ints, terms: list[RandomTerm], most: int
) -> tuple[sparse.csr_array, list[Ints], list[tuple[slice, int]]]:
    """Number the other effects set by set, with sets of like size together.

    Returns their columns, the places of each slope's effects, and each size's span.
    """
    if not terms:
        return sparse.csr_array((len(main), 0)), [], []
    codes = [term.codes for term in terms for _ in range(term.width)]
    starts = np.cumsum([0, *(term.n_levels for term in terms for _ in range(term.width))])
    effects = np.array(codes) + starts[:-1, None]
    n_nodes = starts[-1] + main.max() + 1
    edges = effects.ravel(), np.tile(main + starts[-1], len(effects))
    graph = sparse.coo_array((np.ones(effects.size), edges), (n_nodes, n_nodes))
    sets = connected_components(graph, directed=False)[1][: starts[-1]]
    sizes = np.bincount(sets)
    if (sizes.astype(float) ** 2).sum() > most**2:
        raise StepwiseError(
            f"Besides the largest grouping factor, {' and '.join(term.label for term in terms)} "
            f"tie {sizes.max():,} random effects together, and the limit is {most:,} "
            "(less where there are several such sets). Absorb the factors instead, as in "
            "y ~ x | a + b."
        )
    classes = np.ceil(np.log(sizes) / np.log(1.5))
    first, spans, end = np.zeros(len(sizes), int), [], 0
    for alike in (np.flatnonzero(classes == value) for value in np.unique(classes)):
        size = int(sizes[alike].max())
        first[alike] = end + size * np.arange(len(alike))
        spans.append((slice(end, end := end + size * len(alike)), size))
    places = np.empty(len(sets), int)
    shifts = np.repeat(first - (sizes.cumsum() - sizes), sizes)
    places[np.argsort(sets, kind="stable")] = np.arange(len(sets)) + shifts
    z = np.concatenate([term.columns for term in terms])
    return _by_row(z, places[effects], end), np.split(places, starts[1:-1]), spans


def _by_row(values: Floats, places: Ints, size: int) -> sparse.csr_array:
    """(rows, size) with each row's (k, rows) values at its places."""
    k, n = values.shape
    return sparse.csr_array((values.T.ravel(), places.T.ravel(), np.arange(n + 1) * k), (n, size))


def _block_diagonal(blocks: Floats) -> sparse.csr_array:
    groups, width, _ = blocks.shape
    places = np.arange(groups * width) // width * width + np.arange(width)[:, None]
    return _by_row(blocks.reshape(-1, width).T, places, groups * width)
