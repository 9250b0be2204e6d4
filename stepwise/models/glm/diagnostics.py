"""Trouble in a fitted GLM, each kind named once."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from stepwise.arrays import Floats
from stepwise.data.blocks import Block
from stepwise.data.response import is_event
from stepwise.data.rows import Rows
from stepwise.data.variables import Factor
from stepwise.models.diagnostics import few_events, survey_weights
from stepwise.models.glm.response import GLMResponse, event_counts, trials_or_exposures
from stepwise.models.summary import Finding
from stepwise.models.tails import Tested
from stepwise.phrases import count, listing

if TYPE_CHECKING:
    from stepwise.models.glm.model import GLMFit

MAX_DISPERSION = 1.5


def diagnose(fit: "GLMFit") -> list[Finding]:
    checks = (_event_against_its_words, _dispersion, _few_events, _survey_weights, _theta_limit)
    findings = [Finding(text) for check in checks if (text := check(fit))]
    if not fit.separation.n_rows:
        return findings
    text = "so some estimates are infinite. Merge levels, or drop the term."
    return [Finding(f"{describe_separation(fit)}, {text}", True), *findings]


def _event_against_its_words(fit: "GLMFit") -> str | None:
    classes = fit.model.rows.design.response.classes
    if classes is None or getattr(fit.model.kind, "event", None) or not is_event(*classes.levels):
        return None
    other, event = classes.levels
    return (
        f"The event is {event!r}, because it is the categorical's last level. To model {other!r}, "
        f"give event={other!r}."
    )


def binary_response(rows: Rows) -> list[Finding]:
    """For least squares, where no family was asked for."""
    response = rows.design.response
    if not (isinstance(response, GLMResponse) and response.is_binary):
        return []
    text = (
        f"The response {response.source.label} is only ever 0 or 1, and least squares can predict "
        'outside that range. For logistic regression, give family="binomial".'
    )
    return [Finding(text)]


def describe_separation(fit: "GLMFit") -> str:
    labels = fit.model.layout.labels
    causes = listing(labels[term] + _pure_levels(fit, term) for term in fit.separation.terms)
    return (
        f"{'Complete' if fit.perfect else 'Quasi-complete'} separation by "
        f"{causes or 'the intercept'}: {count(fit.separation.n_rows, 'row')} can be predicted "
        "perfectly"
    )


def _pure_levels(fit: "GLMFit", term: int) -> str:
    """The cells of a term's factors in which the response never varies from 0, or from 1."""
    layout = fit.model.rows.design.layout
    variables = {at: layout.variables[at] for at in layout.terms[term]}
    factors = {at: variable for at, variable in variables.items() if isinstance(variable, Factor)}
    if len(factors) < len(variables):
        return ""
    shape = [len(factor.levels) for factor in factors.values()]
    rows, _, events = fit.model.rows.sum(partial(cell_totals, list(factors), shape, False))
    pure = (rows > 0) & ((events == 0) | (fit.predictor.family.has_events & (events == rows)))
    cells = [
        ":".join(
            str(factor.levels[code]) for factor, code in zip(factors.values(), cell, strict=True)
        )
        for cell in zip(*np.unravel_index(np.flatnonzero(pure), shape), strict=True)
    ]
    return f" (level {listing(map(repr, cells))})" if cells else ""


def cell_totals(variables: list[int], shape: list[int], weigh: bool, block: Block) -> list[Floats]:
    """For each cell of some factors: its rows, its weight, and its sum of the response."""
    cells = np.ravel_multi_index([block.sample.values[at][block.rows] for at in variables], shape)
    weights = block.weights if weigh and block.weights is not None else np.ones(len(block))
    size = int(np.prod(shape))
    return [
        np.bincount(cells, each, size).astype(float) for each in (None, weights, weights * block.y)
    ]


def overdispersion(fit: "GLMFit") -> float:
    """Pearson's, or one for a 0/1 outcome such as person-time: its mean fixes its variance."""
    family, rows = fit.predictor.family, fit.model.rows
    if family.has_scale or rows.design.response.classes is not None or not fit.df_resid:
        return 1.0
    if rows.sum(partial(_largest_count, family.has_events), max) < 1.5:
        return 1.0
    return fit.pearson / (_n_units(fit) - fit.stats.rank)


def _dispersion(fit: "GLMFit") -> str | None:
    family = fit.predictor.family
    if not family.overdispersed or (dispersion := fit.overdispersion) < MAX_DISPERSION:
        return None
    df = _n_units(fit) - fit.stats.rank
    if Tested.of(dispersion * df, df).pvalue[0] > 0.01:
        return None
    cure, counts = family.overdispersed, fit.model.rows.counts
    folds = " Folds share each row's trials, so held-out figures are too good as well."
    return (
        f"Overdispersion: the dispersion is {dispersion:.3g}, where the {family.name} family "
        f"assumes 1, so too many terms get in and the intervals are too narrow. Use family={cure}."
    ) + folds * bool(counts and counts.has_outcomes)


def _n_units(fit: "GLMFit") -> int:
    """Weights are frequencies where rows share their predictors, and otherwise exposures."""
    rows, counts = fit.model.rows, fit.model.rows.counts
    if counts is None or counts.has_outcomes:
        return rows.n
    return counts.total if 2 * len(np.unique(rows.gather(fit.predictor.eta))) <= rows.n else rows.n


def _largest_count(of_trials: bool, block: Block) -> float:
    sizes = trials_or_exposures(of_trials, block)
    return float(np.max(sizes if of_trials else block.y * sizes))


def _few_events(fit: "GLMFit") -> str | None:
    if not fit.predictor.family.has_events:
        return None
    events, trials = event_counts(fit.model.rows)
    return few_events(fit.model.layout, min(events, trials - events), "of the rarer outcome")


def _survey_weights(fit: "GLMFit") -> str | None:
    return None if fit.predictor.family.has_scale else survey_weights(fit.model.rows)


def _theta_limit(fit: "GLMFit") -> str | None:
    family = fit.predictor.family
    if family.has_free_theta and family.theta > family.MAX_THETA / 20:
        return "Theta grows without limit: the counts are not overdispersed. Use family='poisson'."
    return None
