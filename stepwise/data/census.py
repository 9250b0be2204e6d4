"""Learns a design from a Dask DataFrame.

The design is learned, by the ordinary code, from a small draft of rows. One pass, the census,
then applies it everywhere, reduces the rows, and sends back any rows that the draft could not
explain, such as a new level. If those change the design, the pass is repeated.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import TYPE_CHECKING, TypeAlias

import dask
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from stepwise.arrays import Floats, Ints
from stepwise.data import screening, totals
from stepwise.data.blocks import Block
from stepwise.data.design import Design
from stepwise.data.duplicates import row_keys
from stepwise.data.learning import (
    Request,
    learn_design,
    level_weights,
    relearn_design,
    require_rows,
    set_shares,
)
from stepwise.data.model_frame import KEEPS_GAPS, DroppedRows, ModelData, ModelFrame
from stepwise.data.partitions import (
    Partition,
    PartitionRows,
    merge_totals,
    needs_memory,
    reduce_blocks,
    task,
)
from stepwise.data.reduction import cross_product, log_weights
from stepwise.data.rows import MemoryRows, Total, add
from stepwise.data.table import Table
from stepwise.data.values import Coded, gaps
from stepwise.data.variables import UNSEEN, Number
from stepwise.errors import StepwiseError
from stepwise.formula.expression import Column, Source
from stepwise.formula.names import tidy_name

if TYPE_CHECKING:
    from dask.dataframe import DataFrame

Learn: TypeAlias = Callable[[Table], tuple[Design, ModelData]]

DRAFT_ROWS = 10_000
_FIRST_TOTALS = (cross_product, log_weights)  # all that least squares needs
_MAX_REDUCED_COLUMNS = 2000  # a wider cross-product waits until a model asks for it


@dataclass
class _Census:
    """What one partition reports."""

    witnesses: pd.DataFrame  # rows with values that the design lacks
    size: int = 0
    dropped: DroppedRows = field(default_factory=DroppedRows)
    is_weighted: bool = False
    sums: Total = None  # of `_FIRST_TOTALS`
    level_weights: list[Floats] = field(default_factory=list)
    keys: Ints | None = None
    ends: pd.Index | None = None  # its first and last labels, if the index rises throughout
    extremes: totals.Extremes | None = None


def learn_partitions(request: Request, data: "DataFrame") -> PartitionRows:
    for role, given in (("weights", request.weights), ("groups", request.groups)):
        if not isinstance(given, str | int | None):
            raise StepwiseError(f"With a Dask DataFrame, {role} must be the name of a column.")
    return _learn(partial(learn_design, request, is_draft=True), data)


def relearn_partitions(design: Design, terms: Sequence[int], data: "DataFrame") -> PartitionRows:
    return _learn(partial(relearn_design, design, terms), data)


def _learn(learn: Learn, data: "DataFrame") -> PartitionRows:
    draft = _head(data)
    try:
        design, is_spread = learn(Table.of(draft))[0], False
    except StepwiseError:
        # The first rows may mislead, in sorted data above all. A real fault is raised again.
        draft = _spread(data)
        design, is_spread = learn(Table.of(draft))[0], True
    needed = {*design.columns, *design.left_out}
    frames = data[[name for name in data.columns if tidy_name(name) in needed]].to_delayed()
    while True:
        for source in design.sources.values():
            if source.learns or source.looks_across_rows:
                raise needs_memory(f"{source.label}, which looks across rows,")
        censuses = dask.compute(*map(task(partial(_take_census, design)), frames))
        witnesses = [census.witnesses for census in censuses if len(census.witnesses)]
        if not witnesses:
            break
        draft = _joined([draft, *witnesses])
        if not is_spread and _gained_values(design, Table.of(draft)):
            # The rows that lack such a column may now be dropped, leaving too few to learn from.
            draft, is_spread = _joined([draft, _spread(data)]), True
        revised = learn(Table.of(draft))[0]
        if _signature(revised) == _signature(design):
            break
        design = revised
    _refuse_totals([census.extremes for census in censuses if census.extremes])
    rows = _rows(design, data, frames, censuses)
    if _fill_medians(design, rows):
        censuses = dask.compute(*map(task(partial(_take_census, design)), frames))
        rows = _rows(design, data, frames, censuses)
    return rows


def _rows(
    design: Design, data: "DataFrame", frames: list[Delayed], censuses: Sequence[_Census]
) -> PartitionRows:
    dropped = reduce(operator.add, (census.dropped for census in censuses))
    require_rows(sum(census.size for census in censuses), len(design.layout.terms), dropped)
    set_shares(design, reduce(add, (census.level_weights for census in censuses)))
    used = [(frame, census) for frame, census in zip(frames, censuses, strict=True) if census.size]
    ends = [census.ends for _, census in used if census.ends is not None]
    is_ordered = len(ends) == len(used) and _rises(ends[0].append(ends[1:]))
    keys: Sequence[Ints | None] = [None] * len(used)
    if not is_ordered:
        hashing = task(partial(_keys, design))
        keys = dask.compute(
            *(hashing(f) if c.keys is None else c.keys for f, c in used), traverse=False
        )
    parts = [
        Partition(frame, census.size, own) for (frame, census), own in zip(used, keys, strict=True)
    ]
    rows = PartitionRows(design, data, parts, dropped, used[0][1].is_weighted)
    if (first := merge_totals(add, *([census.sums] for census in censuses))[0]) is not None:
        rows.totals.update(zip(_FIRST_TOTALS, first, strict=True))
    return rows


def _head(data: "DataFrame") -> pd.DataFrame:
    pieces: list[pd.DataFrame] = []
    for at in range(data.npartitions):
        pieces.append(data.partitions[at].head(DRAFT_ROWS))
        if sum(map(len, pieces)) >= DRAFT_ROWS:
            break
    return _joined(pieces)


def _spread(data: "DataFrame") -> pd.DataFrame:
    """Rows from all over the data: the most complete, and some with each column's values."""
    quota = max(DRAFT_ROWS // data.npartitions, 50)

    def pick(frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame.reset_index(drop=True)
        rows = set(range(0, len(frame), len(frame) // quota + 1))
        rows.update(frame.notna().sum(axis=1).nlargest(quota).index)
        for _, column in frame.items():
            filled = column.dropna()
            rows.update(filled.index[:50], filled.drop_duplicates().index[:3])
        return frame.iloc[sorted(rows)]

    return _joined(dask.compute(*map(dask.delayed(pick), data.to_delayed())))


def _gained_values(design: Design, draft: Table) -> bool:
    """Whether a column that was left out for its gaps can now predict."""
    return any(
        gaps(values := draft.column(name)) is not None
        and screening.useless(name, values, design.missing in KEEPS_GAPS) != reason
        for name, reason in design.left_out.items()
    )


def _joined(pieces: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([piece for piece in pieces if len(piece)] or pieces, ignore_index=True)


def _signature(design: Design) -> list[object]:
    layouts = [design.layout, *(grouping.layout for grouping in design.groupings)]
    return [
        [layout.column_names(range(len(layout.terms))) for layout in layouts],
        [factor.levels for layout in layouts for factor in layout.factors.values()],
        [grouping.levels for grouping in design.groupings],
        design.response.classes and design.response.classes.levels,
    ]


def _take_census(design: Design, frame: pd.DataFrame) -> _Census:
    table, response = Table.of(frame), design.response
    every = np.arange(len(table))
    if response.classes is not None:
        is_novel = response.classes.encode(table.read(response.source)) == UNSEEN
        if (
            is_novel.any()
            and (others := np.intersect1d(every[is_novel], _complete(design, table))).size
        ):
            return _Census(frame.iloc[_distinct(table, [response.source], others, DRAFT_ROWS)])
    sample, novel = design.encode(table)
    used = sample.used
    witnesses = []
    for at, rows in novel.items():
        witnesses += _distinct(table, [design.sources[at]], np.flatnonzero(rows), DRAFT_ROWS)
    for grouping, groups, slopes in zip(
        design.groupings, sample.group_codes, sample.slopes, strict=True
    ):
        sources = [
            *grouping.factors.values(),
            *(f.source for f in grouping.layout.factors.values()),
        ]
        unseen = (groups < 0) | np.isnan(slopes).any(axis=0)
        witnesses += _distinct(table, sources, used[unseen], len(table), are_groups=True)
    for name, reason in design.left_out.items():
        if reason.startswith((screening.EMPTY, screening.CONSTANT)):
            absent = gaps(table.column(name))
            if reason != screening.EMPTY or absent is None or not absent.all():
                for positions in (every, used):
                    witnesses += _distinct(table, [Column(name)], positions, most=3)

    index = frame.index
    is_rising = len(index) > 0 and _rises(index)
    # Labels that go on counting from an earlier partition will nearly always order the rows.
    counts_on = is_rising and index.dtype.kind == "i" and 0 < index[0] == index[-1] - len(index) + 1
    is_narrow = design.layout.size <= _MAX_REDUCED_COLUMNS
    return _Census(
        frame.iloc[sorted(set(witnesses))],
        len(sample.y),
        sample.dropped,
        sample.weights is not None,
        reduce_blocks(MemoryRows(design, sample), _first_totals, add) if is_narrow else None,
        level_weights(design, sample),
        None if counts_on else row_keys(sample),
        index[[0, -1]].unique() if is_rising else None,
        totals.Extremes.of(table, totals.amounts(table, design.sources.values())),
    )


def _rises(index: pd.Index) -> bool:
    return bool(index.is_monotonic_increasing and index.is_unique)


def _complete(design: Design, table: Table) -> Ints:
    frame = ModelFrame(table, design.sources)
    frame.keep_complete(design.missing)
    return np.arange(len(table)) if frame.positions is None else frame.positions


def _first_totals(block: Block) -> list[Total]:
    return [measure(block) for measure in _FIRST_TOTALS]


def _keys(design: Design, frame: pd.DataFrame) -> Ints:
    return row_keys(design.encode(Table.of(frame))[0])


def _distinct(
    table: Table, sources: list[Source], rows: Ints, most: int, are_groups: bool = False
) -> list[int]:
    """The first of `rows` for each of a few distinct values."""
    if not len(rows):
        return []
    values = [table.read(source, is_group=are_groups) for source in sources]
    keys = {
        at: (x.codes if isinstance(x, Coded) else np.atleast_2d(x)[0])[rows]
        for at, x in enumerate(values)
    }
    return rows[pd.DataFrame(keys).drop_duplicates().index[:most]].tolist()


def _refuse_totals(extremes: list[totals.Extremes]) -> None:
    if (label := totals.totals_label(extremes)) is not None:
        raise StepwiseError(
            f"The row at index {label} is a totals row: it holds the sums of the others. "
            "Filter it out."
        )


def _fill_medians(design: Design, rows: PartitionRows) -> bool:
    """Replace the draft's medians by the true ones. This collects one variable at a time."""
    gappy = {
        at: variable
        for at, variable in design.layout.variables.items()
        if isinstance(variable, Number) and variable.median is not None and at in design.predictors
    }
    for at, variable in gappy.items():
        observed = rows.sum(partial(_observed, at), operator.add)
        variable.median = np.median(np.concatenate(observed), axis=0)
    return bool(gappy)


def _observed(at: int, block: Block) -> list[Floats]:
    filled = block.sample.values[at][:, block.rows]
    return [filled[:-1, filled[-1] == 0].T]
