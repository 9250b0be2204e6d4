"""One step of a search: the legal moves from a fit, their costs, and the winner."""

from collections.abc import Collection, Sequence

import numpy as np

from stepwise.arrays import Floats, Ints, Mask
from stepwise.models.base import Fit
from stepwise.models.moves import Moves
from stepwise.selection.constraints import Constraint
from stepwise.selection.search import Search

ALIASED = "aliased: it adds nothing to the model"
TOO_WIDE = "too many parameters for the rows"
FAILED = "did not converge"


class Step:
    """With `everything`, it scores moves that the direction or the constraints rule out, too.
    If `brief`, it scores no others where an aliased term must go."""

    def __init__(
        self, search: Search, fit: Fit, everything: bool = False, brief: bool = False
    ) -> None:
        self.search, self.fit = search, fit
        options = search.options
        self.broken: Constraint | None = None  # the first that the fit does not meet
        self.offenders: Collection[int] = ()
        self.binding: Constraint | None = None  # the last that kept a move from being made
        self.closed_to_entry = ""  # why no addition is even scored
        for constraint in search.constraints:
            if self.broken is None and (offenders := constraint.offenders(fit)):
                self.broken, self.offenders = constraint, offenders
                self.closed_to_entry = f"the model breaks {constraint.option} already"
            if reason := constraint.closes(fit):
                self.closed_to_entry, self.binding = reason, constraint
        if fit.perfect and not (options.full_path or self.closed_to_entry):
            self.closed_to_entry = "the fit is perfect already"
        self.removes = options.direction != "forward" or self.broken is not None
        self.adds = options.direction != "backward"
        moves = search.scope.moves(
            fit.terms,
            everything or self.removes,
            everything or (self.adds and not self.closed_to_entry),
        )
        if brief and len(fit.aliased_terms):
            moves = _last_idle(fit, moves) or moves
        self.table = search.criterion.candidates(fit, moves)
        self.n_removals = len(moves.removals)
        self.df = self.table.stats.rank - fit.stats.rank

    @property
    def adding(self) -> Mask:
        return np.arange(len(self.df)) >= self.n_removals

    @property
    def aliased(self) -> Mask:
        return self.adding & (self.df == 0) & self.search.bars_aliased

    @property
    def too_wide(self) -> Mask:
        return self.adding & (self.table.stats.rank > self.search.rank_cap)

    def costs(self) -> Floats:
        return self.search.criterion.costs(self.table)

    def winner(self, history: Sequence[int] = ()) -> tuple[int, str] | None:
        """The move to make, if any, and the limit that forces it, if one does."""
        if not len(self.df):
            return None
        if self.n_removals and np.count_nonzero(self.df[: self.n_removals]) < self.n_removals:
            return int(np.flatnonzero(self.df[: self.n_removals] == 0)[-1]), "aliased"
        if self.broken is not None:
            move = self._best(self._offending(), np.inf)
            return None if move is None else (move, self.broken.option)
        for moves, bar in self.search.criterion.rounds(self.table, history):
            move = self._best(moves, np.inf if self.search.options.full_path else bar)
            if move is not None:
                return move, ""
        return None

    def wanted(self, barred: Mask) -> bool:
        """Whether one of these barred additions would have been made otherwise."""
        bar = self.search.criterion.entry_bar(self.table)
        return bool((barred & (self.search.options.full_path | (self.costs() < bar))).any())

    def leaders(self, most: int | None = None, among: Mask | None = None) -> Ints:
        """The best moves, best first, with exact statistics."""
        moves = np.arange(len(self.df)) if among is None else np.flatnonzero(among)
        while len(moves):
            order = moves[np.argsort(self.costs()[moves], kind="stable")][:most]
            if self.table.exact[order].all():
                return order
            self.table.refine(order[~self.table.exact[order]])
        return moves

    def barred(self, move: int) -> str:
        """Why this move cannot win, or else nothing."""
        table = self.table
        if table.failed[move]:
            return FAILED
        if table.has_impossible and table.stats.cv[move] == -np.inf:
            return "predicts an impossible mean for held-out rows"
        if move >= self.n_removals:
            if self.df[move] < self.search.bars_aliased:
                return ALIASED
            if table.stats.rank[move] > self.search.rank_cap:
                return TOO_WIDE
            if self.closed_to_entry:
                return self.closed_to_entry
        for constraint in self.search.constraints if self.broken is None else ():
            if reason := constraint.bars(table, move):
                self.binding = constraint
                return reason
        return ""

    def _best(self, pool: Mask | slice, bar: float) -> int | None:
        """The first of the pool's cheapest open moves, if it costs less than `bar`."""
        table, search = self.table, self.search
        is_open, rank = np.zeros(len(self.df), bool), table.stats.rank
        is_open[pool] = True
        if len(gained := self.df[self.n_removals :]) and (
            gained.item(gained.argmin()) < 1 or rank.item(rank.argmax()) > search.rank_cap
        ):
            unfit = (gained < search.bars_aliased) | (rank[self.n_removals :] > search.rank_cap)
            is_open[self.n_removals :] &= ~unfit
        while True:
            costs = self.costs()
            if np.count_nonzero(competes := is_open > table.failed) < len(costs):
                costs = np.where(competes, costs, np.inf)
            best = costs.item(costs.argmin())
            if best != best:  # NaN is no verdict on the move, and must not end the search
                table.failed |= np.isnan(costs)
                continue
            if not best < bar:
                return None
            tied = costs <= best + search.criterion.rounding(best)
            move = int(tied.argmax())
            if not table.exact[move]:  # the later ties could at best stay tied with it
                bounded = np.flatnonzero(~table.exact & ((costs < bar) | tied))
                ranks = np.where(tied, best, costs)[bounded]
                table.refine(bounded[np.argsort(ranks, kind="stable")])
                continue
            if not (search.constraints and self.barred(move)):
                return move
            is_open[move] = False

    def _offending(self) -> Mask:
        """Removals of an offender, or of an interaction that shields one."""
        closure, pool = self.search.scope.closure, np.zeros(len(self.df), bool)
        offenders = set(self.offenders)
        for move, term in enumerate(self.table.moves.removals.tolist()):
            pool[move] = not offenders.isdisjoint(closure([term]))
        return pool if pool.any() else ~self.adding  # a kept offender: its company must change


def _last_idle(fit: Fit, moves: Moves) -> Moves | None:
    """The last removal that leaves the rank as it is, if one of a wholly aliased term is legal."""
    if not len(aliased := np.intersect1d(fit.aliased_terms, moves.removals, assume_unique=True)):
        return None
    later = moves.removals[moves.removals > aliased[-1]]
    if len(later):
        aliased = np.append(aliased, later[fit.model.ranks(fit, Moves(later)) == fit.stats.rank])
    return Moves(aliased[-1:])
