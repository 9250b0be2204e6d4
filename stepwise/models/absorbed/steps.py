"""One Newton step toward each narrow candidate, with the sparse columns following along."""

from functools import partial

import numpy as np

from stepwise.arrays import Floats, Ints, squares
from stepwise.data.blocks import Block
from stepwise.models.absorbed.columns import SparseColumns
from stepwise.models.absorbed.irls import NEARLY_SPANNED
from stepwise.models.absorbed.least_squares import AbsorbedLeastSquaresFit
from stepwise.models.glm.curvature import largest_share, live_working, weighted_sums
from stepwise.models.glm.predictor import GLMPredictor
from stepwise.models.moves import Moves
from stepwise.models.one_step import Curvature, Entering, Neighbours, OneStep
from stepwise.models.predictor import align


class AbsorbedOneStep(OneStep):
    """The narrow columns' curvature is a Schur complement. A wide term's move gets no step."""

    def __init__(
        self,
        linear: AbsorbedLeastSquaresFit,
        current: GLMPredictor,
        moves: Moves,
        df: Ints,
        settled: float,
        expected: bool,
    ) -> None:
        model, within, own = linear.model, linear.within, linear.qr.columns
        self.sparse, self.rows, self.current, self.settled = (
            within.sparse,
            model.rows,
            current,
            settled,
        )
        further = within.layout.columns(moves.additions.tolist())
        entering = Entering(model.narrow[further], within.layout.widths[moves.additions])
        both = np.append(own, further)
        self.columns, k = model.narrow[both], len(own)
        shifted = np.flatnonzero(squares(within.reduced.store(both)) < NEARLY_SPANNED)
        shift = within.gamma[both[shifted]]

        wanted = self.columns, k, shifted, shift, entering.blocks, settled, expected
        sums, products, plain = self.rows.sum(partial(_curvature, self.sparse, current, *wanted))
        # (columns, sparse columns) the narrow columns' regression, at the current weights.
        self.gamma = gamma = self.sparse.factorise(products, within.floors, True).solve(sums)
        information, cross, score, diagonal, blocks = plain
        curvature = Curvature(
            information - gamma[:k] @ sums[:k].T,
            cross - gamma[k:] @ sums[:k].T,
            score,
            diagonal - np.einsum("ij,ij->i", gamma[k:], sums[k:]),
            [
                b - gamma[k:][at] @ sums[k:][at].T
                for b, at in zip(blocks, entering.blocks, strict=True)
            ],
        )
        gamma[shifted] += shift
        units = np.sqrt(squares(within.reduced.unscaled(own)))
        units[own == 0] = within.reduced.norms[0]  # its rounding error is not in proportion
        owners, parameters = within.layout.owners[own], self.columns[:k]
        leaving = [np.flatnonzero(owners == term) for term in moves.removals.tolist()]
        super().__init__(
            parameters, current.on(parameters), units, curvature, leaving, entering, df
        )

    def change(self, columns: Ints, beta: Floats) -> GLMPredictor:
        """A step of the narrow coefficients, completed by that of the sparse ones."""
        levels = -align(beta, columns, self.columns) @ self.gamma
        return self.sparse.predictor(levels, columns, beta, self.current.family)

    def reach(self) -> Floats:
        """(moves,) the u of `dual_bound`."""
        wanted = self.columns, self.gamma, self.steps, self.settled
        return self.rows.sum(partial(_reach, self.sparse, self.current, *wanted), np.maximum)


def _curvature(
    sparse: SparseColumns,
    current: GLMPredictor,
    columns: Ints,
    k: int,
    shifted: Ints,
    shift: Floats,
    blocks: list[slice],
    settled: float,
    expected: bool,
    block: Block,
) -> list:
    x = block.x(columns)
    eta = _eta(sparse, current, columns, x, block)
    score, weights, _ = live_working(current.family, block, eta, settled, expected)
    x[shifted] = sparse.subtract(block, x[shifted], shift)
    sums = sparse.sums(block, x, weights)
    return [
        sums,
        sparse.products(block, weights),
        weighted_sums(x[:k], x[k:], score, weights, blocks),
    ]


def _reach(
    sparse: SparseColumns,
    current: GLMPredictor,
    columns: Ints,
    gamma: Floats,
    steps: Neighbours,
    settled: float,
    block: Block,
) -> Floats:
    x, places = block.x(columns), np.zeros(sparse.layout.size, int)
    eta = _eta(sparse, current, columns, x, block)
    live = live_working(current.family, block, eta, settled)[2]
    places[columns] = np.arange(len(columns))
    sparse.subtract(block, x, gamma)
    return largest_share(current.family, eta, live, steps.predict(lambda own: x[places[own]]))


def _eta(
    sparse: SparseColumns, current: GLMPredictor, columns: Ints, x: Floats, block: Block
) -> Floats:
    return current.on(columns) @ x + sparse.times(block, sparse.levels(current)) + block.offset
