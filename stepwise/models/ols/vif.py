"""Variance inflation among a model's main effects."""

import numpy as np

from stepwise.arrays import Floats, squares
from stepwise.data.layout import Layout
from stepwise.data.reduction import triangular_factor
from stepwise.data.rows import Rows
from stepwise.models.base import is_wide
from stepwise.models.kind import Kind
from stepwise.models.moves import Moves
from stepwise.models.ols.model import LeastSquares
from stepwise.models.powers import is_main_effect


class Collinearity:
    def __init__(self, kind: Kind, rows: Rows) -> None:
        layout = rows.design.layout
        mains = [term for term in range(len(layout.terms)) if is_main_effect(layout, term)]
        self._mains = set(mains)
        if len(mains) < len(layout.terms) or not layout.intercept:
            only_mains = Layout(layout.variables, layout.terms, intercept=True, only=mains)
            rows = rows.under(rows.design.with_layout(only_mains))
        self._model = LeastSquares(kind, rows, is_wide(rows))
        self._constant = self._model.fit(()).qr

    def inflation(self, terms: tuple[int, ...]) -> dict[int, float]:
        """Each main effect's GVIF^(1/df), which is the VIF of a one-column term."""
        model, reduced, layout = self._model, self._model.reduced, self._model.layout
        mains = np.array([term for term in terms if term in self._mains], int)
        fit = model.fit(tuple(mains.tolist()))
        df = fit.stats.rank - model.ranks(fit, Moves(mains))
        qr, positions = fit.qr, model.positions(fit.qr)
        inflation = np.full(len(mains), np.inf)
        # A coefficient's variance in the model, over its variance beside the intercept alone.
        single = (layout.widths[mains] == 1) & (df == 1)
        columns = layout.starts[mains[single]]
        spread = squares(reduced.residualise(self._constant, columns)[0])
        inflation[single] = spread * squares(qr.inverse.T[positions[columns]])
        for at in np.flatnonzero((layout.widths[mains] > 1) & (df > 0)).tolist():
            alone = reduced.extend(self._constant, layout.columns([mains[at]]))
            if len(alone.columns) - 1 == df[at]:
                together = qr.inverse[:, positions[alone.columns[1:]]]
                inflation[at] = np.exp(
                    (_log_volume(together) - _log_volume(alone.inverse[:, 1:])) / df[at]
                )
        return dict(zip(mains.tolist(), inflation.tolist(), strict=True))


def _log_volume(root: Floats) -> float:
    """log det(root' root)"""
    return 2 * np.log(np.abs(triangular_factor(root).diagonal())).sum()
