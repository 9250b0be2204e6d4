"""Best subsets: the search from start to report. The tree itself is in `subsets`."""

import copy
from dataclasses import replace
from math import comb

import numpy as np

from stepwise.errors import StepwiseError
from stepwise.models.base import Fit
from stepwise.models.moves import Statistics, Terms
from stepwise.phrases import count
from stepwise.progress import Progress
from stepwise.selection.path import Path, Watcher, walk
from stepwise.selection.search import Search
from stepwise.selection.subsets import Tree

RANKED = 10


def best_subset(search: Search, watch: Watcher | None = None) -> Path:
    """As with `walk`, a watcher marks the user's own search, which Ctrl-C ends gracefully."""
    options, scope, model = search.options, search.scope, search.model
    if _n_subsets(search) > (options.max_models or model.max_models):
        _refuse_hopeless(search)
    forward = walk(search.variant(direction="forward"), scope.keep)
    subsets = model.subsets(scope.keep, _price(search, forward))
    tree = Tree(search, subsets, RANKED if watch else 1)
    # A constraint needs a whole fit of each model that it is asked about.
    affordable = min(subsets.max_models, 50_000) if tree.constraints else subsets.max_models
    limit = options.max_models or affordable
    kept = model.fit(scope.keep)
    tree.consider(kept)  # always legal, so there is always an answer
    ending = None
    try:
        tree.climb(forward.fit)
        with Progress(options.progress if watch else False, " models", limit) as progress:
            if not tree.explore(kept.stats.rank, limit, progress):
                ending = f"stopped at the work limit (max_models={limit:,})"
    except KeyboardInterrupt:
        if watch is None:
            raise
        ending = "interrupted by Ctrl-C"

    criterion = search.criterion
    ranking = [(terms, criterion.sign * cost) for _, _, terms, cost in tree.ranking]
    built = _build_up(search, forward, ranking[0][0])
    proof = f"proven best of all subsets by {criterion.label}, after {count(tree.n_fitted, 'fit')}"
    visits = built.visits
    return Path(
        built.search,
        visits,
        len(visits) - 1,
        built.fit if built.chosen == len(visits) - 1 else model.fit(visits[-1].terms),
        f"{ending}; the best model so far is unproven" if ending else proof,
        tree.unconverged | forward.unconverged,
        is_complete=ending is None,
        ranking=ranking,
        remarks=[_against_forward(search, forward.fit, *ranking[0])],
    )


def _build_up(search: Search, forward: Path, best: Terms) -> Path:
    """The path shows the winner being built up, best term first."""
    within = search.variant(direction="forward", full_path=True)
    within.scope = copy.copy(search.scope)
    within.scope.offered = search.scope.mask(best)
    within.bars_aliased = False  # the winner may hold one as the margin of an interaction
    n_added = len(best) - len(search.scope.keep)
    if set(forward.fit.terms) == set(best) and len(forward.visits) == 1 + n_added:
        return replace(forward, search=within)
    return walk(within, search.scope.keep)


def _price(search: Search, forward: Path) -> float:
    """The share of the deviance that a parameter must save. It guides the search, no more."""
    stats, n_rows = forward.fit.stats, search.rows.n
    # The fit as it stands, with one parameter more, and with one row's deviance more.
    more, worse = np.eye(3, dtype=int)[1:]
    size, rank = np.minimum(stats.size + more, search.scope.size), stats.rank + more
    near = Statistics(size, rank, stats.deviance * (1 + worse / n_rows), stats.minus2ll + worse)
    with np.errstate(all="ignore"):
        now, larger, poorer = search.criterion.value(near)
        price = (larger - now) / (poorer - now) / n_rows
        if len(forward.visits) > 1 and stats.size == search.options.max_terms:
            before = forward.visits[-2].stats  # a newcomer must outbid the last to enter
            saved = np.divide(before.deviance, stats.deviance) - 1
            price = np.fmax(price, saved / max(stats.rank - before.rank, 1))
    return float(np.fmin(np.fmax(price, 0.01 / n_rows), 1e4))


def _n_subsets(search: Search) -> int:
    """Exact up to far more than any work limit."""
    scope, max_terms = search.scope, search.options.max_terms
    n_free = scope.size - len(scope.keep)
    room = n_free if max_terms is None else max_terms - len(scope.keep)
    return sum(comb(n_free, size) for size in range(min(room, n_free, 20) + 1))


def _refuse_hopeless(search: Search) -> None:
    rows, n_free = search.rows, search.scope.size - len(search.scope.keep)
    most = search.model.max_subset_terms
    if n_free > most or rows.design.layout.size > rows.n:
        cause = f"the limit is {most}" if n_free > most else f"there are only {rows.n:,} rows"
        raise StepwiseError(
            f"An exhaustive search of {n_free:,} terms is hopeless: {cause}. Use "
            "direction='both' or lasso(), offer fewer terms, or set a small max_terms."
        )


def _against_forward(search: Search, forward: Fit, best: tuple[int, ...], value: float) -> str:
    if set(forward.terms) == set(best):
        return "Forward selection finds this model too."
    behind = abs(search.criterion.value(forward.stats) - value)
    if behind <= search.criterion.rounding(search.criterion.sign * value):
        return "Forward selection finds another model that is just as good."
    return (
        f"Forward selection misses this model: it stops at {count(len(forward.terms), 'term')}, "
        f"{behind:.3g} worse in {search.criterion.label}."
    )
