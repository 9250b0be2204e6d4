"""Finds the terms that an option names, however they are spaced, quoted or ordered."""

from collections.abc import Iterable

from stepwise.data.design import Design
from stepwise.errors import StepwiseError
from stepwise.formula.algebra import parse_terms
from stepwise.formula.names import Names, tidy_name
from stepwise.phrases import suggest


def term_texts(given: object) -> list[str]:
    """One name or any collection of them, as a list."""
    if given is None:
        return []
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [tidy_name(given).removeprefix("~").strip()]  # R writes a list of terms as ~ a + b
    return [tidy_name(name) for name in given]


def find_terms(design: Design, given: object, option: str) -> list[int]:
    texts, found = term_texts(given), []
    by_label = {label: at for at, label in enumerate(design.layout.labels)} if texts else {}
    for text in texts:
        found += [by_label[text]] if text in by_label else _parse(design, text, option)
    return found


def _parse(design: Design, text: str, option: str) -> list[int]:
    layout = design.layout
    if text == ".":
        return list(range(len(layout.terms)))
    sources = [variable.source for variable in layout.variables.values()]
    columns = dict.fromkeys(name for source in sources for name in source.columns)
    functions = {k: v for source in sources for k, v in getattr(source, "namespace", {}).items()}
    by_key = {layout.key(at): at for at in range(len(layout.terms))}
    try:
        return [by_key[key] for key in parse_terms(text, Names(columns, -1, functions))]
    except (KeyError, StepwiseError) as error:
        for at, label in enumerate(layout.labels):  # names with symbols, unquoted and reordered
            if sorted(label.split(":")) == sorted(part.strip() for part in text.split(":")):
                return [at]
        raise StepwiseError(
            f"{option}: {text!r} is not a term of the formula. {suggest(text, layout.labels)}"
        ) from error
