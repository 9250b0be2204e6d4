"""Selection by a cross-validated score."""

from typing import TYPE_CHECKING

import numpy as np

from stepwise.arrays import Ints
from stepwise.data.rows import Rows
from stepwise.errors import choose
from stepwise.models.base import Model
from stepwise.models.kind import Kind
from stepwise.models.moves import Candidates, Figure, Statistics
from stepwise.selection.criteria.base import Criterion
from stepwise.selection.options import Options

if TYPE_CHECKING:
    from stepwise.selection.plan import Plan

RULES = ("best", "1se")


class CrossValidation(Criterion):
    name, label, sign, decimals = "cv", "CV score", -1, None
    uses_folds = True
    takes = ("scoring", "estimator", "rule")

    @classmethod
    def completed(cls, options: Options, kind: Kind) -> Options:
        kind.require("cv", "criterion='cv'")
        if options.scoring is not None:
            kind.require("scoring", "scoring")
        cls.refuse_exhaustive(options)
        rule = choose("rule", options.rule or "best", RULES)
        if rule == "1se" and options.direction == "backward":  # the smaller models lie further on
            options.refuse(["min_improvement"], "rule='1se' going backward")
            options = options.but(full_path=True)
        return options.but(rule=rule)

    @classmethod
    def bind(cls, plan: "Plan", rows: Rows, lazy: bool) -> Model:
        return plan.kind.cross_validated(rows, plan, lazy)

    def value(self, stats: Statistics) -> Figure:
        return stats.cv

    @property
    def looks_back(self) -> bool:
        return super().looks_back or self.options.rule == "1se"

    @property
    def choice(self) -> str:
        is_best = self.options.rule == "best"
        return (
            super().choice
            if is_best
            else "the smallest model within one standard error of the best"
        )

    def choose(self, stats: Statistics) -> int:
        best = super().choose(stats)
        if self.options.rule == "best" or not np.isfinite(stats.cv_se[best]):
            return best
        near = np.flatnonzero(stats.cv >= stats.cv[best] - stats.cv_se[best])
        return int(near[np.lexsort((-stats.cv[near], stats.size[near]))[0]])

    def columns(self, stats: Statistics) -> dict[str, Figure]:
        return {self.name: stats.cv, "cv_se": stats.cv_se}

    def tests(self, table: Candidates, moves: Ints) -> None:
        return None

    @property
    def title(self) -> str:
        return "cross-validation"

    def method(self) -> str:
        rule = " and the one-standard-error rule" * (self.options.rule == "1se")
        return self.plan.describe_folds(self.model.rows) + rule
