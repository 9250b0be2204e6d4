"""Reduces every dtype to one of three forms: floats, codes into a list of levels, or dates."""

import datetime
import unicodedata
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stepwise.arrays import Floats, Ints, Mask
from stepwise.errors import StepwiseError

Foreign: TypeAlias = Any  # a user's column or object, or what pandas or patsy makes of one
Constant: TypeAlias = Any  # the value of a literal: a number, text, a truth value, a list of them
Level: TypeAlias = Any  # text, a number, a truth value or a date

LONG = 2**53  # from here on, neighbouring whole numbers are the same double
_DATES = (datetime.date, np.datetime64, pd.Period)
_DURATIONS = (datetime.timedelta, np.timedelta64)


@dataclass(frozen=True)
class Coded:
    """Text, a factor, or truth values."""

    codes: Ints  # (rows,) positions in `levels`, or -1 for a gap
    levels: list[Level]
    declared: bool = False  # a categorical or a factor() call, as opposed to plain text
    ordered: bool = False  # whether the order of `levels` is the user's own
    contrast: Foreign = None
    is_ranked: bool = False  # whether each level is less than the next, as in an ordered factor

    def present(self) -> Ints:
        """The codes that occur."""
        return np.flatnonzero(np.bincount(self.codes + 1, minlength=1)[1:])

    def observed(self) -> list[Level]:
        """The levels that occur: in the user's order, or else sorted, blind to case as in R."""
        levels = [self.levels[code] for code in self.present()]
        return levels if self.ordered else sorted(levels, key=level_order)

    def recode(self, table: Foreign, gap: Level) -> Foreign:
        """Each row's entry in `table`, which has one entry for each level."""
        return np.append(table, gap)[self.codes]

    def relabel(self, labels: list[Level]) -> "Coded":
        """With a label for each level. Equal labels merge, and None makes a gap."""
        merged = from_codes(self.codes, labels)
        return replace(self, codes=merged.codes, levels=merged.levels)

    @property
    def is_logical(self) -> bool:
        return not self.declared and {type(level) for level in self.levels[:3]} == {bool}


# Floats are (rows,), or (columns, rows) for a spline. NaN marks a gap.
Values: TypeAlias = Floats | Coded
# Within an expression, dates and durations stay a Series. A constant has length 1.
Vector: TypeAlias = Floats | Coded | pd.Series


def vector(raw: Foreign, name: str) -> Vector:
    if type(raw) is np.ndarray and raw.ndim == 1 and raw.dtype.kind in "fiub":
        if raw.dtype.kind == "b":
            return Coded(raw.astype(np.int32), [False, True])
        return raw.astype(float, copy=False)
    if np.ndim(raw) == 2:
        matrix = np.ascontiguousarray(pd.DataFrame(raw).to_numpy(float, na_value=np.nan).T)
        return matrix[0] if len(matrix) == 1 else matrix
    series = pd.Series(raw, copy=False)
    if isinstance(series.dtype, pd.ArrowDtype) and series.dtype.kind not in "fiub":
        return _from_arrow(series, name)
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        coded = from_codes(series.array.codes, dtype.categories.tolist())
        return replace(coded, declared=True, ordered=True, is_ranked=bool(dtype.ordered))
    if dtype.kind in "fiu":
        return series.to_numpy(float, na_value=np.nan)
    if dtype.kind in "Mm":
        return series.reset_index(drop=True)
    return _from_objects(series, name)


def is_long(numbers: np.ndarray) -> bool:
    low, high = (extreme.reduce(numbers, None, initial=0) for extreme in (np.fmin, np.fmax))
    return max(-float(low), float(high)) >= LONG


def keeping_digits(values: Vector, raw: Foreign, name: str) -> Vector:
    """For a column that only tells rows apart: its `vector`, but long identifiers as text."""
    if not (isinstance(values, np.ndarray) and values.ndim == 1 and is_long(values)):
        return values
    if raw.dtype.kind != "f":
        return vector(pd.Series(raw).astype("string"), name)
    if np.isinf(values).any():  # refused elsewhere, as in any column
        return values
    raise StepwiseError(
        f"Column {name!r} is used as labels, but holds floats too long to keep their last digits, "
        f"so different labels may have merged. Read it as text: dtype={{{name!r}: str}}."
    )


def as_coded(values: Vector, name: str) -> Coded:
    if isinstance(values, Coded):
        return values
    if values.ndim > 1:
        raise StepwiseError(f"{name} has several columns, so it cannot be a factor.")
    codes, uniques = pd.factorize(values)
    return from_codes(codes, uniques.tolist())


def from_codes(codes: Ints, levels: list[Level]) -> Coded:
    positions: dict[Level, int] = {}
    merged = [
        -1 if level is None else positions.setdefault(level, len(positions))
        for level in map(tidy_level, levels)
    ]
    return Coded(np.array([*merged, -1], np.int32)[codes], list(positions))


def tidy_level(level: Level) -> Level:
    """One spelling for ' a' and 'a', for 2.0 and 2, and for the Unicode forms of 'é'.

    Blank text is a gap, so None.
    """
    if type(level) is int:  # numbered groups may be very many
        return level
    if isinstance(level, np.generic):
        level = level.item()
    if isinstance(level, bytes):
        level = level.decode(errors="backslashreplace")
    if isinstance(level, str):
        return unicodedata.normalize("NFC", level.strip()) or None
    if isinstance(level, float | Decimal):
        if level != level:
            return None
        return int(level) if float(level).is_integer() else float(level)
    return level


def level_order(level: Level) -> tuple[Level, ...]:
    """Numbers by size. Text by its letters, then by their accents, then lower case first."""
    if isinstance(level, Real):
        return 0, level
    text = unicodedata.normalize("NFD", str(level))
    letters = text if text.isascii() else "".join(c for c in text if not unicodedata.combining(c))
    return 1, letters.casefold(), text.casefold(), text.swapcase()


def days(series: pd.Series) -> Floats:
    """Dates as days since 1970, and durations as days."""
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        series = series.dt.tz_convert(None)
    values = series.to_numpy()
    elapsed = values - np.datetime64(0, "D") if values.dtype.kind == "M" else values
    return elapsed / np.timedelta64(1, "D")


def length(values: Vector) -> int:
    return (values.codes if isinstance(values, Coded) else values).shape[-1]


def absent(values: Vector) -> Mask:
    """The rows without a value."""
    if isinstance(values, Coded):
        return values.codes < 0
    if isinstance(values, pd.Series):
        return values.isna().to_numpy()
    return np.isnan(values) if values.ndim == 1 else np.logical_or.reduce(np.isnan(values))


def take(values: Vector, rows: Foreign) -> Foreign:
    if isinstance(values, Coded):
        return replace(values, codes=values.codes[rows])
    if isinstance(values, pd.Series):
        return pd.Series(values.array[rows])
    return values[..., rows]


def gather(values: Vector, rows: Ints) -> Vector:
    """As `take`, with a gap for each row of -1."""
    if isinstance(values, Coded):
        return replace(values, codes=np.append(values.codes, -1)[rows])
    if isinstance(values, pd.Series):
        return pd.Series(values.array.take(rows, allow_fill=True))
    return np.concatenate([values, np.full((*values.shape[:-1], 1), np.nan)], axis=-1)[..., rows]


def _from_arrow(series: pd.Series, name: str) -> Vector:
    import pyarrow

    values = vector(pyarrow.array(series).to_pandas(date_as_object=False), name)
    if not isinstance(values, Coded) or values.is_ranked or len(values.levels) <= 2:
        return values
    # pandas' cast to a dictionary lists the values as they appear, which is nobody's choice. Two
    # levels stand in that order half of the time anyway, and their order names the event.
    appearing = pd.unique(values.codes[values.codes >= 0])
    is_cast = np.array_equal(appearing, np.arange(len(values.levels)))
    return replace(values, ordered=False) if is_cast else values


def _from_objects(series: pd.Series, name: str) -> Vector:
    try:
        codes, uniques = pd.factorize(series)
    except (TypeError, NotImplementedError) as error:
        raise StepwiseError(
            f"Column {name!r} holds lists or other nested values. Flatten it or leave it out."
        ) from error
    coded = from_codes(codes, uniques.tolist())
    levels = coded.levels

    def every(kind: Foreign) -> bool:
        return all(isinstance(level, kind) for level in levels)

    if levels and every(bool):
        return coded
    if every(Real):
        return coded.recode(np.array(levels, float), np.nan)
    if every(_DATES):
        moments = pd.to_datetime([getattr(x, "start_time", x) for x in levels], utc=True)
        return gather(
            pd.Series(moments.tz_convert(getattr(levels[0], "tzinfo", None))), coded.codes
        )
    if every(_DURATIONS):
        return gather(pd.Series(pd.to_timedelta(levels)), coded.codes)
    if every(Real | complex):
        raise StepwiseError(f"Column {name!r} holds complex numbers. Use their real parts.")
    return coded if every(str) else coded.relabel([str(level) for level in levels])
