"""The path, the candidates and the ranking, as frames with stable columns."""

import numpy as np
import pandas as pd

from stepwise.models.glm.fit import FamilyFit
from stepwise.models.moves import Figure, Statistics, Terms
from stepwise.models.tails import Tested
from stepwise.selection.criteria import AIC, BIC, AdjustedR2
from stepwise.selection.path import Path
from stepwise.selection.search import Search
from stepwise.selection.step import FAILED, Step

NO_CHANGE = "<none>"


def path_table(path: Path) -> pd.DataFrame:
    search, visits = path.search, path.visits
    plan, model = search.plan, search.model.core
    labels, stats = model.layout.labels, Statistics.stack([visit.stats for visit in visits])
    grew = stats.size[1:] > stats.size[:-1]
    columns: dict[str, Figure] = {
        "step": np.arange(len(visits)),
        "action": ["start", *("add" if has_grown else "remove" for has_grown in grew.tolist())],
        "term": ["", *(labels[visit.term] for visit in visits[1:])],
        "df": np.abs(stats.rank - np.concatenate([stats.rank[:1], stats.rank[:-1]])),
        "n_terms": stats.size,
    }
    if plan.kind.can("likelihood"):
        columns |= AIC(plan, model).columns(stats) | BIC(plan, model).columns(stats)
    if plan.kind.can("coefficients") and not plan.kind.can("adjr2"):
        columns["deviance"] = stats.deviance
    columns["r2"] = 1 - stats.deviance / np.array([visit.null_deviance for visit in visits])
    if plan.kind.can("adjr2"):
        columns |= AdjustedR2(plan, model).columns(stats)
    if plan.kind.can("coefficients"):
        tested = plan.tests.along(model, [visit.terms for visit in visits], stats)
        for name, values in search.criterion.test_columns(tested).items():
            columns[name] = np.append(np.nan, values)
    columns |= search.criterion.columns(stats)
    columns["selected"] = columns["step"] == path.chosen
    return pd.DataFrame(columns, index=pd.RangeIndex(len(visits)), copy=False)


def candidates_table(step: Step, made: int | None, most: int | None = None) -> pd.DataFrame:
    """The moves from one fit, best first. `made` is the term that moved, if one did.

    With `most`, only that many of the best are scored exactly and listed.
    """
    criterion, table, order = step.search.criterion, step.table, step.leaders(most)
    labels, terms = step.search.model.layout.labels, table.terms[order].tolist()
    columns: dict[str, Figure] = {
        "action": np.where(step.adding[order], "add", "remove"),
        "term": [labels[term] for term in terms],
        "df": np.abs(step.df[order]),
    }
    rest = [{"action": "none", "term": NO_CHANGE, "df": 0, "chosen": made is None, "reason": ""}]
    rest[0] |= (still := criterion.columns(step.fit.stats))
    for name, values in criterion.columns(table.stats[order]).items():
        columns[name] = values
        if name == criterion.name:
            with np.errstate(invalid="ignore"):
                columns["change"], rest[0]["change"] = values - still[name], 0.0
    if (tested := criterion.tests(table, order)) is not None:
        columns |= criterion.test_columns(tested)
    columns["chosen"] = np.array([term == made for term in terms], bool)
    columns["reason"] = [step.barred(move) for move in order.tolist()]
    frame = pd.DataFrame(columns)
    numbers = frame.columns[3:-2]
    frame.loc[frame["reason"].astype(str).str.startswith((FAILED, "aliased")), numbers] = np.nan
    if most is None:
        rest += _unlisted(step)
    others = pd.DataFrame(rest, columns=frame.columns).astype(dict.fromkeys(numbers, float))
    frame = pd.concat([frame, others] if len(frame) else [others], ignore_index=True)
    ranks = np.r_[criterion.listing_order(table, order), np.full(len(rest) - 1, np.inf)]
    return frame.iloc[np.lexsort((ranks, frame["reason"] != ""))].reset_index(drop=True)


def _unlisted(step: Step) -> list[dict[str, object]]:
    """The moves in the search's direction that were ruled out before scoring."""
    search, terms = step.search, step.fit.terms
    layout, scored, inside = search.model.layout, set(step.table.terms), set(terms)
    return [
        {
            "action": "remove" if term in inside else "add",
            "term": layout.labels[term],
            "df": layout.widths[term],
            "chosen": False,
            "reason": search.scope.obstacle(term, terms, layout.labels) or step.closed_to_entry,
        }
        for term in range(search.scope.size)
        if term not in scored and (step.removes if term in inside else step.adds)
    ]


def anova_table(step: Step, k: float, test: str | None) -> pd.DataFrame:
    """The table of R's `add1` and `drop1`, with its names and its AIC."""
    fit, plan, table = step.fit, step.search.plan, step.table
    step.leaders()  # makes every move exact
    moved = (table.after(move).stats for move in range(len(step.df)))
    stats = Statistics.stack([fit.stats, *moved])
    columns = {"Df": np.append(np.nan, np.abs(step.df)), **fit.model.anova(stats, k)}
    if not plan.kind.can("likelihood"):
        del columns["AIC"]
    if test != "none":
        name, tested = _anova_test(step, stats[1:], test)
        is_f = np.isfinite(tested.df_resid).any()
        columns["F value" if is_f else name] = np.append(np.nan, tested.statistic)
        columns["Pr(>F)" if is_f else "Pr(>Chi)"] = np.append(np.nan, tested.pvalue)
    labels = [fit.model.layout.labels[term] for term in table.terms.tolist()]
    return pd.DataFrame(columns, index=[NO_CHANGE, *labels])


def _anova_test(step: Step, after: Statistics, test: str | None) -> tuple[str, Tested]:
    """R's "F" and "Chisq" estimate a dispersion in their own ways. The rest are the search's."""
    fit, plan, df, sign = step.fit, step.search.plan, np.abs(step.df), np.sign(step.df)
    before, n_rows = fit.stats, fit.model.rows.n
    fall = sign * (before.deviance - after.deviance)
    if test == "f" and isinstance(fit, FamilyFit):
        df_resid = n_rows - np.maximum(before.rank, after.rank)
        dispersion = np.minimum(before.deviance, after.deviance) / df_resid
        return "F value", Tested.of(fall / dispersion, df, df_resid)
    if test in ("chisq", "lrt") and plan.kind.has_scale:
        if isinstance(fit, FamilyFit) and not fit.predictor.has_normal_errors:
            return "scaled dev.", Tested.of(fall / fit.dispersion, df)
        return "LRT", Tested.of(sign * (before.minus2ll - after.minus2ll), df)
    name = {"lr": "LRT", "wald": "Wald", "score": "Rao score"}[plan.tests.entry.name]
    return name, plan.tests.of_moves(step.table)


def ranking_table(search: Search, ranking: list[tuple[Terms, float]]) -> pd.DataFrame:
    labels, values = search.model.layout.labels, np.array([value for _, value in ranking])
    table = pd.DataFrame(
        {
            "terms": [[labels[term] for term in terms] for terms, _ in ranking],
            "n_terms": [len(terms) for terms, _ in ranking],
            search.criterion.name: values,
            "delta": np.abs(values - values[0]),
        },
        index=pd.RangeIndex(1, len(ranking) + 1, name="rank"),
    )
    if search.criterion.sign > 0:  # Akaike weights need a likelihood's scale
        likelihoods = np.exp(-table["delta"] / 2)
        table["weight"] = likelihoods / likelihoods.sum()
    return table
