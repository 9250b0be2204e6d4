"""Models that are fitted by iteration. Least squares settles the ranks, and bounds spare refits."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from stepwise.arrays import Floats, Ints, squares
from stepwise.data.new_rows import Aliases
from stepwise.data.rows import Rows
from stepwise.models.base import Fit, Model
from stepwise.models.kind import Kind
from stepwise.models.moves import Candidates, Moves, Statistics, Terms
from stepwise.models.newton import Optimum
from stepwise.models.ols.model import LeastSquares, LeastSquaresFit
from stepwise.models.ols.qr import refuse_too_large
from stepwise.models.one_step import OneStep, Probe
from stepwise.models.predictor import align
from stepwise.models.tails import Tested

PERFECT = 1e-6  # a deviance that convergence cannot tell from zero


class IterativeFit(Fit):
    model: "IterativeModel"
    # (2, terms): the deviance and -2 log-likelihood that removing each term gave, or at least
    # gave, in a larger model. Removing it from this one can do no better.
    floors: Floats | None = None

    def __init__(
        self, model: Model, linear: LeastSquaresFit, stats: Statistics, optimum: Optimum
    ) -> None:
        super().__init__(model, linear.terms, stats)
        self.linear, self.optimum, self.converged = linear, optimum, optimum.converged

    def aliases(self) -> Aliases | None:
        return self.linear.aliases()

    @property
    def aliased_terms(self) -> Ints:
        return self.linear.aliased_terms

    def renamed(self, linear: LeastSquaresFit) -> "IterativeFit":
        """The same fit, for terms that have the same columns."""
        twin = copy.copy(self)
        for name in vars(self):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(twin, name)
        twin.linear, twin.terms = linear, linear.terms
        twin.stats = replace(self.stats, size=len(linear.terms))
        return twin

    @property
    def inflation(self) -> Floats:
        """The variance inflation factor of each column that is not aliased."""
        return squares(self.linear.qr.inverse.T)

    @property
    def dispersion(self) -> float:
        return 1.0


class Job(NamedTuple):
    """A move to fit."""

    linear: LeastSquaresFit  # its terms, and the columns of theirs that are not aliased
    step: tuple[Ints, Floats] | None  # the one-step change, by parameter, if there is one
    is_addition: bool

    def change(self, parameters: Ints) -> Floats:
        assert self.step is not None
        return align(self.step[1], self.step[0], parameters)


F = TypeVar("F", bound=IterativeFit)


class IterativeModel(Model[F]):
    is_convex = False  # whether a fit reaches the same optimum from any start

    def __init__(self, kind: Kind, rows: Rows, lazy: bool = False) -> None:
        super().__init__(kind, rows)
        self.linear = self.least_squares(lazy)
        if rows.in_memory and not lazy:  # it keeps its columns, to pass over them many times
            dense = self.linear.reduced.layout
            refuse_too_large(dense, dense.size, rows.n)

    def least_squares(self, lazy: bool) -> LeastSquares:
        """What settles the ranks. Its columns need not be the rows' own, as within strata."""
        return LeastSquares(self.kind, self.rows, lazy)

    def refit(self, parent: F, jobs: list[Job]) -> list[F]:
        """Fit some neighbours of `parent`, starting from it."""
        raise NotImplementedError

    def one_step(self, fit: F, moves: Moves, df: Ints) -> OneStep:
        raise NotImplementedError

    def least_change(self, fit: F, one_step: OneStep) -> Floats:
        """(moves,) a lower bound on each change in deviance. NaN, the default, asks for a refit."""
        return np.full(len(one_step.statistics), np.nan)

    def probe(self, parent: F, job: Job) -> Probe | None:
        """A second Newton step, from the end of the job's own, for a move that has no bound."""
        return None

    def rank_from(self, linear_rank: Ints) -> Ints:
        """The number of parameters, from that of the columns that are not aliased."""
        return linear_rank

    def can_step(self, fit: F) -> bool:
        """Whether the columns are well enough conditioned for `one_step`."""
        return True

    def candidates(self, fit: F, moves: Moves) -> "Bounded":
        return Bounded(fit, moves)

    def move(self, fit: F, term: int) -> F:
        job = Job(self.linear.move(fit.linear, term), None, term not in fit.terms)
        return self.refit(fit, [job])[0]

    def ranks(self, fit: F, moves: Moves) -> Ints:
        return self.rank_from(self.linear.ranks(fit.linear, moves))

    def rank(self, terms: Terms) -> int:
        return int(self.rank_from(np.array(self.linear.rank(terms))))

    def afresh(self, fit: F, terms: Terms) -> F:
        cold = self.fit(terms)
        return cold if cold.converged else fit

    def score_test(self, fit: F, additions: Ints) -> Tested:
        moves = Moves(additions=additions)
        df = self.ranks(fit, moves) - fit.stats.rank
        return Tested.of(self.one_step(fit, moves, df).statistics / fit.dispersion, df)

    def spreads(self, columns: Ints) -> Floats:
        return self.linear.spreads(columns)


class Bounded(Candidates):
    """Moves that have a bound wait for `refine`. The others are probed, or else fitted, at once."""

    fit: IterativeFit

    def __init__(self, fit: IterativeFit, moves: Moves) -> None:
        model, n_removals = fit.model, len(moves.removals)
        self._linear = model.linear.candidates(fit.linear, moves)
        self._fits: dict[int, IterativeFit] = {}
        rank = model.rank_from(self._linear.stats.rank)
        self._df = rank - fit.stats.rank
        self._one_step: OneStep | None = None
        self._jobs: dict[int, Job] = {}
        deviance, self._to_probe = np.full(len(rank), np.nan), np.zeros(len(rank), bool)
        if np.count_nonzero(self._df) and model.can_step(fit):
            self._one_step = ahead = model.one_step(fit, moves, self._df)
            self._has_step = ahead.has_step if model.is_convex else np.isfinite(ahead.statistics)
            deviance = fit.stats.deviance + model.least_change(fit, ahead)
            deviance[deviance < PERFECT] = 0
            # Out of memory, refits share their passes, and a probe would only add some.
            self._to_probe = np.isnan(deviance) & self._has_step & model.rows.in_memory
        if model.kind.has_scale:  # an F test needs the larger model's own dispersion
            deviance[n_removals:], self._to_probe[n_removals:] = np.nan, False
        elif model.rows.in_memory and model.is_convex:
            # None can beat a perfect fit: that rules out huge terms, and all after a perfect one.
            deviance[n_removals:] = np.nan_to_num(deviance[n_removals:])
        minus2ll = deviance + (fit.stats.minus2ll - fit.stats.deviance)
        if fit.floors is not None:
            for bounds, floors in zip((deviance, minus2ll), fit.floors, strict=True):
                bounds[:n_removals] = np.fmax(bounds[:n_removals], floors[moves.removals])
        stats = Statistics(moves.sizes(fit), rank, deviance, minus2ll, np.full(len(rank), np.nan))
        super().__init__(fit, moves, stats)
        self.exact[:] = False
        for move in np.flatnonzero(self._df == 0).tolist():  # the same fit under another name
            self._record(move, fit)
        for move in np.flatnonzero(np.isnan(deviance) & self._to_probe).tolist():
            self._probe(move)
        self._refit(np.flatnonzero(np.isnan(deviance) & ~self.exact))

    def refine(self, contenders: Ints) -> None:
        """A probe that tightens the first one's bound counts as progress, once."""
        if len(contenders) and self._to_probe[contenders[0]] and self._probe(contenders.item(0)):
            return
        # In memory a refit is cheap to start, and the first one usually rules out the rest.
        self._refit(contenders[:1] if self.fit.model.rows.in_memory else contenders)

    def after(self, move: int) -> IterativeFit:
        if move not in self._fits:
            if (linear := self._job(move).linear).qr.columns is self.fit.linear.qr.columns:
                self._fits[move] = self.fit.renamed(linear)
            else:
                self._refit(np.array([move]))
        fit, n_removals = self._fits[move], len(self.moves.removals)
        if move < n_removals:
            blank = np.full((2, len(fit.model.layout.terms)), np.nan)
            fit.floors = blank if self.fit.floors is None else self.fit.floors.copy()
            known = np.flatnonzero(~self.failed[:n_removals])
            found = np.array([self.stats.deviance[known], self.stats.minus2ll[known]])
            fit.floors[:, self.terms[known]] = found - 1e-8 * np.abs(found)  # convergence error
        return fit

    def fits(self) -> list[IterativeFit]:
        """One for each move, all in as few passes as can be."""
        self._refit(np.flatnonzero(~self.exact))
        return [self._fits.get(move, self.fit) for move in range(len(self.terms))]

    def _probe(self, move: int) -> bool:
        """Whether a second step gave the move a bound. Its refit then carries on from there."""
        self._to_probe[move], job, stats = False, self._job(move), self.stats
        with np.errstate(all="ignore"):
            probe = self.fit.model.probe(self.fit, job)
            if probe is None or not np.isfinite(least := probe.least_deviance):
                return False
        self._jobs[move], least = job._replace(step=probe.step), least * (least >= PERFECT)
        constant = self.fit.stats.minus2ll - self.fit.stats.deviance
        stats.deviance[move] = np.fmax(stats.deviance[move], least)
        stats.minus2ll[move] = np.fmax(stats.minus2ll[move], least + constant)
        return True

    def _refit(self, moves: Ints) -> None:
        if len(moves):
            fits = self.fit.model.refit(self.fit, [self._job(move) for move in moves.tolist()])
            for move, fit in zip(moves.tolist(), fits, strict=True):
                self._fits[move] = fit
                self._record(move, fit)

    def _record(self, move: int, fit: Fit) -> None:
        for name in ("deviance", "minus2ll", "pearson"):
            getattr(self.stats, name)[move] = getattr(fit.stats, name)
        self.exact[move], self.failed[move], self._to_probe[move] = True, not fit.converged, False

    def _job(self, move: int) -> Job:
        if move not in self._jobs:
            ahead, step = self._one_step, None
            if ahead is not None and self._df[move] and self._has_step[move]:
                step = ahead.steps.get(move)
            self._jobs[move] = Job(self._linear.after(move), step, move >= len(self.moves.removals))
        return self._jobs[move]
