"""The same search, kept in step on every copy."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from stepwise.arrays import Floats, Ints
from stepwise.data.imputed import ImputedRows
from stepwise.data.new_rows import Aliases
from stepwise.data.rows import Rows
from stepwise.errors import StepwiseError
from stepwise.models.base import Fit, Model
from stepwise.models.estimates import Covariance
from stepwise.models.imputed.estimates import Pooled
from stepwise.models.imputed.predictor import pool
from stepwise.models.kind import Kind
from stepwise.models.moves import Candidates, Moves, Statistics, Terms
from stepwise.models.ols.vif import Collinearity
from stepwise.models.predictor import Predictor, Scorer
from stepwise.models.summary import Finding, Summary
from stepwise.phrases import listing


class ImputedFit(Fit):
    """Its deviance is the copies' mean. It has no likelihood."""

    def __init__(self, model: Model, copies: Sequence[Fit]) -> None:
        self.model, self.terms, self.copies = model, copies[0].terms, copies
        self.pooled: dict[Covariance, Pooled] = {}

    @cached_property
    def stats(self) -> Statistics:  # type: ignore[override]
        rank = min(copy.stats.rank for copy in self.copies)
        deviance = float(np.mean([copy.stats.deviance for copy in self.copies]))
        return Statistics(len(self.terms), rank, deviance, np.nan)

    @property
    def by_copy(self) -> Sequence[Fit]:
        return self.copies

    @property
    def converged(self) -> bool:  # type: ignore[override]
        return all(copy.converged for copy in self.copies)

    @property
    def perfect(self) -> bool:  # type: ignore[override]
        return all(copy.perfect for copy in self.copies)

    @property
    def null_deviance(self) -> float:
        return float(np.mean([copy.null_deviance for copy in self.copies]))

    @cached_property
    def predictor(self) -> Predictor:
        return pool([copy.predictor for copy in self.copies])

    @cached_property
    def estimates(self) -> Pooled:
        return Pooled.of([copy.estimates for copy in self.copies])

    def aliases(self) -> Aliases | None:
        return min(self.copies, key=lambda copy: copy.stats.rank).aliases()

    def residuals(self) -> tuple[Floats, Floats]:
        """One copy's: a mean would make the imputed rows look better fitted than the others."""
        return self.copies[0].residuals()

    def findings(self) -> list[Finding]:
        each = [copy.findings() for copy in self.copies]
        worst = max(range(len(each)), key=lambda at: len(each[at]))
        found = [
            one if all(one in other for other in each) else _in_copy(one, worst)
            for one in each[worst]
        ]
        estimable = np.concatenate([copy.estimates.columns for copy in self.copies])
        if len(unsettled := np.setdiff1d(estimable, self.estimates.columns)):
            layout = self.model.layout
            labels = [layout.labels[term] for term in np.unique(layout.owners[unsettled])]
            text = (
                f"Some coefficients of {listing(labels)} can be estimated in only some of the "
                "copies, so they are NaN and are not tested. Merge rare levels before imputing."
            )
            found.append(Finding(text, is_urgent=True))
        return found

    def summary(self) -> Summary:
        each, m = [copy.summary() for copy in self.copies], len(self.copies)
        facts = {
            name: float(np.mean([one.facts.get(name, np.nan) for one in each]))  # type: ignore[arg-type]
            for name, value in each[0].facts.items()
            if isinstance(value, float)
        }
        missing = self.estimates.missing_information()
        figures = [f"{m} imputations"]
        if len(missing):
            figures.append(f"the gaps cause up to {missing.max():.0%} of an estimate's variance")
        figures += [f"mean {name} {value:.4g}" for name, value in facts.items()]
        tables = {
            f"{heading}, averaged over the copies": pd.concat([one.tables[heading] for one in each])
            .groupby(level=0, sort=False)
            .mean(numeric_only=True)
            for heading in each[0].tables
            if all(heading in one.tables for one in each)
        }
        method = (
            f"One model was selected for all {m} imputed copies, and its coefficients were pooled "
            f"by Rubin's rules, with Barnard and Rubin's degrees of freedom. {each[0].method}"
        )
        facts |= {"imputations": m}
        pooled = {**facts, "missing_information": missing.to_dict()}
        return Summary(
            "Coefficients pooled by Rubin's rules", figures, pooled, tables, method.strip()
        )

    def external(self) -> object:
        raise StepwiseError(
            "Each imputed copy has a statsmodels model of its own, and none of them is the pooled "
            "one. Use coefficients, effect_table() and predict(), or fit formula to one copy."
        )


def _in_copy(finding: Finding, at: int) -> Finding:
    return finding._replace(text=f"In imputed copy {at + 1}: {finding.text}")


class ImputedCandidates(Candidates):
    """A move is fitted to the copies only when its test or its score is asked for."""

    fit: ImputedFit

    def __init__(self, fit: ImputedFit, moves: Moves) -> None:
        rank = fit.model.ranks(fit, moves)
        super().__init__(fit, moves, Statistics(moves.sizes(fit), rank, np.nan, np.nan))
        self._fits: dict[int, Fit] = {}
        self.exact[:] = False

    def refine(self, contenders: Ints) -> None:
        self.after(contenders.item(0))

    def after(self, move: int) -> Fit:
        if move not in self._fits:
            self._fits[move] = fit = super().after(move)
            self.exact[move], self.failed[move] = True, not fit.converged
        return self._fits[move]


class ImputedModel(Model[ImputedFit]):
    def __init__(self, kind: Kind, rows: Rows, copies: Sequence[Model]) -> None:
        super().__init__(kind, rows)
        self.copies, self.null_rank = copies, copies[0].null_rank

    def fit(self, terms: Terms, grows: bool = True) -> ImputedFit:
        return ImputedFit(self, [model.fit(terms, grows) for model in self.copies])

    def move(self, fit: ImputedFit, term: int) -> ImputedFit:
        return ImputedFit(self, [copy.model.move(copy, term) for copy in fit.copies])

    def candidates(self, fit: ImputedFit, moves: Moves) -> Candidates:
        return ImputedCandidates(fit, moves)

    def ranks(self, fit: ImputedFit, moves: Moves) -> Ints:
        return np.min([copy.model.ranks(copy, moves) for copy in fit.copies], axis=0)

    def rank(self, terms: Terms) -> int:
        return max(model.rank(terms) for model in self.copies)

    def final(self, fit: ImputedFit, terms: Terms) -> ImputedFit:
        fits = [copy.model.final(copy, terms) for copy in fit.copies]
        models = [each.model for each in fits]  # they may have coded the terms anew
        rows = ImputedRows([model.rows for model in models])  # type: ignore[misc]
        return ImputedFit(ImputedModel(self.kind, rows, models), fits)

    @cached_property
    def null(self) -> Predictor:
        return pool([model.null for model in self.copies])

    @property
    def null_deviance(self) -> float:
        return float(np.mean([model.null_deviance for model in self.copies]))

    @property
    def advice(self) -> str:
        return self.copies[0].advice

    @property
    def sample_size(self) -> float:
        return float(np.mean([model.sample_size for model in self.copies]))

    def n_parameters(self, terms: Iterable[int]) -> int:
        return self.copies[0].n_parameters(terms)

    def max_rank(self, spare_rows: int) -> float:
        return min(model.max_rank(spare_rows) for model in self.copies)

    def scorer(self, test: Rows) -> Scorer:
        pairs = zip(self.copies, test.copies, strict=True)
        return _MeanScore([model.scorer(copy) for model, copy in pairs])

    def spreads(self, columns: Ints) -> Floats:
        return np.mean([model.spreads(columns) for model in self.copies], axis=0)

    def collinearity(self) -> Collinearity:
        return _MeanInflation([model.collinearity() for model in self.copies])


class _MeanScore(Scorer):
    def __init__(self, copies: list[Scorer]) -> None:
        self.copies = copies

    def __call__(self, predictor: Predictor) -> float:
        return float(np.mean([score(predictor) for score in self.copies]))


class _MeanInflation(Collinearity):
    def __init__(self, copies: list[Collinearity]) -> None:
        self.copies = copies

    def inflation(self, terms: Terms) -> dict[int, float]:
        each = [copy.inflation(terms) for copy in self.copies]
        return {term: float(np.mean([one[term] for one in each])) for term in each[0]}
