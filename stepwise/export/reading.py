"""From the records of a saved model to objects that predict.

The schema has checked each field's type. What is checked here is that the fields agree, and a
`ValueError` or a `LookupError` says that they do not.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from stepwise.arrays import Floats, Ints
from stepwise.data.design import Design
from stepwise.data.groupings import Grouping
from stepwise.data.layout import Layout
from stepwise.data.new_rows import Aliases
from stepwise.data.precision import DOUBLE_PRECISION
from stepwise.data.response import Response
from stepwise.data.variables import GAP, Coding, Factor, Number, Variable
from stepwise.export import expressions, schema
from stepwise.export.stored import StoredPooled, StoredPredictor, StoredTotalVariance
from stepwise.formula.expression import Column, Source
from stepwise.formula.inputs import Input
from stepwise.formula.vectors import Coded, Foreign, Level
from stepwise.models.cox.baseline import Baseline
from stepwise.models.estimates import Estimates, Factored
from stepwise.models.predictor import GroupEffects
from stepwise.report import document
from stepwise.results.prediction import FinalModel

Functions = Mapping[str, Foreign]


def sources(model: schema.Model) -> Iterator[schema.Source]:
    yield from model.offsets
    for design in (model.design, *(grouping.slopes for grouping in model.groupings)):
        yield from (variable.source for variable in design.variables)
    yield from (factor.source for grouping in model.groupings for factor in grouping.factors)


def final_model(model: schema.Model, functions: Functions) -> FinalModel:
    layout, size = _layout(model.design, functions), len(model.columns)
    _require(layout.size == size, "the terms and the columns differ in number")
    layout.centres = np.array([column.centre for column in model.columns])
    design = Design(
        _response(model.response),
        layout,
        [_source(offset, functions) for offset in model.offsets],
        {} if model.weights is None else {"weights": Column(model.weights)},
        model.missing,
        left_out={},
        remarks=[],
        groupings=[_grouping(grouping, functions) for grouping in model.groupings],
        dates={name: _input(kind) for name, kind in model.dates.items()},
        headers=model.headers,
    )
    terms, intervals = tuple(range(len(layout.terms))), model.intervals
    predictor = _predictor(model, design)
    _require(predictor.beta.ndim == 1 or not (intervals or model.baseline), "too many equations")
    estimates = _estimates(intervals, layout, terms, predictor) if intervals else None
    return FinalModel(design, terms, predictor, _aliases(model.relations, design), estimates)


def _require(condition: object, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)


def _array(values: Sequence[object], *shape: int) -> Floats:
    _require(len(values) == shape[0], "a list has the wrong length")
    return np.array(values, float).reshape(shape)


def _positions(values: Sequence[int], size: int) -> Ints:
    _require(all(value < size for value in values), "a position is out of range")
    return np.array(values, np.intp)


def _levels(records: list[schema.Level]) -> list[Level]:
    levels = [pd.Timestamp(x.date) if isinstance(x, schema.Date) else x for x in records]
    _require(0 < len(set(levels)) == len(levels), "the levels do not all differ")
    return levels


def _input(record: schema.Input) -> Input:
    levels = None if record.levels is None else _levels(record.levels)
    return Input(record.type, levels, record.ordered, record.zone, record.labels, record.verbatim)


def _source(record: schema.Source, functions: Functions) -> Source:
    if record.expression is None:
        return Column(record.name)
    inputs = {name: _input(kind) for name, kind in record.inputs.items()}
    own = {name: functions[name] for name in record.functions}
    return expressions.restore(record.name, record.expression, inputs, own)


def _response(record: schema.Response) -> Response:
    source, n_levels = Column(record.name), 2 if record.levels is None else len(record.levels)
    _require(len(record.probabilities) in (0, n_levels), "the levels lack probabilities")
    has_levels = record.levels and record.probabilities
    _require(has_levels or not record.predicts_levels, "the predicted levels are not listed")
    if record.levels is None:
        return Response(source)
    in_order = Coded(np.arange(n_levels), _levels(record.levels), ordered=True)
    return Response(source, Factor.learn(source, in_order, False))


def _layout(record: schema.Design, functions: Functions) -> Layout:
    variables = {at: _variable(each, functions) for at, each in enumerate(record.variables)}
    pieces = []
    for term in record.terms:
        _positions(term.variables, len(variables))
        for product in term.products:
            own = [part.variable for part in product]
            _require(
                own == [at for at in dict.fromkeys(term.variables) if at in own], "stray parts"
            )
            numbers = {at for at in term.variables if isinstance(variables[at], Number)}
            _require(numbers <= set(own), "a product lacks a number of its term")
        pieces.append([tuple((p.variable, p.full) for p in product) for product in term.products])
    terms = [tuple(term.variables) for term in record.terms]
    return Layout.coded(variables, terms, record.intercept, pieces)


def _variable(record: schema.Numeric | schema.Factor, functions: Functions) -> Variable:
    source = _source(record.source, functions)
    if isinstance(record, schema.Numeric):
        suffixes = tuple(f"[{at}]" for at in range(record.width)) if record.width > 1 else ("",)
        fill = None if record.fill is None else _array(record.fill, record.width)
        suffixes += () if fill is None else ("[missing]",)
        centre = np.zeros(len(suffixes)) if len(suffixes) > 1 else 0.0
        return Number(source, suffixes, centre, DOUBLE_PRECISION, fill)
    levels, gap = _levels(record.levels), record.missing_level
    reduced, full = (
        _coding(x, len(levels)) for x in (record.reduced, record.full or record.reduced)
    )
    shares = None if record.shares is None else _array(record.shares, len(levels))
    gap_code = GAP if gap is None else _positions([gap], len(levels)).item()
    return Factor(source, levels, (reduced, full), gap_code, shares)


def _coding(record: schema.Coding, n_levels: int) -> Coding:
    names = tuple(record.names)
    if record.indicators is None:
        return Coding(names, matrix=_array(record.contrasts or [], len(names), n_levels))
    _require(len(record.indicators) == len(names), "a factor's columns lack names")
    return Coding(names, marks=_positions(record.indicators, n_levels))


def _grouping(record: schema.Grouping, functions: Functions) -> Grouping:
    factors = {at: _source(factor.source, functions) for at, factor in enumerate(record.factors)}
    levels = [_levels(factor.levels) for factor in record.factors]
    cells = np.array([_positions(factor.groups, len(factor.levels)) for factor in record.factors])
    _require(np.unique(cells, axis=1).shape == cells.shape, "a group is listed twice")
    _require(len(cells) > 1 or cells[0].tolist() == list(range(len(levels[0]))), "stray groups")
    layout = _layout(record.slopes, functions)
    return Grouping(record.role, record.name, factors, levels, cells, layout)


def _predictor(model: schema.Model, design: Design) -> StoredPredictor:
    names, size, intervals = model.linear_predictors, len(model.columns), model.intervals
    expected = [f"eta{at + 1}" for at in range(len(names))]
    _require(names in (["eta"], expected), "the linear predictors are misnamed")
    if names == expected:
        _require(len(names) == len(model.response.levels or ()) - 1, "the levels lack equations")
    beta = _array([column.coefficients for column in model.columns], size, len(names)).T
    effects = []
    for at, (record, grouping) in enumerate(zip(model.groupings, design.groupings, strict=True)):
        if record.effects is not None:
            shape = grouping.layout.size - 1 + grouping.intercept, grouping.cells.shape[1]
            effects.append(GroupEffects(at, _array(record.effects, *shape), float(record.unseen)))
    origins = np.zeros(size)
    if intervals and intervals.origin:
        origins[intervals.columns] = _array(intervals.origin, len(intervals.columns))
    return StoredPredictor(
        np.arange(size),
        beta[0] if names == ["eta"] else beta,
        expressions.of_linear_predictors(model.response.prediction, names),
        [expressions.of_linear_predictors(text, names) for text in model.response.probabilities],
        model.response.predicts_levels,
        bool(intervals and intervals.residual_variance is not None),
        float(intervals.beyond_range if intervals else "nan"),
        origins,
        _baseline(model.baseline) if model.baseline else None,
        effects=tuple(effects),
    )


def _estimates(
    record: schema.Intervals, layout: Layout, terms: tuple[int, ...], predictor: StoredPredictor
) -> Estimates:
    columns, size = _positions(record.columns, layout.size), len(record.columns)
    factor = np.zeros((len(record.factor), size))
    for at, row in enumerate(record.factor):
        factor[at, at:] = _array(row, size - at)
    scale, df = record.residual_variance or 0.0, float(record.df)
    _require(scale >= 0 and df >= 0, "a variance or the degrees of freedom are negative")
    values = predictor.on(columns)
    estimates = Estimates(layout, terms, columns, values, Factored(factor), df, scale)
    if (imputation := record.imputation) is None:
        return estimates
    between = Factored(_array(imputation.between, len(imputation.between), size))
    total = StoredTotalVariance(factor, between, [estimates] * imputation.copies)
    return StoredPooled(layout, terms, columns, values, total, df, scale)


def _aliases(relations: list[schema.Relation], design: Design) -> Aliases | None:
    if not relations:
        return None
    size = design.layout.size
    columns = _positions([relation.column for relation in relations], size)
    others = _positions(sorted({at for relation in relations for at, _ in relation.others}), size)
    recipes, effects = np.zeros((len(columns), len(others))), {}
    for row, relation in enumerate(relations):
        for at, weight in relation.others:
            recipes[row, others.searchsorted(at)] = weight
        for grouping, values in relation.effects:
            n_groups = design.groupings[grouping].cells.shape[1]
            if grouping not in effects:
                effects[grouping] = np.zeros((len(columns), n_groups))
            effects[grouping][row] = _array(values, n_groups)
    slack = np.array([relation.tolerance for relation in relations])
    return Aliases(columns, others, recipes, slack, tuple(effects.items()))


def _baseline(hazards: list[schema.Hazard]) -> Baseline:
    strata = np.repeat([each.stratum for each in hazards], [len(each.times) for each in hazards])
    times = np.concatenate([each.times for each in hazards])
    logs = np.concatenate([_array(x.log_cumulative_hazard, len(x.times)) for x in hazards])
    is_sorted = (np.lexsort((times, strata)) == np.arange(len(times))).all()
    _require(len(times) and is_sorted, "the baseline hazard is out of order")
    return Baseline(strata.astype(np.int64), times, logs)


def table(record: schema.Table) -> pd.DataFrame:
    if not record.columns:
        return pd.DataFrame()
    frame = pd.concat([_series(column) for column in record.columns], axis=1)
    return frame if record.index is None else frame.set_axis(pd.Index(_series(record.index)))


def _series(record: schema.Series) -> pd.Series:
    dtype = {"number": float, "integer": int, "logical": bool}.get(record.type)
    return pd.Series(np.array(record.values, dtype) if dtype else record.values, name=record.name)


def report(record: schema.Report) -> document.Document:
    parts: list[document.Part] = []
    for part in record.parts:
        match part:
            case schema.Heading():
                parts.append(document.Heading(part.text, part.verdict))
            case schema.Paragraph():
                parts.append(document.Paragraph(part.text))
            case schema.Code():
                parts.append(document.Code(part.text))
            case schema.Bullets():
                parts.append(document.Bullets(part.items))
            case schema.Grid():
                widths = {len(part.headers), len(part.is_text), *map(len, part.rows)}
                _require(len(widths) == 1 and 0 not in widths, "a table is ragged")
                _require(part.marked is None or part.marked < len(part.rows), "a stray mark")
                parts.append(document.Table(part.headers, part.rows, part.is_text, part.marked))
    return document.Document(record.title, parts, record.facts)
