"""A Dask DataFrame as a source of row blocks.

After a merge or a shuffle, a partition's rows arrive in another order in every pass. A row's
position is therefore the one it had in the first pass, and later passes find it by a hash.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import dask
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from stepwise.arrays import Ints
from stepwise.data.blocks import Block, cut_blocks
from stepwise.data.counts import Counts
from stepwise.data.design import Design
from stepwise.data.duplicates import row_keys
from stepwise.data.layout import BLOCK_ROWS
from stepwise.data.model_frame import DroppedRows
from stepwise.data.rows import Combine, Measure, MemoryRows, Rows, Subset, Total
from stepwise.data.stacking import stack
from stepwise.data.table import Table
from stepwise.errors import StepwiseError

if TYPE_CHECKING:
    from dask.dataframe import DataFrame

T = TypeVar("T")

_MAX_COLLECTED = 2_000_000  # cells
_FAN_IN = 8  # results merged by one task, which bounds a worker's memory


class _Bits(NamedTuple):
    """A mask at one bit a row, since each fold of each partition has one."""

    packed: np.ndarray
    size: int


@dataclass(frozen=True)
class Partition:
    """A partition, and which of its usable rows are meant."""

    frame: Delayed
    size: int
    keys: Ints | None  # its usable rows' hashes in the first pass, unless the index orders them
    subsets: tuple[_Bits | Counts, ...] = ()  # each within the one before

    def take(self, subset: np.ndarray | Counts) -> "Partition":
        mask = subset.by_row > 0 if isinstance(subset, Counts) else subset
        kept = subset if isinstance(subset, Counts) else _Bits(np.packbits(mask), len(mask))
        return replace(self, size=int(mask.sum()), subsets=(*self.subsets, kept))

    def meant_keys(self) -> Ints:
        keys = np.asarray(self.keys)
        for subset in map(_unpacked, self.subsets):
            keys = keys[subset.by_row > 0 if isinstance(subset, Counts) else subset]
        return keys


class PartitionRows(Rows):
    def __init__(
        self,
        design: Design,
        data: "DataFrame",
        parts: list[Partition],
        dropped: DroppedRows,
        is_weighted: bool,
        block_rows: int = BLOCK_ROWS,
    ) -> None:
        super().__init__(design, sum(part.size for part in parts), dropped)
        self.data, self.parts = data, parts
        self.is_weighted, self.block_rows = is_weighted, block_rows

    def neutral_order(self) -> Ints | None:
        if self.parts[0].keys is None:
            return None
        return np.concatenate([part.meant_keys() for part in self.parts]).argsort(kind="stable")

    def sum_each(
        self, many: Sequence[Rows], measures: Sequence[Measure], combine: Combine
    ) -> list[Total]:
        return self._pass([r for r in many if isinstance(r, PartitionRows)], measures, combine)

    def gather(self, measure: Measure) -> np.ndarray:
        listed = self._pass([self], [lambda block: [measure(block)]], operator.add, in_order=True)
        return np.concatenate(listed[0])

    def collected(self) -> Rows:
        if self.n * self.design.layout.size > _MAX_COLLECTED or self.design.groupings:
            return self
        (blocks,) = self._pass([self], [lambda block: [block]], operator.add, in_order=True)
        return MemoryRows(self.design, stack(blocks))

    def take(self, subset: Subset) -> "PartitionRows":
        ends = np.cumsum([part.size for part in self.parts])[:-1]
        pieces: Iterable[np.ndarray | Counts]
        if isinstance(subset, Counts):
            pieces = map(Counts, np.split(subset.table, ends))
        else:
            chosen = np.zeros(self.n, bool)
            chosen[subset] = True
            if subset.dtype != bool and chosen.sum() < len(subset):
                raise needs_memory("A split that repeats rows")
            pieces = np.split(chosen, ends)
        parts = [part.take(piece) for part, piece in zip(self.parts, pieces, strict=True)]
        return self._with(self.design, parts, self.block_rows)

    def under(self, design: Design) -> "PartitionRows":
        return self._with(design, self.parts, self.block_rows)

    def in_blocks(self, n_rows: int) -> "PartitionRows":
        return self._with(self.design, self.parts, n_rows)

    def complete_for(self, terms: Sequence[int]) -> Rows:
        from stepwise.data.census import relearn_partitions

        return (
            relearn_partitions(self.design, terms, self.data) if self.dropped.incomplete else self
        )

    def permuted(self, random: np.random.Generator) -> Rows:
        raise needs_memory("Shuffling the response")

    def whole(self, purpose: str) -> Block:
        raise needs_memory(purpose)

    def _is_weighted(self) -> bool:
        return self.is_weighted

    def _with(self, design: Design, parts: list[Partition], block_rows: int) -> "PartitionRows":
        return PartitionRows(design, self.data, parts, self.dropped, self.is_weighted, block_rows)

    def _pass(
        self,
        many: list["PartitionRows"],
        measures: Sequence[Measure],
        combine: Combine,
        in_order: bool = False,
    ) -> list[Total]:
        job = task(partial(_measure, self.design, self.block_rows, measures, combine))
        results = []
        for same in zip(*(rows.parts for rows in many), strict=True):
            if any(part.size for part in same):
                subsets = [part.subsets for part in same]
                keys = same[0].keys if in_order or any(subsets) else None
                results.append(job(same[0].frame, dask.delayed((keys, subsets), traverse=False)))
        merge = dask.delayed(partial(merge_totals, combine))
        while len(results) > 1:
            results = [merge(*results[at : at + _FAN_IN]) for at in range(0, len(results), _FAN_IN)]
        return list(results[0].compute())


def task(function: Callable[..., object]) -> Callable[..., Delayed]:
    """As `dask.delayed`, but the graph holds the function once, however often it is called."""
    return partial(dask.delayed(operator.call), dask.delayed(function, traverse=False))


def needs_memory(purpose: str) -> StepwiseError:
    return StepwiseError(
        f"{purpose} needs the rows in memory, and the data is a Dask DataFrame. "
        "Pass data.compute(), or a sample of it."
    )


def map_new_rows(
    design: Design, terms: Sequence[int], data: "DataFrame", on_frame: Callable[[pd.DataFrame], T]
) -> T:
    """Predict lazily, partition by partition, which is right only if each row stands alone."""
    groupings = design.groupings
    others = [*design.offsets, *(source for g in groupings for source in g.factors.values())]
    others += [variable.source for g in groupings for variable in g.layout.variables.values()]
    for source in [*design.reading(terms).predictors.values(), *others]:
        if source.looks_across_rows:
            raise needs_memory(f"{source.label}, which looks across rows,")
    return data.map_partitions(on_frame, meta=on_frame(data._meta))


def reduce_blocks(rows: MemoryRows, measure: Measure, combine: Combine) -> Total:
    """As `rows.sum`, with None for no rows, and each block's columns let go before the next's."""
    blocks = cut_blocks(rows.design, rows.sample, rows.rows, rows.block_rows)
    results = (measure(blocks.pop(0)) for _ in range(len(blocks)))
    return reduce(combine, results) if blocks else None


def merge_totals(combine: Combine, *results: list[Total]) -> list[Total]:
    """Combine the partitions' results for each subset. None stands for no rows."""
    by_subset = ([r for r in each if r is not None] for each in zip(*results, strict=True))
    return [reduce(combine, each) if each else None for each in by_subset]


def _measure(
    design: Design,
    block_rows: int,
    measures: Sequence[Measure],
    combine: Combine,
    frame: pd.DataFrame,
    wanted: tuple[Ints | None, list[tuple[_Bits | Counts, ...]]],
) -> list[Total]:
    keys, subsets = wanted
    sample, _ = design.encode(Table.of(frame))
    order = None if keys is None else _first_order(keys, row_keys(sample))
    every = MemoryRows(design, sample, order, block_rows)
    chosen = (reduce(MemoryRows.take, map(_unpacked, each), every) for each in subsets)
    return [reduce_blocks(*pair, combine) for pair in zip(chosen, measures, strict=True)]


def _first_order(first: Ints, now: Ints) -> Ints | None:
    """Where each row of the first pass stands in this one, or None if where it stood."""
    if np.array_equal(first, now):
        return None
    was, stands = first.argsort(), now.argsort()
    if not np.array_equal(first[was], now[stands]):
        raise StepwiseError(
            "The Dask DataFrame gave other rows on a second reading, so its folds cannot be kept "
            "apart. Pass data.persist(), or write it to files first."
        )
    order = np.empty(len(first), np.intp)
    order[was] = stands
    return order


def _unpacked(subset: _Bits | Counts) -> np.ndarray | Counts:
    if isinstance(subset, Counts):
        return subset
    return np.unpackbits(subset.packed, count=subset.size).astype(bool)
