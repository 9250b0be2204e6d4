"""What the fits of least squares and of a GLM share, once sparse columns are eliminated."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from stepwise.arrays import Floats, Ints
from stepwise.data.blocks import Block
from stepwise.errors import StepwiseError
from stepwise.models.absorbed.covariance import Partitioned
from stepwise.models.absorbed.elimination import MAX_INVERTED
from stepwise.models.absorbed.sandwich import PartitionedEstimates
from stepwise.models.base import ByRow
from stepwise.models.estimates import Estimates, Factored
from stepwise.models.glm.fit import FamilyFit
from stepwise.models.glm.predictor import GLMPredictor
from stepwise.models.summary import Finding, Summary
from stepwise.phrases import count, listing

if TYPE_CHECKING:
    from stepwise.models.absorbed.least_squares import AbsorbedLeastSquaresFit


class AbsorbedFit(FamilyFit):
    @property
    def least_squares(self) -> "AbsorbedLeastSquaresFit":
        """The fit that settled which columns are aliased."""
        raise NotImplementedError

    @property
    def solution(self) -> GLMPredictor:
        """The coefficients, with zero for aliased columns and levels."""
        raise NotImplementedError

    @property
    def ordered(self) -> Self:
        """The same fit, in which of aliased columns the later give way."""
        return self.reordered or self

    @property
    def reordered(self) -> Self | None:
        """None if it is in order already. A fit that held itself would keep its columns alive."""
        raise NotImplementedError

    @property
    def inverse(self) -> Partitioned:
        """The inverse of the information, at a dispersion of one."""
        raise NotImplementedError

    def finite_estimates(self) -> Estimates:
        if self.ordered is not self:
            return self.ordered.finite_estimates()
        inverse, scale, predictor = self.inverse, self.dispersion, self.solution
        columns = self.least_squares.estimated
        fields = self.model.layout, self.terms, columns, predictor.on(columns)
        rest = (
            self.df_resid if predictor.family.has_scale else np.inf,
            scale,
            not inverse.sparse.groupings,
        )
        if not len(inverse.shown):
            return Estimates(*fields, Factored(inverse.factor * scale**0.5), *rest)
        residuals, n_rows = partial(_residuals, predictor), self.model.rows.n
        return PartitionedEstimates(
            *fields, replace(inverse, scale=scale), *rest, residuals=residuals, n_rows=n_rows
        )

    def estfun(self) -> ByRow:
        """For the narrow columns. `PartitionedEstimates` adds those of any levels."""
        return partial(_estfun, self.predictor, self.ordered.inverse, self.dispersion or 1.0)

    def hatvalues(self) -> ByRow:
        return partial(_hatvalues, self.predictor, self.inverse)

    def regressors(self) -> tuple[Ints, ByRow]:
        inverse = self.ordered.inverse
        return inverse.columns, inverse.within

    def clustered_rank(self) -> int:
        return self.stats.rank - self.least_squares.model.nested_levels

    def external(self) -> object:
        if self.least_squares.within.sparse.groupings:
            raise StepwiseError(
                "statsmodels cannot absorb fixed effects. See `coefficients`, or make them "
                "ordinary terms with keep=."
            )
        return self.written_out().external()

    def written_out(self) -> FamilyFit:
        """The same fit by the dense computation."""
        raise NotImplementedError

    def absorbed_findings(self) -> list[Finding]:
        findings, model = [], self.least_squares.model
        if explained := [model.layout.labels[term] for term in model.explained_terms]:
            verb = "It is" if len(explained) == 1 else "They are"
            text = f"The absorbed effects explain {listing(explained)}. {verb} aliased."
            findings.append(Finding(text))
        within = self.least_squares.within
        if within.sparse.terms and not within.solver.has_variances:
            text = (
                f"More than {MAX_INVERTED:,} levels of crossed factors depend on each other, so "
                "single levels have no standard errors. Tests of whole terms are exact."
            )
            findings.append(Finding(text))
        return findings

    def with_absorbed(self, summary: Summary, name: str) -> Summary:
        """`name` is the word for the share of what the absorbed effects leave that is explained."""
        within, groupings = self.least_squares.within, self.model.rows.design.groupings
        if not within.sparse.groupings:
            return summary
        pairs = zip(within.sparse.groupings, within.sparse.slices, strict=False)
        levels = {
            groupings[at].label: int(np.count_nonzero(within.weights[part])) for at, part in pairs
        }
        share = 1 - self.stats.deviance / (self.model.fit(()).stats.deviance or 1e-300)
        absorbed = " and ".join(f"{label} ({count(n, 'level')})" for label, n in levels.items())
        return summary._replace(
            figures=[f"within {name} {share:z.3f}", *summary.figures, f"absorbing {absorbed}"],
            facts={**summary.facts, "within_r2": share, "absorbed": levels},
            method=f"{summary.method} Fixed effects of {absorbed} were absorbed.".strip(),
        )


def _residuals(predictor: GLMPredictor, block: Block) -> Floats:
    return predictor.family.working(block.y, predictor.eta(block), block.weights).score


def _estfun(
    predictor: GLMPredictor, inverse: Partitioned, dispersion: float, block: Block
) -> Floats:
    x = inverse.within(block)
    x *= _residuals(predictor, block) / dispersion
    return x


def _hatvalues(predictor: GLMPredictor, inverse: Partitioned, block: Block) -> Floats:
    return inverse.variances(block) * predictor.family.expected(predictor.eta(block), block.weights)
