"""Chooses the lasso's penalty by cross-validation."""

from dataclasses import dataclass, replace

import numpy as np

from stepwise.arrays import Floats
from stepwise.data.rows import Rows
from stepwise.errors import StepwiseError
from stepwise.models.crossval import mean_and_error, scorer_for
from stepwise.models.glm.kind import GLMKind
from stepwise.models.glm.predictor import GLMPredictor
from stepwise.models.lasso.glm import GLMLasso
from stepwise.models.lasso.least_squares import LeastSquaresLasso
from stepwise.models.lasso.problem import Lasso, LassoPath
from stepwise.parallel import run_each
from stepwise.selection.methods import Choice
from stepwise.selection.plan import Plan

PER_DECADE = 25  # penalties, as in glmnet
MAX_DECADES = 8


@dataclass(frozen=True)
class Tuned:
    lasso: Lasso
    penalties: Floats
    path: LassoPath
    cv: Floats
    cv_se: Floats
    chosen: int
    converged: bool

    def predictor(self, at: int) -> GLMPredictor:
        coefficients, n_free = self.path.coefficients, len(self.lasso.free)
        beta = coefficients.shared[at]
        used = (beta != 0) | (np.arange(len(beta)) < n_free)
        return GLMPredictor(coefficients.parameters[used], beta[used], self.lasso.family)


@dataclass(frozen=True)
class TunedLasso:
    plan: Plan
    rule: str

    def run(self, rows: Rows) -> Tuned:
        plan = self.plan
        if rows.design.groupings:
            raise StepwiseError("The lasso has no absorbed effects: put the factors in keep=.")
        assert isinstance(plan.kind, GLMKind)
        problem = LeastSquaresLasso if plan.kind.family.least_squares else GLMLasso
        lasso = problem(plan.kind, rows, plan.scope.keep)
        family, pairs = lasso.family, rows.split(plan.splits(rows))
        trained = [problem(plan.kind, train, plan.scope.keep) for train, _ in pairs]
        scorers = [scorer_for(lasso.model, test, plan.scoring) for _, test in pairs]
        first = lasso.first_penalty() * (1 + 1e-9) or 1.0
        decades = 2 if rows.n <= rows.design.layout.size else 4 if family.least_squares else 3
        while True:
            penalties = first * np.logspace(0, -decades, decades * PER_DECADE + 1)
            cases = [(each, penalties, each is not lasso) for each in (lasso, *trained)]
            paths = run_each(
                Lasso.path, cases, len(cases), plan.options.n_jobs, plan.options.progress
            )
            length = min(len(path.deviances) for path in paths)
            pieces = zip(scorers, paths[1:], strict=True)
            by_fold = [
                scorer.of_neighbours(path.coefficients, family)[:length] for scorer, path in pieces
            ]
            cv, cv_se = mean_and_error(np.array(by_fold))
            best = int(cv.argmax())
            # On low-noise data the error is still falling where the usual grid ends.
            is_falling = best == len(penalties) - 1 and cv[-1] - cv[-6] > 1e-4 * abs(cv[-1])
            if not is_falling or decades >= MAX_DECADES:
                break
            decades += 2
        chosen = best if self.rule == "best" else int((cv >= cv[best] - cv_se[best]).argmax())
        converged = all(path.converged for path in paths)
        return Tuned(lasso, penalties[:length], paths[0], cv, cv_se, chosen, converged)

    def terms(self, predictor: GLMPredictor, rows: Rows) -> tuple[int, ...]:
        """A term is selected when any of its columns is."""
        owners = rows.design.layout.owners[predictor.columns]
        return tuple(sorted({*self.plan.scope.keep, *owners[owners >= 0].tolist()}))

    def choose(self, rows: Rows) -> Choice:
        quiet = replace(self.plan, options=self.plan.options.but(progress=False))
        tuned = replace(self, plan=quiet).run(rows)
        predictor = tuned.predictor(tuned.chosen)
        return Choice(self.terms(predictor, rows), predictor)
