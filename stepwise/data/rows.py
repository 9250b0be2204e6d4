"""Sources of row blocks. Folds, resamples and Dask partitions are all just `Rows`."""

import operator
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stepwise.arrays import Floats, Ints, Mask
from stepwise.data.blocks import Block, cut_blocks
from stepwise.data.counts import Counts, Pairing, shuffle_units, unit_table
from stepwise.data.design import Design
from stepwise.data.layout import BLOCK_ROWS
from stepwise.data.learning import relearn_design
from stepwise.data.model_frame import DroppedRows, ModelData
from stepwise.threads import needs_one_thread, one_thread

Total: TypeAlias = Any  # whatever a model adds up over blocks: numbers, arrays or lists of them
Measure: TypeAlias = Callable[[Block], Total]
Combine: TypeAlias = Callable[[Total, Total], Total]
Subset: TypeAlias = Mask | Ints | Counts  # a mask, positions, or some of each row's count
Split: TypeAlias = tuple[Subset, Subset]  # training and test rows

_MAX_SHARED_FOLDS = 20


def add(a: Total, b: Total) -> Total:
    """Addition that reaches inside tuples and lists."""
    if isinstance(a, tuple | list):
        return [add(x, y) for x, y in zip(a, b, strict=True)]
    return operator.add(a, b)


class Rows:
    """Some rows of a design. A model that can stream sees them only through `sum` and `total`."""

    def __init__(self, design: Design, n: int, dropped: DroppedRows) -> None:
        self.design, self.n, self.dropped = design, n, dropped
        self.totals: dict[Measure, Total] = {}
        self.factor: Floats | None = None  # `reduce_rows` keeps its result here
        self._parts: Sequence[Rows] = ()  # the folds that make up a training set
        self._siblings: Sequence[Rows] = ()  # the folds that one pass measures together

    @property
    def in_memory(self) -> bool:
        return False

    @property
    def copies(self) -> Sequence["Rows"]:
        """The completed copies of multiple imputation, or else just these rows."""
        return [self]

    @cached_property
    def counts(self) -> Counts | None:
        """The units that the rows stand for, if they are a table of counts."""
        if not (self.design.response.weights_are_counts and self._is_weighted()):
            return None
        table = self.gather(unit_table)
        return Counts(table.astype(int)) if table.sum() > self.n else None

    def neutral_order(self) -> Ints | None:
        """The rows in an order that their arrival does not decide, if theirs is not one."""
        return None

    def repeats(self) -> Ints | None:
        """Where a resample holds rows more than once: a number that each row's twins share."""
        return None

    def sum_each(
        self, many: Sequence["Rows"], measures: Sequence[Measure], combine: Combine
    ) -> list[Total]:
        """`sum` for several subsets of this data, each with its own measure, in one pass."""
        raise NotImplementedError

    def take(self, subset: Subset) -> "Rows":
        raise NotImplementedError

    def collected(self) -> "Rows":
        """The same rows in memory, if they are few enough, for work of many passes."""
        return self

    def under(self, design: Design) -> "Rows":
        """The same rows with their variables coded anew."""
        raise NotImplementedError

    def in_blocks(self, n_rows: int) -> "Rows":
        """The same rows, in blocks of up to this many."""
        raise NotImplementedError

    def complete_for(self, terms: Sequence[int]) -> "Rows":
        """Every row of the data that is complete for these terms, which keep their numbers."""
        raise NotImplementedError

    def permuted(self, random: np.random.Generator) -> "Rows":
        """The predictors dealt at random to the responses, with their weights and groups."""
        raise NotImplementedError

    def whole(self, purpose: str) -> Block:
        """All the rows as one block, where they fit in memory."""
        raise NotImplementedError

    def sum(self, measure: Measure, combine: Combine = add) -> Total:
        """One pass: `measure` each block, and `combine` the results in order."""
        return self.sum_each([self], [measure], combine)[0]

    def total(self, measure: Measure, combine: Combine = add) -> Total:
        """A `sum` that is remembered, and that a training set gets from its folds."""
        if self._parts:
            return reduce(combine, (part.total(measure, combine) for part in self._parts))
        if measure not in self.totals:
            group = self._siblings or [self]
            values = self.sum_each(group, [measure] * len(group), combine)
            for rows, value in zip(group, values, strict=True):
                rows.totals[measure] = value
        return self.totals[measure]

    def gather(self, measure: Measure) -> np.ndarray:
        """One value for each row, along the first axis."""
        return np.concatenate(self.sum(lambda block: [measure(block)], operator.add))

    def split(self, splits: Sequence[Split]) -> list[tuple["Rows", "Rows"]]:
        pairs = [(self.take(train), self.take(test)) for train, test in splits]
        if 1 < len(splits) <= _MAX_SHARED_FOLDS and self._are_folds(splits):
            tests = [test for _, test in pairs]
            for train, test in pairs:
                test._siblings = () if self.in_memory else tests
                train._parts = [other for other in tests if other is not test]
            if not self.totals and not self._parts:  # the whole is the sum of its folds too
                self._parts = tests
        return pairs

    def _is_weighted(self) -> bool:
        raise NotImplementedError

    def _are_folds(self, splits: Sequence[Split]) -> bool:
        """Whether the tests share out the rows, and each trains on all the others."""
        tested = np.zeros(self.n, np.int32)
        for split in splits:
            whole_rows = [s for s in split if not isinstance(s, Counts)]
            if len(whole_rows) < 2:  # not every total is linear in the weights
                return False
            train, test = (
                s if s.dtype == bool else np.bincount(s, minlength=self.n) for s in whole_rows
            )
            if (train != 1 - test.astype(np.int8)).any():
                return False
            tested += test.astype(np.int32)
        return bool((tested == 1).all())


class MemoryRows(Rows):
    def __init__(
        self,
        design: Design,
        sample: ModelData,
        rows: Ints | None = None,
        block_rows: int = BLOCK_ROWS,
    ) -> None:
        super().__init__(design, len(sample.y if rows is None else rows), sample.dropped)
        self.sample, self.rows, self.block_rows = sample, rows, block_rows

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_blocks"}

    @property
    def in_memory(self) -> bool:
        return True

    @cached_property
    def _blocks(self) -> list[Block]:
        return cut_blocks(self.design, self.sample, self.rows, self.block_rows)

    def repeats(self) -> Ints | None:
        return None if self.rows is None or np.bincount(self.rows).max() < 2 else self.rows

    def sum_each(
        self, many: Sequence[Rows], measures: Sequence[Measure], combine: Combine
    ) -> list[Total]:
        return [rows.sum(each, combine) for rows, each in zip(many, measures, strict=True)]

    def sum(self, measure: Measure, combine: Combine = add) -> Total:
        is_narrow = needs_one_thread(min(self.n, self.block_rows), self.design.layout.size)
        with one_thread() if is_narrow else nullcontext():
            return reduce(combine, map(measure, self._blocks))

    def take(self, subset: Subset) -> "MemoryRows":
        if isinstance(subset, Counts):
            sample, chosen = self._recounted(subset), np.flatnonzero(subset.by_row)
        else:
            sample = self.sample
            chosen = np.flatnonzero(subset) if subset.dtype == bool else np.asarray(subset, np.intp)
        rows = chosen if self.rows is None else self.rows[chosen]
        return MemoryRows(self.design, sample, rows, self.block_rows)

    def under(self, design: Design) -> "MemoryRows":
        return MemoryRows(design, self.sample, self.rows, self.block_rows)

    def in_blocks(self, n_rows: int) -> "MemoryRows":
        return MemoryRows(self.design, self.sample, self.rows, n_rows)

    def complete_for(self, terms: Sequence[int]) -> "MemoryRows":
        if self.sample.unfiltered is None:
            return self
        return MemoryRows(*relearn_design(self.design, terms, self.sample.unfiltered))

    def whole(self, purpose: str) -> Block:
        return Block(self.design, self.sample, slice(None) if self.rows is None else self.rows)

    def permuted(self, random: np.random.Generator) -> "MemoryRows":
        return self.paired(self.random_pairing(self.counts, random))

    def random_pairing(self, counts: Counts | None, random: np.random.Generator) -> Pairing:
        if counts is None:
            return Pairing(slice(None), random.permutation(self.n))
        parts = self.sample.response_arrays(with_y=not counts.has_outcomes)
        rows = slice(None) if self.rows is None else self.rows
        columns = pd.DataFrame(dict(enumerate([np.zeros(self.n), *(x[rows] for x in parts)])))
        kinds = columns.groupby(list(columns), sort=False).ngroup().to_numpy()
        return shuffle_units(counts, np.unique(kinds, return_index=True)[1][kinds], random)

    def paired(self, pairing: Pairing) -> "MemoryRows":
        predictors, responses, counts = pairing
        if self.rows is not None:
            predictors, responses = self.rows[predictors], self.rows[responses]
        rows = MemoryRows(self.design, self.sample.paired(predictors, responses))
        return rows if counts is None else rows.take(counts)

    def _is_weighted(self) -> bool:
        return self.sample.weights is not None

    def _recounted(self, counts: Counts) -> ModelData:
        sample, rows = self.sample, slice(None) if self.rows is None else self.rows
        weights = np.zeros(len(sample.y))
        weights[rows] = counts.by_row
        if not counts.has_outcomes:
            return replace(sample, weights=weights)
        y = np.zeros(len(weights))
        y[rows] = counts.table[:, 1] / np.maximum(counts.by_row, 1)
        trials = None if sample.trials is None else weights
        return replace(sample, y=y, weights=weights, trials=trials)
