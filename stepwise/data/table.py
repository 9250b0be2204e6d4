"""The one door for data: any frame becomes a `Table`, and a formula's sources read from it."""

from collections import Counter
from collections.abc import Iterable, Sequence, Set
from functools import lru_cache
from typing import NamedTuple, TypeGuard

import numpy as np
import pandas as pd

from stepwise.arrays import Floats
from stepwise.data.frames import as_frame, column_arrays, outside_array
from stepwise.data.values import as_coded, as_values
from stepwise.errors import StepwiseError
from stepwise.formula.expression import Column, Source
from stepwise.formula.inputs import Input
from stepwise.formula.names import tidy_name
from stepwise.formula.vectors import Foreign, Values, Vector, keeping_digits, vector
from stepwise.phrases import listing, suggest

_COPY_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


@lru_cache(maxsize=16)
def _tidy_names(headers: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(tidy_name, headers))


class Stack(NamedTuple):
    names: Sequence[str]
    values: Floats  # (columns, rows)


class Table:
    """Named columns that no later edit of the user's frame can reach."""

    def __init__(self, raw: dict[str, Foreign], index: pd.Index, owner: object = None) -> None:
        self.raw = raw
        self.index = index
        # While this lives, pandas copies the shared columns before the user writes to them.
        self.owner = owner
        self.headers: dict[str, str] = {}  # the frame's own spelling of each name that was tidied
        self._vectors: dict[str, Vector] = {}
        self._stacks: list[Stack] = []  # the runs of doubles that lie in one array

    @classmethod
    def of(cls, data: object) -> "Table":
        frame = as_frame(data).copy(deep=not _COPY_ON_WRITE)
        headers = tuple(map(str, np.asarray(frame.columns, object).tolist()))
        table, names, arrays = cls({}, frame.index, frame), _tidy_names(headers), list[Foreign]()
        for x in column_arrays(frame):
            if x.ndim == 2 and x.dtype == np.float64:
                table._stacks.append(Stack(names[len(arrays) : len(arrays) + len(x)], x))
            arrays.extend(x if x.ndim == 2 else [x])
        table.raw = dict(zip(names, arrays, strict=True))
        if len(table.raw) < len(names):
            twice = [repr(name) for name, times in Counter(names).items() if times > 1]
            raise StepwiseError(f"Duplicate column names: {listing(twice)}. Rename or drop them.")
        if names != headers:
            table.headers = {n: own for n, own in zip(names, headers, strict=True) if n != own}
        return table

    def __len__(self) -> int:
        return len(self.index)

    def adopt(self, name: str, values: Foreign, by_label: bool) -> None:
        """Take in a vector from outside the frame."""
        if np.shape(values)[:1] != (len(self),):
            raise StepwiseError(
                f"{name} has shape {np.shape(values)}, but the data has {len(self):,} rows."
            )
        self.raw[name] = outside_array(values, self.index if by_label else None, name)

    def read_as_dates(self, name: str, kind: Input) -> None:
        self._vectors[name] = values = kind.conform_dates(self._vector(name), name)
        self.raw[name], self._stacks = values.array, []

    def read_as_levels(self, name: str) -> None:
        """Dates and long identifiers must not become floats before they meet their levels."""
        values = self._labels(name)
        if not isinstance(values, np.ndarray):
            self._vectors[name] = as_coded(values, name)

    def refuse_dates(self, name: str) -> None:
        if isinstance(self._vector(name), pd.Series):
            raise StepwiseError(
                f"Column {name!r} holds dates or durations, but in training it did not."
            )

    def column(self, name: str) -> Values:
        return raw if _is_double(raw := self.raw.get(name)) else as_values(self._vector(name))

    def doubles(self, names: Set[str]) -> list[Stack]:
        """Those of the columns that are doubles, with any others that lie in the same arrays."""
        stacks = [stack for stack in self._stacks if not names.isdisjoint(stack.names)]
        alone = set(names).difference(*(stack.names for stack in stacks))
        return stacks + [Stack([n], x[None]) for n in alone if _is_double(x := self.raw.get(n))]

    def dates(self) -> dict[str, Input]:
        """Of the columns that were read, those that are dates or durations."""
        read = self._vectors.items()
        return {name: Input.of(values) for name, values in read if isinstance(values, pd.Series)}

    def take(self, rows: Foreign, names: Iterable[str]) -> "Table":
        return Table({name: self.raw[name][rows] for name in names}, self.index[rows])

    def read(self, source: Source, learn: bool = False, is_group: bool = False) -> Values:
        """A source's values on all the rows, with gaps where it has none."""
        if isinstance(source, Column):
            return as_values(self._labels(source.label)) if is_group else self.column(source.label)
        columns = {name: self._vector(name) for name in source.columns}
        columns |= {name: self._labels(name) for name in source.labels}
        return as_values((source.learn if learn else source.evaluate)(columns, len(self)))

    def _labels(self, name: str) -> Vector:
        return keeping_digits(self._vector(name), self.raw[name], name)

    def _vector(self, name: str) -> Vector:
        if name not in self._vectors:
            if name not in self.raw:
                raise StepwiseError(
                    f"The model needs column {name!r}, which this data lacks. "
                    + suggest(name, self.raw)
                )
            self._vectors[name] = vector(self.raw[name], name)
        return self._vectors[name]


def _is_double(raw: Foreign) -> TypeGuard[Floats]:
    return type(raw) is np.ndarray and raw.dtype == np.float64 and raw.ndim == 1
