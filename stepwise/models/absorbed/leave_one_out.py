"""Leave-one-out with sparse columns: each residual over one minus its leverage."""

import numpy as np

from stepwise.arrays import Floats
from stepwise.data.rows import Rows
from stepwise.models.absorbed.least_squares import AbsorbedLeastSquares, AbsorbedLeastSquaresFit
from stepwise.models.crossval import Validated, ValidatedCandidates, ValidatedFit, mean_and_error
from stepwise.models.kind import Kind
from stepwise.models.moves import Candidates, Moves, Terms

_ALONE = 1e-9  # a row this near leverage 1 has a coefficient to itself


class AbsorbedLeaveOneOut(Validated):
    def __init__(self, kind: Kind, rows: Rows) -> None:
        self._block = rows.whole('cv="loo"')
        self._linear = AbsorbedLeastSquares(kind, rows)
        super().__init__(self._linear)

    def fit(self, terms: Terms, grows: bool = True) -> ValidatedFit:
        core = self._linear.fit(terms)
        return ValidatedFit(self, core, [], *mean_and_error(self._scores(core)))

    def candidates(self, fit: ValidatedFit, moves: Moves) -> Candidates:
        assert isinstance(core := fit.core, AbsorbedLeastSquaresFit)
        scores = [self._scores(self._linear.move(core, term)) for term in moves.terms().tolist()]
        return ValidatedCandidates(fit, moves, np.reshape(scores, (-1, self.rows.n)).T)

    def _scores(self, fit: AbsorbedLeastSquaresFit) -> Floats:
        block, sparse = self._block, fit.within.sparse
        slack = 1 - fit.hatvalues()(block)
        errors = (block.y - fit.solution.eta(block)) / np.maximum(slack, _ALONE)
        if (alone := slack < _ALONE).any():
            # Its level is unseen without it, so the levels' mean effect stands in.
            effects = sparse.times(block, sparse.levels(fit.solution))
            weights = block.weights_or_ones
            whole = weights.sum()
            gaps = (effects - effects @ weights / whole) * whole / (whole - weights)
            errors[alone] = gaps[alone]
        return -(errors**2)
