"""All that was learned from the training rows, and how it turns any rows into arrays."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from stepwise.arrays import Floats, Ints, Mask
from stepwise.data.groupings import Grouping, as_groups
from stepwise.data.layout import Encoded, Layout
from stepwise.data.model_frame import KEEPS_GAPS, DroppedRows, ModelData, ModelFrame, Role
from stepwise.data.response import Response
from stepwise.data.table import Table
from stepwise.data.values import Coded
from stepwise.data.variables import AVERAGE, UNSEEN, unusable
from stepwise.formula.expression import Column, Source
from stepwise.formula.inputs import Input
from stepwise.phrases import count, listing


@dataclass(frozen=True)
class Design:
    response: Response
    layout: Layout
    offsets: list[Source]
    extras: dict[str, Source]  # the weights and groups, if given
    missing: str
    left_out: dict[str, str]  # the columns that `.` skipped, each with the reason
    remarks: list[str]
    target_centre: float = 0.0  # as `Layout.centres`, for the least-squares target
    left: str = ""  # the formula's left side, if it is more than the response
    times: list[Source] = field(default_factory=list)  # under `Surv`
    groupings: list[Grouping] = field(default_factory=list)
    needed: frozenset[int] | None = None  # the variables to read, if not all
    dates: dict[str, Input] = field(default_factory=dict)  # the columns of dates or durations
    headers: dict[str, str] = field(default_factory=dict)  # see `Table.headers`

    @cached_property
    def predictors(self) -> dict[int, Source]:
        variables, needed = self.layout.variables, self.needed
        return {at: v.source for at, v in variables.items() if needed is None or at in needed}

    @cached_property
    def sources(self) -> dict[Role, Source]:
        groups = {at: source for g in self.groupings for at, source in g.factors.items()}
        slopes = {at: v.source for g in self.groupings for at, v in g.layout.variables.items()}
        return roles(
            {"response": self.response.source, **self.extras},
            self.predictors,
            offset=enumerate(self.offsets),
            time=enumerate(self.times),
            group=groups.items(),
            slope=slopes.items(),
        )

    @property
    def columns(self) -> list[str]:
        """The names of the frame's columns that are read."""
        return list(dict.fromkeys(name for each in self.sources.values() for name in each.columns))

    def with_layout(self, layout: Layout) -> "Design":
        centre = self.target_centre if layout.intercept else 0.0
        return replace(self, layout=layout, target_centre=centre)

    def reading(self, terms: Iterable[int]) -> "Design":
        """The same design, for rows that have only these terms' variables."""
        return replace(
            self, needed=frozenset(at for term in terms for at in self.layout.terms[term])
        )

    def formula(self, terms: Sequence[int]) -> str:
        absorbed = [g.spelling for g in self.groupings if g.role == "absorbed"]
        words = [self.layout.spelling(term) for term in terms]
        words += [f"offset({offset.spelling})" for offset in self.offsets]
        words += [g.spelling for g in self.groupings if g.role != "absorbed"]
        if not self.layout.intercept:
            words.insert(0, "0")
        formula = f"{self.left or self.response.source.spelling} ~ {' + '.join(words) or '1'}"
        return f"{formula} | {' + '.join(absorbed)}" if absorbed else formula

    def conform(self, table: Table, sources: Iterable[Source]) -> None:
        """Make other rows give these sources the types that they had in training."""
        of_levels = [factor.source for factor in self.layout.factors.values()]
        of_levels += [source for each in self.groupings for source in each.factors.values()]
        factors = {source.label for source in of_levels if type(source) is Column}
        for source in sources:
            for name in table.raw.keys() & source.columns:
                if name in self.dates:
                    table.read_as_dates(name, self.dates[name])
                elif name in factors:
                    table.read_as_levels(name)
                elif type(source) is Column:
                    table.refuse_dates(name)

    def encode(self, table: Table, unseen: str = "nan") -> tuple[ModelData, dict[int, Mask]]:
        """Other rows, with their response, treated as the training rows were.

        Also gives, by variable, the table's complete rows that had to go for a value that the
        training rows lack.
        """
        frame = ModelFrame(table, self.sources)
        frame.keep_complete(self.missing)
        values, lacking = self.encode_predictors(frame, unseen)
        novel = {at: np.zeros(len(table), bool) for at in lacking}
        for at, rows in lacking.items():
            novel[at][slice(None) if frame.positions is None else frame.positions] = rows
        if lacking:
            known = ~np.logical_or.reduce(list(lacking.values()))
            frame.keep(known)
            values = {at: encoded[..., known] for at, encoded in values.items()}
        return self.assemble(frame, values), novel

    def encode_predictors(self, frame: ModelFrame, unseen: str) -> tuple[Encoded, dict[int, Mask]]:
        """The variables' values on other rows, and for each the rows that lack a usable one."""
        values: Encoded = {}
        lacking = {}
        for at in self.predictors:
            encoded = values[at] = self.layout.variables[at].encode(frame.values[at])
            if at in frame.sums and at not in self.layout.factors:
                continue
            if unseen == "average" and at in self.layout.factors:
                encoded = values[at] = np.where(encoded == UNSEEN, AVERAGE, encoded)
            if unseen == "average" and self.missing == "indicator" and at in frame.holes:
                encoded = values[at] = self.layout.variables[at].averaged(encoded)
            rows = unusable(encoded)
            if self.missing in KEEPS_GAPS and at in frame.holes:
                if self.missing == "pass" and rows is not None:
                    rows &= ~frame.holes[at]
                if frame.positions is None and (undefined := frame.undefined(at)) is not None:
                    rows = undefined if rows is None else rows | undefined
            if rows is not None and rows.any():
                lacking[at] = rows
        return values, lacking

    def assemble(self, frame: ModelFrame, values: Encoded) -> ModelData:
        """The frame's rows as a model sees them, given the predictors' encoded `values`."""
        times = [frame.numbers(f"time {at}") for at in range(len(self.times))]
        groups = frame.values.get("groups")
        if groups is not None:
            coded = as_groups(groups, "groups")
            groups = np.array(coded.levels)[coded.codes]
        return ModelData(
            values,
            *self.response.encode(frame.values["response"], frame.weights),
            self.offset(frame),
            np.array(times) if times else None,
            groups,
            [group_codes(grouping, frame) for grouping in self.groupings],
            [slopes(grouping, frame) for grouping in self.groupings],
            frame.index,
            frame.frame_positions,
            frame.dropped,
            frame.table.owner,
            inputs={
                name: x if frame.positions is None else x[frame.positions]
                for name in self._transformed
                if isinstance(x := frame.table.column(name), np.ndarray) and x.ndim == 1
            },
        )

    @property
    def _transformed(self) -> set[str]:
        """The columns that numeric expressions among the predictors read."""
        expressions = [at for at, source in self.predictors.items() if type(source) is not Column]
        numeric = (self.predictors[at] for at in expressions if at not in self.layout.factors)
        return {name for source in numeric for name in source.columns}

    def offset(self, frame: ModelFrame) -> Floats | None:
        offsets = [frame.numbers(f"offset {at}") for at in range(len(self.offsets))]
        return sum(offsets[1:], offsets[0]) if offsets else None

    def notes(self, dropped: DroppedRows) -> list[str]:
        notes = [dropped.describe()] if dropped.incomplete else []
        if dropped.weightless:
            notes.append(f"Dropped {count(dropped.weightless, 'row')} with zero weight.")
        by_reason = defaultdict(list)
        for name, reason in self.left_out.items():
            by_reason[reason].append(name)
        for reason, names in by_reason.items():
            if len(names) > 8:
                notes.append(f"Left out {listing(names, 8)}: for each, {reason}.")
            else:
                notes += [f"Left out {name or repr(name)}: {reason}." for name in names]
        return notes + self.remarks


def roles(
    named: dict[str, Source],
    predictors: dict[int, Source],
    **numbered: Iterable[tuple[int, Source]],
) -> dict[Role, Source]:
    """What a `ModelFrame` is to read. `offset=[(0, source)]` gives the role "offset 0"."""
    others = {f"{kind} {at}": source for kind, each in numbered.items() for at, source in each}
    return {**named, **others, **predictors}  # type: ignore[dict-item]


def group_values(factors: dict[int, Source], frame: ModelFrame) -> list[Coded]:
    found = []
    for at, source in factors.items():
        found.append(as_groups(frame.values[f"group {at}"], source.label))
        frame.values[f"group {at}"] = found[-1]  # so that it is factorised once
    return found


def group_codes(grouping: Grouping, frame: ModelFrame) -> Ints:
    return grouping.codes(group_values(grouping.factors, frame))


def slopes(grouping: Grouping, frame: ModelFrame) -> Floats:
    values = {at: frame.values[f"slope {at}"] for at in grouping.layout.variables}
    return grouping.slopes(values, len(frame))
