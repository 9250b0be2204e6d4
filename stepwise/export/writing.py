"""From a result to the records of a saved model."""

from collections.abc import Iterable, Sequence
from math import isfinite

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stepwise.arrays import Floats, Ints
from stepwise.data.groupings import Grouping
from stepwise.data.layout import INTERCEPT, Layout
from stepwise.data.variables import Coding, Factor, Variable
from stepwise.errors import StepwiseError, warn
from stepwise.export import expressions, linear, schema
from stepwise.formula.expression import Column, Expression, Source
from stepwise.formula.inputs import Input
from stepwise.formula.tree import spell, walk
from stepwise.formula.vectors import Foreign, Level
from stepwise.models.estimates import Estimates, Factored
from stepwise.models.predictor import GroupEffects, LinearPredictor
from stepwise.report import document
from stepwise.results.prediction import FinalModel

MAX_INTERVAL_COLUMNS = 2_000


def model_record(model: FinalModel) -> schema.Model:
    predictor = linear.linear_predictor(model, "save()")
    design, layout = model.design, model.design.layout
    columns = np.append(0, layout.columns(model.terms))
    places = np.zeros(layout.size, int)  # in the file
    places[columns] = np.arange(len(columns))
    names = [INTERCEPT, *layout.column_names(model.terms)[layout.intercept :]]
    beta = linear.coefficients(model, predictor)[:, columns].T.tolist()
    effects = {each.grouping: each for each in predictor.effects}
    classes, weights = design.response.classes, design.extras.get("weights")
    needed = {
        name for source in design.reading(model.terms).sources.values() for name in source.columns
    }
    return schema.Model(
        schema.Response(
            design.response.source.label,
            predictor.inverse_link,
            _levels(classes.levels) if classes else None,
            predictor.predicts_levels,
            predictor.probability_formulas,
        ),
        linear.eta_names(predictor),
        list(map(schema.Column, names, beta, layout.centres[columns].tolist())),
        _design(layout, model.terms),
        design.missing,  # type: ignore[arg-type]
        offsets=[_source(offset) for offset in design.offsets],
        dates={name: _input(kind) for name, kind in design.dates.items() if name in needed},
        headers={name: own for name, own in design.headers.items() if name in needed},
        weights=weights.label if weights else None,
        groupings=[_grouping(each, effects.get(at)) for at, each in enumerate(design.groupings)],
        relations=[_relation(relation, places) for relation in linear.relations(model)],
        intervals=_intervals(model.estimates, predictor, places) if model.estimates else None,
        baseline=_baseline(getattr(predictor, "baseline", None)),
    )


def _numbers(values: ArrayLike) -> Foreign:
    """Nested lists, with words for the numbers that JSON lacks."""
    numbers = np.asarray(values, float)
    cells, is_odd = numbers.astype(object), ~np.isfinite(numbers)
    cells[is_odd] = [str(number) for number in numbers[is_odd].tolist()]
    return cells.tolist()


def _levels(levels: Iterable[Level]) -> list[schema.Level]:
    """Any other kind of level, such as an interval, is matched by its text."""

    def record(level: Level) -> schema.Level:
        if isinstance(level, pd.Timestamp):
            return schema.Date(level.isoformat())
        is_plain = isinstance(level, int | str) or (isinstance(level, float) and isfinite(level))
        return level if is_plain else str(level)

    return [record(level) for level in levels]


def _input(kind: Input) -> schema.Input:
    levels = None if kind.levels is None else _levels(kind.levels)
    return schema.Input(kind.kind, kind.labels, levels, kind.is_ranked, kind.zone, kind.is_verbatim)  # type: ignore[arg-type]


def _source(source: Source) -> schema.Source:
    if isinstance(source, Column):
        return schema.Source(source.label)
    if source.context is not None:
        raise StepwiseError(
            f"{source.label} cannot be saved: it has a value only for the training rows. "
            "Compute it as a column first."
        )
    text, functions = spell(source.learned), expressions.own_functions(source)
    try:
        _require_same(source, expressions.restore(source.label, text, source.inputs, functions))
    except (ValueError, TypeError) as error:
        reason = "it holds a lambda, or another object that is not plain data"
        raise StepwiseError(
            f"{source.label} cannot be saved: {error if str(error)[:3] == 'it ' else reason}. "
            "Put that step in a named function of your own, and pass the function to load()."
        ) from error
    inputs = {name: _input(kind) for name, kind in source.inputs.items()}
    return schema.Source(source.label, text, inputs, list(functions))


def _require_same(source: Expression, restored: Expression) -> None:
    if list(map(type, walk(source.learned))) != list(map(type, walk(restored.learned))):
        raise ValueError("it would be read back as something else")


def _design(layout: Layout, terms: Sequence[int]) -> schema.Design:
    used = dict.fromkeys(at for term in terms for at in layout.terms[term])
    numbers = {at: number for number, at in enumerate(used)}
    full = {at for term in terms for piece in layout.pieces[term] for at, whole in piece if whole}
    records = [
        schema.Term(
            [numbers[at] for at in layout.terms[term]],
            [[schema.Part(numbers[at], whole) for at, whole in p] for p in layout.pieces[term]],
        )
        for term in terms
    ]
    variables = [_variable(layout.variables[at], at in full) for at in used]
    return schema.Design(layout.intercept, variables, records)


def _variable(variable: Variable, with_full: bool) -> schema.Numeric | schema.Factor:
    source = _source(variable.source)
    if not isinstance(variable, Factor):
        fill = None if variable.median is None else variable.median.tolist()
        return schema.Numeric(source, len(fill or variable.suffixes), fill)
    return schema.Factor(
        source,
        _levels(variable.levels),
        _coding(variable.codings[False]),
        _coding(variable.codings[True]) if with_full else None,
        None if variable.shares is None else variable.shares.tolist(),
        variable.gap_code if variable.gap_code >= 0 else None,
    )


def _coding(coding: Coding) -> schema.Coding:
    if coding.matrix is None:
        return schema.Coding(list(coding.suffixes), indicators=np.asarray(coding.marks).tolist())
    return schema.Coding(list(coding.suffixes), contrasts=coding.matrix.tolist())


def _grouping(grouping: Grouping, effects: GroupEffects | None) -> schema.Grouping:
    parts = zip(grouping.factors.values(), grouping.factor_levels, grouping.cells, strict=True)
    return schema.Grouping(
        grouping.role,  # type: ignore[arg-type]
        grouping.spelling,
        [schema.GroupFactor(_source(s), _levels(lv), cells.tolist()) for s, lv, cells in parts],
        _design(grouping.layout, range(len(grouping.layout.terms))),
        effects and _numbers(effects.values),
        _numbers(effects.unseen if effects else np.nan),
    )


def _relation(relation: linear.Relation, places: Ints) -> schema.Relation:
    others = list(zip(places[relation.others].tolist(), relation.weights.tolist(), strict=True))
    effects = [(grouping, _numbers(values)) for grouping, values in relation.effects]
    return schema.Relation(places.item(relation.column), others, relation.tolerance, effects)


def _intervals(
    estimates: Estimates, predictor: LinearPredictor, places: Ints
) -> schema.Intervals | None:
    try:
        beyond_range = predictor.limit(np.array([-np.inf])).item()
    except StepwiseError:  # this model has no intervals to save
        return None
    size, vcov = len(estimates.columns), estimates.vcov
    if size > MAX_INTERVAL_COLUMNS:
        warn(
            f"The saved model has no intervals: it has {size:,} coefficients, and their "
            f"covariance is saved for at most {MAX_INTERVAL_COLUMNS:,}."
        )
        return None
    whole = (
        vcov
        if isinstance(vcov, Factored)
        else Factored.from_covariance(vcov.covariance_of(np.eye(size)))
    )
    copies, probe = getattr(vcov, "copies", [estimates]), np.ones((1, size))
    imputation = None
    if between := getattr(vcov, "between", None):
        imputation = schema.Imputation(len(copies), between.factor.tolist())
    origin = predictor.origin(estimates.columns)
    return schema.Intervals(
        places[estimates.columns].tolist(),
        _triangle(whole.factor),
        _numbers(np.mean([copy.df_of(probe) for copy in copies])),
        origin.tolist() if origin.any() else None,
        float(estimates.scale) if predictor.has_normal_errors else None,
        _numbers(round(beyond_range, 20)),
        imputation,
    )


def _triangle(factor: Floats) -> list[list[schema.Number]]:
    """R of its QR, each row from the diagonal on. A sandwich's factor could show the cases."""
    triangle = np.linalg.qr(factor, mode="r") if factor.size else factor[:0]
    return [_numbers(row[at:]) for at, row in enumerate(triangle)]


def _baseline(baseline: Foreign) -> list[schema.Hazard] | None:
    if baseline is None:
        return None
    strata, starts = np.unique(baseline.strata, return_index=True)
    times, logs = (
        np.split(x, starts[1:]) for x in (baseline.times, baseline.log_cumulative_hazard)
    )
    steps = zip(strata.tolist(), times, logs, strict=False)
    return [schema.Hazard(stratum, own.tolist(), _numbers(log)) for stratum, own, log in steps]


def table_record(frame: pd.DataFrame) -> schema.Table:
    index = None if isinstance(frame.index, pd.RangeIndex) else _series(frame.index)
    return schema.Table([_series(column) for _, column in frame.items()], index)


def _series(values: pd.Series | pd.Index) -> schema.Series:
    name = None if values.name is None else str(values.name)
    if values.dtype.kind == "f":
        return schema.Series(name, "number", _numbers(values))
    if values.dtype.kind in "iub":
        kind = "logical" if values.dtype.kind == "b" else "integer"
        return schema.Series(name, kind, values.tolist())  # type: ignore[arg-type]
    return schema.Series(name, "text", [None if pd.isna(x) else str(x) for x in values])


def report_record(report: document.Document, facts: dict[str, object]) -> schema.Report:
    """Without its pictures and folded detail, which need the rows."""
    parts: list[schema.Heading | schema.Paragraph | schema.Code | schema.Bullets | schema.Grid] = []
    for part in report.parts:
        match part:
            case document.Heading():
                parts.append(schema.Heading(part.text, part.verdict))
            case document.Paragraph():
                parts.append(schema.Paragraph(part.text))
            case document.Code():
                parts.append(schema.Code(part.text))
            case document.Bullets():
                parts.append(schema.Bullets(part.items))
            case document.Table():
                marked = None if part.marked is None else int(part.marked)
                parts.append(schema.Grid(part.headers, part.rows, part.is_text, marked))
    own = {name: fact for name, fact in facts.items() if name not in ("title", "version")}
    return schema.Report(report.title, parts, own)
