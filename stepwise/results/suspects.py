"""Columns and rows that a model takes at face value, and that deserve a second look.

Each is ambiguous, so it gets a note and is not left out.
"""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from stepwise.arrays import Floats
from stepwise.data.blocks import Block
from stepwise.data.duplicates import duplicate_notes
from stepwise.data.rows import Rows
from stepwise.data.variables import Number
from stepwise.formula.expression import Column
from stepwise.models.base import Fit
from stepwise.models.estimates import Factored
from stepwise.models.glm.fit import FamilyFit
from stepwise.models.moves import Terms
from stepwise.phrases import listing

MOST_CELLS = 5_000_000
_GAP_CODES = {sign * (10.0**digits - 1) for sign in (1, -1) for digits in range(2, 9)} | {-9.0}
_IDENTIFIER = re.compile(r"(?i:p?id|.*[ _.]id|subject|case|patient|obs)|.*[a-z](ID|Id)")
_LONE_SHARE = 0.2  # of the rows, whose level no other row has
_COOKS_DISTANCE = 2.0
_FEWEST_ROWS, _COMPARED_ROWS = 20, 2000


def data_notes(rows: Rows, terms: Terms) -> list[str]:
    """For the selected `terms`."""
    layout = rows.design.layout
    if not rows.in_memory or rows.n < _FEWEST_ROWS or rows.n * len(layout.variables) > MOST_CELLS:
        return []
    block = rows.whole("Notes")
    used = sorted({at for term in terms for at in layout.terms[term]})
    checks = _gap_codes(block), _identifiers(block, used), _twins_of_response(block, used)
    return [*duplicate_notes(rows), *(note for check in checks for note in check)]


def influence_notes(fit: Fit) -> list[str]:
    """On a row without which the coefficients would be far outside their confidence region."""
    rows = fit.model.rows
    if not (isinstance(fit, FamilyFit) and rows.in_memory) or rows.design.groupings or rows.counts:
        return []
    has_room = rows.n >= max(_FEWEST_ROWS, 3 * fit.stats.rank) and not fit.perfect
    if not has_room or rows.n * fit.stats.rank > MOST_CELLS:
        return []
    if not isinstance(fit.estimates.vcov, Factored) or fit.estimates.infinite:
        return []
    squares, hats = rows.gather(partial(_pearson_squares, fit)), rows.gather(fit.hatvalues())
    dispersion = max(squares.sum() / fit.df_resid, fit.dispersion)
    pulls = squares * hats * (hats < 1 - 1e-6) / np.maximum(1 - hats, 1e-6) ** 2
    distance = pulls.max() / (fit.stats.rank * dispersion or 1)
    if not distance > _COOKS_DISTANCE:
        return []
    block = rows.whole("Notes")
    label = block.sample.labels[block.rows][pulls.argmax()]
    return [f"The row at index {label} sways the fit (Cook's distance {distance:.3g}): check it."]


def _pearson_squares(fit: FamilyFit, block: Block) -> Floats:
    mu = fit.predictor.predict(block)
    with np.errstate(all="ignore"):
        squares = np.nan_to_num((block.y - mu) ** 2 / fit.predictor.family.variance(mu))
    return block.weighted(squares)


def _numbers(block: Block, variables: list[int]) -> Iterator[tuple[str, Floats]]:
    """Those that are plain columns, each with its name."""
    for at in variables:
        variable = block.design.layout.variables[at]
        if isinstance(variable, Number) and type(variable.source) is Column:
            yield variable.source.label, np.atleast_2d(block.sample.values[at])[0, block.rows]


def _gap_codes(block: Block) -> Iterator[str]:
    columns = dict(_numbers(block, list(block.sample.values)))
    found = []
    for name, x in (columns | {block.design.response.source.label: block.y}).items():
        for code in _GAP_CODES.intersection((x.min(), x.max())):
            others = x[x != code]
            if len(others) and np.abs(others - code).min() > np.ptp(others) > 0:
                found.append(f"{code:.0f} in {name}")
    if found:
        yield (
            f"Far from all other values, and so perhaps a code for a gap: {listing(found)}. If so, "
            "replace it with NaN."
        )


def _identifiers(block: Block, used: list[int]) -> Iterator[str]:
    for name, x in _numbers(block, used):
        if _IDENTIFIER.fullmatch(name) and not (x % 1).any() and len(np.unique(x)) >= 10:
            yield (
                f"{name} looks like an identifier, but is in the model as an amount. If it is one, "
                "leave it out, or give it as groups=."
            )
    for at, factor in block.design.layout.factors.items():
        if at in used and block.weights is None:
            sizes = np.bincount(block.sample.values[at][block.rows].clip(min=0))
            if (share := np.count_nonzero(sizes == 1) / len(block)) > _LONE_SHARE:
                yield (
                    f"In {share:.0%} of the rows, {factor.source.label} has a level that no other "
                    "row has. About as many new rows will have an unseen one, and no prediction."
                )


def _twins_of_response(block: Block, used: list[int]) -> Iterator[str]:
    some = slice(None, None, len(block) // _COMPARED_ROWS + 1)
    order = np.argsort(block.y[some])
    steps = np.sign(np.diff(block.y[some][order]))
    # With one candidate, such a close relation is what the user came to fit.
    if np.count_nonzero(steps) < _FEWEST_ROWS or len(block.sample.values) < 3:
        return
    for name, x in _numbers(block, used):
        own = np.sign(np.diff(x[some][order]))
        if np.array_equal(own, steps) or np.array_equal(own, -steps):
            yield (
                f"{name} puts the rows in just the order of the response. If one was computed "
                "from the other, as a logarithm is, leave it out."
            )
