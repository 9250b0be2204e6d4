"""A few thousand rows at a time: the unit that every pass over the data works on."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from stepwise.arrays import Floats, Ints
from stepwise.data.design import Design
from stepwise.data.layout import BLOCK_ROWS, Encoded, Layout, Selection
from stepwise.data.model_frame import ModelData
from stepwise.data.products import Cells


class ColumnStore:
    """Columns by number. Past the `leading` ones, `build` writes each on first use.

    It must not refer back to its owner: the columns would then outlive both, until Python next
    collects cycles.
    """

    def __init__(self, layout: Layout, leading: Floats) -> None:
        self.layout = layout
        self.data = leading  # (columns built so far, rows)
        self._slots = np.full(layout.size, -1)
        self._slots[: len(leading)] = np.arange(len(leading))

    def build(self, out: Floats, terms: list[int]) -> None:
        raise NotImplementedError

    @property
    def is_complete(self) -> bool:
        return len(self.data) == self.layout.size

    def holds(self, columns: Ints) -> bool:
        return bool(self._slots[columns].min(initial=0) >= 0)

    def slots(self, columns: Ints) -> Ints:
        """Where the columns are in `data`."""
        slots = self._slots[columns]
        if self.is_complete or not (slots < 0).any():
            return slots
        terms = np.unique(self.layout.owners[columns[slots < 0]]).tolist()
        new, old = self.layout.columns(terms), len(self.data)
        grown = np.empty((old + len(new), self.data.shape[1]))
        grown[:old] = self.data
        self.build(grown[old:], terms)
        self.data, self._slots[new] = grown, np.arange(old, len(grown))
        return self._slots[columns]

    def __call__(self, columns: Ints) -> Floats:
        """A fresh (columns, rows) array."""
        slots = self.slots(columns)
        return self.data.take(slots, axis=0)


class CentredColumns(ColumnStore):
    def __init__(self, layout: Layout, values: Encoded, rows: Selection, n_rows: int) -> None:
        super().__init__(layout, np.ones((1, n_rows)))
        self._values, self._rows = values, rows

    def build(self, out: Floats, terms: list[int]) -> None:
        self.layout.fill(out, terms, self._values, self._rows)


class Block:
    def __init__(self, design: Design, sample: ModelData, rows: Selection) -> None:
        self.design, self.sample, self.rows = design, sample, rows
        self.y = sample.y[rows]
        self.weights = None if sample.weights is None else sample.weights[rows]
        self.offset = 0.0 if sample.offset is None else sample.offset[rows]
        self.trials = None if sample.trials is None else sample.trials[rows]
        self.times = None if sample.times is None else sample.times[:, rows]
        self.memo: dict[str, Any] = {}  # for a model's own by-products

    def __len__(self) -> int:
        return len(self.y)

    @property
    def groups(self) -> np.ndarray | None:
        """Each row's label in the option `groups`."""
        return None if self.sample.groups is None else self.sample.groups[self.rows]

    def group_codes(self, grouping: int) -> Ints:
        """(rows,) positions in the grouping's `levels`. Only test rows can hold -1, for others."""
        return self.sample.group_codes[grouping][self.rows]

    def slopes(self, grouping: int) -> Floats:
        """(effects, rows) the grouping's columns, uncentred, with its intercept first."""
        return self.sample.slopes[grouping][:, self.rows]

    @property
    def weights_or_ones(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def weighted(self, values: Floats) -> Floats:
        return values if self.weights is None else values * self.weights

    def whiten(self, values: Floats) -> Floats:
        return values if self.weights is None else values * np.sqrt(self.weights)

    def linear(self, columns: Ints, beta: Floats) -> Floats:
        """`beta @ self.x(columns)`, without building any factor's columns. No offset."""
        rows = self.rows
        if isinstance(rows, slice):
            rows = slice(*rows.indices(len(self.sample.y)))
        return self.design.layout.predict(columns, beta, self.sample.values, rows)

    def cells(self, term: int) -> list[Cells]:
        return self.design.layout.cells(term, self.sample.values, self.rows)

    def fill(self, out: Floats, terms: Iterable[int], centre: bool = True) -> None:
        self.design.layout.fill(out, terms, self.sample.values, self.rows, centre)

    def matrix(self, terms: Iterable[int], intercept: bool) -> Floats:
        """(rows, columns) as the user would write them down: not centred, not weighted."""
        layout, terms = self.design.layout, list(terms)
        out = np.ones((len(layout.columns(terms, intercept)), len(self)))
        self.fill(out[int(intercept and layout.intercept) :], terms, centre=False)
        return out.T

    @cached_property
    def x(self) -> ColumnStore:
        """The centred columns, kept for engines that pass over the rows many times."""
        return CentredColumns(self.design.layout, self.sample.values, self.rows, len(self))

    def target(self) -> Floats:
        """What least squares fits: the response, or for a GLM a first guess at its predictor."""
        guess = self.design.response.target(self.y, self.weights)
        return guess - self.offset - self.design.target_centre

    def whitened(self) -> Floats:
        """(columns + 1, rows): every centred column, then the target, times root weights."""
        layout = self.design.layout
        out = np.empty((layout.size + 1, len(self)))
        out[0], out[-1] = 1.0, self.target()
        self.fill(out[1:-1], range(len(layout.terms)))
        if self.weights is not None:
            out *= np.sqrt(self.weights)
        return out


def cut_blocks(
    design: Design, sample: ModelData, rows: Ints | None, most: int = BLOCK_ROWS
) -> list[Block]:
    n_rows = len(sample.y if rows is None else rows)
    size = -(-n_rows // (n_rows // most + 1)) or 1
    slices = [slice(start, start + size) for start in range(0, n_rows, size)]
    return [Block(design, sample, part if rows is None else rows[part]) for part in slices]
