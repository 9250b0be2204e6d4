"""The tree of subsets, searched by branch and bound on the criterion itself.

The model puts a node's free terms in order, and guesses that the first few belong. Child i
agrees with the guess on the terms before i, and differs on term i. So the guess and the children
share out the node's subsets, and the large subtrees are those that lose the dearest terms.
"""

from bisect import insort
from collections.abc import Callable

import numpy as np

from stepwise.arrays import Floats, Ints, Mask
from stepwise.models.base import Fit
from stepwise.models.moves import Figure, Statistics, Terms
from stepwise.models.subsets import NO_BOUND, Bounds, Nodes, Subsets
from stepwise.progress import Progress
from stepwise.selection.constraints import MaxTerms
from stepwise.selection.search import Search


class Tree:
    def __init__(self, search: Search, subsets: Subsets, n_ranked: int) -> None:
        self.search, self.model, self.scope = search, search.model, search.scope
        self.subsets, self.criterion, self.n_ranked = subsets, search.criterion, n_ranked
        scope, options = search.scope, search.options
        self.max_terms = scope.size if options.max_terms is None else options.max_terms
        self.constraints = [c for c in search.constraints if c.option != MaxTerms.option]
        self.needs_fits = bool(self.constraints) or not subsets.is_full_rank
        self.needs = np.eye(scope.size, dtype=np.float32)  # each term's closure
        for term in scope.margins:
            self.needs[term] = scope.mask(scope.closure([term]))
        self.ranking: list[tuple[float, int, Terms, float]] = []
        self.bar = float(np.finfo(float).max)  # the most that a model in the ranking may cost
        self.unconverged: set[int] = set()
        self.n_fitted = 0

    def cost(self, stats: Statistics) -> Figure:
        return self.criterion.sign * self.criterion.value(stats)

    def consider(self, fit: Fit) -> None:
        cost, terms = float(self.cost(fit.stats)), tuple(sorted(fit.terms))
        if self.ranking and not (cost <= self.bar and self._is_allowed(fit.stats)):
            return
        if any(c.offenders(fit) for c in self.constraints):
            return
        if not self.subsets.is_full_rank:
            removals = self.scope.moves(terms, removals=True, additions=False)
            if (self.model.ranks(fit, removals) == fit.stats.rank).any():
                return  # a smaller model gives the same fit
        self._rank(terms, cost)

    def climb(self, fit: Fit) -> None:
        """Good models' neighbours fill the ranking, so that pruning bites from the start."""
        self.consider(fit)
        seen = {tuple(sorted(fit.terms))}
        while True:
            table = self.model.candidates(fit, self.scope.moves(fit.terms, True, True))
            costs = np.where(self._is_allowed(table.stats), self.cost(table.stats), np.inf)
            for move in np.argsort(costs)[: self.n_ranked].tolist():
                if not costs[move] <= self.bar:
                    break
                terms = tuple(sorted(fit.terms_after(table.terms.item(move))))
                if not self.needs_fits:
                    self._rank(terms, costs.item(move))
                elif not self._is_ranked(terms):
                    neighbour = table.after(move)
                    if not table.failed[move]:
                        self.consider(neighbour)
            # Where nodes are cheap, the tree itself improves the ranking sooner.
            leaders = self.ranking[:1] if self.subsets.is_full_rank else self.ranking
            unseen = [entry[2] for entry in leaders if entry[2] not in seen]
            if not unseen:
                return
            seen.add(unseen[0])
            fit = self.model.fit(unseen[0])

    def explore(self, least_rank: int, limit: int, progress: Progress) -> bool:
        """Whether the whole tree was covered within the limit."""
        kept, zero, batch = self.scope.kept[None], np.zeros(1, int), self.subsets.batch
        root = Nodes(kept, ~kept, zero + least_rank, zero + NO_BOUND, zero, zero)
        stack: list[tuple[Callable[[Nodes], Bounds], Nodes]] = [(self.subsets.start, root)]
        while stack:
            examine, nodes = stack.pop()
            n_open = int(nodes.cost.searchsorted(self.bar, "right"))  # the cheapest come first
            if not n_open:
                continue
            if self.n_fitted >= limit:
                return False
            n_taken = min(n_open, batch, limit - self.n_fitted)
            if n_taken < n_open:
                stack.append((examine, nodes.take(slice(n_taken, n_open))))
            nodes = nodes.take(slice(n_taken))
            self.n_fitted += n_taken
            progress.tick(n_taken)
            bounds = examine(nodes)
            if (children := self._branch(nodes, bounds)) is not None:
                stack.append((bounds.examine, children))
        return True

    def _is_allowed(self, stats: Statistics) -> Figure:
        return (stats.size <= self.max_terms) & (stats.rank <= self.search.rank_cap)

    def _is_ranked(self, terms: Terms) -> bool:
        return any(terms == entry[2] for entry in self.ranking)

    def _rank(self, terms: Terms, cost: float) -> None:
        if self._is_ranked(terms):
            return
        rounding = self.criterion.rounding(cost)
        tie = next((entry[0] for entry in self.ranking if abs(entry[0] - cost) <= rounding), cost)
        insort(self.ranking, (tie, len(terms), terms, cost))
        del self.ranking[self.n_ranked :]
        if len(self.ranking) == self.n_ranked:
            self.bar = self.ranking[-1][0] + rounding

    def _least_cost(
        self, size: Ints, rank: Ints, deviance: Floats, minus2ll: Floats | float = NO_BOUND
    ) -> Floats:
        minus2ll = np.maximum(self.subsets.minus2ll(deviance), minus2ll)
        stats = Statistics(size, rank, deviance, minus2ll)
        return np.where(self._is_allowed(stats), self.cost(stats), np.inf)

    def _consider_guesses(self, nodes: Nodes, bounds: Bounds, guesses: Mask) -> None:
        if bounds.fits is not None:
            for fit, term in zip(bounds.fits, nodes.term.tolist(), strict=True):
                if fit is None:
                    self.unconverged.add(term)
                else:
                    self.consider(fit)
            return
        rank = nodes.least_rank + (bounds.df * (guesses & nodes.free)).sum(axis=1)
        deviance = bounds.base + (bounds.costs * (nodes.free > guesses)).sum(axis=1)
        is_open = self._least_cost(guesses.sum(axis=1), rank, deviance) <= self.bar
        if self.scope.margins:
            is_open &= ((guesses @ self.needs > 0) == guesses).all(axis=1)
        if not len(guesses := guesses[is_open]):
            return
        costs = self.cost(self.subsets.statistics(guesses))
        for at in costs.argsort().tolist():
            if not costs[at] <= self.bar:
                return
            terms = tuple(guesses[at].nonzero()[0].tolist())
            if self.needs_fits:
                self.consider(self.model.fit(terms))
            else:
                self._rank(terms, costs.item(at))

    def _branch(self, nodes: Nodes, bounds: Bounds) -> Nodes | None:
        """Rank the guesses, and return the children that may hold something better."""
        n_free, rows = nodes.free.sum(axis=1), np.arange(len(nodes.free))[:, None]
        order = np.where(nodes.free, -bounds.priority, np.inf).argsort(axis=1, kind="stable")
        places = np.empty_like(order)
        places[rows, order] = np.arange(order.shape[1])
        guesses = nodes.fixed | (places < bounds.n_guessed[:, None])
        self._consider_guesses(nodes, bounds, guesses)
        least = self._bound_children(nodes, bounds, order[:, : n_free.max()], n_free)
        parent, place = (least <= self.bar).nonzero()
        if not len(parent):
            return None
        cost, term, places = least[parent, place], order[parent, place], places[parent]
        free = nodes.free[parent] & (places > place[:, None])
        fixed = (guesses[parent] > free) ^ (places == place[:, None])
        if self.scope.margins:
            absent = ~(fixed | free) @ self.needs.T > 0
            fixed = fixed @ self.needs > 0
            free &= ~(fixed | absent)
            cost[(fixed & absent).any(axis=1)] = np.inf
        free[fixed.sum(axis=1) >= self.max_terms] = False
        gained = (bounds.df[parent] * (fixed & nodes.free[parent])).sum(axis=1)
        children = Nodes(fixed, free, nodes.least_rank[parent] + gained, cost, parent, term)
        return children.take(cost.argsort(kind="stable"))

    def _bound_children(self, nodes: Nodes, bounds: Bounds, order: Ints, n_free: Ints) -> Floats:
        """(nodes, places) the least cost in each subtree, over the numbers of terms that leave."""
        rows, place = np.arange(len(order))[:, None], np.arange(order.shape[1])
        is_free = place < n_free[:, None]
        costs, df = bounds.costs[rows, order] * is_free, bounds.df[rows, order] * is_free
        # If j terms leave: the least that it can cost, and the most rank that it can save.
        cheapest = _totals(np.sort(np.where(is_free, costs, np.inf), axis=1))
        saved = -_totals(np.sort(-df, axis=1))
        size = nodes.fixed.sum(axis=1) + n_free
        rank = nodes.least_rank + saved[:, -1]

        # Most numbers fail for the node as a whole, which spares trying them on each child.
        n_left = np.minimum(np.arange(len(place) + 1), n_free[:, None])
        deviance = bounds.base[:, None] + cheapest[rows, n_left]
        whole = self._least_cost(size[:, None] - n_left, rank[:, None] - saved, deviance)
        node, n_left = ((whole <= self.bar) & (cheapest < np.inf)).nonzero()
        least = np.full(order.shape, np.inf)
        if not len(node):
            return least
        most_saved = saved[node, n_left]
        if df.max(initial=0) > 1:
            # The cheapest terms are seldom the widest, so try each rank against its own cost.
            ranks = np.minimum(np.arange(most_saved.max() + 1), most_saved[:, None])
            by_rank = _cheapest_ranks(costs, df)[node[:, None], ranks]
            dearer = np.maximum(bounds.base[node, None] + by_rank, deviance[node, n_left, None])
            found = self._least_cost(
                (size[node] - n_left)[:, None], rank[node, None] - ranks, dearer
            )
            most_saved = np.where(found <= self.bar, ranks, -1).max(axis=1)
            node, n_left, most_saved = (
                each[most_saved >= 0] for each in (node, n_left, most_saved)
            )

        # A child within the guess lacks its own term. A later one lacks those in between.
        within = place < bounds.n_guessed[:, None]
        n_lacked = np.where(within, 1, place - bounds.n_guessed[:, None])
        lost = np.where(within, costs, _totals(costs * ~within)[:, :-1])
        df_lost = np.where(within, df, _totals(df * ~within)[:, :-1])
        df_later = saved[:, -1:] - df.cumsum(axis=1)
        further = n_left[:, None] - n_lacked[node]
        pair, place = ((further >= 0) & (further + place < n_free[node, None])).nonzero()
        further, node, n_left = further[pair, place], node[pair], n_left[pair]
        child, term = (node, place), (node, order[node, place])
        deviance = bounds.base[node] + lost[child] + cheapest[node, further]
        within = within[child]
        df_saved = df_lost[child] + np.minimum(saved[node, further], df_later[child])
        found = self._least_cost(
            size[node] - n_left,
            rank[node] - np.minimum(df_saved, most_saved[pair]),
            np.maximum(deviance, bounds.deviance[term] * within),
            np.where(within, bounds.minus2ll[term], NO_BOUND),
        )
        np.fmin.at(least.ravel(), node * order.shape[1] + place, found)
        return least


def _cheapest_ranks(costs: Floats, df: Ints) -> Floats:
    """The least cost of saving a rank of 0, 1, 2..., if part of a term could leave."""
    is_real = np.arange(df.sum(axis=1).max()) < df.sum(axis=1)[:, None]
    shares = np.full(is_real.shape, -NO_BOUND)
    shares[is_real] = np.repeat(costs / np.maximum(df, 1), df.ravel())
    return _totals(np.sort(shares, axis=1))


def _totals(values: np.ndarray) -> np.ndarray:
    """Each row's sums of its first 0, 1, 2... values."""
    totals = np.zeros((len(values), values.shape[1] + 1), values.dtype)
    values.cumsum(axis=1, out=totals[:, 1:])
    return totals
