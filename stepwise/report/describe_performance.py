"""How well a model predicts, apparent beside held out, and the verdict of the R² check."""

import math

from stepwise.models.kind import Kind
from stepwise.report import wording
from stepwise.report.document import Heading, Paragraph, Part, Table, fixed, significant
from stepwise.results.assessed import Assessed
from stepwise.results.selection import Selection
from stepwise.validation.held_out import FoldError
from stepwise.validation.r2check import BORDERLINE

_HEADLINES = ("auc", "concordance", "accuracy", "r2")  # the first that applies opens the report
_REASONS = {
    "borderline": f"but the held-out figure misses it, by under {BORDERLINE:g}",
    "overfit": "but the held-out figure falls well short of it",
}


class Performance:
    def __init__(
        self, result: Assessed, is_complete: bool = True, has_threshold: bool = False
    ) -> None:
        """A search that was cut short gets no folds. A threshold to meet always gets them."""
        self._result = result
        self.apparent: dict[str, float] = result.apparent.to_dict()
        self.held_out: dict[str, float] = {}
        if not is_complete:
            self.source = (
                "The search was cut short, so only reading performance or r2_check.cv_r2 repeats "
                "it on folds."
            )
        elif not has_threshold and result.held_out.is_needless:
            self.source = "With so many rows there is next to no optimism, so no folds were run."
        else:
            try:
                self.held_out = result.performance["held_out"].to_dict()
                self.source = self._method()
            except FoldError as error:
                self.source = str(error)

    def _method(self) -> str:
        result, method = self._result, self._result.held_out.method
        if not result.held_out.plan.searches:
            method = method.replace("search repeated", "model refitted")
        if self.held_out.get("r2") != -math.inf:
            return f"Held out: {method}."
        trouble = result.final_model.predictor.range_trouble
        return f"Held out: {method}. The fit cannot be confirmed on held-out rows: {trouble}."

    @property
    def headline(self) -> str:
        return self.in_brief(next(name for name in _HEADLINES if name in self.apparent))

    def in_brief(self, metric: str) -> str:
        """As in "AUC 0.746 apparent, 0.692 held out"."""
        words = f"{wording.metric_name(self._result.kind, metric)} {self.apparent[metric]:z.3f}"
        held_out = self.held_out.get(metric, math.nan)
        return words if math.isnan(held_out) else f"{words} apparent, {fixed(3)(held_out)} held out"

    @property
    def facts(self) -> list[dict[str, object]]:
        return [
            {"metric": name, "apparent": value, "held_out": self.held_out.get(name)}
            for name, value in self.apparent.items()
        ]

    @property
    def table(self) -> Table:
        rows = {"Apparent": self.apparent, "Held out": self.held_out}
        return metrics_table(self._result.kind, {name: row for name, row in rows.items() if row})


def metrics_table(kind: Kind, rows: dict[str, dict[str, float]]) -> Table:
    metrics = list(next(iter(rows.values())))
    forms = [significant if name in ("rmse", "mae") else fixed(3) for name in metrics]
    cells = [
        [label, *(form(row.get(name)) for form, name in zip(forms, metrics, strict=True))]
        for label, row in rows.items()
    ]
    headers = ["", *(wording.metric_name(kind, name) for name in metrics)]
    return Table(headers, cells, [not header for header in headers])


def describe_check(
    result: Selection, performance: Performance, facts: dict[str, object]
) -> tuple[str, list[Part]]:
    """The verdict in a few words, and the section."""
    check, name, threshold = result.r2_check, result.kind.r2_name, result.r2_check.threshold
    cv_r2, verdict, words = performance.held_out.get("r2"), None, ""
    if threshold is not None:
        words = f"{name} is {check.r2:z.3f}"
        words += f" (adjusted {check.adjr2:z.3f})" if check.adjr2 is not None else ""
        verdict = check.verdict if performance.held_out else None
        if verdict != "pass":
            side = "above" if check.r2 > threshold else "not above"
            words += f", {side} the threshold of {threshold:g}"
        words += f", {_REASONS[verdict]}." if verdict in _REASONS else "."
    facts["r2_check"] = {
        "r2": check.r2,
        "adjr2": check.adjr2,
        "threshold": threshold,
        "cv_r2": cv_r2,
        "verdict": verdict,
        "passed": verdict and verdict == "pass",
    }
    heading = Heading("Performance" if threshold is None else "R² check", verdict)
    section: list[Part] = [
        heading,
        performance.table,
        Paragraph(wording.paragraph(words, performance.source)),
    ]
    if verdict is None:
        return f"{performance.headline}.", section
    return f"Verdict: {verdict} ({performance.in_brief('r2')}; threshold {threshold:g}).", section
