"""The type that a column had in training, which its values on new rows are converted to."""

import datetime
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from stepwise.errors import StepwiseError
from stepwise.formula import factors, operators
from stepwise.formula.coercion import as_logical, as_text, is_text, numbers
from stepwise.formula.vectors import LONG, Coded, Level, Vector, absent, gather

_LONGEST_DURATION = 1e5  # in days. A larger number counts something shorter
# Text that a reader of files takes for a number or a truth value, which is then spelled otherwise.
_RESPELLED = re.compile(
    r"-?0\d+\.?\d*|\+\d*\.?\d+|-?(\d*\.\d*0|\.\d+|\d+\.)|-?[\d.]+[eE][-+]?\d+|[Tt]rue|[Ff]alse"
)


def kind_of(levels: Iterable[Level]) -> str:
    kinds = {bool: "logical", int: "number", float: "number", pd.Timestamp: "date"}
    found = {kinds.get(type(x), "text") if not _is_long(x) else "text" for x in levels}
    return found.pop() if len(found) == 1 else "text"


def _is_long(level: Level) -> bool:
    return type(level) is int and abs(level) >= LONG


@dataclass(frozen=True)
class Input:
    kind: str  # number, logical, text, factor, date or duration
    levels: list[Level] | None = None  # of a factor that Python code reads, and so could count
    is_ranked: bool = False
    zone: str | None = None
    labels: str = "text"  # the kind of a factor's levels
    is_verbatim: bool = False  # whether some text, such as "01", would not survive as a number

    @classmethod
    def of(cls, values: Vector, with_levels: bool = False) -> "Input":
        if isinstance(values, pd.Series):
            if values.dtype.kind == "m":
                return cls("duration")
            return cls("date", zone=values.dt.tz and _zone_name(values.dt.tz))
        if not isinstance(values, Coded):
            return cls("number")
        is_verbatim = any(isinstance(x, str) and _RESPELLED.fullmatch(x) for x in values.levels)
        if values.declared:
            levels = values.levels if with_levels else None
            return cls(
                "factor", levels, values.is_ranked, None, kind_of(values.levels), is_verbatim
            )
        return cls("logical" if values.is_logical else "text", is_verbatim=is_verbatim)

    def conform(self, values: Vector, name: str) -> Vector:
        try:
            if self.is_verbatim and not (is_text(values) or absent(values).all()):
                raise ValueError('it is not, and so "01" cannot be told from "1". Read it as text')
            return getattr(self, f"_{self.kind}")(values)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{name!r} was of the type {self.kind} in the training data, but here {error}"
            ) from error

    def conform_dates(self, values: Vector, name: str) -> pd.Series:
        """For a user's own column, where a number could count any unit from any day."""
        most = 0 if self.kind == "date" else _LONGEST_DURATION
        if isinstance(values, np.ndarray) and (np.abs(values) >= most).any():
            convert = "to_datetime" if self.kind == "date" else "to_timedelta"
            raise StepwiseError(
                f"Column {name!r} held {self.kind}s in the training data, but here it holds "
                f"numbers. Convert it with pd.{convert}, and say their unit."
            )
        try:
            return pd.Series(self.conform(values, name))
        except ValueError as error:
            raise StepwiseError(f"Column {error}") from error

    def _number(self, values: Vector) -> Vector:
        if isinstance(values, pd.Series):
            raise ValueError("it holds dates or durations")
        return operators.as_float(values)

    def _logical(self, values: Vector) -> Vector:
        truths = as_logical(values)
        is_other = False if isinstance(values, Coded) else numbers(values) ** 2 != numbers(values)
        if ((absent(truths) | is_other) & ~absent(values)).any():
            raise ValueError("it holds other values than true and false")
        return truths

    def _text(self, values: Vector) -> Vector:
        return as_text(values)

    def _factor(self, values: Vector) -> Vector:
        return replace(factors.factor(values, self.levels), is_ranked=self.is_ranked)

    def _date(self, values: Vector) -> Vector:
        dates = pd.Series(operators.as_date(values))
        if dates.dt.tz is None:
            return dates.dt.tz_localize(self.zone)
        return dates.dt.tz_convert(self.zone) if self.zone else dates

    def _duration(self, values: Vector) -> Vector:
        if isinstance(values, Coded):  # pandas would take a bare number for nanoseconds
            texts = [re.sub(r"^-?[\d.]+$", r"\g<0> days", str(x)) for x in values.levels]
            return gather(pd.Series(pd.to_timedelta(texts)), values.codes)
        return pd.Series(pd.to_timedelta(values, None if isinstance(values, pd.Series) else "D"))


def _zone_name(zone: datetime.tzinfo) -> str:
    """One that pandas can read back, which dateutil's own spelling is not."""
    if file := re.fullmatch(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)", str(zone)):
        return file[1]
    offset = zone.utcoffset(None) if str(zone).startswith("tz") else None
    return str(zone if offset is None else datetime.timezone(offset))
