"""New rows, read as the training rows were. A row that cannot be used costs that row alone."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from stepwise.arrays import Floats, Ints, Mask
from stepwise.data.blocks import Block
from stepwise.data.design import Design, group_codes, roles, slopes
from stepwise.data.layout import BLOCK_ROWS, Encoded
from stepwise.data.model_frame import ModelFrame, Role
from stepwise.data.rows import Rows
from stepwise.data.table import Table
from stepwise.data.values import Values, as_coded
from stepwise.data.variables import AVERAGE, UNSEEN
from stepwise.errors import warn
from stepwise.phrases import count, listing


class Aliases(NamedTuple):
    """Columns without a coefficient, which in training were `recipes @ others`.

    For a row that breaks that relation, any prediction would be an accident of the coding.
    """

    columns: Ints
    others: Ints
    recipes: Floats
    slack: Floats
    effects: tuple[tuple[int, Floats], ...] = ()  # by grouping, (aliased, groups) to add to that


class NewRows:
    """The selected terms' values on new rows, with `bad` marking the rows that lack one."""

    def __init__(
        self,
        design: Design,
        terms: Sequence[int],
        values: Encoded,
        index: pd.Index,
        origin: Table | Block,
    ) -> None:
        self.design, self.terms, self.values, self.index = design, terms, values, index
        self.bad = np.zeros(len(index), bool)
        self.offset = np.zeros(len(index))
        self.weights: Values | None = None
        self._codes: dict[int, Ints] = {}
        self._origin = origin  # the groups are read only if a model asks for them

    @classmethod
    def training(cls, rows: Rows, terms: Sequence[int]) -> "NewRows":
        return cls.of_block(rows.whole("predict() without new rows"), terms)

    @classmethod
    def of_block(cls, block: Block, terms: Sequence[int]) -> "NewRows":
        """Rows that are encoded already, such as a test fold."""
        sample, needed = block.sample, block.design.reading(terms).predictors
        values = {at: sample.values[at][..., block.rows] for at in needed}
        new = cls(block.design, terms, values, sample.labels[block.rows], block)
        new.offset, new.weights = new.offset + block.offset, block.weights
        return new

    @classmethod
    def read(
        cls,
        design: Design,
        terms: Sequence[int],
        data: object,
        aliases: Aliases | None,
        unseen: str = "nan",
    ) -> "NewRows":
        """With `unseen="average"`, a new level scores the training mean of the known ones."""
        table, reading = Table.of(data), design.reading(terms)
        sources = roles({}, reading.predictors, offset=enumerate(design.offsets))
        groups = (source for each in design.groupings for source in each.sources)
        design.conform(table, [*sources.values(), *groups])
        frame = ModelFrame(table, sources)
        values, lacking = reading.encode_predictors(frame, unseen)
        new = cls(design, terms, values, table.index, table)
        causes = []
        for at, rows in lacking.items():
            causes += new._mark(frame, at, rows)
        if (offset := design.offset(frame)) is not None:
            new.offset += offset
            for role in (f"offset {at}" for at in range(len(design.offsets))):
                causes += new._mark(frame, role, ~np.isfinite(frame.numbers(role)))
        if (weights := design.extras.get("weights")) and weights.label in table.raw:
            new.weights = table.read(weights)
        averaged = {at: values[at] == AVERAGE for at in values if at in design.layout.factors}
        gaps = {at: frame.holes[at] & ~new.bad for at in values if at in frame.holes}
        averaged = {at: rows > gaps.get(at, False) for at, rows in averaged.items()}
        notes = [_unseen(frame, at, rows) for at, rows in averaged.items() if rows.any()]
        notes += [
            f"{frame.sources[at].label} is missing in {_rows(rows)}, but never was in training"
            for at, rows in gaps.items()
            if rows.any()
            and design.missing == "indicator"
            and not design.layout.variables[at].has_gaps
        ]
        more_causes, more_notes = new.mark_unknown_effects(aliases, unseen)
        causes += more_causes
        if notes or more_notes:
            warn(f"Scored at the training average: {'; '.join(notes + more_notes)}.")
        if causes:
            warn(
                f"{int(new.bad.sum()):,} of {count(len(table), 'row')} got NaN (index "
                f"{listing(map(str, table.index[new.bad][:6]), 5)}): {'; '.join(causes)}."
            )
        return new

    def __len__(self) -> int:
        return len(self.index)

    def group_codes(self, grouping: int) -> Ints:
        """(rows,) positions in the grouping's `levels`, or -1 for an unseen or missing group."""
        if isinstance(self._origin, Block):
            return self._origin.group_codes(grouping)
        if grouping not in self._codes:
            chosen = self.design.groupings[grouping]
            frame = ModelFrame(self._origin, roles({}, {}, group=chosen.factors.items()))
            self._codes[grouping] = group_codes(chosen, frame)
        return self._codes[grouping]

    def slopes(self, grouping: int) -> Floats:
        """As `Block.slopes`, with NaN for a gap or an unseen level."""
        if isinstance(self._origin, Block):
            return self._origin.slopes(grouping)
        chosen = self.design.groupings[grouping]
        sources = [(at, variable.source) for at, variable in chosen.layout.variables.items()]
        return slopes(chosen, ModelFrame(self._origin, roles({}, {}, slope=sources)))

    def linear(self, columns: Ints, beta: Floats) -> Floats:
        """As `Block.linear`, with NaN in the bad rows."""
        with np.errstate(invalid="ignore"):
            linear = self.design.layout.predict(columns, beta, self.values, slice(len(self)))
        linear[..., self.bad] = np.nan
        return linear

    def blocks(self, centre: bool) -> Iterator[tuple[slice, Floats]]:
        """(columns, rows) pieces for column 0 and the terms. Bad rows hold NaN."""
        layout = self.design.layout
        n_columns = 1 + len(layout.columns(self.terms))
        n_rows = min(BLOCK_ROWS, 2_000_000 // n_columns + 1)  # a factor may have 10,000 levels
        for start in range(0, max(len(self.index), 1), n_rows):
            rows = slice(start, start + n_rows)
            x = np.ones((n_columns, len(self.bad[rows])))
            with np.errstate(invalid="ignore"):
                layout.fill(x[1:], self.terms, self.values, rows, centre)
            x[:, self.bad[rows]] = np.nan
            yield rows, x

    def places(self, columns: Ints) -> Ints:
        """Where these columns of the layout stand in `blocks`."""
        own = self.design.layout.columns(self.terms)
        places = np.zeros(self.design.layout.size, int)
        places[own] = np.arange(1, len(own) + 1)
        return places[columns]

    def frame(self, intercept: bool) -> pd.DataFrame:
        """The columns as the user would write them down."""
        layout = self.design.layout
        x = np.hstack([x for _, x in self.blocks(centre=False)])
        names = layout.column_names(self.terms)
        if not (intercept and layout.intercept):
            x, names = x[1:], names[layout.intercept :]
        return pd.DataFrame(x.T, index=self.index, columns=names)

    def mark_unknown_effects(
        self, aliases: Aliases | None, unseen: str
    ) -> tuple[list[str], list[str]]:
        """Mark the rows that need an effect which was not estimated. Gives the causes, and
        those of the rows that get an average instead."""
        averaged, causes, notes = np.zeros(len(self), bool), list[str](), list[str]()
        for at in self.values.keys() & self.design.layout.factors.keys():
            averaged |= self.values[at] == AVERAGE
        for at, grouping in enumerate(self.design.groupings):
            if grouping.role == "absorbed" and (unknown := self.group_codes(at) < 0).any():
                words, rows = (notes, averaged) if unseen == "average" else (causes, self.bad)
                words.append(f"{grouping.label} has an unseen level or none in {_rows(unknown)}")
                rows |= unknown
        if aliases:
            causes += self._mark_inestimable(aliases, unseen, averaged)
        return causes, notes

    def _mark_inestimable(self, aliases: Aliases, unseen: str, averaged: Mask) -> list[str]:
        layout, groupings = self.design.layout, self.design.groupings
        columns = np.concatenate([aliases.columns, aliases.others])
        misses = self.linear(columns, np.hstack([np.eye(len(aliases.columns)), -aliases.recipes]))
        for grouping, effects in aliases.effects:
            misses -= effects[:, self.group_codes(grouping)]
        broken, owners = np.abs(misses) > aliases.slack[:, None], layout.owners[aliases.columns]
        broken[:, averaged] = False  # an average is asked for, whatever cells it spans
        if unseen == "average":
            broken[owners < 0] = False
        self.bad |= broken.any(axis=0)
        absorbed = " and ".join(groupings[at].label for at, _ in aliases.effects)
        return [
            f"{layout.labels[term] if term >= 0 else absorbed} has a "
            f"{'' if term >= 0 else 'level or '}combination of values that training lacked in "
            + _rows(broken[owners == term].any(axis=0))
            for term in np.unique(owners[broken.any(axis=1)])
        ]

    def _mark(self, frame: ModelFrame, role: Role, lacking: Mask) -> list[str]:
        """Mark the rows as bad, and give the causes."""
        self.bad |= lacking
        label, causes = frame.sources[role].label, []
        if role in self.design.layout.factors and isinstance(role, int):
            if (unseen := self.values[role] == UNSEEN).any():
                causes.append(_unseen(frame, role, unseen))
            lacking = lacking & ~unseen
        if lacking.any():
            causes.append(f"{label} is missing or infinite in {_rows(lacking)}")
        return causes


def _unseen(frame: ModelFrame, at: int, rows: Mask) -> str:
    label = frame.sources[at].label
    coded = as_coded(frame.values[at], label)
    levels = (repr(coded.levels[code]) for code in np.unique(coded.codes[rows]))
    return f"{label} has the unseen level {listing(levels)} in {_rows(rows)}"


def _rows(mask: Mask) -> str:
    return count(int(mask.sum()), "row")
