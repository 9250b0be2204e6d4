"""Arithmetic, comparison and three-valued logic, row by row."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from stepwise.arrays import Floats
from stepwise.formula.coercion import (
    as_list,
    as_text,
    flag,
    from_constant,
    is_text,
    label_values,
    level_text,
    logical,
    numbers,
    one_column,
    whole,
)
from stepwise.formula.vectors import (
    Coded,
    Constant,
    Vector,
    absent,
    as_coded,
    from_codes,
    gather,
    length,
    level_order,
    tidy_level,
    vector,
)

_UTC_OFFSET = re.compile(r":\d\d[\d.]*\s?(Z|[-+]\d\d:?\d\d)$")


def unary(function: Callable[[Floats], Floats]) -> Callable[[Vector], Vector]:
    return lambda x, /: function(numbers(x))


def binary(function: Callable[[Floats, Floats], Floats]) -> Callable[[Vector, Vector], Vector]:
    return lambda x, y, /: function(numbers(x), numbers(y))


def add(*terms: Vector) -> Vector:
    return reduce(lambda x, y: _keeping_dates(np.add, x, y), terms)


def subtract(x: Vector, y: Vector | None = None, /) -> Vector:
    return -numbers(x) if y is None else _keeping_dates(np.subtract, x, y)


def _keeping_dates(function: np.ufunc, x: Vector, y: Vector) -> Vector:
    kinds = "".join(side.dtype.kind for side in (x, y) if isinstance(side, pd.Series))
    if len(kinds) < 2 or (kinds == "MM" and function is np.add):
        return function(numbers(x), numbers(y))
    sides = [pd.Series(side) for side in (_in_zone(x, y), _in_zone(y, x))]
    is_scalar = [len(side) == 1 and length(x) != length(y) for side in sides]
    return function(*(s.iloc[0] if one else s for s, one in zip(sides, is_scalar, strict=True)))


def _in_zone(x: Vector, other: Vector) -> Vector:
    """Beside dates, text is a date, and a date without a time zone is in theirs."""
    if not (isinstance(other, pd.Series) and other.dtype.kind == "M"):
        return x
    x = as_date(x) if is_text(x) else x
    is_naive = isinstance(x, pd.Series) and x.dtype.kind == "M" and x.dt.tz is None
    return x.dt.tz_localize(other.dt.tz) if is_naive else x  # type: ignore[union-attr]


def as_date(x: Vector, /, format: Constant = "ISO8601") -> Vector:
    """With any time of day, which `learn_date` takes off. A number counts days from 1970."""
    if isinstance(x, Coded):
        offsets = {found[1] for level in x.levels if (found := _UTC_OFFSET.search(str(level)))}
        moments = pd.to_datetime(x.levels, format=format, utc=len(offsets) > 1)  # as clocks change
        return gather(pd.Series(moments), x.codes)
    return x if isinstance(x, pd.Series) else pd.Series(pd.to_datetime(x, unit="D"))


def multiply(*factors: Vector) -> Vector:
    return reduce(np.multiply, map(numbers, factors))


def floor_divide(x: Floats, y: Floats) -> Floats:
    return np.where(np.isinf(x), x / y, np.floor_divide(x, y))


def power(x: Floats, y: Floats) -> Floats:
    is_undefined = (x < 0) & (np.isinf(y) | (np.isinf(x) & (y != np.floor(y))))
    return np.where(is_undefined, np.nan, x**y)


def log(x: Vector, base: Vector | None = None, /) -> Vector:
    if base is None:
        return np.log(numbers(x))
    bases = numbers(base)
    exact = {(2,): np.log2, (10,): np.log10}.get(tuple(bases[:2]))  # log(1000, 10) is 3
    return exact(numbers(x)) if exact else np.log(numbers(x)) / np.log(bases)


def round_to(x: Vector, /, digits: Constant = 0) -> Vector:
    """To the nearer of the two candidates, as R does: 0.15 lies nearer to 0.1 than to 0.2."""
    values, scale = numbers(x), 10.0 ** whole(digits, "digits", -15, 15)
    if digits == 0:
        return np.rint(values)
    size = np.abs(values)
    floor = np.floor(size * scale)
    down, up = floor / scale, np.ceil(size * scale) / scale
    is_down = (size - down < up - size) | ((size - down == up - size) & (floor % 2 == 0))
    return np.copysign(np.where(is_down, down, up), values)


def special(name: str) -> Callable[[Vector], Vector]:
    """One of SciPy's functions, imported on first use."""

    def compute(x: Vector, /) -> Vector:
        import scipy.special

        return getattr(scipy.special, name)(numbers(x))

    return compute


def extreme(strict: np.ufunc, lenient: np.ufunc) -> Callable[..., Vector]:
    def compute(x: Vector, /, *others: Vector, na_rm: Constant = False) -> Vector:
        return reduce(lenient if flag(na_rm, "na.rm") else strict, map(numbers, (x, *others)))

    return compute


def comparison(function: np.ufunc) -> Callable[[Vector, Vector], Vector]:
    def compare(x: Vector, y: Vector, /) -> Vector:
        x, y = _in_zone(x, y), _in_zone(y, x)
        if is_text(x) or is_text(y):
            is_mixed = not all(is_text(side) or absent(side).all() for side in (x, y))
            if is_mixed and function not in (np.equal, np.not_equal):
                raise ValueError("it compares text with a number. Convert one of them")
            x, y = _ranks(as_text(x), as_text(y))
        a, b = numbers(x), numbers(y)
        return logical(function(a, b), np.isnan(a) | np.isnan(b))

    return compare


def _ranks(*texts: Coded) -> list[Floats]:
    levels = sorted({level for text in texts for level in text.levels}, key=level_order)
    ranks = {level: float(at) for at, level in enumerate(levels)}
    return [text.recode([ranks[level] for level in text.levels], np.nan) for text in texts]


def _truth(x: Vector) -> Floats:
    return np.sign(np.abs(one_column(x)))


def connective(decisive: bool) -> Callable[..., Vector]:
    """`|` or `&`: one decisive side settles it, even if the other is missing."""

    def compute(*sides: Vector) -> Vector:
        truths = [_truth(side) for side in sides]
        settled = reduce(np.logical_or, (truth == decisive for truth in truths))
        unknown = reduce(np.logical_or, map(np.isnan, truths))
        return logical(settled == decisive, unknown & ~settled)

    return compute


def negate(x: Vector, /) -> Vector:
    return logical(_truth(x) == 0, absent(x))


def match(x: Vector, /, table: Constant) -> Floats:
    """Each value's position in the table, from 1. A gap matches a gap."""
    entries = [tidy_level(entry) for entry in as_list(table)]
    if isinstance(x, pd.Series):
        x, entries = numbers(x), numbers(_in_zone(from_constant(table), x)).tolist()
    coded = as_coded(x, "It")
    by_text = is_text(x) or any(isinstance(entry, str) for entry in entries)
    key = level_text if by_text else float
    positions = {None if v is None else key(v): at for at, v in [*enumerate(entries, 1)][::-1]}
    found = [positions.get(key(level), np.nan) for level in coded.levels]
    return coded.recode(np.array(found, float), positions.get(None, np.nan))


def is_in(x: Vector, /, table: Constant) -> Vector:
    return logical(~np.isnan(match(x, table)))


def ifelse(test: Vector, yes: Vector, no: Vector, /) -> Vector:
    """Only the chosen side must have a value. A factor gives its labels."""
    truth, sizes = _truth(test), [length(x) for x in (test, yes, no)]
    rows = np.arange(min(sizes) and max(sizes))
    first, second = rows % max(sizes[1], 1), sizes[1] + rows % max(sizes[2], 1)
    return gather(combine(yes, no), np.where(truth == 1, first, np.where(truth == 0, second, -1)))


def coalesce(x: Vector, /, *others: Vector) -> Vector:
    for other in others:
        filled = ifelse(logical(absent(x)), other, x)
        if isinstance(x, Coded) and isinstance(filled, Coded) and x.ordered:
            levels = list(dict.fromkeys([*map(level_text, x.levels), *filled.levels]))
            codes = np.nan_to_num(match(filled, levels)).astype(np.int32) - 1
            filled = replace(x, codes=codes, levels=levels)
        x = filled
    return x


def combine(*parts: Vector) -> Vector:
    """R's `c`: the parts end to end, as the most general of their types."""
    typed = [x for x in parts if not (isinstance(x, np.ndarray) and np.isnan(x).all())]
    if typed and all(isinstance(x, pd.Series) for x in parts):
        return vector(pd.concat(parts), "c()")
    if any(map(is_text, typed)):
        coded = [as_text(x) for x in parts]
    elif typed and all(isinstance(x, Coded) for x in typed):
        coded = [as_coded(x, "It") for x in parts]
    else:
        return np.concatenate([np.empty(0), *map(numbers, parts)], axis=-1)
    starts = np.cumsum([0, *(len(x.levels) for x in coded)])
    codes = [np.where(x.codes < 0, -1, x.codes + at) for x, at in zip(coded, starts, strict=False)]
    return from_codes(np.concatenate(codes), [level for x in coded for level in x.levels])


def bind_columns(x: Vector, /, *others: Vector) -> Vector:
    blocks = [np.atleast_2d(numbers(part)) for part in (x, *others)]
    n_rows = np.broadcast_shapes(*(block.shape[1:] for block in blocks))
    matrix = np.vstack([np.broadcast_to(block, (len(block), *n_rows)) for block in blocks])
    return matrix if others else x


def lag(x: Vector, /, k: Constant = 1) -> Vector:
    rows = np.arange(length(x)) - whole(k, "the lag", -(10**9), 10**9)
    return gather(x, np.where((rows >= 0) & (rows < len(rows)), rows, -1))


def as_float(x: Vector, /) -> Vector:
    """Python's `float`, which refuses text that is no number."""
    values = label_values(x)
    if isinstance(x, Coded) and (unread := np.isnan(values) & ~absent(x)).any():
        raise ValueError(f"{x.levels[x.codes[unread.argmax()]]!r} is not a number")
    return values
