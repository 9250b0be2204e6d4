"""The search loop. It sees no matrix and prints nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from stepwise.errors import StepwiseError
from stepwise.models.base import Fit
from stepwise.models.moves import Statistics, Terms, moved
from stepwise.selection.search import Search
from stepwise.selection.step import Step
from stepwise.selection.stopping import CYCLE, INTERRUPTED, explain_stop

Watcher: TypeAlias = Callable[[Step, int | None], None]  # each step, and the term that moves


class Visit(NamedTuple):
    term: int  # the one that moved, or -1 at the start
    terms: Terms
    stats: Statistics
    null_deviance: float
    forced_by: str = ""


@dataclass
class Path:
    search: Search
    visits: list[Visit]
    chosen: int  # the position in `visits` of the selected fit
    fit: Fit
    stop_reason: str
    unconverged: set[int] = field(default_factory=set)  # the terms of moves that failed
    has_impossible: bool = False  # see `Candidates`
    is_complete: bool = True  # false after Ctrl-C, or at the work limit
    ranking: list[tuple[Terms, float]] | None = None  # from an exhaustive search
    remarks: list[str] = field(default_factory=list)


def walk(search: Search, start: Terms, watch: Watcher | None = None) -> Path:
    """Make the winning move until there is none.

    With a watcher, this is the user's own search, and Ctrl-C ends it with the path so far.
    """
    fit, criterion = search.first_fit(start), search.criterion
    visits = [Visit(-1, fit.terms, fit.stats, fit.null_deviance)]
    seen, history = {frozenset(fit.terms)}, list[int]()
    admissible: list[int] = []
    unconverged: set[int] = set()
    has_impossible, may_skip = False, _may_skip_steps(search)
    try:
        while True:
            if may_skip and (clear := _clear_moves(search, fit, len(history))):
                reached = search.model.fit(clear[-1].terms, search.grows)
                # If the fit finds an alias among them, each move needs a step of its own.
                if may_skip := reached.stats.rank == clear[-1].stats.rank:
                    admissible += range(len(visits) - 1, len(visits) + len(clear) - 1)
                    fit, clear[-1] = reached, clear[-1]._replace(stats=reached.stats)
                    visits += clear
                    history += [visit.term for visit in clear]
            step = Step(search, fit, brief=not search.options.trace)
            winner, table = step.winner(history), step.table
            if is_spent := winner is not None and len(history) >= search.plan.max_moves:
                winner = None
            term = None if winner is None else table.terms.item(winner[0])
            if np.count_nonzero(table.failed):
                unconverged.update(table.terms[table.failed].tolist())
            has_impossible |= table.has_impossible
            if step.broken is None:
                admissible.append(len(visits) - 1)
            if watch:
                watch(step, term)
            if winner is None or term is None:
                reason = explain_stop(step, is_spent) if watch else ""  # nobody reads a fold's
                break
            if search.options.direction == "both":  # the only way to come back to a model
                ahead, has_revisited = frozenset(fit.terms_after(term)), len(seen) < len(visits)
                if ahead in seen and not criterion.may_revisit(term in fit.terms, has_revisited):
                    reason = CYCLE
                    break
                seen.add(ahead)
            fit = table.after(winner[0])
            visits.append(Visit(term, fit.terms, fit.stats, fit.null_deviance, winner[1]))
            history.append(term)
    except KeyboardInterrupt:
        if watch is None:
            raise
        reason = INTERRUPTED
    if watch and reason != INTERRUPTED and step.broken is not None:
        raise StepwiseError(step.broken.failure(step.offenders))
    chosen = len(visits) - 1
    if criterion.looks_back and admissible:
        chosen = admissible[
            criterion.choose(Statistics.stack([visits[at].stats for at in admissible]))
        ]
    if visits[chosen].terms != fit.terms:
        fit = search.model.fit(visits[chosen].terms)
    return Path(
        search, visits, chosen, fit, reason, unconverged, has_impossible, reason != INTERRUPTED
    )


def _may_skip_steps(search: Search) -> bool:
    """Whether no move can change which others are legal, and nobody is to see a step's table."""
    options = search.options
    is_free = not (search.constraints or search.scope.margins or options.trace)
    is_one_way = options.direction in ("forward", "backward")
    return is_free and is_one_way and search.criterion.compares_fits


def _clear_moves(search: Search, fit: Fit, n_made: int) -> list[Visit]:
    """The next moves, as far as the model can foresee them and each clearly wins."""
    adds, terms, stats = search.options.direction == "forward", fit.terms, fit.stats
    visits: list[Visit] = []
    for leader in search.model.leaders(fit, search.scope.moves(terms, not adds, adds)):
        is_spent = n_made + len(visits) >= search.plan.max_moves
        if is_spent or (adds and leader.stats.rank > search.rank_cap):
            break
        if not search.criterion.clearly_wins(stats, leader):
            break
        terms, stats = moved(terms, leader.term), leader.stats
        visits.append(Visit(leader.term, terms, stats, fit.null_deviance))
    return visits
