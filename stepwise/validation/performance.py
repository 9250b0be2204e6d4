"""A model's metrics: on its own rows, on held-out folds, and on new rows."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import TypeAlias

import pandas as pd

from stepwise.data.design import Design
from stepwise.data.frames import is_dask
from stepwise.data.new_rows import Aliases, NewRows
from stepwise.data.rows import MemoryRows, Rows
from stepwise.data.table import Table
from stepwise.errors import StepwiseError
from stepwise.models.base import Model
from stepwise.models.calibration import calibration_slope, has_one_predictor, without_terms
from stepwise.models.kind import Kind
from stepwise.models.moves import Terms
from stepwise.models.predictor import Assessment, Predictor
from stepwise.phrases import count, listing
from stepwise.validation.resampling import Baseline

Tested: TypeAlias = Sequence[tuple[Predictor, Rows]]  # predictors, each with its rows

ORDER = ("r2", "rmse", "mae", "auc", "gini", "ks", "concordance", "brier", "calibration_slope")


def assess(tested: Tested) -> Assessment:
    if not (first := tested[0][1]).in_memory:  # one pass serves every fold
        folds, measures = zip(*((rows, each.assessor(rows)) for each, rows in tested), strict=True)
        return reduce(operator.add, first.sum_each(folds, measures, operator.add))
    each = (predictor.assess(copy) for predictor, rows in tested for copy in rows.copies)
    return reduce(operator.add, each)


def metrics(kind: Kind, tested: Tested, assessment: Assessment, **known: float) -> pd.Series:
    """The assessment's metrics, with those that are `known` and any calibration slope."""
    found = assessment.metrics() | known
    predictor, rows = tested[0]
    if "calibration_slope" not in found and has_one_predictor(predictor) and rows.in_memory:
        found["calibration_slope"] = calibration_slope(kind, tested)
    names = [*(name for name in ORDER if name in found), *(n for n in found if n not in ORDER)]
    return pd.Series([found[name] for name in names], pd.Index(names, name="metric"), float)


def new_baseline(model: Model, reference: Predictor, rows: Rows) -> Baseline:
    """As in scikit-learn's `r2_score`, new rows are measured against their own mean.

    Group effects cannot be fitted again on a few rows, so with them the null is that of training.
    """
    if rows.design.groupings:
        return Baseline(reference, model.null)
    y = rows.whole("New rows").y
    if y.min() == y.max() and not (rows.design.times and y.any()):
        return Baseline(reference, _NothingToExplain())
    return Baseline(reference, model.on(rows.under(without_terms(rows.design))).null)


class _NothingToExplain(Predictor):
    def deviance(self, rows: Rows, reference: Predictor) -> float:
        return 0.0


def read_test_rows(
    design: Design, terms: Terms, data: object, unseen: str = "nan", aliases: Aliases | None = None
) -> tuple[Rows, list[str]]:
    """The rows of `data` that a model of these terms can be scored on, and any doubts."""
    if is_dask(data):
        raise StepwiseError("Rows to test on must fit in memory: pass .compute(), or a sample.")
    table, doubts = Table.of(data), []
    weights = design.extras.get("weights")
    extras = {"weights": weights} if weights and weights.label in table.raw else {}
    missing = "drop" if design.missing == "raise" else design.missing
    design = replace(design.reading(terms), extras=extras, missing=missing)
    design.conform(table, design.sources.values())
    sample, novel = design.encode(table, unseen)
    rows = MemoryRows(design, sample)
    causes = [*sample.dropped.by_source, *(design.sources[at].label for at in novel)]
    new = NewRows.of_block(rows.whole("New rows"), terms)
    causes += new.mark_unknown_effects(aliases, unseen)[0]
    if new.bad.any():
        rows = rows.take(~new.bad)
    if not rows.n:
        raise StepwiseError(f"No test row can be scored: {listing(causes) or 'there are none'}.")
    if lost := (sample.dropped.offered or len(table)) - sample.dropped.weightless - rows.n:
        doubts.append(
            f"Left out {count(lost, 'test row')} with a missing value or an unseen level "
            f"({listing(causes)})."
        )
    if weights and not extras:
        doubts.append("The test rows are scored without weights. To weight them, name a column.")
    return rows, doubts
