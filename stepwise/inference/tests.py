"""The likelihood-ratio, Wald and score tests of a term, and the `test` option."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from stepwise.arrays import Ints
from stepwise.errors import StepwiseError, choose
from stepwise.inference.shortcuts import Screen, shortcut_for
from stepwise.inference.tables import (
    JoinedCandidates,
    RatioCandidates,
    ScreenedCandidates,
    TestedCandidates,
)
from stepwise.models.base import Fit, Model
from stepwise.models.estimates import Covariance
from stepwise.models.kind import Capability, Kind
from stepwise.models.moves import Candidates, Moves, Statistics, Terms
from stepwise.models.tails import Tested

# The tests of the moves that a search made, so that its path needs no refits.
_MADE: WeakKeyDictionary[Model, dict[tuple["Test", Terms, int], Tested]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Test:
    covariance: Covariance

    name: ClassVar[Capability]
    adds_back: ClassVar[bool] = False  # whether it tests a removal by adding the term again

    def label(self, kind: Kind) -> str:
        """As in "by Wald tests"."""
        raise NotImplementedError

    def between(self, smaller: Fit, larger: Fit) -> Tested:
        raise NotImplementedError

    def screen(self, fit: Fit, moves: Moves, df: Ints) -> Screen:
        """Of removals, or of additions."""
        raise NotImplementedError

    def candidates(self, fit: Fit, moves: Moves) -> TestedCandidates:
        if len(moves.removals) and len(moves.additions):
            return _apart(self, self, fit, moves)
        return ScreenedCandidates(fit, moves, self.screen, self.between, self._remember)

    def along(self, model: Model, terms: Sequence[Terms], stats: Statistics, steps: Ints) -> Tested:
        """The tests of some moves of a path, given the terms and statistics of its fits."""
        tests, made, fit = [], _MADE.get(model, {}), None
        for before, after in ((terms[step], terms[step + 1]) for step in steps.tolist()):
            (term,) = set(before) ^ set(after)
            if (tested := made.get((self, before, term))) is None:
                fit = fit if fit is not None and fit.terms == before else model.fit(before)
                moved = model.move(fit, term)
                tested = self.between(*((moved, fit) if term in before else (fit, moved)))
                fit = moved
            tests.append(tested)
        return Tested.join(tests)

    def _remember(self, fit: Fit, term: int, tested: Tested) -> None:
        _MADE.setdefault(fit.model, {})[self, fit.terms, term] = tested


class LikelihoodRatio(Test):
    name = "lr"

    def label(self, kind: Kind) -> str:
        return kind.test_names.get(self.name, "F" if kind.has_scale else "likelihood-ratio")

    def between(self, smaller: Fit, larger: Fit) -> Tested:
        pair = smaller.terms, larger.terms
        return larger.model.likelihood_ratio(smaller.stats, larger.stats, [pair])

    def candidates(self, fit: Fit, moves: Moves) -> TestedCandidates:
        return RatioCandidates(fit.model.candidates(fit, moves))

    def along(self, model: Model, terms: Sequence[Terms], stats: Statistics, steps: Ints) -> Tested:
        pairs = ((terms[step], terms[step + 1]) for step in steps.tolist())
        return model.likelihood_ratio(stats[steps], stats[steps + 1], pairs)


class Wald(Test):
    name = "wald"

    def label(self, kind: Kind) -> str:
        is_own = self.covariance.is_classical
        return kind.test_names.get(self.name, "Wald") if is_own else f"{self.covariance.label} Wald"

    def between(self, smaller: Fit, larger: Fit) -> Tested:
        terms = set(larger.terms) - set(smaller.terms)
        estimates = shortcut_for(larger.model, self.covariance).estimates
        return estimates(with_last(larger, terms)).wald(terms)

    def screen(self, fit: Fit, moves: Moves, df: Ints) -> Screen:
        if not len(df):  # as where a backward search has removed every term
            return Screen.unknown(df)
        shortcut = shortcut_for(fit.model, self.covariance)
        screen = shortcut.removals if len(moves.removals) else shortcut.additions
        return screen(fit, moves.terms(), df)


class Score(Test):
    name, adds_back = "score", True

    def label(self, kind: Kind) -> str:
        return "score"

    def between(self, smaller: Fit, larger: Fit) -> Tested:
        added = np.array([term for term in larger.terms if term not in smaller.terms])
        if len(added) == 1:
            tested = smaller.model.score_test(smaller, added)
            if not np.isnan(tested.statistic[0]):
                return tested
        # For several terms, or where the information is too flat to give a score test.
        return LikelihoodRatio(self.covariance).between(smaller, larger)

    def screen(self, fit: Fit, moves: Moves, df: Ints) -> Screen:
        if not len(moves.additions):  # a removal's score is measured in the smaller fit
            return Screen.unknown(df)
        return Screen(fit.model.score_test(fit, moves.additions), True)


class Tests(NamedTuple):
    entry: Test
    removal: Test

    def candidates(self, fit: Fit, moves: Moves) -> TestedCandidates:
        """The table for a search by p-values."""
        if self.entry == self.removal or not len(moves.removals):
            return self.entry.candidates(fit, moves)
        if not len(moves.additions):
            return self.removal.candidates(fit, moves)
        return _apart(self.entry, self.removal, fit, moves)

    def of_moves(self, table: Candidates, which: Ints | None = None) -> Tested:
        """Of any table's moves. Those named in `which` are exact, if the table's own are."""
        if isinstance(table, TestedCandidates):
            return table.tested if which is None else table.tested.take(which)
        which = np.arange(len(table.terms)) if which is None else which
        if all(isinstance(test, LikelihoodRatio) for test in self):
            return RatioCandidates(table).tested.take(which)
        order = np.sort(which)
        moves = Moves(
            *np.split(table.terms[order], [order.searchsorted(len(table.moves.removals))])
        )
        return self.candidates(table.fit, moves).settled().take(order.searchsorted(which))

    def along(self, model: Model, terms: Sequence[Terms], stats: Statistics) -> Tested:
        """The test of each move of a path, given the terms and statistics of its fits."""
        grew = stats.size[1:] > stats.size[:-1]
        if self.entry == self.removal:
            return self.entry.along(model, terms, stats, np.arange(len(grew)))
        steps = np.flatnonzero(grew), np.flatnonzero(~grew)
        tests = [
            test.along(model, terms, stats, own) for test, own in zip(self, steps, strict=True)
        ]
        return Tested.join(tests).take(np.concatenate(steps).argsort())


def _apart(entry: Test, removal: Test, fit: Fit, moves: Moves) -> TestedCandidates:
    additions = entry.candidates(fit, Moves(additions=moves.additions))  # removals reuse their sums
    return JoinedCandidates(removal.candidates(fit, Moves(removals=moves.removals)), additions)


def with_last(fit: Fit, terms: Collection[int]) -> Fit:
    """The same fit, in which these terms have coefficients only for what they add to the rest."""
    model, n_others = fit.model, len(fit.terms) - len(terms)
    is_last = not any(term in terms for term in fit.terms[:n_others])
    if is_last or fit.stats.rank == model.n_parameters(fit.terms):
        return fit
    return model.with_last(fit, terms, len(fit.estimates.parameters_of(terms)))


TESTS: dict[str, type[Test]] = {"lr": LikelihoodRatio, "wald": Wald, "score": Score}


def resolve_tests(test: object, kind: Kind, covariance: Covariance) -> Tests:
    """The tests for entry and for removal, from the `test` option."""
    if test is None:
        default = TESTS[kind.default_test if covariance.is_classical else "wald"](covariance)
        return Tests(default, default)
    names = list(test) if isinstance(test, tuple | list) else [test, test]
    if len(names) != 2:
        raise StepwiseError(f"test is one name, or a pair (entry, removal), not {test!r}.")
    tests = Tests(*(TESTS[choose("test", name, TESTS)](covariance) for name in names))
    for each in tests:
        kind.require("coefficients", f"test={each.name!r}")
        kind.require(each.name, f"test={each.name!r}")
        if each.name != "wald" and not covariance.is_classical:
            raise StepwiseError(
                f"test={each.name!r} cannot apply with {covariance.label} standard errors, which "
                "make every test a Wald test. Leave out test=, or give cov='classical'."
            )
    return tests
