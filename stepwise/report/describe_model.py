"""The final model in a report: statsmodels' table, with each term's evidence beside it."""

import re
from collections.abc import Iterator, Mapping
from math import isnan, nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from stepwise.models.estimates import Estimates
from stepwise.models.moves import Statistics, Terms
from stepwise.phrases import count, listing
from stepwise.report import wording
from stepwise.report.document import (
    Code,
    Format,
    Heading,
    Paragraph,
    Part,
    Table,
    fixed,
    pvalue,
    significant,
    text,
    whole,
)
from stepwise.report.text import WIDTH
from stepwise.results.effects.table import Effects
from stepwise.results.paper import MAX_LEVELS
from stepwise.results.selection import Selection
from stepwise.selection.criteria import AIC, BIC

LEVEL = 0.05  # below which a term holds up
WIDEST = 100  # a ratio is for a round amount where a number's spread is above this
MAX_INFINITE = 10  # estimates of one term that each get a row
MAX_NAMED = 12  # terms in the opening verdict


class Support(NamedTuple):
    """A row of `evidence`."""

    df: float
    pvalue: float
    adjusted_pvalue: float
    group: tuple[str, ...]
    group_pvalue: float

    @property
    def mark(self) -> str:
        if self.adjusted_pvalue < LEVEL:
            return "*"
        return "+" if len(self.group) > 1 and self.group_pvalue < LEVEL else ""


class Block(NamedTuple):
    """The rows of one term, or of those that make up a curve. An intercept has no terms."""

    terms: Terms
    rows: list[list[str]]


def supports(result: Selection, evidence: pd.DataFrame) -> dict[int, Support]:
    rows = evidence[list(Support._fields)].to_numpy(object).tolist()
    found = dict(zip(result.term_numbers, map(Support._make, rows), strict=True))
    alone = {
        label
        for label, each in zip(evidence.index, found.values(), strict=True)
        if each.mark == "*"
    }
    for term, each in found.items():  # a long group is cut short, so its selected terms go first
        found[term] = each._replace(
            group=tuple(sorted(each.group, key=lambda x: x not in evidence.index))
        )
    # A group with a member that stands alone is significant whatever the others do.
    return {t: x if alone.isdisjoint(x.group) else x._replace(group=()) for t, x in found.items()}


def what_holds(result: Selection, support: Mapping[int, Support]) -> str:
    """For the opening verdict."""
    labels, kept = result.design.layout.labels, result.plan.scope.kept
    chosen = {term: each for term, each in support.items() if not kept[term]}
    opening = f"{count(len(chosen), 'term')} selected" if chosen else "No term was selected"
    if forced := len(support) - len(chosen):
        opening += f", besides {forced} forced in"
    if not chosen:
        return f"{opening}."
    if all(isnan(each.adjusted_pvalue) for each in chosen.values()):
        return f"{opening}; which of them hold up cannot be judged here."
    alone = [labels[term] for term, each in chosen.items() if each.mark == "*"]
    together = [labels[term] for term, each in chosen.items() if each.mark == "+"]
    if len(alone) == len(chosen) > 1:
        words = f"all hold up after the search: {listing(alone, MAX_NAMED)}"
    elif alone:
        words = f"{len(alone)} {'holds' if len(alone) == 1 else 'hold'} up after the search: "
        words += listing(alone, MAX_NAMED)
    else:
        words = f"none holds up {'alone' if together else 'after the search'}"
    grouped = f"Only as part of a group: {listing(together)}." * bool(together)
    return wording.paragraph(f"{opening}; {words}.", grouped)


def describe_model(
    result: Selection, support: Mapping[int, Support], sentence: str, facts: dict[str, object]
) -> list[Part]:
    """`sentence` says what the adjusted p-values mean."""
    summary, effects = result.fit.summary(), Effects.of(result.fit, result.estimates)
    facts |= summary.facts
    inflation = {}
    if result.options.max_vif is not None:
        inflation = result.fit.model.collinearity().inflation(result.term_numbers)
        facts["vif"] = {effects.term_label([term]): vif for term, vif in inflation.items()}
    figures = [*summary.figures, *_likelihood(result)]
    if not result.plan.covariance.is_classical:
        figures.append(f"standard errors {result.plan.covariance.describe(result.rows)}")
    title = summary.title or wording.sentence(result.kind.title)[:-1]
    parts: list[Part] = [Heading(title)]
    words = [wording.sentence("; ".join(figures))]
    if result.plan.searches:
        parts = [Heading(f"Final model: {title}"), Code(result.formula)]
        words += [_caveat(effects), sentence, _key(support)] * bool(result.term_numbers)
    parts += [_table(effects, support, inflation), Paragraph(wording.paragraph(*words))]
    for heading, frame in summary.tables.items():
        parts += [Heading(heading), _own_table(frame)]
    return parts


def _caveat(effects: Effects) -> str:
    subject = "Coefficients"
    if effects.is_ratio:
        subject = f"{effects.name.capitalize()}s (for {wording.outcome(effects.rows.design)})"
    return f"{subject} and {_p_header(effects.estimates)} are as fitted: they ignore the selection."


def _key(support: Mapping[int, Support]) -> str:
    keys = ["* holds up"] * any(each.mark == "*" for each in support.values())
    groups = {each.group: each.group_pvalue for each in support.values() if each.mark == "+"}
    tested = [f"{listing(group)} (p = {p:.2g})" for group, p in groups.items()]
    keys += [f"+ holds up only in a group: {'; '.join(tested)}"] * bool(tested)
    return "; ".join(keys) + "." * bool(keys)


def _likelihood(result: Selection) -> list[str]:
    if not result.kind.can("likelihood"):
        return []
    stats: Statistics = result.fit.stats  # not the path's, which a penalised final fit departs from
    shown = (BIC,) if isinstance(result.search_path.search.criterion, BIC) else (AIC, BIC)
    values = [f"{c.label} {c(result.plan, result.fit.model).value(stats):,.2f}" for c in shown]
    return [f"log-likelihood {-stats.minus2ll / 2:z,.2f}", *values]


def _p_header(estimates: Estimates) -> str:
    return "P>|z|" if estimates.is_normal else "P>|t|"


def _table(
    effects: Effects, support: Mapping[int, Support], inflation: Mapping[int, float]
) -> Table:
    estimates, p_header = effects.estimates, _p_header(effects.estimates)
    if effects.is_ratio:
        headers, blocks = ["", "coef", effects.name, "[0.025", "0.975]", p_header], _ratios(effects)
    else:
        headers = ["", "coef", "std err", p_header[3], p_header, "[0.025", "0.975]"]
        blocks = _coefficients(estimates)
    is_judged = any(not isnan(each.adjusted_pvalue) for each in support.values())
    is_marked = any(each.mark for each in support.values())
    extra_headers = ["VIF"] * bool(inflation) + ["adjusted p"] * is_judged + [""] * is_marked

    def extras(term: int) -> list[str]:
        cells = [fixed(2)(inflation.get(term))] * bool(inflation)
        if is_judged:
            each = support.get(term)
            both = [pvalue(each.adjusted_pvalue), each.mark] if each else ["", ""]
            cells += both[: 1 + is_marked]
        return cells

    rows, indented = list[list[str]](), list[int]()
    stems: list[tuple[str, list[list[str]]]] = []
    for terms, own in blocks:
        is_single = len(terms) == len(own) == 1 and _width(estimates, terms[0]) == 1
        if is_single or not (terms and (extra_headers or support)):
            rows += [cells + extras(terms[0] if is_single else -1) for cells in own]
            continue
        for term in terms:  # a term of several rows is tested as a whole
            cells = [effects.term_label([term]), *[""] * (len(headers) - 1)]
            if term in support:
                cells[0] += f" ({support[term].df:,.0f} df)"
                cells[headers.index(p_header)] = pvalue(support[term].pvalue)
            rows.append(cells + extras(term))
        indented += range(len(rows), len(rows) + len(own))
        under = [cells + extras(-1) for cells in own]
        rows += under
        stems.append((effects.term_label(terms), under))
    headers += extra_headers
    _, *columns = zip(headers, *rows, strict=True)
    room = WIDTH - 2 - sum(2 + max(map(len, column)) for column in columns)
    for stem, under in stems:
        # Levels need not repeat the name above them, where that would take a second line.
        if max(len(cells[0]) for cells in under) > room:
            for cells in under:
                cells[0] = re.sub(rf"^{re.escape(stem)}(: |(?=\[))", "", cells[0])
    return Table(headers, rows, [not header for header in headers], None, tuple(indented))


def _width(estimates: Estimates, term: int) -> int:
    return estimates.layout.widths.item(term) * len(estimates.equations)


def _n_infinite(estimates: Estimates, term: int) -> int:
    return sum(estimates.owners.item(at) == term for at in estimates.infinite)


def _is_big(estimates: Estimates, term: int) -> bool:
    return _width(estimates, term) > MAX_LEVELS or _n_infinite(estimates, term) > MAX_INFINITE


def _folded(estimates: Estimates, term: int, n_cells: int) -> Block:
    words = f"{estimates.layout.labels[term]}: {_width(estimates, term):,} in .coefficients"
    if n_infinite := _n_infinite(estimates, term):
        words += f", {n_infinite:,} infinite"
    return Block((term,), [[words, *[""] * n_cells]])


def _by_name(estimates: Estimates) -> Iterator[tuple[int, Iterator[tuple[str, list[float]]]]]:
    """Each term, or -1 for the intercepts and the cutpoints, with its named rows of the table."""
    names, layout = estimates.names, estimates.layout
    table = np.full((len(names), 6), nan)
    table[estimates.places] = estimates.rows(0.95).T
    n_columns = len(names) - len(estimates.cutpoints)
    starts = range(0, n_columns, n_columns // len(estimates.equations) or 1)
    start = int(layout.intercept and estimates.has_intercept)
    spans = [(-1, 0, start)]
    for term in estimates.terms:
        spans.append((term, start, start := start + layout.widths.item(term)))
    for term, first, last in spans:
        places = (equation + at for equation in starts for at in range(first, last))
        yield term, ((names[at], table[at].tolist()) for at in places)
    yield -1, ((names[at], table[at].tolist()) for at in range(n_columns, len(names)))


def _coefficients(estimates: Estimates) -> Iterator[Block]:
    forms = (_estimate, significant, fixed(2), pvalue, significant, significant)
    for term, named in _by_name(estimates):
        if term >= 0 and _is_big(estimates, term):
            yield _folded(estimates, term, len(forms))
            continue
        rows = [[name, *(f(x) for f, x in zip(forms, row, strict=True))] for name, row in named]
        yield Block((term,) * (term >= 0), rows)


def _ratios(effects: Effects) -> Iterator[Block]:
    estimates = effects.estimates
    constants, n_cuts = _constants(estimates), len(estimates.cutpoints)
    big = [term for term in estimates.terms if _is_big(estimates, term)]
    found = effects.contrasts.effects(effects.round_amounts(WIDEST), by_level=False, without=big)
    blocks: dict[Terms, Block] = {(term,): _folded(estimates, term, 5) for term in big}
    for line in effects.lines(found, 0.95):
        ratios = map(significant, effects.interval(line.value, line.low, line.high))
        block = blocks.setdefault(line.effect.terms, Block(line.effect.terms, []))
        block.rows.append([line.label, _estimate(line.value), *ratios, pvalue(line.pvalue)])
    yield Block((), constants[n_cuts:])
    yield from sorted(blocks.values(), key=lambda block: estimates.terms.index(block.terms[0]))
    yield Block((), constants[:n_cuts])


def _constants(estimates: Estimates) -> list[list[str]]:
    """The cutpoints, then the intercepts, which have no ratio."""
    at, combinations = estimates.uncentring
    values, _, _, pvalues = estimates.contrasts(combinations, 0.95).tolist()
    rows = zip(estimates.places[at].tolist(), values, pvalues, strict=True)
    return [[estimates.names[place], _estimate(x), "", "", "", pvalue(p)] for place, x, p in rows]


def shrunken_table(effects: Effects) -> Table:
    """For estimates without standard errors, as many columns as mean something."""
    n_cells = 3 if effects.is_ratio else 2
    blocks = _ratios(effects) if effects.is_ratio else _coefficients(effects.estimates)
    rows = [cells[:n_cells] for block in blocks for cells in block.rows]
    return Table(["", "coef", effects.name][:n_cells], rows, [True, False, False][:n_cells])


def _estimate(value: float) -> str:
    return significant(value) or "aliased"


def _own_table(frame: pd.DataFrame) -> Table:
    """One that the model adds, such as its variance components."""
    columns: dict[str, tuple[str, Format]] = {"": ("", text)}
    for name, dtype in frame.dtypes.items():
        form = whole if dtype.kind == "i" else significant
        words = str(name).replace("_", " ")
        columns[str(name)] = ("p-value", pvalue) if name == "pvalue" else (words, form)
    numbers = dict(zip(frame, frame.to_numpy(float, na_value=nan).T.tolist(), strict=True))
    return Table.of({"": frame.index.tolist(), **numbers}, columns)
