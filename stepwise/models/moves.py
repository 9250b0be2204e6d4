"""Moves from one fit, and the table of their statistics: R's `add1` and `drop1`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from stepwise.arrays import Floats, Ints
from stepwise.models.predictor import Scorer

if TYPE_CHECKING:
    from stepwise.models.base import Fit

Terms: TypeAlias = tuple[int, ...]  # in order of entry
Figure: TypeAlias = Any  # a number for one fit, or a (moves,) array for many

NO_TERMS = np.zeros(0, int)


@dataclass(slots=True)
class Statistics:
    """What criteria compare."""

    size: Figure  # terms
    rank: Figure  # estimated coefficients
    deviance: Figure
    minus2ll: Figure  # -2 log-likelihood
    pearson: Figure = np.nan  # only where a scale is estimated
    cv: Figure = np.nan
    cv_se: Figure = np.nan

    @classmethod
    def stack(cls, many: list["Statistics"]) -> "Statistics":
        return cls(*(np.array([getattr(one, name) for one in many]) for name in cls.__slots__))

    def __getitem__(self, which: Ints | slice | list[int]) -> "Statistics":
        values = (getattr(self, name) for name in self.__slots__)
        return Statistics(*(value[which] if np.ndim(value) else value for value in values))


class Moves(NamedTuple):
    """Terms to remove and terms to add. Arrays over moves hold the removals first."""

    removals: Ints = NO_TERMS
    additions: Ints = NO_TERMS

    @classmethod
    def one(cls, fit: "Fit", term: int) -> "Moves":
        terms = np.array([term])
        return cls(removals=terms) if term in fit.terms else cls(additions=terms)

    def terms(self) -> Ints:
        if len(self.removals) and len(self.additions):
            return np.concatenate(self)
        return self.removals if len(self.removals) else self.additions

    def sizes(self, fit: "Fit") -> Ints:
        sizes, first = np.empty(len(self.removals) + len(self.additions), int), len(self.removals)
        sizes[:first], sizes[first:] = len(fit.terms) - 1, len(fit.terms) + 1
        return sizes


class Leader(NamedTuple):
    """The move of least deviance, among moves that change the rank alike."""

    term: int
    stats: Statistics
    runner_up: Statistics


class Candidates:
    """The table of `add1` and `drop1`: the statistics after each of some moves from one fit.

    Where `exact` is false, a figure is a bound that can only flatter the move, until `refine`
    makes it exact. Ranks are always exact. `failed` marks fits that did not converge.
    """

    has_impossible = False  # whether a move predicts held-out means outside the family's range

    def __init__(self, fit: "Fit", moves: Moves, stats: Statistics) -> None:
        self.fit, self.moves, self.stats = fit, moves, stats
        self.terms = moves.terms()
        self.failed = np.zeros(len(self.terms), bool)
        self.exact = ~self.failed

    def refine(self, contenders: Ints) -> None:
        """Make at least the first of these moves exact, or else tighten its bound."""

    def after(self, move: int) -> "Fit":
        return self.fit.model.move(self.fit, self.terms.item(move))

    def held_out(self, scorer: Scorer) -> Floats:
        """(moves,) each move's score on a test fold."""
        return np.array([scorer(self.after(move).predictor) for move in range(len(self.terms))])


class Refitted(Candidates):
    def __init__(self, fit: "Fit", moves: Moves) -> None:
        self._fits = fits = [fit.model.move(fit, term) for term in moves.terms().tolist()]
        super().__init__(fit, moves, Statistics.stack([each.stats for each in fits]))
        self.failed = np.array([not each.converged for each in fits], bool)

    def after(self, move: int) -> "Fit":
        return self._fits[move]


def moved(terms: Terms, term: int) -> Terms:
    """With the term added, or else removed."""
    if term not in terms:
        return (*terms, term)
    at = terms.index(term)
    return terms[:at] + terms[at + 1 :]
