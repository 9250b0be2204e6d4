"""Adjusted p-values: from the full model, or else from repeated splits of the sample."""

from collections.abc import Collection
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from stepwise.arrays import Floats, Ints
from stepwise.data.blocks import Block
from stepwise.data.rows import Rows
from stepwise.inference.inheritance import Group, inherit
from stepwise.inference.second_tests import Rechecked
from stepwise.inference.shortcuts import Screen
from stepwise.inference.tests import Score, Tests, resolve_tests
from stepwise.inference.type_two import TypeTwo, separated_terms
from stepwise.models.absorbed.choice import wide_terms
from stepwise.models.base import Fit, Model
from stepwise.models.estimates import Covariance
from stepwise.models.moves import Moves, Terms
from stepwise.models.predictor import total_weight
from stepwise.models.tails import Tested
from stepwise.selection.criteria import PValue
from stepwise.selection.path import walk
from stepwise.selection.plan import Plan
from stepwise.selection.search import CannotStart, Search

Adjusted: TypeAlias = dict[Terms, float]  # for terms and groups; those that are absent are 1

N_SPLITS = 10
_MOST_REFITS = 50
EVENTS_PER_PARAMETER = 2  # with fewer, the full model is often separated, and its tests say little


class FullModel:
    """Tests in a fit that was not chosen on its own rows."""

    def __init__(self, fit: Fit, plan: Plan, covariance: Covariance) -> None:
        separated, is_classical = separated_terms(fit), covariance.is_classical
        if fit.estimates.infinite:
            fit = fit.model.final(fit, fit.terms)  # with a penalty, if the model has one
        self.fit, self._keep = fit, plan.scope.keep
        context = is_classical, plan.scope.dependants, separated
        self.tests = Rechecked(fit, covariance, *context)
        plain = plan.kind.covariance(covariance)
        self._planned = TypeTwo(fit, plain, *context)
        self._untested = untested_terms(fit, covariance)

    @property
    def is_sound(self) -> bool:
        return not (self.fit.perfect and self.fit.estimates.infinite)

    def adjusted(self, groups: list[Group], wanted: Collection[int]) -> Adjusted:
        """Of a group that the fit holds only in part, no member can be told from those absent."""
        inside = set(self.fit.terms)
        held = [group for group in groups if not inside.isdisjoint(group.terms)]
        held = [group if inside.issuperset(group.terms) else Group(group.terms) for group in held]

        def pvalue(group: Group) -> float:
            terms = inside.intersection(group.terms)
            if not terms.isdisjoint(self._untested):
                return 1.0
            if not terms.isdisjoint(wanted):
                return self.tests.sharper_pvalue(terms)
            # A larger p-value is always valid, so no refit is spent on these.
            return 1.0 if self.tests.needs_refit(terms) else self.tests.pvalue(terms)

        kept = {(term,): self._planned.pvalue([term]) for term in self._keep}
        return inherit(held, pvalue) | kept


def untested_terms(fit: Fit, covariance: Covariance) -> list[int]:
    """A sandwich takes the levels of a big factor for precise wherever they have few rows."""
    wide = [] if covariance.is_classical else wide_terms(fit.model.layout)
    return [term for term in wide if term in fit.terms]


def room_for_parameters(model: Model) -> float:
    """The largest rank at which tests still hold their level, and have some power."""
    n_rows = model.rows.n
    needs_no_spare = n_rows < 30 or model.max_rank(1) >= n_rows  # as in a table of counts
    room = model.max_rank(1 if needs_no_spare else min(n_rows // 4, 30))
    if model.kind.has_scale:
        return room
    events = float(model.rows.total(_events).min())
    if "weights" in model.rows.design.extras and not model.rows.design.times:
        # Sampling weights may be on any scale, and a row is never less than one unit.
        events *= max(n_rows / model.rows.total(total_weight), 1)
    return min(room, 1 + events / EVENTS_PER_PARAMETER)


def by_splitting(
    plan: Plan, rows: Rows, groups: list[Group], covariance: Covariance, wanted: Collection[int]
) -> Adjusted:
    """Select on one half and test on the other. Twice the median over the splits is a p-value
    (Meinshausen, Meier and Bühlmann 2009)."""
    screening, results = _screening(plan), []
    for shuffle in range(N_SPLITS // 2):
        pairs = rows.split(plan.folds.shuffled(rows, 2, shuffle))
        halves = [_bound(screening, half) for _, half in pairs]
        for first, second in (halves, halves[::-1]):
            fit = _fit_on_other_half(first, second.model, groups)
            full = None if fit is None else FullModel(fit, plan, covariance)
            results.append(full.adjusted(groups, wanted) if full and full.is_sound else {})
        if results.count({}) > N_SPLITS // 2:  # no median can be below 1
            return {}
    found = {terms for adjusted in results for terms in adjusted}
    by_split = {terms: sorted(each.get(terms, 1.0) for each in results) for terms in found}
    return {terms: min(2 * each[N_SPLITS // 2 - 1], 1.0) for terms, each in by_split.items()}


class _QuickScore(Score):
    def screen(self, fit: Fit, moves: Moves, df: Ints) -> Screen:
        """Where a fit is so near perfect that most scores are unknown, none is worth a refit."""
        screen = super().screen(fit, moves, df)
        unknown = np.flatnonzero(np.isnan(screen.tested.statistic) & (df > 0))
        if len(unknown) > max(len(df) / 2, _MOST_REFITS):
            screen.tested.put(unknown, Tested.of(0.0, df[unknown]))
        return screen


def _screening(plan: Plan) -> Plan:
    """A generous forward search. It need not be the user's, but it must miss little."""
    level = min(2 / plan.scope.size, 0.2)
    options = plan.options.but(
        direction="forward",
        full_path=False,
        max_terms=None,
        min_improvement=None,
        p_enter=level,
        p_remove=level,
    )
    kind, covariance = plan.kind, plan.kind.covariance(Covariance())
    is_scored = kind.can("score") and not kind.has_scale
    return replace(
        plan,
        options=options,
        criterion=PValue,
        constraints=[],
        covariance=covariance,
        tests=Tests(*[_QuickScore(covariance)] * 2)
        if is_scored
        else resolve_tests(None, kind, covariance),
        start=plan.scope.keep,
        max_moves=np.inf,
    )


def _bound(screening: Plan, half: Rows) -> Search:
    search = Search(screening, half)
    kept = search.model.n_parameters(screening.scope.keep)
    search.rank_cap = (kept + room_for_parameters(search.model)) / 2 + 1
    return search


def _fit_on_other_half(first: Search, second: Model, groups: list[Group]) -> Fit | None:
    """None if the halves cannot fit it, so that this split shows nothing."""
    try:
        terms = _with_rivals(walk(first, first.plan.start).fit.terms, groups, second)
    except CannotStart:
        return None
    if second.rank(terms) > second.max_rank(1):
        return None
    return fit if (fit := second.fit(terms)).converged else None


def _with_rivals(terms: Collection[int], groups: list[Group], model: Model) -> Terms:
    """With the rest of each term's group, while there is room: the search may have taken a twin."""
    home, room = {term: g for g in groups for term in g.terms}, room_for_parameters(model)
    chosen = set(terms)
    for term in terms:
        if term in home and model.n_parameters(wider := chosen.union(home[term].terms)) <= room:
            chosen = wider
    return tuple(sorted(chosen))


def _events(block: Block) -> Floats:
    """The counts of which the least limits what the rows can tell."""
    weights, design = block.weights_or_ones, block.design
    if design.times:
        return np.array([np.count_nonzero(block.y)])
    if design.response.classes is not None:  # those outside each class
        n_classes = len(design.response.classes.levels)
        return weights.sum() - np.bincount(block.y.astype(int), weights, n_classes)
    successes = weights @ block.y
    return np.array([successes, weights.sum() - successes][: 1 + design.response.is_share])
