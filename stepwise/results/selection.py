"""The result of a stepwise or exhaustive search. Everything dear is computed on first use."""

from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from stepwise.errors import StepwiseError
from stepwise.formula.names import tidy_name
from stepwise.models.base import Fit
from stepwise.models.estimates import Estimates
from stepwise.models.external import external_model
from stepwise.models.predictor import LinearPredictor
from stepwise.models.summary import Finding
from stepwise.results import tables
from stepwise.results.assessed import Assessed
from stepwise.results.findings import aliased_findings, search_findings
from stepwise.results.prediction import FinalModel
from stepwise.results.suspects import data_notes, influence_notes
from stepwise.results.why import explain_term
from stepwise.selection.path import Path
from stepwise.selection.step import Step
from stepwise.selection.terms import find_terms
from stepwise.validation.evidence import Evidence
from stepwise.validation.held_out import HeldOut
from stepwise.validation.r2check import R2Check


class Selection(Assessed):
    def __init__(self, path: Path, asked: str) -> None:
        self.search_path, self.plan = path, path.search.plan
        super().__init__(self.plan.kind, path.search.rows, path.fit.terms, asked)
        self.options, self.stop_reason = self.plan.options, path.stop_reason

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "model"}

    @property
    def path(self) -> pd.DataFrame:
        """One row for each model visited."""
        return tables.path_table(self.search_path)

    @property
    def coefficients(self) -> pd.DataFrame:
        """Estimates as fitted, with tests and 95% intervals. Aliased columns are NaN."""
        return self.estimates.table()

    @cached_property
    def model(self) -> Any:
        """The statsmodels results of the selected model, or the fitted `estimator`."""
        return external_model(self.fit, self.plan.covariance)

    def summary(self) -> Any:
        """The full statsmodels summary of `model`."""
        self.kind.require("coefficients", "summary()")
        return self.model.summary()

    @cached_property
    def r2_check(self) -> R2Check:
        """R², its cross-validated counterpart, and the verdict."""
        return R2Check(self.search_path)

    @cached_property
    def evidence_check(self) -> Evidence:
        return Evidence(self.search_path, self.fit, self.held_out)

    @property
    def evidence(self) -> pd.DataFrame:
        """For each selected term, p-values that allow for the search."""
        return self.evidence_check.table.copy()

    @property
    def held_out(self) -> HeldOut:
        return self.r2_check.held_out

    @property
    def notes(self) -> list[str]:
        """Findings about the data and the model."""
        aliased = aliased_findings(self.fit.estimates) if self.kind.can("coefficients") else []
        found = [finding.text for finding in self.findings + aliased]
        return self.design.notes(self.rows.dropped) + self._suspects + found

    @property
    def ranking(self) -> pd.DataFrame:
        """The ten best models of an exhaustive search."""
        if self.search_path.ranking is None:
            raise StepwiseError("Only direction='exhaustive' ranks whole models: see path.")
        return tables.ranking_table(self.search_path.search, self.search_path.ranking)

    @property
    def proven(self) -> bool:
        """Whether an exhaustive search ran to its end, so that no subset is better."""
        return self.search_path.ranking is not None and self.search_path.is_complete

    @cached_property
    def auc(self) -> float | None:
        """The area under the ROC curve on the training rows, for a binomial model."""
        return float(self.apparent["auc"]) if "auc" in self.apparent else None

    def candidates(self, step: int | None = None, most: int | None = None) -> pd.DataFrame:
        """The moves that competed to become row `step` of `path`, best first.

        Parameters
        ----------
        step : int, optional
            From 1. One past the last step, the default, shows why the search stopped.
        most : int, optional
            List only this many moves, which spares a GLM most of its refits.
        """
        steps = self.search_path.visits
        step = len(steps) if step is None else step
        if not isinstance(step, Integral) or not 1 <= step <= len(steps):
            raise StepwiseError(f"step must be from 1 to {len(steps)}, not {step!r}.")
        made = steps[step].term if step < len(steps) else None
        return tables.candidates_table(self._step(step), made, most)

    def why(self, term: str) -> str:
        """Why a term is in or out, and its closest rival."""
        if reason := self.design.left_out.get(tidy_name(term)):
            return f"{term} is out: '.' left it out because {reason}."
        found = find_terms(self.design, [term], "why")
        if len(found) != 1:
            raise StepwiseError(f"why() takes one term, not {term!r}.")
        return explain_term(self.search_path, found[0], self._step)

    def coefficient_path(self) -> pd.DataFrame:
        """At each step, each coefficient times its column's standard deviation."""
        self.kind.require("coefficients", "A coefficient path")
        model, visits = self.search_path.search.model.core, self.search_path.visits
        visited = sorted({*visits[0].terms, *(visit.term for visit in visits[1:])})
        columns, fit, rows = model.layout.columns(visited), model.fit(visits[0].terms), []
        for visit in visits:
            fit = fit if visit.term < 0 else model.move(fit, visit.term)
            assert isinstance(fit.predictor, LinearPredictor)
            rows.append((fit.predictor.on(columns) * model.spreads(columns)).ravel())
        names = model.layout.column_names(visited)[model.layout.intercept :]
        return pd.DataFrame(np.array(rows), columns=self.fit.estimates.by_equation(names))

    @cached_property
    def fit(self) -> Fit:
        """The selected model, as reported."""
        found = self.search_path.fit.core
        return found.model.final(found, self._terms)

    @cached_property
    def estimates(self) -> Estimates:
        self.kind.require("coefficients", "This")
        return self.plan.covariance.estimates(self.fit)

    @cached_property
    def findings(self) -> list[Finding]:
        return search_findings(self.search_path) + self.fit.findings()

    @cached_property
    def _suspects(self) -> list[str]:
        return data_notes(self.rows, self._terms) + influence_notes(self.fit)

    @cached_property
    def final_model(self) -> FinalModel:
        fit, estimates = self.fit, self.estimates if self.kind.can("coefficients") else None
        design = fit.model.rows.design
        return FinalModel(design, self._terms, fit.predictor, fit.aliases(), estimates)

    def _step(self, number: int) -> Step:
        """Replays the step that produced a row of the path."""
        search, visits = self.search_path.search, self.search_path.visits
        if self.search_path.ranking is not None and number == len(visits):
            search = search.variant(direction="both")
        return Step(search, search.model.fit(visits[number - 1].terms))
