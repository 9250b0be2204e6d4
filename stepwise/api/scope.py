"""R's `scope`: from a fitted model and its bounds to the plan of a search."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from stepwise.api.intake import Call, caller_names
from stepwise.api.results import StepwiseResult
from stepwise.data.design import Design
from stepwise.data.rows import Rows
from stepwise.errors import StepwiseError
from stepwise.formula.brackets import top_level
from stepwise.formula.tokens import tokenize
from stepwise.phrases import listing
from stepwise.selection.options import FIT_OPTIONS, Options
from stepwise.selection.plan import Plan
from stepwise.selection.terms import find_terms


def scoped_plan(
    model: StepwiseResult, lower: str, upper: str, options: Options
) -> tuple[Plan, Rows, Call]:
    """The search from a model's terms, on its own rows if they have the whole scope."""
    current, fitted = own_terms(model), model.call.options
    inherited = {name: getattr(fitted, name) for name in FIT_OPTIONS}
    options = options.but(keep=lower or None, start=current, **inherited)
    whole, base = f"{current} + ({upper or 1})", model.design.formula(())
    left, _, rest = base.partition(" ~ ")
    # The 1 undoes a scope's `- 1`. A model without an intercept has its 0 after that.
    _refuse_changed_names(model.call, upper.replace(current, ""))
    formula = f"{left} ~ {whole} + 1 + {rest}"
    call = replace(model.call, formula=formula, options=options, names=dict(model.call.names))
    plan, rows = call.prepare((model.kind, model.rows) if _has(model.design, whole) else None)
    design = rows.design
    if design.formula(()) != base:
        raise StepwiseError(
            f"A scope cannot change the offset, strata or random effects, but it turns {base!r} "
            f"into {design.formula(())!r}. Put them in the model."
        )
    start = find_terms(design, current, "model")
    offered = find_terms(design, upper or current, "scope")
    _require_within(
        plan.scope.keep, start, design, "The lower scope has {}, which the model lacks."
    )
    if options.direction != "forward":
        _require_within(start, offered, design, "The model has {}, which the upper scope lacks.")
    plan.scope.offered[:] = plan.scope.mask([*start, *offered])
    return replace(plan, start=tuple(start)), rows, call


def bounds(scope: object) -> Mapping[str, object]:
    if not isinstance(scope, Mapping):
        return {"upper": scope}
    for key in set(scope) - {"lower", "upper"}:
        raise StepwiseError(f"scope takes the keys 'lower' and 'upper', not {key!r}.")
    return scope


def own_terms(model: StepwiseResult) -> str:
    return " + ".join(map(model.design.layout.spelling, model.term_numbers)) or "1"


def right_side(formula: str, model: StepwiseResult) -> str:
    """With the model's terms for `.`, and without its offsets, strata and other effects."""
    text, at = "", 0
    formula = formula[next((token.end for token in tokenize(formula) if token.text == "~"), 0) :]
    for token in tokenize(formula):
        if token.text == ".":
            text, at = f"{text}{formula[at : token.start]}({own_terms(model)})", token.end
    fixed = {"".join(part.split()) for part in _summands(model.design.formula(()).split("~", 1)[1])}
    parts = _summands(text + formula[at:])
    return " + ".join(part for part in parts if "".join(part.split()) not in fixed) or "1"


def _summands(text: str) -> list[str]:
    tokens = tokenize(text)
    cuts = sorted(tokens[at].start for sign in "+|" for at in top_level(tokens, sign))
    return [text[a + 1 : b].strip() for a, b in pairwise([-1, *cuts, len(text)])]


def _refuse_changed_names(call: Call, added: str) -> None:
    """The model's terms keep the values that they were fitted with, so new ones cannot differ."""
    now = caller_names({})
    for name in call.names.keys() & {token.text for token in tokenize(added)}:
        if name in now and not _are_equal(now[name], call.names[name]):
            raise StepwiseError(
                f"{name} has changed since the model was fitted with it. Fit the model again, or "
                "give the new value another name."
            )


def _are_equal(a: object, b: object) -> bool:
    return a is b or pd.Series(np.ravel(a)).equals(pd.Series(np.ravel(b)))  # type: ignore[call-overload]


def _has(design: Design, terms: str) -> bool:
    try:
        find_terms(design, terms, "scope")
    except StepwiseError:  # reading the data again will name any real fault
        return False
    return True


def _require_within(
    terms: Iterable[int], among: Collection[int], design: Design, message: str
) -> None:
    if outside := [design.layout.labels[term] for term in terms if term not in among]:
        raise StepwiseError(message.format(listing(outside)))
