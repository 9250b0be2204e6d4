"""The result of a tuned lasso."""

from functools import cached_property

import numpy as np
import pandas as pd

from stepwise.data.rows import Rows
from stepwise.results.assessed import Assessed
from stepwise.results.prediction import FinalModel
from stepwise.results.suspects import data_notes
from stepwise.selection.methods import Choice
from stepwise.selection.tuning import TunedLasso
from stepwise.validation.held_out import HeldOut


class LassoFit(Assessed):
    def __init__(self, method: TunedLasso, rows: Rows, asked: str) -> None:
        self.method, self.tuned = method, method.run(rows)
        self.predictor = self.tuned.predictor(self.tuned.chosen)
        self.penalty = float(self.tuned.penalties[self.tuned.chosen])
        super().__init__(method.plan.kind, rows, method.terms(self.predictor, rows), asked)

    @property
    def coefficients(self) -> pd.DataFrame:
        """The shrunken `estimate` of each selected term's columns, on their own scale."""
        layout = self.design.layout
        columns = layout.columns(self._terms, intercept=True)
        names = layout.column_names(self._terms)
        owners = [layout.labels[t] if t >= 0 else names[0] for t in layout.owners[columns]]
        estimates = self.predictor.on(columns)
        estimates -= (columns == 0) * (estimates @ layout.centres[columns])
        return pd.DataFrame({"estimate": estimates, "term": owners}, index=names)

    @property
    def path(self) -> pd.DataFrame:
        """One row for each penalty, from the largest down."""
        tuned, steps = self.tuned, np.arange(len(self.tuned.penalties))
        fitted = [tuned.predictor(step) for step in steps.tolist()]
        null = tuned.lasso.start.null_deviance
        columns = {
            "step": steps,
            "penalty": tuned.penalties,
            "df": [np.count_nonzero(predictor.columns) for predictor in fitted],
            "n_terms": [len(self.method.terms(predictor, self.rows)) for predictor in fitted],
            "r2": 1 - tuned.path.deviances[steps] / null,
            "cv": tuned.cv,
            "cv_se": tuned.cv_se,
            "selected": steps == tuned.chosen,
        }
        return pd.DataFrame(columns)

    @property
    def notes(self) -> list[str]:
        """Findings about the data and the fit."""
        return (
            self.design.notes(self.rows.dropped) + data_notes(self.rows, self._terms) + self.doubts
        )

    @property
    def doubts(self) -> list[str]:
        return [] if self.tuned.converged else ["The solver did not converge at some penalties."]

    def coefficient_path(self) -> pd.DataFrame:
        """At each penalty, each coefficient times its column's standard deviation."""
        layout, fitted = self.design.layout, self.tuned.path.coefficients
        beta = fitted.shared[: len(self.tuned.penalties)]
        shown = (fitted.parameters > 0) & beta.any(axis=0)
        columns = fitted.parameters[shown]
        names = np.array(["", *layout.column_names(range(len(layout.terms)))[layout.intercept :]])
        spreads = self.tuned.lasso.model.spreads(columns)
        return pd.DataFrame(beta[:, shown] * spreads, self.tuned.penalties, names[columns])

    @cached_property
    def held_out(self) -> HeldOut:
        lasso, choice = self.tuned.lasso, Choice(self._terms, self.predictor)
        r2 = 1 - self.tuned.path.deviances[self.tuned.chosen] / lasso.start.null_deviance
        return HeldOut(self.method, self.method.plan, lasso.model, choice, float(r2))

    @property
    def final_model(self) -> FinalModel:
        return FinalModel(self.design, self._terms, self.predictor)
