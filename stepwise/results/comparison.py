"""Several ways to select, judged on the same held-out rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from stepwise.data.rows import Rows
from stepwise.errors import warn
from stepwise.models.base import Model
from stepwise.models.crossval import mean_and_error, scorer_for
from stepwise.models.predictor import Predictor, total_weight
from stepwise.parallel import run_each
from stepwise.results.chosen import Chosen
from stepwise.selection.folds import DEFAULT_FOLDS
from stepwise.selection.methods import Choice, Method
from stepwise.selection.plan import Plan
from stepwise.validation.order import RowOrder
from stepwise.validation.performance import new_baseline, read_test_rows
from stepwise.validation.resampling import Baseline, FoldResult, pooled_r2


class MethodResult(NamedTuple):
    method: Method
    result: Chosen
    model: Model
    predictor: Predictor
    seconds: float


class MethodComparison:
    """The outcome of `compare`.

    Attributes
    ----------
    table : DataFrame
        By method: `n_terms`, the held-out `mse` (or mean `deviance`), its standard error over
        outer folds if there was no test set, the held-out `r2`, any `scoring` score under its own
        name, and `seconds`.
    results : dict
        Each method's own result on all the rows.
    grid : DataFrame
        Whether each method (a column) chose each term (a row).
    best : str or None
        The method with the best `scoring` score, or else the lowest error.
    tied : list of str
        The other methods within one standard error of it, on outer folds.
    """

    def __init__(
        self, methods: dict[str, MethodResult], rows: Rows, plan: Plan, test: object
    ) -> None:
        self.rows, self.kind, self.has_test = rows, plan.kind, test is not None
        self.results = {name: method.result for name, method in methods.items()}
        self.notes = rows.design.notes(rows.dropped)
        self.loss = "mse" if plan.kind.loss_name == "squared error" else "deviance"
        self.score = None if plan.scoring is None else _column_name(plan.scoring)
        first = next(iter(methods.values()))
        tests, tested = self._on_folds(methods, plan) if test is None else self._on(test, methods)
        self.n_held_out = len(tests) if test is None else tests[0].n  # folds, or rows
        weights, table = np.array([each.total(total_weight) for each in tests]), {}
        scorers = [scorer_for(first.model, each, plan.scoring) for each in tests if self.score]
        for at, (name, method) in enumerate(methods.items()):
            own = tested[at * len(tests) : (at + 1) * len(tests)]
            gain, error = mean_and_error(-np.array([result.deviance for result in own]) / weights)
            row = {"n_terms": len(method.result.terms), self.loss: -gain, f"{self.loss}_se": error}
            row["r2"] = pooled_r2(own)
            if self.score:
                pairs = zip(scorers, own, strict=True)
                scores = np.array([scorer(result.choice.predictor) for scorer, result in pairs])
                row[self.score], row[f"{self.score}_se"] = mean_and_error(scores)
            table[name] = row | {"seconds": method.seconds}
        self.table = pd.DataFrame.from_dict(table, orient="index").rename_axis("method")
        self.best, self.tied = self._winners()
        if self.has_test:
            self.table = self.table.drop(
                columns=[f"{self.loss}_se", f"{self.score}_se"], errors="ignore"
            )
        if unscored := self.table.index[np.isinf(self.table[self.loss])].tolist():
            trouble = first.predictor.range_trouble
            self._doubt(f"{', '.join(unscored)} could not be scored on held-out rows: {trouble}.")
        labels = pd.Index(rows.design.layout.labels, name="term")
        chosen = {name: labels.isin(result.terms) for name, result in self.results.items()}
        grid = pd.DataFrame(chosen, labels)
        self.grid = grid[grid.any(axis=1)]

    def _on_folds(
        self, methods: dict[str, MethodResult], plan: Plan
    ) -> tuple[list[Rows], list[FoldResult]]:
        first, options = next(iter(methods.values())), plan.options
        baseline = Baseline.of(first.model, first.predictor)
        rows, order = self.rows, RowOrder()
        if plan.folds.may_chain(rows):
            order = RowOrder.of(rows, first.predictor, baseline.r2(first.predictor, rows))
        if order.looks_ordered:
            self.notes.append(
                f"The rows look ordered (residual autocorrelation {order.autocorrelation:.2f}), so "
                "each outer fold is predicted from the rows before it."
            )
        is_chained = order.looks_ordered
        pairs = rows.split(
            plan.folds.forward(rows, DEFAULT_FOLDS) if is_chained else plan.splits(rows)
        )
        cases = [(method.method, *pair) for method in methods.values() for pair in pairs]
        tested = run_each(baseline.test, cases, len(cases), options.n_jobs, options.progress)
        return [test for _, test in pairs], tested

    def _on(
        self, test: object, methods: dict[str, MethodResult]
    ) -> tuple[list[Rows], list[FoldResult]]:
        first, design = next(iter(methods.values())), self.rows.design
        rows, doubts = read_test_rows(design, tuple(range(len(design.layout.terms))), test)
        for doubt in doubts:
            self._doubt(doubt)
        baseline = new_baseline(first.model, first.predictor, rows)
        predictors = [method.predictor for method in methods.values()]
        return [rows], [FoldResult(Choice((), p), *baseline.deviances(p, rows)) for p in predictors]

    def _winners(self) -> tuple[str | None, list[str]]:
        by = self.score or self.loss
        merit = self.table[by] if self.score else -self.table[by]
        if not np.isfinite(merit).any():
            return None, []
        best = merit.idxmax()
        close = merit.index[merit >= merit[best] - self.table.loc[best, f"{by}_se"]].drop(best)
        return str(best), [] if self.has_test else close.tolist()

    def _doubt(self, note: str) -> None:
        self.notes.append(note)
        warn(note)


def _column_name(scoring: object) -> str:
    """scikit-learn's "r2" is a mean over the folds, so it may not replace the pooled one."""
    name = scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score")
    return name if name.isidentifier() and name not in ("r2", "mse", "deviance") else "score"
