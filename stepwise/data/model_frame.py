"""Fixes the rows: which are complete, what was lost, and the arrays that remain."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import compress
from math import isfinite
from typing import TypeAlias

import numpy as np
import pandas as pd

from stepwise.arrays import Floats, Ints, Mask
from stepwise.data.layout import Encoded, Selection
from stepwise.data.precision import needs_double
from stepwise.data.table import Table
from stepwise.data.values import Coded, Values, gaps, take
from stepwise.errors import StepwiseError
from stepwise.formula.expression import Column, Source
from stepwise.phrases import count, listing

# A predictor's position among the formula's sources. Whatever else a model reads has a name, such
# as "response" or "offset 0", and no row can do without it.
Role: TypeAlias = int | str

KEEPS_GAPS = ("indicator", "pass")  # the values of `missing` under which a predictor may have gaps


@dataclass(frozen=True)
class DroppedRows:
    """The rows that were left out. Those of several partitions add up."""

    offered: int = 0  # not counting wholly empty rows
    incomplete: int = 0
    weightless: int = 0
    by_source: Counter[str] = field(default_factory=Counter)
    avoidable: int = 0  # of the incomplete ones, those that an indicator would keep

    def __add__(self, other: "DroppedRows") -> "DroppedRows":
        return DroppedRows(*(mine + vars(other)[name] for name, mine in vars(self).items()))

    @property
    def is_large(self) -> bool:
        return self.incomplete > 0.2 * self.offered

    @property
    def costs(self) -> str:
        return listing(f"{label} ({rows:,})" for label, rows in self.by_source.most_common())

    def describe(self) -> str:
        offered = count(self.offered, "row")
        return f"Dropped {self.incomplete:,} of {offered} for missing values in {self.costs}."

    def explain(self) -> str:
        """For an error or a warning: the cause and the way out, if rows were lost."""
        if not self.incomplete:
            return ""
        cure = ' Leave those columns out, or use missing="indicator".' * bool(self.avoidable)
        return f" {self.describe()}{cure}"


@dataclass(frozen=True)
class ModelData:
    """The rows in use, as arrays whose last axis is the rows."""

    values: Encoded
    y: Floats
    weights: Floats | None
    trials: Floats | None
    offset: Floats | None
    times: Floats | None  # (1 or 2, rows), under `Surv`
    groups: np.ndarray | None  # labels, which mean the same in every partition
    group_codes: list[Ints]  # by grouping
    slopes: list[Floats]  # by grouping
    index: pd.Index  # of all the frame's rows
    positions: Ints | None  # in the frame, or None if all its rows are in use
    dropped: DroppedRows
    owner: object = None  # see `Table.owner`
    unfiltered: Table | None = None  # where rows were incomplete: the columns read, on all rows
    inputs: dict[str, Floats] = field(default_factory=dict)  # the x of `log(x)` or of a spline

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"owner": None}

    @property
    def labels(self) -> pd.Index:
        return self.index if self.positions is None else self.index[self.positions]

    @property
    def used(self) -> Ints:
        """The rows' positions in the frame."""
        return np.arange(len(self.y)) if self.positions is None else self.positions

    def response_arrays(self, with_y: bool) -> list[np.ndarray]:
        """All that describes a row apart from its predictors and its weight, each as (rows,)."""
        arrays = [self.y if with_y else None, self.offset, self.times, self.groups]
        given = [x for x in (*arrays, *self.group_codes, *self.slopes) if x is not None]
        return [row for x in given for row in np.atleast_2d(x)]

    def paired(self, predictors: Selection, responses: Ints) -> "ModelData":
        """Rows with the predictors of some rows, and all else of others."""
        names = ("y", "weights", "trials", "offset", "times", "groups")
        moved = {n: x[..., responses] for n in names if (x := getattr(self, n)) is not None}
        return replace(
            self,
            values={at: values[..., predictors] for at, values in self.values.items()},
            group_codes=[codes[responses] for codes in self.group_codes],
            slopes=[slopes[:, responses] for slopes in self.slopes],
            positions=self.used[predictors],
            unfiltered=None,
            inputs={},
            **moved,
        )


class ModelFrame:
    """The values of all that a model reads, by role: on all the rows, until some are dropped."""

    def __init__(self, table: Table, sources: dict[Role, Source], learn: bool = False) -> None:
        self.table, self.sources = table, sources
        self.values: dict[Role, Values] = {}
        self.sums: dict[Role, float] = {}  # of the numbers that are all finite
        self.holes: dict[Role, Mask] = {}
        self.ordinary: set[Role] = set()  # finite, varying doubles, which need no closer look
        self.index = table.index  # of the user's frame
        self.origins: Ints | None = None  # of the table's rows in that frame, if it lacks some
        self.positions: Ints | None = None  # of the rows in use in the table
        self.dropped = DroppedRows(len(table))
        with np.errstate(all="ignore"):
            self._read_doubles()
            for role in [role for role in sources if role not in self.sums]:
                is_group = str(role).startswith("group")
                values = self.values[role] = table.read(sources[role], learn, is_group)
                if type(values) is np.ndarray and isfinite(total := np.add.reduce(values, None)):
                    self.sums[role] = total
                elif (absent := gaps(values)) is not None:
                    self.holes[role] = absent

    def _read_doubles(self) -> None:
        """Take the columns that are finite doubles together: a frame may have thousands."""
        roles = {
            source.label: role
            for role, source in self.sources.items()
            if type(source) is Column and (type(role) is int or role == "response")
        }
        if not (n_rows := len(self.table)) or not (stacks := self.table.doubles(roles.keys())):
            return
        names, ones = [name for stack in stacks for name in stack.names], np.ones(n_rows)
        # One sum clears a column of both NaN and inf.
        sums = np.concatenate([stack.values.dot(ones) for stack in stacks])
        ends = np.concatenate([stack.values[:, :: n_rows - 1 or 1] for stack in stacks]).T
        is_finite = np.isfinite(sums) & list(map(roles.__contains__, names))
        is_ordinary = (ends[0] != ends[-1]) & needs_double(ends[0])
        names = list(compress(names, is_finite.tolist()))
        finite = list(map(roles.__getitem__, names))
        self.values.update(zip(finite, map(self.table.raw.__getitem__, names), strict=True))
        self.sums.update(zip(finite, sums[is_finite].tolist(), strict=True))
        self.ordinary = set(compress(finite, is_ordinary[is_finite].tolist()))

    def forget(self, roles: Iterable[Role]) -> None:
        for role in roles:
            for by_role in (self.sources, self.values, self.sums, self.holes):
                by_role.pop(role, None)

    def __len__(self) -> int:
        return len(self.table if self.positions is None else self.positions)

    def without(self, rows: Mask) -> "ModelFrame":
        """Read again, as if the table lacked these rows, so that nothing is learned from them."""
        names = {name for source in self.sources.values() for name in source.columns}
        frame = ModelFrame(self.table.take(~rows, names), self.sources, learn=True)
        frame.index, frame.origins = self.index, np.flatnonzero(~rows)
        return frame

    @property
    def frame_positions(self) -> Ints | None:
        """Where the rows in use stand in the user's frame, or None if all are in use."""
        if self.origins is None or self.positions is None:
            return self.positions if self.origins is None else self.origins
        return self.origins[self.positions]

    def undefined(self, role: Role) -> Mask | None:
        """The rows where an expression had all its inputs and yet gave no value, as `log(-1)`.

        These are not gaps, so no indicator stands for them. Of all the table's rows.
        """
        source = self.sources[role]
        if role not in self.holes or isinstance(source, Column) or source.asks_for_gaps:
            return None
        undefined = self.holes[role].copy()
        for name in source.columns:
            if (absent := gaps(self.table.column(name))) is not None:
                undefined &= ~absent
        return undefined if undefined.any() else None

    def keep_complete(self, missing: str) -> None:
        """Drop the rows that no model could use."""
        for role in self.sources if len(self.sums) < len(self.sources) else ():
            if role not in self.sums:
                self._refuse_infinite(role)
        fatal = {}
        for role, absent in self.holes.items():
            may_have_gaps = missing in KEEPS_GAPS and isinstance(role, int)
            if (rows := self.undefined(role) if may_have_gaps else absent) is not None:
                fatal[role] = rows
        weightless = self._weightless()
        if not fatal and weightless is None:
            return
        lost = np.zeros(len(self), bool)
        weightless = lost.copy() if weightless is None else weightless
        for absent in fatal.values():
            lost |= absent
        counted = ~self._wholly_empty()
        costs = {
            self.sources[role].label: int((gap & counted).sum()) for role, gap in fatal.items()
        }
        offered, incomplete = int(counted.sum()), int((lost & counted).sum())
        unweighted = int((weightless & ~lost).sum())
        vital = [gap for role, gap in fatal.items() if missing in KEEPS_GAPS or type(role) is str]
        avoidable = int((lost & ~np.any(vital, axis=0)).sum())
        self.dropped = DroppedRows(offered, incomplete, unweighted, +Counter(costs), avoidable)
        if missing == "raise" and incomplete:
            raise StepwiseError(
                f"There are missing values in {self.dropped.costs}. "
                'Use missing="drop" or "indicator".'
            )
        self.keep(~(lost | weightless))

    def keep(self, rows: Mask) -> None:
        self.positions = np.flatnonzero(rows) if self.positions is None else self.positions[rows]
        self.values = {role: take(values, rows) for role, values in self.values.items()}
        self.holes = {role: gap[rows] for role, gap in self.holes.items() if gap[rows].any()}
        self.sums, self.ordinary = {}, set()

    def numbers(self, role: str) -> Floats:
        """The values of the weights, an offset or a time."""
        values = self.values[role]
        if isinstance(values, Coded) or values.ndim > 1:
            label = self.sources[role].label
            raise StepwiseError(f"The {role.split()[0]} {label!r} must be plain numbers.")
        return values

    @property
    def weights(self) -> Floats | None:
        return self.numbers("weights") if "weights" in self.values else None

    def _weightless(self) -> Mask | None:
        """Rows with a weight of zero or no trials. As in R, they do not count as rows."""
        found = []
        if (weights := self.weights) is not None:
            if (weights < 0).any():
                raise StepwiseError(
                    f"The weights {self.sources['weights'].label!r} include "
                    f"{np.nanmin(weights):g}. Weights cannot be negative."
                )
            found.append(weights == 0)
        response = self.values["response"]
        if not isinstance(response, Coded) and response.ndim == 2:
            found.append((response == 0).all(axis=0))
        return np.logical_or.reduce(found) if any(rows.any() for rows in found) else None

    def _wholly_empty(self) -> Mask:
        empty = self.holes.get("response", np.zeros(len(self), bool)).copy()
        for raw in self.table.raw.values() if empty.any() else ():
            if empty.any() and raw.ndim == 1:
                cells = pd.Series(raw[empty]).astype(object)
                empty[empty] = (cells.isna() | (cells.astype(str).str.strip() == "")).to_numpy()
        return empty

    def _refuse_infinite(self, role: Role) -> None:
        source, table = self.sources[role], self.table
        inputs = {name: table.column(name) for name in source.columns}
        for label, values in (inputs | {source.label: self.values[role]}).items():
            if isinstance(values, Coded):
                continue
            infinite = np.isinf(np.atleast_2d(values)).any(axis=0)
            if infinite.any():
                cure = "Shift or drop" if "log" in label else "Replace with NaN, or drop,"
                raise StepwiseError(
                    f"{label!r} is infinite (inf) in {count(int(infinite.sum()), 'row')}, first at "
                    f"index {table.index[infinite.argmax()]}. {cure} those values."
                )
