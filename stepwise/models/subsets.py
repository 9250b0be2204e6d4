"""What a best-subset search asks of a model: bounds on the fit of whole families of subsets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stepwise.arrays import Floats, Ints, Mask
from stepwise.models.base import Fit, Model
from stepwise.models.moves import Candidates, Moves, Statistics, Terms

NO_BOUND = -1e300  # finite, so that an infinite penalty still gives an infinite cost


class Nodes(NamedTuple):
    """Each stands for the subsets that hold its `fixed` terms and any of its `free` ones."""

    fixed: Mask  # (nodes, terms)
    free: Mask
    least_rank: Ints  # (nodes,) of the fixed terms
    cost: Floats  # no subset costs less
    parent: Ints  # its place among the nodes that it came from
    term: Ints  # on which it differs from its parent's guess

    def take(self, which: Ints | Mask | slice) -> "Nodes":
        return Nodes._make(field[which] for field in self)


@dataclass
class Bounds:
    """For some nodes. A subset's deviance is at least `base` plus the `costs` of the free terms
    that it lacks. Arrays are (nodes, terms), and only the entries of free terms count.
    """

    base: Floats  # (nodes,)
    costs: Floats
    df: Ints  # the least rank that a term adds
    deviance: Floats  # the least of any subset without the term
    minus2ll: Floats
    priority: Floats  # the search settles the highest first
    n_guessed: Ints  # (nodes,) how many free terms, by priority, make a good guess at the best
    examine: Callable[[Nodes], "Bounds"]  # the same for children of these nodes
    fits: list[Fit | None] | None = None  # of the guesses, if known. None did not converge.


class Subsets:
    """By refits: the guess is a node's largest model, since removing terms never helps."""

    batch = 4  # nodes to examine at once
    is_full_rank = False  # whether it is known that no term of any subset is redundant

    def __init__(self, model: Model, keep: Terms) -> None:
        self.model, self.keep, self.max_models = model, keep, model.max_models

    def start(self, root: Nodes) -> Bounds:
        full = self.model.fit(tuple(range(root.free.shape[1])), grows=False)
        return self._bound(root, [full], [True])

    def statistics(self, subsets: Mask) -> Statistics:
        """Exact, for guesses that came without their fits."""
        raise NotImplementedError

    def minus2ll(self, deviance: Floats) -> Floats:
        """The least that goes with this deviance."""
        return np.full(deviance.shape, NO_BOUND)

    def overlap(self, table: Candidates) -> float:
        """Removals cost together at least the sum of their costs, over this."""
        return np.inf

    def _examine(self, tables: dict[int, Candidates], nodes: Nodes) -> Bounds:
        fits, converged = [], []
        for inside, parent, term in zip(
            nodes.fixed | nodes.free, nodes.parent, nodes.term, strict=True
        ):
            table = tables[parent]
            if np.count_nonzero(inside) == len(table.fit.terms) - 1:
                move = int(table.terms.searchsorted(term))
                fits.append(table.after(move))
                converged.append(not table.failed[move])
            else:  # others left with the term
                fits.append(self.model.fit(tuple(inside.nonzero()[0].tolist()), grows=False))
                converged.append(fits[-1].converged)
        return self._bound(nodes, fits, converged)

    def _bound(self, nodes: Nodes, fits: list[Fit], converged: list[bool]) -> Bounds:
        costs, deviance, minus2ll, priority = np.zeros((4, *nodes.free.shape))
        base, df, tables = np.zeros(len(fits)), np.zeros(nodes.free.shape, int), {}
        for at, fit in enumerate(fits):
            if not len(free := nodes.free[at].nonzero()[0]):
                continue
            tables[at] = table = self.model.candidates(fit, Moves(free))
            stats = table.stats
            df[at, free], deviance[at, free] = fit.stats.rank - stats.rank, stats.deviance
            priority[at, free] = stats.minus2ll
            # A fit that failed bounds nothing, but its parent's does.
            minus2ll[at, free] = np.where(table.failed, fit.stats.minus2ll, stats.minus2ll)
            if (overlap := self.overlap(table)) < np.inf:
                base[at] = fit.stats.deviance
                costs[at, free] = (stats.deviance - base[at]) / overlap
        return Bounds(
            base,
            costs,
            df,
            deviance,
            minus2ll,
            priority,
            nodes.free.sum(axis=1),
            lambda children: self._examine(tables, children),
            [fit if is_good else None for fit, is_good in zip(fits, converged, strict=True)],
        )
