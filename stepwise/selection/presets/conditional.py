"""SPSS's conditional statistic: a likelihood ratio for which nothing is refitted."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from stepwise.arrays import Ints
from stepwise.inference.shortcuts import Screen
from stepwise.inference.tests import LikelihoodRatio, Test
from stepwise.models.base import Fit
from stepwise.models.kind import Kind
from stepwise.models.moves import Moves
from stepwise.models.predictor import LinearPredictor
from stepwise.models.tails import Tested


class Conditional(Test):
    """The smaller model's estimates are taken to be b₁ - V₁₂ V₂₂⁻¹ b₂, from the larger one's."""

    name = "lr"

    def label(self, kind: Kind) -> str:
        return "conditional likelihood-ratio"

    def between(self, smaller: Fit, larger: Fit) -> Tested:
        tested = self._of(larger, [set(larger.terms) - set(smaller.terms)])
        if np.isnan(tested.statistic[0]):
            return LikelihoodRatio(self.covariance).between(smaller, larger)
        return tested

    def screen(self, fit: Fit, moves: Moves, df: Ints) -> Screen:
        if not len(moves.removals):
            return Screen.unknown(df)
        return Screen(self._of(fit, [[term] for term in moves.removals.tolist()]), True)

    def _of(self, fit: Fit, removals: list[Collection[int]]) -> Tested:
        """NaN where aliases or infinite estimates leave no covariance to condition on."""
        estimates, predictor, model = fit.estimates, fit.predictor, fit.model
        assert isinstance(predictor, LinearPredictor)
        places = [estimates.parameters_of(terms) for terms in removals]
        chi2, df = np.full(len(places), np.nan), [len(at) for at in places]
        if estimates.infinite or fit.stats.rank < model.n_parameters(fit.terms):
            return Tested.of(chi2, df)
        values, here = estimates.values, predictor.deviance(model.rows, predictor)
        covariance = estimates.vcov.covariance_of(np.eye(len(values)))
        for test, at in enumerate(places):
            beta = values - covariance[:, at] @ np.linalg.solve(covariance[at][:, at], values[at])
            conditioned = replace(predictor, columns=estimates.columns, beta=beta)
            chi2[test] = conditioned.deviance(model.rows, predictor) - here
        return Tested.of(chi2, df)
