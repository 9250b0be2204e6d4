"""A document as plain text, or as Markdown."""

import re
import textwrap

from stepwise.report.document import (
    Bullets,
    Code,
    Document,
    Heading,
    Paragraph,
    Part,
    Table,
    printable,
)

WIDTH = 100


def to_text(document: Document) -> str:
    pieces = [_underlined(document.title, "=")]
    previous: Part = Heading("")
    for part in document.parts:
        if piece := _text(part):
            is_close = isinstance(previous, Heading) or (
                isinstance(previous, Code)
                and not isinstance(part, Heading | Table)
                and len(pieces) == 2
            )
            pieces.append(piece if is_close else "\n" + piece)
            previous = part
    return "\n".join(pieces)


def text_table(table: Table) -> str:
    """The widest text columns wrap, so that the table fits the page."""
    rows = [[printable(cell) for cell in row] for row in table.rows]
    widths = [
        max([len(h) + 2, *(len(row[at]) for row in rows)]) for at, h in enumerate(table.headers)
    ]
    wrappable = [at for at, is_text in enumerate(table.is_text) if is_text]
    for _ in range(sum(widths) + 2 * (len(widths) - 1) - WIDTH):
        widths[max(wrappable, key=widths.__getitem__)] -= 1
    for row in rows:
        for at in wrappable:
            if len(row[at]) > widths[at]:
                row[at] = textwrap.fill(row[at], max(widths[at], 8), break_on_hyphens=False)
    return "\n".join(line.rstrip() for line in _tabulate(table, rows, "simple").splitlines())


def to_markdown(document: Document) -> str:
    pieces = [f"# {_escape(document.title)}", *map(_markdown, document.parts)]
    return "\n\n".join(filter(None, pieces)) + "\n"


def heading_words(heading: Heading) -> str:
    return f"{heading.text}: {heading.verdict}" if heading.verdict else heading.text


def _text(part: Part) -> str:
    if isinstance(part, Heading):
        return _underlined(heading_words(part), "-")
    if isinstance(part, Paragraph):
        return _fill(part.text)
    if isinstance(part, Code):
        return _fill(part.text, "", "    ")
    if isinstance(part, Bullets):
        return "\n".join(_fill(item, "- ", "  ") for item in part.items)
    return text_table(part) if isinstance(part, Table) else ""


def _markdown(part: Part) -> str:
    if isinstance(part, Heading):
        return f"## {_escape(heading_words(part))}"
    if isinstance(part, Paragraph):
        return _escape(part.text)
    if isinstance(part, Code):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", part.text))])
        return f"{fence}\n{_text(part)}\n{fence}"
    if isinstance(part, Bullets):
        return "\n".join(f"- {_escape(item)}" for item in part.items)
    if isinstance(part, Table):
        escaped = part._replace(headers=[_escape(header) for header in part.headers])
        return _tabulate(escaped, [[_escape(cell) for cell in row] for row in part.rows], "pipe")
    return ""


def _escape(words: str) -> str:
    words = re.sub(r"[\\`*_\[\]|$~#]", r"\\\g<0>", printable(words))
    return words.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _tabulate(table: Table, rows: list[list[str]], style: str) -> str:
    from tabulate import tabulate

    align = ["left" if is_text else "right" for is_text in table.is_text]
    # Left to itself, tabulate reads a column named 1e5 as a number.
    return tabulate(
        rows, table.headers, style, colalign=align if rows else None, disable_numparse=True
    )


def _fill(words: str, first: str = "", later: str = "") -> str:
    return textwrap.fill(
        printable(words),
        WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_on_hyphens=False,
    )


def _underlined(words: str, rule: str) -> str:
    return f"{words}\n{rule * len(words)}"
