"""The table of a search by p-values: some moves from one fit, each with its test."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from stepwise.arrays import Ints
from stepwise.inference.shortcuts import Screen
from stepwise.models.base import Fit
from stepwise.models.moves import Candidates, Moves, Statistics
from stepwise.models.tails import Tested

Between: TypeAlias = Callable[[Fit, Fit], Tested]  # of the smaller fit against the larger


class TestedCandidates(Candidates):
    """Where a move is not `exact`, its test may flatter it."""

    tested: Tested

    def settled(self) -> Tested:
        """Every test, exact."""
        while not self.exact.all():
            self.refine(np.flatnonzero(~self.exact))
        return self.tested


class RatioCandidates(TestedCandidates):
    """Likelihood-ratio tests, which follow the model's own table and its bounds."""

    def __init__(self, table: Candidates) -> None:
        self.fit, self.moves, self.terms, self._table = table.fit, table.moves, table.terms, table
        self.stats, self.exact, self.failed = table.stats, table.exact, table.failed
        self.tested = self._test(slice(None))
        self._as_tested = self.exact.copy(), np.copy(self.stats.minus2ll)

    def refine(self, contenders: Ints) -> None:
        self._table.refine(contenders)
        self._retest()

    def after(self, move: int) -> Fit:
        fit = self._table.after(move)
        if not self._as_tested[0][move]:  # fitting it may have made it exact
            self._retest()
        return fit

    def _retest(self) -> None:
        was_exact, before = self._as_tested
        changed = np.flatnonzero((self.exact > was_exact) | (self.stats.minus2ll > before))
        self.tested.put(changed, self._test(changed))
        self._as_tested = self.exact.copy(), np.copy(self.stats.minus2ll)

    def _test(self, which: Ints | slice) -> Tested:
        fit = self.fit
        pairs = ((fit.terms, fit.terms_after(term)) for term in self.terms[which].tolist())
        return fit.model.likelihood_ratio(fit.stats, self.stats[which], pairs)


class ScreenedCandidates(TestedCandidates):
    """Wald or score tests, of removals or of additions. Of the statistics, only ranks are known.

    A move is fitted if its screen has no figure, or once it contends. Where a fit may fail to
    converge, only a contender becomes `exact`.
    """

    def __init__(
        self,
        fit: Fit,
        moves: Moves,
        screen: Callable[[Fit, Moves, Ints], Screen],
        between: Between,
        remember: Callable[[Fit, int, Tested], None],
    ) -> None:
        model, self._between, self._remember = fit.model, between, remember
        ranks = model.ranks(fit, moves)
        super().__init__(fit, moves, Statistics(moves.sizes(fit), ranks, np.nan, np.nan))
        df = np.abs(ranks - fit.stats.rank)
        self.tested, is_exact = screen(fit, moves, df)
        self._fits: dict[int, Fit] = {}
        self.exact = (df == 0) | (ranks > max(model.max_rank(1), fit.stats.rank))  # nothing to test
        if np.count_nonzero(self.exact):
            self.tested.put(self.exact.nonzero()[0], Tested.of(0.0, 0))
        unknown = np.isnan(self.tested.statistic)
        self._is_tested = self.exact | (is_exact > unknown)
        self._fit((unknown > self.exact).nonzero()[0])
        if not model.may_fail:
            self.exact = self._is_tested

    def refine(self, contenders: Ints) -> None:
        move = contenders.item(0)
        self.exact[move], self.failed[move] = True, not self._fitted(move).converged

    def settled(self) -> Tested:
        self._fit(np.flatnonzero(~self._is_tested))
        return self.tested

    def after(self, move: int) -> Fit:
        fit = self._fitted(move)
        self._remember(self.fit, self.terms.item(move), self.tested.take(slice(move, move + 1)))
        return fit

    def _fitted(self, move: int) -> Fit:
        if move not in self._fits:
            self._fit(np.array([move]))
        return self._fits[move]

    def _fit(self, moves: Ints) -> None:
        if not len(moves):
            return
        fit, terms, is_removal = self.fit, self.terms[moves], bool(len(self.moves.removals))
        others = fit.model.move_each(fit, Moves(terms) if is_removal else Moves(additions=terms))
        for at, (move, other) in enumerate(zip(moves.tolist(), others, strict=True)):
            self._fits[move], self.failed[move] = other, not other.converged
            if not (self.failed[move] or self._is_tested[move]):
                pair = (other, fit) if is_removal else (fit, other)
                self.tested.put(moves[at : at + 1], self._between(*pair))
            self._is_tested[move] = True


class JoinedCandidates(TestedCandidates):
    """Removals and additions, each from a table of their own."""

    def __init__(self, removals: TestedCandidates, additions: TestedCandidates) -> None:
        self._parts, self._first = (removals, additions), len(removals.terms)
        fit, moves = removals.fit, Moves(removals.terms, additions.terms)
        ranks = np.append(removals.stats.rank, additions.stats.rank)
        super().__init__(fit, moves, Statistics(moves.sizes(fit), ranks, np.nan, np.nan))
        self._join()

    def refine(self, contenders: Ints) -> None:
        if contenders[0] < self._first:
            self._parts[0].refine(contenders[contenders < self._first])
        else:
            self._parts[1].refine(contenders[contenders >= self._first] - self._first)
        self._join()

    def settled(self) -> Tested:
        return Tested.join([part.settled() for part in self._parts])

    def after(self, move: int) -> Fit:
        is_addition = move >= self._first
        return self._parts[is_addition].after(move - self._first * is_addition)

    def _join(self) -> None:
        removals, additions = self._parts
        self.tested = Tested.join([removals.tested, additions.tested])
        self.exact = np.append(removals.exact, additions.exact)
        self.failed = np.append(removals.failed, additions.failed)
