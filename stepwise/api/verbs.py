"""R's own verbs: `lm`, `glm`, `step`, `add1` and `drop1`. They are doors to the one search."""

from dataclasses import replace
from numbers import Integral

import pandas as pd

from stepwise.api.foreign import refuse_unknown
from stepwise.api.intake import Call, read_options
from stepwise.api.results import StepwiseResult
from stepwise.api.scope import bounds, own_terms, right_side, scoped_plan
from stepwise.api.signatures import takes
from stepwise.api.stepwise import select
from stepwise.errors import StepwiseError, warn
from stepwise.phrases import listing
from stepwise.results.tables import anova_table
from stepwise.selection.options import DEFAULTS, FIT_OPTIONS
from stepwise.selection.search import Search
from stepwise.selection.step import Step
from stepwise.selection.terms import find_terms

_OF_LEAST_SQUARES = ("weights", "groups", "cov", "missing", "min_r2", "cv", "random_state")
_SEARCH_OPTIONS = [name for name in DEFAULTS if name not in (*FIT_OPTIONS, "keep", "start")]


@takes(_OF_LEAST_SQUARES)
def lm(formula: str, data: object, **options: object) -> StepwiseResult:
    """Fit a formula by least squares, with no search. The options are those of `stepwise`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from stepwise import lm
    >>> lm("target ~ bmi + bp", load_diabetes(as_frame=True).frame).terms
    ['bmi', 'bp']
    """
    return _fit(Call(formula, data, read_options(options, _OF_LEAST_SQUARES)))


@takes((*FIT_OPTIONS, *_OF_LEAST_SQUARES))
def glm(formula: str, data: object, family: object = None, **options: object) -> StepwiseResult:
    """Fit a formula with any `family` of `stepwise`, with no search."""
    allowed = (*FIT_OPTIONS, *_OF_LEAST_SQUARES)
    return _fit(Call(formula, data, read_options({"family": family, **options}, allowed)))


@takes(_SEARCH_OPTIONS)
def step(
    model: object,
    scope: object = None,
    direction: str | None = None,
    k: float = 2,
    trace: int = 1,
    steps: int = 1000,
    **options: object,
) -> StepwiseResult:
    """Search from a fitted model, with the arguments of R's ``step``.

    Parameters
    ----------
    model : StepwiseResult or statsmodels results
        The first model: from `lm`, `glm` or `stepwise`, or from a statsmodels formula.
    scope : str, list, model or dict, optional
        The upper model, or ``dict(lower=, upper=)``. In a formula, ``.`` is the first model.
    direction : {"both", "backward", "forward"}, optional
        By default "both" with a scope, and "backward" without.
    k : float
        The cost per parameter: 2 for AIC, ``log(n)`` for BIC.
    trace : int
        Print each step's candidates, unless 0.
    steps : int
        The most moves to make.

    Any other search option of `stepwise`, such as `criterion`, applies too.
    """
    if not isinstance(steps, Integral) or int(steps) < 0:
        raise StepwiseError(f"steps must be a whole number of zero or more, not {steps!r}.")
    if "keep" in options:
        raise StepwiseError("To force terms in, give step() scope=dict(lower='~ a + b').")
    model, given = _as_result(model), bounds(scope)
    lower, upper = (_terms(given.get(end), model) for end in ("lower", "upper"))
    if direction is None or (str(direction).lower() == "both" and scope is not None and not upper):
        direction = "both" if upper else "backward"  # in R, a lower scope alone offers nothing
    usual = {"random_state": model.options.random_state, "min_r2": model.call.options.min_r2}
    options |= {"direction": direction, "trace": trace, "k": None if k == 2 else k}
    checked = read_options(usual | options, _SEARCH_OPTIONS)
    plan, rows, call = scoped_plan(model, lower, upper, checked)
    return select(replace(plan, max_moves=int(steps)), rows, call)


def add1(
    model: object, scope: object, test: str | None = None, k: float = 2, **others: object
) -> pd.DataFrame:
    """R's table of the model with each term of `scope` added, where marginality allows.

    `test` is R's "F", "Chisq", "LRT", "Rao" or "none", or "wald". By default it is the one that
    a search by p-values would use.
    """
    refuse_unknown(others, ("scope", "test", "k"))
    model = _as_result(model)
    table = _table(model, _terms(scope, model), "forward", test, k)
    if len(table) == 1:
        raise StepwiseError(f"scope={scope!r} has no term that can be added to the model.")
    return table


def drop1(
    model: object, scope: object = None, test: str | None = None, k: float = 2, **others: object
) -> pd.DataFrame:
    """R's table of the model without each term that marginality lets go, or each of `scope`.

    `test` is as for `add1`.
    """
    refuse_unknown(others, ("scope", "test", "k"))
    model = _as_result(model)
    table = _table(model, "", "backward", test, k)
    if scope is None:
        return table
    terms = find_terms(model.design, _terms(scope, model), "scope")
    wanted = [model.design.layout.labels[term] for term in terms]
    if barred := [label for label in wanted if label not in table.index]:
        raise StepwiseError(
            f"{listing(barred)} cannot be dropped: the model lacks it, or an interaction needs it."
        )
    return table.loc[[table.index[0], *wanted]]


def _fit(call: Call) -> StepwiseResult:
    plan, rows = call.prepare(searches=False)
    return select(plan.fixed(tuple(range(plan.scope.size))), rows, call)


def _as_result(model: object) -> StepwiseResult:
    if isinstance(model, StepwiseResult):
        return model
    from stepwise.api.from_statsmodels import refit_statsmodels

    return refit_statsmodels(model, _fit)


def _terms(bound: object, model: StepwiseResult) -> str:
    """Those of a formula, a list or another model, as a right side. Empty if not given."""
    if bound is None:
        return ""
    if isinstance(bound, list | tuple | pd.Index):
        bound = " + ".join(map(str, bound)) or "1"
    return right_side(bound, model) if isinstance(bound, str) else own_terms(_as_result(bound))


def _table(
    model: StepwiseResult, upper: str, direction: str, test: str | None, k: float
) -> pd.DataFrame:
    read_options({"k": k})
    asked = test.lower() if isinstance(test, str) else test
    given = {"direction": direction, "criterion": "pvalue"}
    options = read_options(given | {"test": None if asked == "none" else asked})
    plan, rows, _ = scoped_plan(model, "", upper, options)
    if rows.n < model.rows.n:
        used = f"{rows.n:,} of the model's {model.rows.n:,} rows"
        warn(f"The table is for {used}. {rows.dropped.describe()}")
    search = Search(plan, rows)
    return anova_table(Step(search, search.model.fit(plan.start)), k, asked)
