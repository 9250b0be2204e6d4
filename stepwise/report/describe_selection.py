"""The report of a stepwise or exhaustive search."""

import math
from collections.abc import Iterator

import pandas as pd

from stepwise.models.performance import Predictions
from stepwise.phrases import count, listing
from stepwise.report import wording
from stepwise.report.describe_model import describe_model, supports, what_holds
from stepwise.report.describe_performance import Performance, describe_check
from stepwise.report.document import (
    Code,
    Document,
    Folded,
    Format,
    Heading,
    Paragraph,
    Part,
    Picture,
    Table,
    fixed,
    pvalue,
    significant,
    text,
    whole,
)
from stepwise.results.effects.observed import is_binomial
from stepwise.results.selection import Selection
from stepwise.selection.search import Search

MAX_STEPS_SHOWN = 60
CANDIDATES_SHOWN = 8
_SEARCHES = {
    "forward": "Forward selection",
    "backward": "Backward elimination",
    "both": "Stepwise selection in both directions",
    "exhaustive": "Best-subset selection",
}


def describe(result: Selection) -> Document:
    options, outcome, searches = result.options, result.search_path, result.plan.searches
    facts = {
        name: getattr(result, name)
        for name in ("formula", "terms", "nobs", "stop_reason", "path", "notes")
    }
    facts |= {"direction": options.direction, "criterion": options.criterion}
    performance = Performance(result, outcome.is_complete, options.min_r2 is not None)
    facts["performance"] = performance.facts
    if "auc" in performance.apparent:
        facts["auc"] = performance.apparent["auc"]
    if is_binomial(result.design):
        facts["event"] = wording.outcome(result.design)
    verdict, check = describe_check(result, performance, facts)
    holds, model, tested = _model(result, facts)
    methods = facts["methods"] = _methods(result, tested)

    parts: list[Part] = [
        Code(result.asked),
        wording.data_sentence(result.kind, result.rows, searches),
    ]
    parts.append(Paragraph(wording.paragraph(verdict, holds), is_key=True))
    title = wording.sentence(wording.model_name(result.kind, result.rows))[:-1]
    if searches:
        title = f"{_SEARCHES[options.direction]} by {outcome.search.criterion.title}"
        parts += _search(result, facts["path"], facts)
    parts += [*model, *check, *_pictures(result), *wording.ending(facts["notes"], methods)]
    return Document(title, parts, facts, wording.names(result.design))


def _search(result: Selection, path: pd.DataFrame, facts: dict[str, object]) -> list[Part]:
    parts: list[Part] = [
        _steps(result, path),
        Paragraph(f"Stopped: {result.stop_reason}."),
    ]
    parts += [Folded("Candidates at each step", lambda: _candidates(result))]
    parts += [Picture("path")] * (len(path) > 1)
    if result.search_path.ranking is not None:
        facts |= {"ranking": result.ranking, "proven": result.proven}
        parts += [Heading("Best models" if result.proven else "Best models so far (unproven)")]
        parts += [_ranking(result)]
    return parts


def _model(result: Selection, facts: dict[str, object]) -> tuple[str, list[Part], str]:
    """What holds up, the model's section, and the methods' sentence on how that was judged."""
    if not result.kind.can("coefficients"):
        return (
            f"{count(len(result.terms), 'term')} selected.",
            [Heading("Final model"), Code(result.formula)],
            "",
        )
    facts["coefficients"] = lambda: result.coefficients.rename_axis("name")
    holds, support, sentence, method = "", {}, "", ""
    if result.plan.searches:
        evidence = result.evidence_check
        facts["evidence"], support = evidence.table, supports(result, evidence.table)
        holds, sentence = what_holds(result, support), evidence.sentence
        method = evidence.method if support else ""
    parts = describe_model(result, support, sentence, facts)
    return holds, parts + [Picture("effects")] * bool(result.terms), method


def _pictures(result: Selection) -> list[Part]:
    """Those that the model can draw."""
    apparent = result.assessment(held_out=False)
    if isinstance(apparent, Predictions) and apparent.is_binary:
        return [Picture("diagnostics")] * result.search_path.is_complete
    kinds = ["diagnostics"] * (
        result.rows.in_memory and result.kind.can("coefficients") and result.kind.can("residuals")
    )
    if isinstance(apparent, Predictions) and not result.kind.can("adjr2"):
        kinds += ["calibration"] * result.search_path.is_complete
    return [Picture(kind) for kind in [*kinds, *list(result.fit.charts())[:1]]]


def candidates_part(search: Search, table: pd.DataFrame) -> Table:
    name, form = search.criterion.name, _score_format(search)
    table = table.assign(move=_moves(table))
    columns = {"move": ("Move", text), "df": ("Df", whole), name: (search.criterion.label, form)}
    columns |= {"change": ("Change", form), "pvalue": ("p-value", pvalue)}
    if (table["reason"] != "").any():
        columns["reason"] = ("Barred", text)
    return Table.of(
        table, columns, int(table["chosen"].argmax()) if table["chosen"].any() else None
    )


def _score_format(search: Search) -> Format:
    decimals = search.criterion.decimals
    return significant if decimals is None else fixed(decimals)


def _moves(table: pd.DataFrame | dict[str, list[str]]) -> list[str]:
    signs = {"add": "+ ", "remove": "- ", "start": "(start)", "none": ""}
    pairs = zip(table["action"], table["term"], strict=True)
    return [signs[action] + term for action, term in pairs]


def _steps(result: Selection, path: pd.DataFrame) -> Table:
    search, chosen = result.search_path.search, result.search_path.chosen
    name = search.criterion.name
    cells = dict(zip(path, path.to_numpy(object).T.tolist(), strict=True))
    cells["move"], cells["df"][0] = _moves(cells), math.nan
    r2 = result.kind.r2_name.replace("Deviance", "Dev.")
    columns = {"step": ("Step", whole), "move": ("Move", text), "df": ("Df", whole)}
    columns |= {"n_terms": ("Terms", whole), name: (search.criterion.label, _score_format(search))}
    columns |= {"cv_se": ("SE", significant), "r2": (r2, fixed(4)), "adjr2": ("Adj. R²", fixed(4))}
    columns.pop("pvalue", None)  # it goes last, even where it is the criterion
    columns |= {"statistic": ("Statistic", fixed(2)), "pvalue": ("p-value", pvalue)}
    remarks = [step.forced_by for step in result.search_path.visits]
    if search.criterion.looks_back:
        remarks[chosen] = "<- selected"
    if any(remarks):
        cells["remark"], columns["remark"] = remarks, ("", text)
    table, n_steps = Table.of(cells, columns, chosen), len(remarks)
    if n_steps <= MAX_STEPS_SHOWN:
        return table
    steps = [at for at in range(n_steps) if not 15 <= at < n_steps - 15 or abs(at - chosen) <= 3]
    rows = []
    for before, at in zip([-1, *steps], steps, strict=False):
        if at > before + 1:
            gap = f"... {at - before - 1} more in path"
            rows.append(["", gap, *[""] * (len(table.headers) - 2)])
        rows.append(table.rows[at])
    return table._replace(rows=rows, marked=rows.index(table.rows[chosen]))


def _candidates(result: Selection) -> Iterator[tuple[str, Table]]:
    moves, n_rows = _moves(result.path), len(result.search_path.visits)
    for step in range(max(1, n_rows - MAX_STEPS_SHOWN), n_rows + 1):
        title = f"Step {step}: {moves[step]}" if step < n_rows else "After the last step"
        if step < n_rows or result.search_path.is_complete:
            table = result.candidates(step, CANDIDATES_SHOWN)
            yield title, candidates_part(result.search_path.search, table)


def _ranking(result: Selection) -> Table:
    search, ranking = result.search_path.search, result.ranking.reset_index()
    best, form = ranking["terms"][0], _score_format(search)
    ranking["change"] = [
        " ".join(
            [f"+ {t}" for t in terms if t not in best] + [f"- {t}" for t in best if t not in terms]
        )
        or "(the final model)"
        for terms in ranking["terms"]
    ]
    columns = {"rank": ("Rank", whole), "change": ("Against the best", text)}
    columns |= {
        "n_terms": ("Terms", whole),
        search.criterion.name: (search.criterion.label, form),
    }
    return Table.of(
        ranking, columns | {"delta": ("Delta", form), "weight": ("Weight", fixed(3))}, 0
    )


def _methods(result: Selection, evidence: str) -> str:
    kind, rows, plan = result.kind, result.rows, result.plan
    model = f"{wording.model_name(kind, rows)} of {wording.response_name(result.design)}"
    opening = f"The {model} was fitted with the terms as given {wording.CREDIT}."
    if plan.searches:
        opening = f"The terms of the {model} were chosen {_how_chosen(result)} {wording.CREDIT}."
    inference = ""
    if kind.can("coefficients"):
        tests = wording.joined(list(dict.fromkeys(test.label(kind) for test in plan.tests)))
        errors = f"standard errors are {plan.covariance.describe(rows)}"
        inference = wording.sentence(f"steps have {tests} tests; " * plan.searches + errors)
    return wording.paragraph(
        opening,
        wording.rows_used(rows),
        kind.describe_response(rows),
        inference,
        result.fit.summary().method,
        f"P-values were adjusted for selection by {evidence}." * bool(evidence),
    )


def _how_chosen(result: Selection) -> str:
    options, search = result.options, result.search_path.search
    labels, by = result.design.layout.labels, search.criterion.method()
    path, scope = result.search_path, result.plan.scope
    first = [term for term in path.visits[0].terms if not scope.kept[term]]
    n_offered = int((scope.offered | scope.kept).sum())
    if options.direction == "backward":
        n_offered = len(path.visits[0].terms)
    limits = {
        f"{listing(labels[term] for term in scope.keep)} forced in": scope.keep,
        f"a start from {listing(labels[term] for term in first)}": first
        and options.direction != "backward",
        f"at most {count(len(path.visits) - 1, 'step')}": len(path.visits) > search.plan.max_moves,
        "the search cut short": not path.is_complete,
        **{constraint.method(): True for constraint in search.constraints},
        f"a least improvement of {options.min_improvement or 0:g}": options.min_improvement,
        f"{search.criterion.choice} taken from the full path": options.full_path,
    }
    conditions = wording.joined([words for words, applies in limits.items() if applies])
    return (
        f"from {count(n_offered, 'candidate')} by {_SEARCHES[options.direction].lower()} "
        f"using {by}{f', with {conditions}' * bool(conditions)}"
    )
