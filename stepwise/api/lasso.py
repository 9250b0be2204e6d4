"""`lasso()`."""

from stepwise.api.intake import Call, read_options
from stepwise.api.results import LassoResult
from stepwise.api.signatures import takes
from stepwise.data.rows import Rows
from stepwise.errors import choose, warn
from stepwise.selection.criteria import RULES
from stepwise.selection.tuning import TunedLasso

LASSO_OPTIONS = (
    *("keep", "family", "event", "weights", "missing"),
    *("cv", "groups", "scoring", "random_state", "n_jobs", "progress"),
)


@takes(LASSO_OPTIONS)
def lasso(formula: str, data: object, *, rule: str = "best", **options: object) -> LassoResult:
    """Fit the lasso on standardised columns, with the penalty tuned by cross-validation.

    Parameters
    ----------
    formula, data
        As for `stepwise`.
    rule : {"best", "1se"}
        The penalty with the best score, or the largest within one standard error of it.
    keep : list of str, optional
        Terms that are not penalised.
    family : {"gaussian", "binomial", "poisson"}
    event, weights, missing, cv, groups, scoring, random_state, n_jobs, progress
        As for `stepwise`.

    Returns
    -------
    LassoResult

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from stepwise import lasso
    >>> lasso("target ~ .", load_diabetes(as_frame=True).frame, rule="1se").terms
    ['sex', 'bmi', 'bp', 's3', 's5']
    """
    given = read_options(options, LASSO_OPTIONS).but(direction="forward", criterion="cv")
    call, rule = Call(formula, data, given), choose("rule", rule, RULES)
    call.kind().require("lasso", "lasso()")
    plan, rows = call.prepare()
    return tune(TunedLasso(plan, rule), rows, formula)


def tune(method: TunedLasso, rows: Rows, formula: str) -> LassoResult:
    result = LassoResult(method, rows, formula)
    for doubt in result.doubts:
        warn(doubt)
    return result
