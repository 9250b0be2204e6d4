"""`add1` and `drop1` for least squares: every move is scored from the current QR."""

from typing import TYPE_CHECKING, Any

import numpy as np

from stepwise.arrays import Floats, Ints, squares
from stepwise.data.layout import Layout
from stepwise.families.distributions import GAUSSIAN
from stepwise.models.moves import Candidates, Moves, Statistics
from stepwise.models.ols.columns import FLOOR
from stepwise.models.ols.outside import DOUBT, carried_error, parts_outside
from stepwise.models.ols.qr import NO_COLUMNS, QR
from stepwise.models.one_step import Neighbours
from stepwise.models.predictor import Scorer

if TYPE_CHECKING:
    from stepwise.models.ols.model import LeastSquaresFit


class LinearCandidates(Candidates):
    """`plain` marks the moves that change the span by just the one column of their term."""

    fit: "LeastSquaresFit"

    def __init__(self, fit: "LeastSquaresFit", moves: Moves) -> None:
        self.model = model = fit.model
        self.qr = fit.qr
        n_removals, n_moves = len(moves.removals), len(moves.removals) + len(moves.additions)
        self._rank, self._rss = rank, rss = np.empty(n_moves, int), np.empty(n_moves)
        if not model.layout.is_simple:  # a term without columns changes nothing
            rank[:], rss[:] = len(self.qr.columns), self.qr.rss
        self.plain = np.zeros(n_moves, bool)
        self.steps = np.zeros(n_moves)  # for plain moves, how far the fit goes along the column
        self._blocks: list[tuple[Any, ...]] = []  # the same for additions of several columns
        if n_removals:
            self._score_removals(moves.removals)
        if n_moves > n_removals:
            self._score_additions(moves.additions, n_removals)
        least = DOUBT * self.qr.rss
        if not (fit.perfect or n_moves == n_removals or rss.item(rss.argmin()) > least):
            for move in (~(rss > least)).nonzero()[0].tolist():
                stats = model.move(fit, int(moves.additions[move - n_removals])).stats
                rank[move], rss[move] = stats.rank, stats.deviance
        if fit.perfect:
            rss[~(rss > model.resolution(self.qr))] = fit.stats.deviance
        super().__init__(
            fit, moves, Statistics(moves.sizes(fit), rank, rss, model.minus2ll(rss), rss)
        )

    def after(self, move: int) -> "LeastSquaresFit":
        return self.model.move(self.fit, self.terms.item(move))

    def held_out(self, scorer: Scorer) -> Floats:
        return scorer.of_neighbours(self.neighbours(), GAUSSIAN)

    def neighbours(self) -> Neighbours:
        """The coefficients after each move."""
        model, qr, norms = self.model, self.qr, self.model.reduced.norms
        neighbours = Neighbours(qr.columns, len(self.terms))
        neighbours.shared[:] = self.fit.predictor.beta
        plain = np.flatnonzero(self.plain)
        columns, steps = model.layout.starts[self.terms[plain]], self.steps[plain]
        # A column's coordinates in the basis, through which it displaces the others.
        n_removed = np.searchsorted(plain, len(self.moves.removals))
        coordinates = np.empty((len(plain), len(qr.columns)))
        if n_removed:
            coordinates[:n_removed] = qr.inverse.T[model.positions(qr)[columns[:n_removed]]]
        if n_removed < len(plain):
            added, entering = columns[n_removed:], plain[n_removed:]
            coordinates[n_removed:] = model.reduced.store(added) @ qr.basis.T
            neighbours.single[entering] = added
            neighbours.single_beta[entering] = steps[n_removed:] / norms[added]
        neighbours.shared[plain] -= steps[:, None] * (coordinates @ qr.inverse) / norms[qr.columns]
        done = self.plain.copy()
        for moves, blocks, turn, along in self._blocks:
            beta = np.einsum("tij,tj->ti", turn, along)
            added = np.einsum("ti,tim->tm", beta, model.reduced.store(blocks))
            neighbours.shared[moves] -= added @ qr.basis.T @ qr.inverse / norms[qr.columns]
            pairs = zip(blocks, beta / norms[blocks], strict=True)
            neighbours.several.update(zip(moves.tolist(), pairs, strict=True))
            done[moves] = True
        for move in np.flatnonzero(~done).tolist():
            after = self.after(move).predictor
            neighbours.put(move, after.columns, after.beta)
        return neighbours

    def _score_removals(self, terms: Ints) -> None:
        model, qr = self.model, self.qr
        positions, variances = model.positions(qr), squares(qr.inverse.T)
        regular: Any = slice(len(terms))
        if len(qr.aliased):
            regular = self._score_tangled_removals(terms, positions, variances)
        for moves, columns in by_width(model.layout, terms[regular], regular):
            self._rank[moves] = len(qr.columns) - columns.shape[1]
            if columns.shape[1] == 1:
                at = positions[columns[:, 0]]
                beta = qr.beta[at]
                self.steps[moves] = steps = beta / variances[at]
                self._rss[moves], self.plain[moves] = qr.rss + steps * beta, True
            else:
                self._rss[moves] = qr.rss + squares(directions(qr, positions[columns]) @ qr.fitted)

    def _score_tangled_removals(self, terms: Ints, positions: Ints, variances: Floats) -> Ints:
        """Score the terms that have or hold up aliased columns. Returns the other moves."""
        qr, layout = self.qr, self.model.layout
        coordinates, coefficients = self.model.reduced.recipes(qr)
        owners, is_held = layout.owners[qr.aliased], squares(coefficients.T) > variances
        is_tangled = np.zeros(len(layout.terms) + 1, bool)  # the last stands for no term
        is_tangled[owners] = is_tangled[layout.owners[qr.columns[is_held]]] = True
        tangled = is_tangled[terms]
        # A lone column is aliased, or else one that is takes its place.
        self._rank[: len(terms)], self._rss[: len(terms)] = len(qr.columns), qr.rss
        for move in np.flatnonzero(tangled & (layout.widths[terms] > 1)).tolist():
            own = positions[layout.columns([terms[move]])]
            lost = directions(qr, own[own >= 0][None])[0]
            # Of the lost directions, keep those that no freed column brings back.
            freed = coordinates[owners != terms[move]] @ lost.T
            _, strengths, turned = np.linalg.svd(freed, full_matrices=len(freed) < len(lost))
            lost = turned[np.count_nonzero(strengths > 1) :] @ lost
            self._rank[move] = len(qr.columns) - len(lost)
            self._rss[move] = qr.rss + squares(lost @ qr.fitted)
        return np.flatnonzero(~tangled)

    def _score_additions(self, terms: Ints, first: int) -> None:
        reduced = self.model.reduced
        groups = by_width(self.model.layout, terms, slice(first, first + len(terms)))
        if not reduced.store.is_complete:  # build what is missing in one go
            wanted = np.concatenate([NO_COLUMNS, *(columns.ravel() for _, columns in groups)])
            reduced.require_room(len(wanted))
            reduced.store.slots(wanted)
        for moves, columns in groups:
            if columns.shape[1] == 1:
                self._add_columns(moves, columns[:, 0])
            else:
                self._add_blocks(moves, columns)

    def _add_columns(self, moves: Ints, columns: Ints) -> None:
        model, qr = self.model, self.qr
        distances, pulls, has_aliased = parts_outside(model.reduced, qr, columns, model.ahead)
        self.steps[moves] = steps = pulls / distances
        self._rank[moves] = len(qr.columns) + (distances < np.inf if has_aliased else 1)
        self._rss[moves], self.plain[moves] = qr.rss - steps * pulls, True

    def _add_blocks(self, moves: Ints, columns: Ints) -> None:
        qr, reduced = self.qr, self.model.reduced
        doubt: Any = DOUBT
        if reduced.is_rough:
            doubt += carried_error(reduced, qr) + squares(reduced.noise[columns])
        rest = reduced.store(columns.ravel())
        rest -= (rest @ qr.basis.T) @ qr.basis
        rest = rest.reshape(*columns.shape, -1)
        turn = np.linalg.eigh(rest @ rest.swapaxes(1, 2))[1]
        axes = turn.swapaxes(1, 2) @ rest
        lengths = squares(axes)
        clear = lengths > np.reshape(doubt, (-1, 1))
        pulls = axes @ qr.residual
        steps = pulls / np.where(clear, lengths, np.inf)
        gains, whole = (steps * pulls).sum(axis=1), clear.all(axis=1)
        self._blocks.append((moves[whole], columns[whole], turn[whole], steps[whole]))
        # NaN asks for a real fit where an axis is neither clearly new nor clearly aliased.
        gains[(~clear & (lengths > FLOOR**2)).any(axis=1)] = np.nan
        self._rank[moves], self._rss[moves] = len(qr.columns) + clear.sum(axis=1), qr.rss - gains


def by_width(layout: Layout, terms: Ints, moves: Any) -> list[tuple[Any, Ints]]:
    """For each width d: its t `moves` (an array or a slice), and their (t, d) columns."""
    starts = layout.starts[terms]
    if layout.is_simple:
        return [(moves, starts[:, None])]
    widths, moves = layout.widths[terms], np.r_[moves]
    groups = ((widths == width, width) for width in set(widths.tolist()) - {0})
    return [(moves[which], starts[which, None] + np.arange(width)) for which, width in groups]


def directions(qr: QR, positions: Ints) -> Floats:
    """(t, d, k): orthonormal coordinates of what each of t groups of d columns alone provides."""
    own = qr.inverse.T[positions]
    if positions.shape[1] <= 1:
        return own / np.sqrt(squares(own))[..., None]
    return np.linalg.qr(own.swapaxes(1, 2))[0].swapaxes(1, 2)
