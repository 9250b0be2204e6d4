"""The parts of a report. All strings are plain text: each renderer escapes them its own way."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

Format: TypeAlias = Callable[[Any], str]


class Heading(NamedTuple):
    text: str
    verdict: str | None = None


class Paragraph(NamedTuple):
    text: str


class Code(NamedTuple):
    text: str


class Bullets(NamedTuple):
    items: list[str]


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[str]]
    is_text: list[bool]  # by column: text goes left, numbers right
    marked: int | None = None  # the row that was chosen

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        columns: Mapping[str, tuple[str, Format]],
        marked: int | None = None,
    ) -> "Table":
        """`columns` gives each a header and a format. Any that the frame lacks is skipped."""
        shown = {name: column for name, column in columns.items() if name in frame}
        cells = [
            [form(value) for value in frame[name].tolist()] for name, (_, form) in shown.items()
        ]
        headers, is_text = [h for h, _ in shown.values()], [f is text for _, f in shown.values()]
        return cls(headers, [list(row) for row in zip(*cells, strict=True)], is_text, marked)


class Folded(NamedTuple):
    """Detail for formats that can fold it away. The others never compute it."""

    title: str
    tables: Callable[[], Iterable[tuple[str, Table]]]


class Picture(NamedTuple):
    """A plot, for formats that can hold one."""

    kind: str


Part: TypeAlias = Heading | Paragraph | Code | Bullets | Table | Folded | Picture


@dataclass
class Document:
    title: str
    parts: list[Part] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)  # the same content, unformatted


def printable(words: str) -> str:
    """With line breaks and other control characters spelled out."""
    return (
        words
        if words.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in words)
    )


def _blank_if_absent(form: Format) -> Format:
    return lambda value: "" if value is None or value != value else form(value)


def text(value: Any) -> str:
    return "" if value is None or value != value else str(value)


def fixed(decimals: int, sign: str = "") -> Format:
    return _blank_if_absent(
        lambda v: f"{v:{sign}z.{decimals}f}" if abs(v) < 1e10 else f"{v:{sign}.4g}"
    )


def _significant(value: float) -> str:
    if value == 0 or not 1e-4 <= abs(value) < 1e7:
        return f"{value:.4g}"
    return f"{value:.{max(0, 3 - math.floor(math.log10(abs(value))))}f}"


def _pvalue(value: float) -> str:
    if value < 1e-300:
        return "<1e-300"
    return f"{value:.4f}" if value >= 1e-4 else f"{value:.1e}"


significant = _blank_if_absent(_significant)
pvalue = _blank_if_absent(_pvalue)
whole = _blank_if_absent(lambda value: f"{value:,.0f}")
percent = _blank_if_absent(lambda value: f"{value:.0%}")
