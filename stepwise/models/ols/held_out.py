"""Squared error on a test fold, which needs only the fold's reduction."""

from stepwise.arrays import Floats, squares
from stepwise.data.reduction import cross_product
from stepwise.data.rows import Rows
from stepwise.families.family import Family
from stepwise.models.glm.predictor import GLMPredictor
from stepwise.models.ols.qr import ReducedDesign
from stepwise.models.one_step import Neighbours
from stepwise.models.predictor import Predictor, Scorer


class LeastSquaresPredictor(GLMPredictor):
    def deviance(self, rows: Rows, reference: Predictor) -> float:
        if rows.in_memory and not _is_reduced(rows):
            return super().deviance(rows, reference)
        error = SquaredError(rows, reference)
        return float(squares(self.beta @ error.reduced.unscaled(self.columns) - error.target))


class SquaredError(Scorer):
    def __init__(self, test: Rows, reference: Predictor) -> None:
        super().__init__(test, reference)
        self.reduced = reduced = ReducedDesign.of(test, test.in_memory and not _is_reduced(test))
        self.target = reduced.target + test.design.target_centre * reduced.ones

    def of_neighbours(self, neighbours: Neighbours, family: Family) -> Floats:
        errors = neighbours.predict(self.reduced.unscaled) - self.target
        return -squares(errors) / self.reduced.weight


def _is_reduced(rows: Rows) -> bool:
    """A reduction pays where it is half made, and the rows far outnumber the columns."""
    return cross_product in rows.totals and rows.n > 12 * rows.design.layout.size
