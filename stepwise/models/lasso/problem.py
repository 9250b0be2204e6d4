"""The lasso on some rows: which columns are penalised, and on what scale."""

from typing import ClassVar, NamedTuple

import numpy as np

from stepwise.arrays import Floats, Ints, squares
from stepwise.data.rows import Rows
from stepwise.errors import StepwiseError
from stepwise.models.base import is_wide
from stepwise.models.glm.kind import GLMKind
from stepwise.models.ols.model import LeastSquares
from stepwise.models.one_step import Neighbours


class LassoPath(NamedTuple):
    coefficients: Neighbours  # one for each penalty
    deviances: Floats
    converged: bool


class Lasso:
    """Minimises deviance / (2 * total weight) + penalty * |standardised coefficients|, as glmnet.

    The kept terms and the intercept are `free`; every column outside their span is `penalised`.
    A point holds the coefficients of `columns`, each times its length about its mean.
    """

    max_width: ClassVar[int]  # of one term: the work grows with the cube of the columns selected

    def __init__(self, kind: GLMKind, rows: Rows, keep: tuple[int, ...]) -> None:
        self._refuse_wide_terms(rows)
        self.rows, self.model = rows, kind.dense(rows, is_wide(rows))
        linear = getattr(self.model, "linear", self.model)
        assert isinstance(linear, LeastSquares)
        self.reduced = reduced = linear.reduced
        layout = linear.layout
        reduced.require_room(layout.size)
        self.start, self.qr = self.model.fit(keep), linear.fit(keep).qr
        self.family, self.weight = self.start.predictor.family, reduced.weight
        others = np.flatnonzero(~np.isin(layout.owners, [-1, *keep]))
        rest, coordinates = reduced.residualise(self.qr, others)
        outside = squares(rest)
        new = outside > reduced.blur(self.qr, others, coordinates) ** 2
        self.free, self.penalised = self.qr.columns, others[new]
        self.columns: Ints = np.append(self.free, self.penalised)
        # The basis starts with any intercept, so the other coordinates are about the mean.
        spreads = np.sqrt(outside + squares(coordinates[:, int(layout.intercept) :]))[new]
        self.lengths = reduced.norms[self.columns] * np.append(np.ones(len(self.free)), spreads)
        self.origin = self.start.predictor.on(self.columns) * self.lengths
        self.prepare(rest, coordinates, np.flatnonzero(new), spreads)

    def prepare(self, rest: Floats, coordinates: Floats, new: Ints, spreads: Floats) -> None:
        """Offers the other columns' parts outside and inside the free ones' span."""

    def first_score(self) -> Floats:
        """The slope of the log-likelihood at the origin, by the penalised coordinates."""
        raise NotImplementedError

    def descend(self, thresholds: Floats, is_fold: bool) -> tuple[Floats, Floats, bool]:
        """The minima of deviance / 2 + threshold * |point|, their deviances, and convergence."""
        raise NotImplementedError

    def first_penalty(self) -> float:
        """The least penalty at which no term is selected."""
        return float(np.abs(self.first_score()).max(initial=0)) / self.weight**0.5

    def path(self, penalties: Floats, is_fold: bool = False) -> LassoPath:
        """Penalties must descend. A GLM's path ends early once it fits all but perfectly.

        A fold's coefficients are only scored, so they need fewer digits.
        """
        if len(self.penalised):
            with np.errstate(all="ignore"):
                points, deviances, converged = self.descend(penalties * self.weight**0.5, is_fold)
        else:
            each, converged = np.ones(len(penalties)), True
            points, deviances = np.outer(each, self.origin), each * self.start.stats.deviance
        solutions = Neighbours(self.columns, len(points))
        solutions.shared[:] = points / self.lengths
        return LassoPath(solutions, deviances, converged)

    def _refuse_wide_terms(self, rows: Rows) -> None:
        layout = rows.design.layout
        if min(layout.widths.max(initial=0), rows.n) > self.max_width:
            widest = int(layout.widths.argmax())
            raise StepwiseError(
                f"{layout.labels[widest]} has {layout.widths[widest]:,} columns, and this lasso "
                f"can take {self.max_width:,} in a term. Merge rare levels, or use stepwise(), "
                "which takes or leaves a factor whole."
            )


def handicaps(n_columns: int) -> Floats:
    """Factors on the penalty, a hair over 1, so that the first of some aliased columns wins."""
    return 1 + 3e-8 * np.sqrt(np.arange(n_columns) / max(n_columns, 1))
