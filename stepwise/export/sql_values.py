"""A column of values in SQL, with its type, and R's conversions between the types."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
from sqlglot import exp

from stepwise.arrays import Floats
from stepwise.export import sql_syntax as q
from stepwise.export.sql_syntax import Inexpressible, Sql
from stepwise.formula.coercion import from_constant, label_values, level_text, numbers
from stepwise.formula.inputs import Input
from stepwise.formula.vectors import Constant, Level, tidy_level

# Tabs, line ends and wide spaces too, where TRIM is known to take a set of characters.
_BLANKS: dict[str, tuple[int, ...]] = dict.fromkeys(
    ("sqlite", "duckdb"), (32, 9, 10, 13, 160, 12288)
)
_BLANKS["postgres"] = (32, 9, 10, 13, 160)


class Value(NamedTuple):
    sql: Sql
    kind: str = "number"  # or "text", "logical" (a condition), "date" or "duration" (in days)
    zone: str | None = None
    pole: Sql | None = None  # 1 or -1 where the value is infinite, which `sql` gives as NULL

    @classmethod
    def of_column(cls, name: str, read: Input, dialect: str) -> "Value":
        raw, kind = q.column(name), read.labels if read.kind == "factor" else read.kind
        if kind == "text":  # spaces around a level do not matter, and blank text is a gap
            blanks = [exp.Chr(expressions=[exp.convert(code)]) for code in _BLANKS.get(dialect, ())]
            among = q.chain(exp.DPipe, blanks) if blanks else None
            trimmed = exp.Trim(this=q.cast(raw, "TEXT"), expression=among)
            return cls(exp.Nullif(this=trimmed, expression=q.string("")), kind)
        if kind == "logical":
            return cls(q.binary(exp.NEQ, _truth(raw, dialect), q.number(0)), kind)
        if kind == "number":
            return cls(_number(raw, dialect))
        if kind == "duration":
            raise Inexpressible("a duration, whose length in days differs between databases")
        if dialect != "sqlite":
            seconds = q.cast(exp.TimeToUnix(this=raw), "DOUBLE")
            return cls(q.divide(seconds, q.number(86400)), kind, read.zone)
        milliseconds = q.times(q.shifted(exp.func("JULIANDAY", raw), 2440587.5), q.number(864e5))
        return cls(q.divide(exp.Round(this=milliseconds), q.number(864e5)), kind, read.zone)

    @classmethod
    def of_constant(cls, value: Constant) -> "Value":
        if isinstance(value, str):
            return cls(q.string(text), "text") if (text := tidy_level(value)) else NULL
        if isinstance(value, bool | np.bool_):
            return cls(q.binary(exp.EQ, q.number(1), q.number(float(value))), "logical")
        if isinstance(value, pd.Timestamp | pd.Timedelta):
            kind = "date" if isinstance(value, pd.Timestamp) else "duration"
            return cls(q.number(numbers(from_constant(value)).item()), kind)
        if not isinstance(value, Real):
            raise Inexpressible(f"the constant {value!r}")
        return cls(q.number(float(value))) if value == value else NULL

    @property
    def number(self) -> Sql:
        if self.kind == "text":
            raise Inexpressible("arithmetic on text")
        return self._either(q.number(1), q.number(0)) if self.kind == "logical" else self.sql

    @property
    def condition(self) -> Sql:
        return self.sql if self.kind == "logical" else q.binary(exp.NEQ, self.number, q.number(0))

    @property
    def text(self) -> Sql:
        if self.kind in ("date", "duration"):
            raise Inexpressible("a date as text")
        if self.kind == "logical":
            return self._either(q.string("TRUE"), q.string("FALSE"))
        if self.kind == "text" or self is NULL:
            return self.sql if self.kind == "text" else exp.null()
        is_whole = q.binary(exp.EQ, self.sql, exp.Floor(this=self.sql))
        whole = q.cast(q.cast(self.sql, "BIGINT"), "TEXT")
        return q.case([(is_whole, whole)], q.cast(self.sql, "TEXT"))

    @property
    def is_null(self) -> Sql:
        return q.is_null(self.number if self.kind == "logical" else self.sql)

    def _either(self, yes: Sql, no: Sql) -> Sql:
        return q.case([(self.sql, yes), (q.negated(self.sql), no)])

    def look_up(self, entries: Iterable[tuple[Level, Sql]], default: Sql | None = None) -> Sql:
        """The entry for each row's level."""
        branches = [(key, value) for level, value in entries for key in self.keys(level)]
        return q.case(branches, default, self.sql if self.kind == "text" else self.number)

    def keys(self, level: Level) -> list[Sql]:
        if self.kind == "text":
            forms = (unicodedata.normalize(form, level_text(level)) for form in ("NFC", "NFD"))
            return [q.string(form) for form in dict.fromkeys(forms)]
        if self.kind == "date":
            return [self.beside(level).sql]
        truth = {"TRUE": 1, "FALSE": 0}.get(level, level) if self.kind == "logical" else level
        value = label_values(from_constant(truth)).item()
        return [q.number(value)] if np.isfinite(value) else []

    def beside(self, constant: Constant) -> "Value":
        """A constant that meets this value. Beside dates, text is a date in their time zone."""
        if self.kind == "date" and isinstance(constant, str | pd.Timestamp):
            moment = pd.Timestamp(constant)
            constant = moment if moment.tz else moment.tz_localize(self.zone)
        return Value.of_constant(constant)


NULL = Value(q.number(np.nan))


def _truth(column: Sql, dialect: str) -> Sql:
    if dialect != "sqlite":
        return q.cast(column, "INT")
    words = [(q.string("true"), q.number(1)), (q.string("false"), q.number(0))]  # as imported
    return q.case(words, _number(column, dialect), exp.Lower(this=column))


def _number(column: Sql, dialect: str) -> Sql:
    """NULL for each way in which a gap gets into a column of numbers."""
    number = q.cast(column, "DOUBLE")
    if dialect == "sqlite":  # an imported "" or "NA" stays text, which it would cast to 0
        return q.case([(exp.Glob(this=column, expression=q.string("*[0-9]*")), number)])
    if dialect in ("duckdb", "postgres"):  # NaN is above every number there
        return exp.Nullif(this=number, expression=q.cast(q.string("NaN"), "DOUBLE"))
    return number


class Matrix(NamedTuple):
    """Several columns, known by their weighted sums: that of a spline is one polynomial."""

    width: int
    dot: Callable[[Floats], Sql]

    @classmethod
    def of(cls, columns: Sequence[Sql]) -> "Matrix":
        def dot(weights: Floats) -> Sql:
            # At least one column stays, so that a gap gives NULL.
            used = np.flatnonzero(weights).tolist() or [0]
            return q.total(
                columns[at] if weights[at] == 1 else q.times(q.number(weights[at]), columns[at])
                for at in used
            )

        return cls(len(columns), dot)

    @property
    def columns(self) -> list[Sql]:
        return [self.dot(unit) for unit in np.eye(self.width)]


def as_matrix(value: Value | Matrix) -> Matrix:
    return value if isinstance(value, Matrix) else Matrix.of([value.number])


def choice(branches: list[tuple[Sql, Value]], default: Value = NULL) -> Value:
    """A CASE, of the most general of its values' types."""
    kinds = {value.kind for value in (*(v for _, v in branches), default) if value is not NULL}
    form = "text" if "text" in kinds else "number"
    otherwise = None if default is NULL else getattr(default, form)
    chosen = q.case([(test, getattr(value, form)) for test, value in branches], otherwise)
    if kinds == {"logical"}:
        return Value(Value(chosen).condition, "logical")
    return Value(chosen, form)
