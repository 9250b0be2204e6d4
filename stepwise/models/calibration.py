"""Refits around a given linear predictor: its calibration slope, shrinkage, and group effects."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stepwise.arrays import Floats
from stepwise.data.blocks import Block
from stepwise.data.design import Design
from stepwise.data.imputed import ImputedRows
from stepwise.data.layout import Layout
from stepwise.data.model_frame import ModelData
from stepwise.data.rows import MemoryRows, Rows
from stepwise.data.stacking import stack
from stepwise.data.variables import Number
from stepwise.formula.expression import Column
from stepwise.models.absorbed.choice import absorbed_groupings
from stepwise.models.base import Model
from stepwise.models.estimates import Estimates, Factored
from stepwise.models.kind import Kind
from stepwise.models.moves import Terms
from stepwise.models.predictor import LinearPredictor, Predictor, Scorer

Refit: TypeAlias = Callable[[Rows, Predictor], Predictor]


def has_one_predictor(predictor: Predictor) -> bool:
    return isinstance(predictor, LinearPredictor) and predictor.beta.ndim == 1


def calibration_slope(kind: Kind, tested: Sequence[tuple[Predictor, Rows]]) -> float:
    """The coefficient of the linear predictors, each on its own rows, as a model's one term."""
    by_copy = zip(*([(each, copy) for copy in rows.copies] for each, rows in tested), strict=True)
    samples = [_stacked(pairs) for pairs in by_copy]
    if not all(np.isfinite(x := s.values[0]).all() and np.ptp(x) > 0 for s in samples):
        return np.nan
    layout = Layout({0: Number.learn(Column("eta"), samples[0].values[0], False)}, [(0,)], True)
    design = replace(tested[0][1].design, layout=layout, needed=None)
    fit = kind.bind(_as_rows(design, samples)).fit((0,))
    assert isinstance(fit.predictor, LinearPredictor)
    is_estimated = fit.converged and 1 in fit.predictor.columns
    return float(fit.predictor.on(np.array([1]))[0]) if is_estimated else np.nan


def shrunk(
    kind: Kind, rows: Rows, terms: Terms, predictor: Predictor, slope: float
) -> tuple[LinearPredictor, pd.DataFrame]:
    """The coefficients times `slope`, with all else that the model estimates fitted again.

    Also gives them as a table, on the user's own columns.
    """
    assert isinstance(predictor, LinearPredictor)
    samples = [_stacked([(predictor, copy)]) for copy in rows.copies]
    samples = [
        replace(each, offset=slope * each.values[0] + (0 if each.offset is None else each.offset))
        for each in samples
    ]
    fit = kind.finish(kind.bind(_as_rows(without_terms(rows.design), samples)).fit(()))
    rest, columns = fit.predictor, predictor.columns
    assert isinstance(rest, LinearPredictor)
    beta = np.where(columns > 0, slope * predictor.beta, rest.on(columns))
    refitted = fit.estimates
    values = np.concatenate([refitted.values, beta[columns > 0]])
    estimates = Estimates(
        rows.design.layout,
        terms,
        np.concatenate([refitted.columns, columns[columns > 0]]),
        values,
        Factored(np.ones((1, len(values)))),
        has_intercept=refitted.has_intercept,
        cutpoints=refitted.cutpoints,
    )
    # Thresholds, a baseline hazard and group effects are refitted; what goes by column is not.
    by_column: dict[str, Any] = {
        field.name: own
        for field in fields(rest)
        if isinstance(own := getattr(predictor, field.name), np.ndarray)
        and own.shape != np.shape(getattr(rest, field.name))
    }
    merged = replace(replace(rest, **by_column), columns=columns, beta=beta)
    return merged, estimates.table()[["estimate"]]


def refitting(model: Model, scorer: Scorer) -> Scorer:
    """Where `groups` holds out whole absorbed levels, terms are compared within those: their
    effects are fitted to the held-out rows first."""
    if not (absorbed_groupings(model.rows.design) and model.rows.in_memory):
        return scorer
    from stepwise.models.absorbed.groups import nested_groupings

    if not (nested := nested_groupings(model.rows)):
        return scorer
    return _RefittingScorer(scorer, partial(refit_effects, model.kind, groupings=nested))


class _RefittingScorer(Scorer):
    def __init__(self, scorer: Scorer, refit: Refit) -> None:
        super().__init__(scorer.test, scorer.reference)
        self._scorer, self._refit = scorer, refit

    def __call__(self, predictor: Predictor) -> float:
        return self._scorer(self._refit(self.test, predictor))


def refit_effects(
    kind: Kind, rows: Rows, predictor: Predictor, groupings: Sequence[int]
) -> LinearPredictor:
    """The predictor with these groupings' effects fitted to the rows, and all else held."""
    assert isinstance(predictor, LinearPredictor)
    held = replace(
        predictor, effects=tuple(e for e in predictor.effects if e.grouping not in groupings)
    )
    samples = []
    for copy in rows.copies:
        sample = _stacked([(held, copy)])
        codes = [sample.group_codes[at] for at in groupings]
        slopes = [sample.slopes[at] for at in groupings]
        offset = held.eta(copy.whole("Held-out groups"))
        samples.append(replace(sample, offset=offset, group_codes=codes, slopes=slopes))
    design = without_terms(rows.design)
    design = replace(design, groupings=[design.groupings[at] for at in groupings])
    rest = kind.bind(_as_rows(design, samples)).fit(()).predictor
    assert isinstance(rest, LinearPredictor)
    effects = tuple(each._replace(grouping=groupings[each.grouping]) for each in rest.effects)
    return replace(held, beta=held.beta + rest.on(held.columns), effects=held.effects + effects)


def without_terms(design: Design) -> Design:
    return replace(design, layout=Layout({}, [], design.layout.intercept), needed=None)


def _as_rows(design: Design, samples: list[ModelData]) -> Rows:
    copies = [MemoryRows(design, sample) for sample in samples]
    return ImputedRows(copies) if len(copies) > 1 else copies[0]


def _linear(predictor: Predictor, block: Block) -> Floats:
    """Without the intercept, the offset and any group effects."""
    assert isinstance(predictor, LinearPredictor)
    slopes = predictor.columns > 0
    return block.linear(predictor.columns[slopes], predictor.beta[slopes])


def _stacked(tested: Sequence[tuple[Predictor, Rows]]) -> ModelData:
    """The rows one after another, with their linear predictors as the one variable."""
    blocks = [rows.whole("A calibration slope") for _, rows in tested]
    linear = np.concatenate(
        [_linear(own[0], block) for own, block in zip(tested, blocks, strict=True)]
    )
    return stack(blocks, {0: linear})
