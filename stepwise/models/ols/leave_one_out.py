"""Leave-one-out for least squares in closed form: each residual over one minus its leverage."""

from typing import cast

import numpy as np

from stepwise.arrays import Floats, squares
from stepwise.data.rows import Rows
from stepwise.models.crossval import Validated, ValidatedCandidates, ValidatedFit, mean_and_error
from stepwise.models.kind import Kind
from stepwise.models.moves import Candidates, Moves, Terms
from stepwise.models.ols.model import LeastSquares, LeastSquaresFit
from stepwise.models.ols.qr import QR

_ALONE = 1e-9  # a row this near leverage 1 has a coefficient to itself


class LeaveOneOut(Validated):
    def __init__(self, kind: Kind, rows: Rows) -> None:
        rows.whole('cv="loo"')
        self._linear = LeastSquares(kind, rows, lazy=True)  # its basis has one entry for each row
        super().__init__(self._linear)

    def fit(self, terms: Terms, grows: bool = True) -> ValidatedFit:
        core = self._linear.fit(terms)
        return ValidatedFit(self, core, [], *mean_and_error(self._scores(self._errors(core.qr))))

    def candidates(self, fit: ValidatedFit, moves: Moves) -> Candidates:
        core = cast(LeastSquaresFit, fit.core)
        linear, qr, table = self._linear, core.qr, self._linear.candidates(core, moves)
        adding = np.arange(len(table.terms)) >= len(moves.removals)
        plain = table.plain & (table.stats.rank != fit.stats.rank)
        columns = self.layout.starts[table.terms]
        # The one direction that each plain move adds to the span, or takes from it.
        directions = np.zeros((len(plain), self.rows.n))
        directions[plain & adding] = linear.reduced.residualise(qr, columns[plain & adding])[0]
        own = qr.inverse.T[linear.positions(qr)[columns[plain & ~adding]]]
        directions[plain & ~adding] = own @ qr.basis
        directions[plain] /= np.sqrt(squares(directions[plain]))[:, None]
        signed = directions * np.where(adding, 1, -1)[:, None]
        slack = 1 - squares(qr.basis.T) - signed * directions
        residuals = qr.residual - signed * (directions @ linear.reduced.target)[:, None]
        errors = residuals / np.maximum(slack, _ALONE)
        for move in np.flatnonzero(~plain | (slack < _ALONE).any(axis=1)).tolist():
            errors[move] = self._errors(table.after(move).qr)
        return ValidatedCandidates(fit, moves, self._scores(errors).T)

    def _scores(self, errors: Floats) -> Floats:
        return -((errors / self._linear.reduced.ones) ** 2)

    def _errors(self, qr: QR) -> Floats:
        slack = 1 - squares(qr.basis.T)
        errors = qr.residual / np.maximum(slack, _ALONE)
        # Without such a row, the last column that it holds up is aliased and drops out.
        for row in np.flatnonzero(slack < _ALONE).tolist():
            influence = qr.basis[:, row] @ qr.inverse
            held_up = np.flatnonzero(np.abs(influence) > 1e-7 * np.abs(influence).max())
            last = held_up[qr.columns[held_up].argmax()]
            errors[row] = qr.beta[last] / influence[last]
        return errors
