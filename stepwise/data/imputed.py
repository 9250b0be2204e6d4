"""The completed copies of multiple imputation, as one set of rows."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from stepwise.arrays import Ints
from stepwise.data.blocks import Block
from stepwise.data.counts import Counts
from stepwise.data.design import Design
from stepwise.data.learning import Request, learn_design, parse_on, with_unfiltered
from stepwise.data.rows import Combine, Measure, MemoryRows, Rows, Split, Subset, Total
from stepwise.data.table import Table
from stepwise.errors import StepwiseError
from stepwise.phrases import count, listing


class ImputedRows(Rows):
    """Whatever is done to these rows is done to every copy. A `sum` sees the first copy."""

    def __init__(self, copies: Sequence[MemoryRows]) -> None:
        super().__init__(copies[0].design, copies[0].n, copies[0].dropped)
        self._copies = copies

    @property
    def in_memory(self) -> bool:
        return True

    @property
    def copies(self) -> Sequence[MemoryRows]:
        return self._copies

    @cached_property
    def counts(self) -> Counts | None:
        first, *others = (copy.counts for copy in self._copies)
        if first and all(other and np.array_equal(other.table, first.table) for other in others):
            return first
        return None

    def repeats(self) -> Ints | None:
        return self._copies[0].repeats()

    def sum_each(
        self, many: Sequence[Rows], measures: Sequence[Measure], combine: Combine
    ) -> list[Total]:
        return self.copies[0].sum_each([rows.copies[0] for rows in many], measures, combine)

    def take(self, subset: Subset) -> "ImputedRows":
        return self._each(lambda copy: copy.take(subset))

    def under(self, design: Design) -> "ImputedRows":
        return self._each(lambda copy: copy.under(design))

    def in_blocks(self, n_rows: int) -> "ImputedRows":
        return self._each(lambda copy: copy.in_blocks(n_rows))

    def complete_for(self, terms: Sequence[int]) -> "ImputedRows":
        first = self._copies[0].complete_for(terms)
        tables = [table for copy in self._copies[1:] if (table := copy.sample.unfiltered)]
        return _with_copies(first, tables) if tables else self

    def permuted(self, random: np.random.Generator) -> "ImputedRows":
        pairing = self._copies[0].random_pairing(self.counts, random)
        return self._each(lambda copy: copy.paired(pairing))

    def whole(self, purpose: str) -> Block:
        return self._copies[0].whole(purpose)

    def split(self, splits: Sequence[Split]) -> list[tuple[Rows, Rows]]:
        # Each copy splits itself, so that its folds share their passes.
        by_split = zip(*(copy.split(splits) for copy in self._copies), strict=True)
        sides = (zip(*pairs, strict=True) for pairs in by_split)
        return [(ImputedRows(train), ImputedRows(test)) for train, test in sides]

    def _each(self, change: Callable[[MemoryRows], MemoryRows]) -> "ImputedRows":
        return ImputedRows([change(copy) for copy in self._copies])


def learn_copies(request: Request, frames: Sequence[object]) -> ImputedRows:
    """One design, learned from the first copy, codes them all."""
    if len(frames) < 2:
        raise StepwiseError(
            "A list as data holds the completed copies of multiple imputation, so it needs two "
            f"or more frames, not {len(frames)}."
        )
    first, *others = map(Table.of, frames)
    for number, table in enumerate(others, start=2):
        _require_same_shape(first, table, number)
    rows = MemoryRows(*learn_design(request, first))
    for table in others:
        parse_on(request, table)  # for the caller's own vectors
    return _with_copies(rows, others)


def _require_same_shape(first: Table, table: Table, number: int) -> None:
    if len(table) != len(first):
        fault = f"has {count(len(table), 'row')}, and copy 1 has {len(first):,}"
    elif odd := sorted(first.raw.keys() ^ table.raw.keys()):
        fault = f"and copy 1 do not both have the column {listing(map(repr, odd))}"
    elif not table.index.equals(first.index) and table.index.isin(first.index).all():
        fault = "has the rows of copy 1 in another order"
    else:
        return
    raise StepwiseError(
        f"Imputed copies must have the same rows and columns, but copy {number} {fault}."
    )


def _with_copies(first: MemoryRows, tables: list[Table]) -> ImputedRows:
    design, copies = first.design, [first]
    for number, table in enumerate(tables, start=2):
        design.conform(table, design.sources.values())
        sample, novel = design.encode(table)
        unseen = [design.sources[at].label for at in novel]
        pairs = zip(design.groupings, sample.group_codes, strict=True)
        unseen += [grouping.label for grouping, codes in pairs if (codes < 0).any()]
        if unseen:
            raise StepwiseError(
                f"Imputed copy {number} has a value of {listing(unseen)} that copy 1 lacks, so its "
                "coefficient could not be pooled. Impute levels from those that were observed."
            )
        if not np.array_equal(sample.used, first.sample.used):
            raise StepwiseError(
                f"Imputed copies must be complete in the same rows, but copy 1 can use {first.n:,} "
                f"and copy {number} can use {len(sample.y):,}, not all the same. The gaps are in "
                f"{listing(sample.dropped.by_source | first.dropped.by_source) or 'the weights'}."
            )
        copies.append(MemoryRows(design, with_unfiltered(sample, design, table)))
    return ImputedRows(copies)
