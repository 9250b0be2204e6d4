"""Gives a result its ways out: a file, SQL and an equation."""

import os
from typing import Protocol

import pandas as pd

from stepwise.export.equation import equation
from stepwise.report.document import Code, Document, Part
from stepwise.report.reportable import Reportable
from stepwise.results.prediction import FinalModel


class Result(Protocol):
    nobs: int

    @property
    def formula(self) -> str: ...
    @property
    def terms(self) -> list[str]: ...
    @property
    def coefficients(self) -> pd.DataFrame: ...
    @property
    def final_model(self) -> FinalModel: ...


class Exportable:
    def save(self: Result, path: str | os.PathLike[str]) -> None:
        """Write the model and its report as JSON, without the rows, for `stepwise.load`.

        If the write fails, any file that was at `path` stays whole.
        """
        from stepwise.export import files, reading, schema, writing

        model = writing.model_record(self.final_model)
        # A file that could not be opened again must not be written.
        names = (name for source in reading.sources(model) for name in source.functions)
        reading.final_model(model, dict.fromkeys(names))
        if isinstance(self, Reportable):
            report = writing.report_record(self._describe(), self.to_dict())
        else:  # a shrunken model has no search of its own to report
            parts: list[Part] = [Code(self.formula), Code(equation(self.final_model, 7))]
            report = writing.report_record(
                Document(repr(self).strip("<>").split(":")[0], parts), {}
            )
        content = schema.Content(
            self.formula,
            self.terms,
            int(self.nobs),
            model,
            writing.table_record(self.coefficients),
            writing.table_record(getattr(self, "path", pd.DataFrame())),
            getattr(self, "notes", []),
            report,
        )
        files.write(content, path)

    def to_sql(
        self: Result,
        dialect: str = "duckdb",
        *,
        scale: str = "response",
        probability: object = None,
    ) -> str:
        """One SQL expression for `predict`, over columns with the data's names.

        Parameters
        ----------
        dialect : str
            One of sqlglot's, such as "duckdb", "sqlite" or "postgres".
        scale : {"response", "link"}
            "link" gives the linear predictor.
        probability : optional
            A level of the response, to get that column of `predict_proba`.
        """
        from stepwise.export.sql import to_sql

        return to_sql(self.final_model, dialect, scale, probability)

    def equation(self: Result, digits: int | None = None) -> str:
        """The prediction as text for a person, with every knot, centre and median that it needs."""
        return equation(self.final_model, digits)
