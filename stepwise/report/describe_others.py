"""The reports of a lasso, a comparison and a validation."""

import numpy as np

from stepwise.phrases import count
from stepwise.report import wording
from stepwise.report.describe_model import shrunken_table
from stepwise.report.describe_performance import Performance, metrics_table
from stepwise.report.document import (
    Code,
    Document,
    Heading,
    Paragraph,
    Part,
    Picture,
    Table,
    fixed,
    percent,
    significant,
    text,
    whole,
)
from stepwise.results.comparison import MethodComparison
from stepwise.results.effects.table import Effects
from stepwise.results.lasso import LassoFit
from stepwise.validation.stability import Stability

MAX_TERMS_SHOWN = 60


def describe_lasso(result: LassoFit, effects: Effects) -> Document:
    rows, plan, path, chosen = result.rows, result.method.plan, result.path, result.tuned.chosen
    rule = "the best score" if result.method.rule == "best" else "the one-standard-error rule"
    tuning = f"{rule} in {plan.describe_folds(rows)}"
    kept = ", ".join(rows.design.layout.labels[term] for term in plan.scope.keep)
    model = f"{wording.model_name(result.kind, rows)} of {wording.response_name(result.design)}"
    methods = wording.paragraph(
        f"The terms of the {model} were chosen by the lasso on standardised columns"
        f"{f', with {kept} unpenalised' if kept else ''}, at the penalty {result.penalty:.4g} set "
        f"by {tuning} {wording.CREDIT}.",
        wording.rows_used(rows),
        result.kind.describe_response(rows),
    )
    marks = np.unique([*np.linspace(0, len(path) - 1, 8).astype(int), chosen])
    columns = {"penalty": ("Penalty", significant), "n_terms": ("Terms", whole)}
    columns |= {"r2": (result.kind.r2_name, fixed(4)), "cv": ("CV score", significant)}
    columns |= {"cv_se": ("SE", significant), "remark": ("", text)}
    shown = path.assign(remark=np.where(path["selected"], "<- selected", "")).iloc[marks]
    coefficients, performance = result.coefficients.rename_axis("name"), Performance(result)
    parts: list[Part] = [
        Code(result.asked),
        wording.data_sentence(result.kind, rows),
        Paragraph(f"{performance.headline}. {count(len(result.terms), 'term')} selected.", True),
        Table.of(shown, columns, marks.tolist().index(chosen)),
        Picture("cv"),
        Picture("path"),
        Heading("Final model"),
        Code(result.formula),
        shrunken_table(effects),
        Paragraph("The estimates are shrunk towards zero, and have no standard errors."),
        Heading("Performance"),
        performance.table,
        Paragraph(performance.source),
        *wording.ending(result.notes, methods),
    ]
    facts = {
        name: getattr(result, name) for name in ("formula", "terms", "nobs", "penalty", "notes")
    }
    facts |= {"path": path, "coefficients": coefficients, "methods": methods}
    facts["performance"] = performance.facts
    return Document("Lasso", parts, facts, wording.names(result.design))


def describe_comparison(result: MethodComparison) -> Document:
    rows, table, loss = result.rows, result.table, result.loss
    if result.has_test:
        held_out = count(result.n_held_out, "test row")
    else:
        held_out = f"{result.n_held_out} outer folds, with every method rerun inside each"
    best, verdict = result.best, f"Scored on {held_out}"
    if best:
        merit = f"highest {result.score}" if result.score else "lowest error"
        verdict += f". The {merit} is that of {best}"
    if best and not result.has_test and len(table) > 1:
        verdict += f"; within one standard error of it: {', '.join(result.tied) or 'none'}"
    columns = {"method": ("Method", text), "n_terms": ("Terms", whole)}
    columns |= {loss: ("MSE" if loss == "mse" else "Mean deviance", significant)}
    columns |= {f"{loss}_se": ("SE", significant), "r2": (result.kind.r2_name, fixed(4))}
    if result.score:
        columns |= {result.score: (result.score, significant)}
        columns |= {f"{result.score}_se": ("SE", significant)}
    grid = result.grid.map(lambda chosen: "x" if chosen else "").reset_index()
    methods = (
        f"Selection by {', '.join(table.index)} (forward, but for the lasso) was compared for the "
        f"{wording.model_name(result.kind, rows)} of {wording.response_name(rows.design)}, and "
        f"scored on {held_out} {wording.CREDIT}. {wording.rows_used(rows)}"
    )
    parts: list[Part] = [
        Code(next(iter(result.results.values())).asked),
        wording.data_sentence(result.kind, rows),
        Table.of(
            table.reset_index(),
            columns | {"seconds": ("Seconds", fixed(3))},
            table.index.get_loc(best) if best else None,
        ),
        Paragraph(verdict + "."),
        Picture("error"),
        Heading("Terms chosen"),
        Table.of(grid, {name: (name, text) for name in grid} | {"term": ("Term", text)}),
        *wording.ending(result.notes, methods),
    ]
    facts = {"table": table, "grid": result.grid, "notes": result.notes, "methods": methods}
    return Document("Comparison of selection methods", parts, facts, wording.names(rows.design))


def describe_validation(result: Stability) -> Document:
    rows, table, n_resamples = result.rows, result.table, len(result.resamples)
    shown = table[(table["frequency"] > 0) | table["selected"]].head(MAX_TERMS_SHOWN)
    shown = shown.assign(selected=np.where(shown["selected"], "yes", "")).reset_index()
    columns = {"term": ("Term", text), "frequency": ("Chosen", percent)}
    columns |= {"positive": ("Positive", percent), "negative": ("Negative", percent)}
    rest = f" {count(len(table) - len(shown), 'rarer term')} not shown." * (len(table) > len(shown))
    resamples = "bootstrap resamples" if result.method == "bootstrap" else "resamples"
    methods = (
        f"The whole selection was repeated on {n_resamples} {resamples} and on "
        f"{len(result.shuffles)} shuffles of the response {wording.CREDIT}. "
        f"{wording.rows_used(rows)}"
    )
    parts: list[Part] = [
        Code(result.formula),
        Paragraph(
            f"This very model recurs in {result.model_frequency:.0%} of {n_resamples} "
            f"{resamples}.{rest}"
        ),
        Table.of(shown, columns | {"selected": ("In the model", text)}),
        Picture("frequency"),
        *_fit_of_resamples(result),
        *wording.ending(result.notes, methods),
    ]
    names = ("table", "resamples", "model_frequency", "apparent_r2", "held_out_r2", "shuffled_r2")
    facts = {name: getattr(result, name) for name in names} | {"methods": methods}
    if result.performance is not None:
        facts["performance"] = result.performance
    return Document("Validation of the selection", parts, facts, wording.names(rows.design))


def _fit_of_resamples(result: Stability) -> list[Part]:
    chance = (
        f"With the response shuffled, the same search reaches a mean {result.kind.r2_name} of "
        f"{result.shuffled_r2:z.3f} (95th percentile {result.shuffles.quantile(0.95):z.3f})."
    ).replace("Deviance", "deviance")
    if result.performance is None:
        heading = "Fit of the same search"
        rows = {
            "On the training rows": {"r2": result.apparent_r2},
            "On the held-out rows": {"r2": result.held_out_r2},
        }
    else:
        heading = "Performance, corrected for optimism"
        rows = {name.capitalize(): row for name, row in result.performance.to_dict().items()}
    return [Heading(heading), metrics_table(result.kind, rows), Paragraph(chance)]
