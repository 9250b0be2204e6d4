"""`compare()`."""

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

from stepwise.api.intake import Call, read_options, resolve_criterion
from stepwise.api.lasso import LASSO_OPTIONS, tune
from stepwise.api.results import Comparison
from stepwise.api.signatures import takes
from stepwise.api.stepwise import select
from stepwise.data.rows import Rows
from stepwise.errors import StepwiseError, choose
from stepwise.results.comparison import MethodResult
from stepwise.selection.criteria import CRITERIA, RULES
from stepwise.selection.methods import Stepwise
from stepwise.selection.options import DEFAULTS
from stepwise.selection.plan import Plan
from stepwise.selection.tuning import TunedLasso

DEFAULT_METHODS = ("cv", "aic", "bic", "lasso")
_OF_THE_MODEL = ("link", "power", "levels", "ties")
COMPARE_OPTIONS = (
    *LASSO_OPTIONS,
    *_OF_THE_MODEL,
    *("max_terms", "max_vif", "full_path", "k", "p_enter"),
)


@takes(COMPARE_OPTIONS)
def compare(
    formula: str,
    data: object,
    test: object = None,
    methods: Sequence[str] = DEFAULT_METHODS,
    *,
    rule: str | None = None,
    **options: object,
) -> Comparison:
    """Run forward selection by several criteria, and the lasso, and see which predicts best.

    Parameters
    ----------
    formula, data
        As for `stepwise`. Every method gets the same rows and folds.
    test : frame, optional
        Rows to score on. Without it, every method is rerun inside each outer fold.
    methods : sequence of str
        Criteria of `stepwise`, and "lasso". The default leaves out those that the family lacks.
    rule
        As for `lasso`.
    keep, max_terms, max_vif, full_path, k, p_enter, family, link, power, levels, ties, event, \
 weights, missing, \
cv, groups, scoring, random_state, n_jobs, progress
        As for `stepwise`. Each goes to the methods that it applies to.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from stepwise import compare
    >>> df = load_diabetes(as_frame=True).frame
    >>> compare("target ~ .", df[:350], test=df[350:]).table.index.tolist()
    ['cv', 'aic', 'bic', 'lasso']
    """
    given = read_options(options, COMPARE_OPTIONS).but(direction="forward")
    call = Call(formula, data, given)
    kind = call.kind()
    if methods is DEFAULT_METHODS:
        possible = [kind.can("cv"), *[kind.can("likelihood")] * 2, kind.can("lasso")]
        methods = list(compress(methods, possible))
    listed = [methods] if isinstance(methods, str) else methods
    names = list(dict.fromkeys(choose("methods", name, (*CRITERIA, "lasso")) for name in listed))
    if not names:
        raise StepwiseError("methods is empty: name at least one.")
    if "lasso" in names:
        kind.require("lasso", "methods='lasso'")
    for option in [*filter(given.given, options), *["rule"] * (rule is not None)]:
        if option != "scoring" and not any(_takes(name, option) for name in names):
            raise StepwiseError(f"{option} applies to none of the methods {', '.join(names)}.")
    rule = choose("rule", rule or "best", RULES)
    resolved = {}
    for name in names:
        unused = {option: DEFAULTS[option] for option in options if not _takes(name, option)}
        own = replace(given, criterion="cv" if name == "lasso" else name, **unused)  # type: ignore[arg-type]
        resolved[name] = resolve_criterion(own, kind)
    rows = call.load(kind)
    # One plan's folds serve all, so that a generator of splits is read once.
    shared = Plan.of(given, kind, CRITERIA["cv"], rows)
    results = {
        name: _run(name, Plan.of(own, kind, criterion, rows, shared.folds), rule, rows, call)
        for name, (criterion, own) in resolved.items()
    }
    return Comparison(results, rows, shared, test)


def _takes(method: str, option: str) -> bool:
    if method == "lasso":
        return option in (*LASSO_OPTIONS, *_OF_THE_MODEL, "rule")
    owners = [name for name, criterion in CRITERIA.items() if option in criterion.takes]
    return option != "rule" and (method in owners or not owners)


def _run(name: str, plan: Plan, rule: str, rows: Rows, call: Call) -> MethodResult:
    began = time.perf_counter()
    if name == "lasso":
        method = TunedLasso(plan, rule)
        shrunk = tune(method, rows, call.formula)
        seconds = time.perf_counter() - began
        return MethodResult(method, shrunk, shrunk.tuned.lasso.model, shrunk.predictor, seconds)
    result = select(plan, rows, call)
    if not result.search_path.is_complete:
        raise KeyboardInterrupt  # a comparison with half a search would mislead
    fit = result.search_path.fit.core
    return MethodResult(
        Stepwise(plan), result, fit.model, fit.predictor, time.perf_counter() - began
    )
