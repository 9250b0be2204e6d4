"""How stable a selection is, from the same search on many resamples."""

from collections import Counter
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from stepwise.data.rows import Rows
from stepwise.errors import StepwiseError, choose
from stepwise.parallel import run_each
from stepwise.selection.folds import Folds
from stepwise.selection.methods import Method
from stepwise.selection.options import Options, as_seed
from stepwise.validation.bootstrap import bootstrap, corrected
from stepwise.validation.held_out import HeldOut
from stepwise.validation.resampling import Baseline, FoldResult, explained, pooled_r2

MAX_SHUFFLES = 100


class Stability:
    """The outcome of `validate`.

    Attributes
    ----------
    table : DataFrame
        By term: `frequency`, the share of resamples that chose it; `positive` and `negative`,
        the shares of those choices with each sign; and whether it is `selected` on all the rows.
    resamples : DataFrame
        By resample: `n_terms`, `apparent_r2`, `held_out_r2` and `same_model`.
    model_frequency : float
        The share of resamples that chose this very model.
    apparent_r2, held_out_r2 : float
        R² on the training rows, and pooled over the held-out rows or corrected for optimism.
    shuffled_r2 : float
        The mean R² that the search reaches when the response is shuffled.
    shuffles : Series
        That R² for each shuffle.
    notes : list of str
        What to know when reading these, as where the rows look like a series.
    method : str
        "splits" or "bootstrap".
    performance : DataFrame or None
        After the bootstrap, by metric: `apparent`, its `optimism`, and `corrected` for that.
    """

    def __init__(
        self,
        chosen: HeldOut,
        formula: str,
        cv: object,
        method: str = "splits",
        **changes: Any,
    ) -> None:
        plan, rows, selector = chosen.plan, chosen.rows, chosen.selector
        rows.whole("validate()")
        self.formula, self.rows, self.kind = formula, rows, plan.kind
        self.method = choose("method", method, ("splits", "bootstrap"))
        options, baseline = plan.options.but(**changes), chosen.baseline
        self.performance = None
        if isinstance(cv, Integral) and int(cv) < 2:
            raise StepwiseError(f"validate() needs at least 2 resamples, not {cv}.")
        if self.method == "bootstrap":
            if not isinstance(cv, Integral):
                raise StepwiseError("The bootstrap takes a number of resamples as cv, not splits.")
            drawn = bootstrap(selector, plan.kind, baseline, rows, int(cv), options)
            results = [each.result for each in drawn]
            apparent = [each.on_resample["r2"] for each in drawn]
            self.performance = corrected(plan.kind, baseline, chosen.predictor, rows, drawn)
            self.apparent_r2, _, self.held_out_r2 = self.performance.loc["r2"].tolist()
        else:
            results, apparent = _on_splits(chosen, cv, options)
            self.apparent_r2, self.held_out_r2 = float(np.mean(apparent)), pooled_r2(results)

        self.notes = _order_notes(chosen, self.method == "splits" and isinstance(cv, Integral))
        self.resamples = pd.DataFrame(
            {
                "n_terms": [len(result.choice.terms) for result in results],
                "apparent_r2": apparent,
                "held_out_r2": [explained(each.deviance, each.null_deviance) for each in results],
                "same_model": [set(each.choice.terms) == set(chosen.terms) for each in results],
            }
        )
        self.table = _by_term(rows, results, chosen.terms)
        self.model_frequency = float(self.resamples["same_model"].mean())
        random, n_shuffles = (
            np.random.default_rng(as_seed(options.random_state)),
            min(len(results), MAX_SHUFFLES),
        )
        as_is = replace(baseline, null_per_trial=None)
        dealt = ((as_is, selector, rows.permuted(random)) for _ in range(n_shuffles))
        by_chance = run_each(_by_chance, dealt, n_shuffles, options.n_jobs, options.progress)
        self.shuffles = pd.Series(by_chance, name="r2")
        self.shuffled_r2 = float(self.shuffles.mean())


def _order_notes(chosen: HeldOut, is_rolling: bool) -> list[str]:
    if not chosen.is_chained:
        return []
    splits = ", so each split predicts the fifth that follows its training rows" * is_rolling
    ignoring = "Shuffles" if is_rolling else "Shuffles and resamples"
    return [
        f"The rows look ordered (residual autocorrelation {chosen.autocorrelation:.2f}){splits}. "
        f"{ignoring} that ignore the order understate what chance can reach."
    ]


def _on_splits(
    chosen: HeldOut, cv: object, options: Options
) -> tuple[list[FoldResult], list[float]]:
    """Each split's result, and its R² on the training rows."""
    method, baseline, rows = chosen.selector, chosen.baseline, chosen.rows
    if isinstance(cv, Integral):
        folds = Folds(None, as_seed(options.random_state), rows).for_predictions(rows)
        splits = (folds.rolling_splits if chosen.is_chained else folds.random_splits)(rows, int(cv))
    else:
        splits = Folds(cv, as_seed(options.random_state), rows).splits(rows)
    cases = ((baseline, method, rows.take(train), rows.take(test)) for train, test in splits)
    found = run_each(_on_split, cases, len(splits), options.n_jobs, options.progress)
    return [result for result, _ in found], [r2 for _, r2 in found]


def _on_split(
    baseline: Baseline, method: Method, train: Rows, test: Rows
) -> tuple[FoldResult, float]:
    result = baseline.test(method, train, test)
    return result, baseline.r2(result.choice.predictor, train)


def _by_chance(baseline: Baseline, method: Method, rows: Rows) -> float:
    _, deviance, null_deviance = baseline.test(method, rows, rows)
    return explained(deviance, null_deviance)


def _by_term(rows: Rows, results: list[FoldResult], selected: tuple[int, ...]) -> pd.DataFrame:
    labels = rows.design.layout.labels
    chosen = Counter(term for result in results for term in result.choice.terms)
    signs = Counter(
        pair
        for result in results
        for pair in result.choice.predictor.signs(rows.design.layout).items()
    )
    terms = range(len(labels))
    up, down = (np.array([signs[term, sign] for term in terms], float) for sign in (1, -1))
    signed = np.where(up + down > 0, up + down, np.nan)
    columns = {
        "frequency": [chosen[term] / len(results) for term in terms],
        "positive": up / signed,
        "negative": down / signed,
        "selected": [term in selected for term in terms],
    }
    table = pd.DataFrame(columns, index=pd.Index(labels, name="term"))
    return table.sort_values("frequency", ascending=False, kind="stable")
