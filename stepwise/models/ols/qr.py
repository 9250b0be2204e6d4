"""A QR factorisation that gains and loses columns by orthogonal updates."""

import math
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from stepwise.arrays import Floats, Ints, squares
from stepwise.data.blocks import Block
from stepwise.data.layout import Layout
from stepwise.data.reduction import invert_lower, reduce_rows
from stepwise.data.rows import Rows
from stepwise.errors import StepwiseError
from stepwise.models.ols.columns import FLOOR, UnitColumns

ILL_CONDITIONED = 1e7  # a VIF past which the inverse carries errors that can come to matter
MAX_CELLS = 250_000_000  # of the matrix that a search works on: 2 GB
NO_COLUMNS = np.zeros(0, int)


class Outside(NamedTuple):
    """Of each stored column, the part outside a span. See `outside.py`."""

    distances: Floats  # its squared length
    pulls: Floats  # its product with the residual
    limits: Floats  # a small distance is trusted while distance * rss stays above this


# Directions (d, m), the target's coordinates along them (d,), and whether they came or went.
Turn: TypeAlias = tuple[Floats, Floats, bool]


@dataclass(slots=True)
class QR:
    """k independent columns in a space of m dimensions, with the target's fit on them."""

    columns: Ints  # (k,)
    aliased: Ints  # the model's other columns
    inverse: Floats  # (k, k) with basis = inverse @ columns
    fitted: Floats  # (k,) the target's coordinates in the basis
    rss: float
    basis: Floats  # (k, m) Q, or (k, 0) once the model will only shrink
    residual: Floats  # (m,) or (0,)
    outside: Outside | None = None
    turn: Turn | None = None  # if so, `outside` is still that of the span before it
    # (2, aliased, k) in units of their errors: their coordinates, and their coefficients
    recipes: Floats | None = None

    @property
    def beta(self) -> Floats:
        return self.fitted.dot(self.inverse)

    def bare(self) -> "QR":
        """Without the basis, which only additions and aliased columns need."""
        if len(self.aliased):
            return self
        basis, residual = self.basis[:, :0], self.residual[:0]
        return QR(self.columns, self.aliased, self.inverse, self.fitted, self.rss, basis, residual)

    def inherit(self, parent: "QR", turn: Turn) -> "QR":
        if parent.outside is not None and parent.turn is None:
            self.outside, self.turn = parent.outside, turn
        return self


class ReducedDesign:
    """The design's columns, at unit length, and the target.

    They stand in the rows' small reduced form, or, if `lazy`, in the rows themselves, where a
    column is not built until it is asked for. Inner products are the same either way.
    """

    def __init__(
        self,
        layout: Layout,
        leading: Floats,
        target: Floats,
        block: Block | None = None,
        lengths: Floats | None = None,
    ) -> None:
        """The arguments but `target` are those of `UnitColumns`."""
        self.layout, self.target, self.is_lazy = layout, target, block is not None
        self.store = store = UnitColumns(layout, leading, block, lengths)
        self.ones, self.weight = store.ones, store.weight
        self.norms, self.noise = store.norms, store.noise

    @classmethod
    def of(cls, rows: Rows, lazy: bool) -> "ReducedDesign":
        layout = rows.design.layout
        if not lazy:
            refuse_too_large(layout, layout.size, min(layout.size, rows.n))
            factor = reduce_rows(rows)
            return cls(layout, np.array(factor[:-1], order="C"), factor[-1])
        block = rows.whole("A lazy search")
        ones = np.sqrt(block.weights_or_ones)
        return cls(layout, ones[None].copy(), block.target() * ones, block)

    @property
    def is_rough(self) -> bool:
        return self.store.is_rough

    def require_room(self, n_columns: int) -> None:
        if self.is_lazy:
            refuse_too_large(self.layout, n_columns, len(self.target))

    def unscaled(self, columns: Ints) -> Floats:
        return self.store(columns) * self.norms[columns, None]

    def spreads(self, columns: Ints) -> Floats:
        """The columns' weighted standard deviations, in their own units."""
        data = self.unscaled(columns)
        centred = data - np.multiply.outer(data @ self.ones / self.weight, self.ones)
        return np.sqrt(squares(centred) / self.weight)

    def empty(self) -> QR:
        basis, rss = np.zeros((0, len(self.target))), float(self.target @ self.target)
        return QR(NO_COLUMNS, NO_COLUMNS, np.zeros((0, 0)), np.zeros(0), rss, basis, self.target)

    def residualise(self, qr: QR, columns: Ints) -> tuple[Floats, Floats]:
        """The columns' parts outside the span, (c, m), and their coordinates in it, (c, k)."""
        rest, basis = self.store(columns), qr.basis
        coordinates = rest.dot(basis.T)
        rest -= coordinates.dot(basis)
        again = rest.dot(basis.T)  # once leaves rounding error that is not orthogonal
        rest -= again.dot(basis)
        return rest, coordinates + again

    def blur(self, qr: QR, columns: Ints, coordinates: Floats) -> Floats:
        """The distance from the span that errors in the data could explain."""
        carried = coordinates @ qr.inverse * self.noise[qr.columns]
        return np.maximum(np.sqrt(squares(carried) + self.noise[columns] ** 2), FLOOR)

    def extend(self, qr: QR, columns: Ints) -> QR:
        """Add columns in order. One that the earlier ones already span is aliased."""
        if not len(columns):
            return qr
        if len(columns) == 1:
            return self._extend_by_one(qr, columns)
        if len(columns) > (room := len(self.target) - len(qr.columns)) > 0:
            return self._extend_in_two(qr, columns, room)
        rest, coordinates = self.residualise(qr, columns)
        lengths = np.sqrt(squares(rest))
        may_be_inside = self.is_rough or np.count_nonzero(lengths < 1e-2)
        if may_be_inside and (inside := lengths <= self.blur(qr, columns, coordinates)).any():
            qr = _with_aliased(qr, columns[inside])
            return self.extend(qr, columns[~inside])
        k, new = len(qr.columns), len(columns)
        inverse = np.zeros((k + new, k + new))
        inverse[:k, :k] = qr.inverse
        every = np.concatenate([qr.columns, columns])
        q, r = _orthonormalise(rest)
        if (is_inside := np.abs(r.diagonal()) <= FLOOR).any():
            return self._extend_in_two(qr, columns, max(int(is_inside.argmax()), new // 2))
        own = invert_lower(r.T)
        if np.vdot(own, own) > ILL_CONDITIONED:  # by halves, the error grows as the square
            own = np.linalg.inv(r).T
        inverse[k:, :k], inverse[k:, k:] = -own @ (coordinates @ qr.inverse), own
        if squares(inverse[k:] * self.noise[every]).max() >= 1:
            return self._extend_in_two(qr, columns, new // 2)
        return _grown(qr, every, inverse, q.T)

    def drop(self, qr: QR, columns: Ints) -> QR:
        """Remove columns. An aliased column may step into their place."""
        smaller = qr
        for column in columns.tolist():
            for position in (smaller.columns == column).nonzero()[0].tolist():
                smaller = self._drop_one(smaller, position)
        if not len(qr.aliased):
            return smaller
        stays = ~np.isin(qr.aliased, columns)
        if smaller is not qr:
            return self.extend(_with_aliased(smaller, NO_COLUMNS, replace=True), qr.aliased[stays])
        smaller = _with_aliased(qr, qr.aliased[stays], replace=True)
        smaller.recipes = None if qr.recipes is None else qr.recipes.compress(stays, axis=1)
        return smaller

    def recipes(self, qr: QR) -> Floats:
        if qr.recipes is None:
            coordinates = self.store(qr.aliased) @ qr.basis.T
            coordinates /= self.blur(qr, qr.aliased, coordinates)[:, None]
            qr.recipes = np.array([coordinates, coordinates @ qr.inverse])
        return qr.recipes

    def _drop_one(self, qr: QR, position: int) -> QR:
        """When a column's near twin goes, its part of the inverse shrinks, but not that part's
        rounding error. The factorisation is then made afresh."""
        smaller, own = _drop_position(qr, position), qr.inverse[:, position]
        if own.dot(own) < ILL_CONDITIONED:
            return smaller
        before = np.zeros(self.layout.size)
        before[qr.columns] = squares(qr.inverse.T)
        if (squares(smaller.inverse.T) > 1e-3 * before[smaller.columns]).all():
            return smaller
        fresh = self.extend(self.empty(), smaller.columns)
        return smaller if len(fresh.aliased) else _with_aliased(fresh, qr.aliased)

    def _extend_by_one(self, qr: QR, column: Ints) -> QR:
        rest, coordinates = self.residualise(qr, column)
        k, length = len(qr.columns), math.sqrt(np.vdot(rest, rest))
        if length <= FLOOR:
            return _with_aliased(qr, column)
        inverse, every = np.zeros((k + 1, k + 1)), np.concatenate([qr.columns, column])
        inverse[:k, :k], inverse[k, k] = qr.inverse, 1 / length
        inverse[k, :k] = coordinates.dot(qr.inverse) / -length
        if self.is_rough or length < 1e-2:
            errors = inverse[k] * self.noise[every]
            if errors.dot(errors) >= 1:
                return _with_aliased(qr, column)
        return _grown(qr, every, inverse, rest / length)

    def _extend_in_two(self, qr: QR, columns: Ints, cut: int) -> QR:
        return self.extend(self.extend(qr, columns[:cut]), columns[cut:])


def refuse_too_large(layout: Layout, n_columns: int, n_rows: int) -> None:
    if n_columns * n_rows > MAX_CELLS:
        widest = int(layout.widths.argmax())
        raise StepwiseError(
            f"The search needs {n_columns:,} columns on {n_rows:,} rows, past the limit of "
            f"{MAX_CELLS:,} cells. The widest term is {layout.labels[widest]}, with "
            f"{layout.widths[widest]:,} columns. Merge rare levels, or offer fewer terms."
        )


def _orthonormalise(columns: Floats) -> tuple[Floats, Floats]:
    """Q and R for (c, m). A reduction's leading columns are triangular already."""
    if np.count_nonzero(columns[0, 1:]) or np.count_nonzero(np.triu(columns, 1)):
        return np.linalg.qr(columns.T)
    size = min(columns.shape)
    return np.eye(columns.shape[1], size), columns.T[:size]


def _grown(qr: QR, columns: Ints, inverse: Floats, directions: Floats) -> QR:
    gained = directions.dot(qr.residual)
    residual = qr.residual - gained.dot(directions)
    fitted, rss = np.concatenate([qr.fitted, gained]), float(residual.dot(residual))
    basis = np.concatenate([qr.basis, directions])
    grown = QR(columns, qr.aliased, inverse, fitted, rss, basis, residual)
    return grown.inherit(qr, (directions, gained, True))


def _with_aliased(qr: QR, columns: Ints, replace: bool = False) -> QR:
    aliased = columns if replace else np.concatenate([qr.aliased, columns])
    fit = (qr.inverse, qr.fitted, qr.rss, qr.basis, qr.residual)
    return QR(qr.columns, aliased, *fit, qr.outside, qr.turn)


def _drop_position(qr: QR, position: int) -> QR:
    """Reflect the basis until only its last vector needs this column, then let that one go."""
    own = qr.inverse[:, position]
    own = own / math.sqrt(own.dot(own))
    mirror, last = own.copy(), own.item(-1)
    mirror[-1] = last + math.copysign(1, last)
    push = mirror[:-1] / (-1 - abs(last))

    def reflect(rows: Floats) -> Floats:
        moved = push[:, None].dot(mirror.dot(rows)[None])
        moved += rows[:-1]
        return moved

    # The last column takes the dropped one's place.
    columns, inverse = qr.columns.copy(), qr.inverse[:, :-1].copy()
    if position < len(columns) - 1:
        inverse[:, position], columns[position] = qr.inverse[:, -1], columns[-1]
    lost, fitted = float(own.dot(qr.fitted)), qr.fitted[:-1] + push * mirror.dot(qr.fitted)
    fit = (columns[:-1], qr.aliased, reflect(inverse), fitted, qr.rss + lost**2)
    if not len(qr.residual):
        return QR(*fit, qr.basis[:-1], qr.residual)
    direction = own.dot(qr.basis)
    smaller = QR(*fit, reflect(qr.basis), qr.residual + lost * direction)
    return smaller.inherit(qr, (direction[None], np.array([lost]), False))
