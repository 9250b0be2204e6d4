"""Functions that make factors, or that depend on the order of their levels.

Order matters only while learning. Whatever needs it is rewritten to name the levels, so the
learned tree gives a row the same value whichever other levels are present.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from math import prod
from numbers import Real
from typing import NamedTuple

import numpy as np

from stepwise.formula import single
from stepwise.formula.coercion import (
    as_list,
    flag,
    floats,
    known_values,
    label_values,
    level_text,
    one_column,
    whole,
)
from stepwise.formula.operators import match
from stepwise.formula.tree import Call, Literal, Node
from stepwise.formula.vectors import Coded, Constant, Level, Vector, as_coded, is_long, tidy_level
from stepwise.phrases import listing

MAX_CELLS = 1_000_000


class Learned(NamedTuple):
    node: Node  # what stands in for the call from now on
    from_rows: bool  # whether other training rows could have given another node
    value: Vector | None = None  # if it carries more than the node would give, such as a contrast


Nodes = tuple[Node, ...]


def all_levels(x: Vector) -> list[Level]:
    """In order. A factor's unused levels count, as in R."""
    coded = as_coded(x, "It")
    return coded.levels if coded.ordered else coded.observed()


def factor(x: Vector, /, levels: Constant = None, labels: Constant = None) -> Coded:
    """As in R, a value outside the given levels is missing."""
    if levels is None:
        coded = as_coded(x, "It")
        if coded.ordered:
            return replace(factor(coded, coded.observed()), is_ranked=coded.is_ranked)
        return replace(coded, declared=True)
    levels = as_list(levels)
    codes = np.nan_to_num(match(x, levels)).astype(np.int32) - 1
    return Coded(codes, levels, True, True).relabel(levels if labels is None else as_list(labels))


def learn_factor(
    nodes: Nodes,
    x: Vector,
    /,
    levels: Constant = None,
    labels: Constant = None,
    *,
    ordered: Constant = None,
) -> Learned:
    from_rows = levels is None and labels is not None
    if from_rows:
        levels = as_coded(x, "It").observed()
    given = {} if levels is None else {"levels": [tidy_level(v) for v in as_list(levels)]}
    if len(set(given.get("levels", ()))) < len(given.get("levels", ())):
        raise ValueError("a level is given twice")
    if labels is not None:
        labels, size = as_list(labels), len(given["levels"])
        if len(labels) not in (1, size):
            raise ValueError(f"there are {len(labels)} labels for {size} levels")
        numbered = [f"{labels[0]}{at + 1}" for at in range(size)]
        given["labels"] = labels if len(labels) == size else numbered
    value = factor(x, **given)
    ranked = getattr(x, "is_ranked", False) or ("levels" in given and not from_rows)
    ranked = ranked if ordered is None else flag(ordered, "ordered")
    if ranked and not value.ordered:
        value = factor(value, value.observed())
    return Learned(Call.of("factor", *nodes, **given), from_rows, replace(value, is_ranked=ranked))


def learn_ordered(
    nodes: Nodes, x: Vector, /, levels: Constant = None, labels: Constant = None
) -> Learned:
    return learn_factor(nodes, x, levels, labels, ordered=True)


def learn_as_factor(nodes: Nodes, x: Vector, /) -> Learned:
    return learn_contrast(nodes, x)


def learn_contrast(
    nodes: Nodes, x: Vector, /, contrast: Constant = None, levels: Constant = None
) -> Learned:
    """patsy's `C`."""
    node, _, value = learn_factor(nodes, x, levels)
    if levels is None and isinstance(x, Coded) and x.declared:
        value = x
    assert isinstance(value, Coded)
    return Learned(node, False, value if contrast is None else replace(value, contrast=contrast))


def learn_relevel(nodes: Nodes, x: Vector, /, ref: Constant) -> Learned:
    """As in R, a number is a position. One that is too large for that can only be a label."""
    levels = all_levels(x)
    by_position = (
        type(ref) is not bool and isinstance(ref, Real) and ref in range(1, len(levels) + 1)
    )
    wanted = levels[int(float(ref)) - 1] if by_position else tidy_level(ref)
    first = [level for level in levels if level_text(wanted) in (level_text(level), str(level))]
    if not first:
        raise ValueError(f"it has no level {ref!r}, only {listing(map(repr, levels))}")
    value = factor(x, [*first, *(level for level in levels if level not in first)])
    value = replace(value, contrast=getattr(x, "contrast", None))
    return Learned(Call("factor", nodes), by_position, value)


def learn_as_numeric(nodes: Nodes, x: Vector, /) -> Learned:
    """A factor gives the positions of its levels, and text the numbers that it spells."""
    if isinstance(x, Coded) and x.declared:
        return Learned(Call.of("match", *nodes, table=all_levels(x)), True)
    return Learned(Call("as.numeric", nodes), False, label_values(x))


def learn_as_integer(nodes: Nodes, x: Vector, /) -> Learned:
    is_factor = isinstance(x, Coded) and x.declared
    return learn_as_numeric(nodes, x) if is_factor else Learned(Call("as.integer", nodes), False)


def learn_date(nodes: Nodes, x: Vector, /, format: Constant = None) -> Learned:
    """As in R, a moment with a time zone falls on its day in UTC."""
    moments = Call("as.Date", nodes)
    if format is not None and isinstance(x, Coded | np.ndarray):
        moments = Call.of("as.Date", Call("as.character", nodes), format=format)
    return Learned(Call.of("as.Date", Call.of("floor", moments)), False)


def learn_comparison(operator: str) -> Callable[..., Learned]:
    def learn(nodes: Nodes, x: Vector, y: Vector, /) -> Learned:
        if Literal("") in [n for n in nodes if isinstance(n, Literal) and type(n.value) is str]:
            raise ValueError("blank text counts as missing, so ask is.na(x)")
        if operator in ("==", "!=") and all(
            isinstance(s, np.ndarray) and is_long(s[np.isfinite(s)]) for s in (x, y)
        ):
            raise ValueError(
                "numbers this long lose their last digits. Compare as.character(x) with text"
            )
        factors = [side for side in (x, y) if isinstance(side, Coded) and side.declared]
        if operator in ("==", "!=") or not factors:
            return Learned(single.comparison(operator, nodes, x, y), False)
        levels = all_levels(factors[0])
        if not all(side.is_ranked for side in factors):
            raise ValueError(
                f"{operator} needs an ordered factor: write factor(x, levels=..., ordered=TRUE)"
            )
        if any(all_levels(side) != levels for side in factors):
            raise ValueError("the two factors have different levels")
        ranks: list[Node] = []
        for node, side in zip(nodes, (x, y), strict=True):
            if not isinstance(node, Literal):
                ranks.append(Call.of("match", node, table=levels))
            elif np.isnan(rank := match(side, levels)).any():
                raise ValueError(
                    f"it has no level {node.value!r}, only {listing(map(repr, levels))}"
                )
            else:
                ranks.append(Literal(int(rank.item())))
        return Learned(Call(operator, tuple(ranks)), any(isinstance(n, Call) for n in nodes))

    return learn


def learn_membership(nodes: Nodes, x: Vector, /, table: Constant) -> Learned:
    return Learned(single.membership(nodes, x, table), False)


def interaction(
    x: Vector, /, *others: Vector, sep: Constant = ".", drop: Constant = False
) -> Coded:
    """A factor of every combination. The first factor's level varies fastest."""
    levels = [all_levels(part) for part in (x, *others)]
    if prod(map(len, levels)) > MAX_CELLS:
        raise ValueError(f"it has more than {MAX_CELLS:,} combinations")
    cells = np.zeros(1)
    for part, own in zip((x, *others)[::-1], levels[::-1], strict=True):
        cells = cells * len(own) + match(part, own) - 1
    texts = [[level_text(level) for level in own] for own in levels[::-1]]
    labels = [sep.join(cell[::-1]) for cell in product(*texts)]
    if len(set(labels)) < len(labels):
        raise ValueError(f"sep={sep!r} gives two combinations one name. Choose another")
    coded = Coded(np.nan_to_num(cells, nan=-1).astype(np.int32), labels, True, True)
    return factor(coded) if flag(drop, "drop") else coded


def cut(
    x: Vector,
    /,
    breaks: Constant,
    labels: Constant,
    include_lowest: bool = False,
    right: bool = True,
) -> Vector:
    """A value outside the breaks is missing."""
    values, edges = one_column(x), floats(breaks, "breaks")
    codes = np.searchsorted(edges, values, "left" if right else "right") - 1
    if include_lowest:
        codes[values == edges[0 if right else -1]] = 0 if right else len(edges) - 2
    codes[codes == len(edges) - 1] = -1
    if labels is False:
        return np.where(codes < 0, np.nan, codes + 1.0)
    return Coded(codes, labels, True, True).relabel(labels)


def learn_cut(
    nodes: Nodes,
    x: Vector,
    /,
    breaks: Constant,
    labels: Constant = None,
    include_lowest: Constant = False,
    right: Constant = True,
    dig_lab: Constant = 3,
    ordered_result: Constant = True,
) -> Learned:
    edges = np.sort(floats(breaks, "breaks"))
    lowest, right = flag(include_lowest, "include.lowest"), flag(right, "right")
    if from_rows := len(edges) == 1:
        values = known_values(x)
        low, high = values.min(), values.max()
        margin = (high - low or abs(low) or 1) / 1000
        ends = (low, high) if low < high else (low - margin, high + margin)
        edges = np.linspace(*ends, whole(edges.item(), "the number of intervals", 2, 10_000) + 1)
        edges[[0, -1]] = low - margin, high + margin
    if len(edges) < 2 or (edges[1:] == edges[:-1]).any():
        raise ValueError("the breaks must differ from each other. unique() drops repeats")
    if labels is None:
        labels = _interval_labels(edges.tolist(), whole(dig_lab, "dig.lab", 1, 17), lowest, right)
    elif labels is not False:
        labels = [tidy_level(label) for label in as_list(labels)]
        if len(labels) != len(edges) - 1:
            raise ValueError(f"there are {len(labels)} labels for {len(edges) - 1} intervals")
    breaks = single.breaks(edges.tolist(), x, lowest, right)
    given = {"breaks": breaks, "labels": labels, "include_lowest": lowest, "right": right}
    value = cut(x, breaks, labels, lowest, right)
    if isinstance(value, Coded):
        value = replace(value, is_ranked=flag(ordered_result, "ordered_result"))
    return Learned(Call.of("cut", *nodes, **given), from_rows, value)


def _interval_labels(edges: list[float], least_digits: int, lowest: bool, right: bool) -> list[str]:
    for digits in range(least_digits, 18):
        texts = [f"{edge + 0.0:.{digits}g}".replace("inf", "Inf") for edge in edges]
        if len(set(texts)) == len(texts):
            break
    form = "({},{}]" if right else "[{},{})"
    labels = [form.format(*ends) for ends in zip(texts, texts[1:], strict=False)]
    if lowest:
        at = 0 if right else -1
        labels[at] = f"[{labels[at][1:-1]}]"
    return labels
