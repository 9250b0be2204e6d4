"""The mixed model on some rows, and its table of moves."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from stepwise.arrays import Floats, Ints
from stepwise.data.reduction import log_weights
from stepwise.data.rows import Rows
from stepwise.models.base import Model
from stepwise.models.kind import Kind
from stepwise.models.mixed.fit import MixedFit
from stepwise.models.mixed.optimiser import Optimiser
from stepwise.models.mixed.parameters import RandomTerm
from stepwise.models.mixed.sums import GroupSums
from stepwise.models.moves import Candidates, Moves, Statistics, Terms
from stepwise.models.ols.model import LeastSquares
from stepwise.models.ols.qr import refuse_too_large
from stepwise.models.predictor import Predictor
from stepwise.models.tails import Tested

_COPIES = 3  # of the columns, that the reduction to sums holds at once


class MixedModel(Model[MixedFit]):
    """Least squares settles the ranks, and gives each fit an orthonormal basis to work in."""

    counts_scale = True  # as lme4 does

    def __init__(self, kind: Kind, rows: Rows) -> None:
        super().__init__(kind, rows)
        self.block = block = rows.whole("A mixed model")
        refuse_too_large(self.layout, self.layout.size, _COPIES * rows.n)
        self.linear = LeastSquares(kind, rows)
        self.log_weights = log_weights(block)
        terms = [
            RandomTerm.standardise(
                grouping.spelling, block.group_codes(at), block.whiten(block.slopes(at))
            )
            for at, grouping in enumerate(rows.design.groupings)
        ]
        self.sums = GroupSums(terms, block.whitened())
        self.optimiser = Optimiser(self.sums)
        # Theta, by terms and whether by REML: a report asks again for the fits of the path.
        self.solved: dict[tuple[frozenset[int], bool], Floats] = {}
        self.extra_parameters = len(self.sums.parameters) + 1

    def fit(self, terms: Terms, grows: bool = True) -> MixedFit:
        return MixedFit(self, self.linear.fit(terms, grows))

    def move(self, fit: MixedFit, term: int) -> MixedFit:
        return MixedFit(self, self.linear.move(fit.linear, term), fit.starts)

    def candidates(self, fit: MixedFit, moves: Moves) -> "MixedCandidates":
        return MixedCandidates(fit, moves)

    def afresh(self, fit: MixedFit, terms: Terms) -> MixedFit:
        return MixedFit(self, self.linear.afresh(fit.linear, terms), fit.starts)

    def ranks(self, fit: MixedFit, moves: Moves) -> Ints:
        return self.linear.ranks(fit.linear, moves)

    def rank(self, terms: Terms) -> int:
        return self.linear.rank(terms)

    def likelihood_ratio(
        self, before: Statistics, after: Statistics, pairs: Iterable[tuple[Terms, Terms]]
    ) -> Tested:
        """χ² between maximum-likelihood fits, as lme4's `anova` gives."""
        df = np.atleast_1d(after.rank - before.rank)
        return Tested.of(np.sign(df) * (before.minus2ll - after.minus2ll), np.abs(df))

    @property
    def null(self) -> Predictor:
        return self.linear.null

    @property
    def null_deviance(self) -> float:
        return self.linear.null_deviance

    @property
    def advice(self) -> str:
        return "the response may not vary within the groups, once the terms are allowed for"

    @cached_property
    def crossing_clusters(self) -> str:
        """The random terms with a group that lies in more than one of the option `groups`."""
        clusters = pd.factorize(self.block.groups)[0]
        return " and ".join(t.label for t in self.sums.terms if not t.nests_in(clusters))

    def spreads(self, columns: Ints) -> Floats:
        return self.linear.spreads(columns)


class MixedCandidates(Candidates):
    """The bounds start out trivial, because a search by F tests never looks at them."""

    fit: MixedFit

    def __init__(self, fit: MixedFit, moves: Moves) -> None:
        self._linear = fit.model.linear.candidates(fit.linear, moves)
        self._fits: dict[int, MixedFit] = {}
        linear = self._linear.stats
        minus2ll = np.full(len(linear.rank), -np.inf)
        minus2ll[: len(moves.removals)] = fit.stats.minus2ll
        stats = Statistics(linear.size, linear.rank, linear.deviance.copy(), minus2ll)
        super().__init__(fit, moves, stats)
        self.exact = linear.rank == fit.stats.rank  # the same fit under another name
        stats.deviance[self.exact], minus2ll[self.exact] = fit.stats.deviance, fit.stats.minus2ll
        self._is_bounded = self.exact.copy()

    def refine(self, contenders: Ints) -> None:
        unbounded, stats = contenders[~self._is_bounded[contenders]].tolist(), self.stats
        if len(contenders) > 1 and unbounded:
            for move in unbounded:
                stats.minus2ll[move] = max(stats.minus2ll[move], self.after(move).least_minus2ll())
            self._is_bounded[unbounded] = True
            return
        for move in contenders[:1].tolist():
            fit = self.after(move)
            stats.deviance[move], stats.minus2ll[move] = fit.stats.deviance, fit.stats.minus2ll
            self.exact[move] = self._is_bounded[move] = True
            self.failed[move] = not fit.converged

    def after(self, move: int) -> MixedFit:
        if move not in self._fits:
            self._fits[move] = MixedFit(self.fit.model, self._linear.after(move), self.fit.starts)
        return self._fits[move]
