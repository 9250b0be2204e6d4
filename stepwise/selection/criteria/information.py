"""Criteria that set a fit against its size: AIC and its family, and adjusted R²."""

from math import log

import numpy as np

from stepwise.arrays import Floats
from stepwise.errors import StepwiseError
from stepwise.models.kind import Kind
from stepwise.models.moves import Candidates, Figure, Statistics
from stepwise.selection.criteria.base import Criterion
from stepwise.selection.options import Options


class AIC(Criterion):
    name, label = "aic", "AIC"

    @classmethod
    def completed(cls, options: Options, kind: Kind) -> Options:
        kind.require("likelihood", cls.label)
        return options

    def value(self, stats: Statistics) -> Figure:
        return stats.minus2ll + self.penalty(stats.rank + self.model.extra_parameters, stats.size)

    def penalty(self, parameters: Figure, n_terms: Figure) -> Figure:
        return 2.0 * parameters

    def rounding(self, cost: float) -> float:
        return 1e-8 + 1e-11 * self.model.rows.n


class AICc(AIC):
    name, label, spare_rows = "aicc", "AICc", 3

    def penalty(self, parameters: Figure, n_terms: Figure) -> Figure:
        counted = parameters + (self.model.kind.has_scale and not self.model.counts_scale)
        room = self.model.sample_size - counted - 1
        correction = np.where(room > 0, 2 * counted * (counted + 1) / np.maximum(room, 1), np.inf)
        return 2.0 * parameters + correction


class BIC(AIC):
    name, label = "bic", "BIC"

    def penalty(self, parameters: Figure, n_terms: Figure) -> Figure:
        return log(self.model.sample_size) * parameters


class EBIC(BIC):
    name, label = "ebic", "EBIC"

    def penalty(self, parameters: Figure, n_terms: Figure) -> Figure:
        from scipy.special import gammaln

        n_kept = len(self.plan.scope.keep)
        offered = self.plan.scope.size - n_kept
        chosen = np.clip(n_terms - n_kept, 0, offered)
        ways = gammaln(offered + 1) - gammaln(chosen + 1) - gammaln(offered - chosen + 1)
        return super().penalty(parameters, n_terms) + 2 * ways


class GIC(AIC):
    name, label, takes = "gic", "GIC", ("k",)

    @classmethod
    def completed(cls, options: Options, kind: Kind) -> Options:
        if options.k is None:
            raise StepwiseError("criterion='gic' needs k, the cost per parameter (AIC's is 2).")
        return super().completed(options, kind)

    def penalty(self, parameters: Figure, n_terms: Figure) -> Figure:
        return self.options.k * parameters

    def method(self) -> str:
        return f"a penalty of {self.options.k:g} per parameter"


class AdjustedR2(Criterion):
    name, label, sign, decimals = "adjr2", "Adj. R²", -1, 4

    @classmethod
    def completed(cls, options: Options, kind: Kind) -> Options:
        kind.require("adjr2", "criterion='adjr2'")
        return options

    def value(self, stats: Statistics) -> Figure:
        n_rows, model = self.model.rows.n, self.model
        df_resid = np.where(stats.rank < n_rows, n_rows - stats.rank, np.nan)
        return 1 - stats.deviance / df_resid / (model.null_deviance / (n_rows - model.null_rank))

    def costs(self, table: Candidates) -> Floats:
        return np.nan_to_num(-self.value(table.stats), nan=np.inf)

    def rounding(self, cost: float) -> float:
        return 1e-10 * abs(1 + cost) + 1e-15
