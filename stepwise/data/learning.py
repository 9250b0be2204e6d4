"""From a formula and a table to a `Design`: parse, screen, fix the rows, learn, encode."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

import numpy as np

from stepwise.arrays import Floats, Mask
from stepwise.data import screening
from stepwise.data.design import Design, group_values, roles
from stepwise.data.groupings import Grouping
from stepwise.data.layout import Encoded, Layout
from stepwise.data.model_frame import KEEPS_GAPS, DroppedRows, ModelData, ModelFrame, Role
from stepwise.data.precision import DOUBLE_PRECISION, collinear_within_rounding
from stepwise.data.response import ConstantResponse, LearnResponse, Response
from stepwise.data.table import Table
from stepwise.data.totals import EXAMINED_COLUMNS, amounts, describe_totals, totals_rows
from stepwise.data.values import Coded, Values
from stepwise.data.variables import GAP, Factor, Number, Variable
from stepwise.errors import StepwiseError
from stepwise.formula.algebra import Formula, Term, parse
from stepwise.formula.expression import Column, Source
from stepwise.formula.names import Names, tidy_name
from stepwise.phrases import listing

MIN_ROWS = 3
_SAMPLED_ROWS = 2048


@dataclass(frozen=True)
class Request:
    """The part of a call that decides the rows and columns."""

    formula: str
    learn_response: LearnResponse
    takes_pair: bool = False  # whether a left side `a + b` is successes and failures
    weights: object = None
    groups: object = None
    missing: str = "drop"
    caller: Mapping[str, Any] = field(default_factory=dict)
    named: frozenset[str] = frozenset()  # by options such as `keep`, so `.` must not skip them
    by_label: bool = True  # whether a Series from outside the frame is matched by its index


def learn_design(
    request: Request, table: Table, is_draft: bool = False
) -> tuple[Design, ModelData]:
    """A draft is a sample of the data, so its counts and sums prove nothing."""
    if len(table) == 0:
        raise StepwiseError("The data has no rows.")
    formula, extras = parse_on(request, table)
    if formula.times or any(grouping.role == "absorbed" for grouping in formula.groupings):
        formula = replace(formula, intercept=True)  # the baseline hazard or the effects are one
    frame = ModelFrame(table, _sources(formula, extras), learn=True)
    left_out = _screen(request, formula, frame)
    terms = _keep_terms(formula.terms, left_out, frame)
    remarks = []
    if not is_draft and (totals := _totals(frame)) is not None:
        remarks.append(describe_totals(table, totals))
        frame = frame.without(totals)
    frame.keep_complete(request.missing)
    require_rows(len(frame), 0 if is_draft else len(terms), frame.dropped)
    if frame.positions is not None:  # dropping rows can leave a column with one value
        later = _screen(request, formula, frame)
        left_out |= {at: f"{reason} in the rows used" for at, reason in later.items()}
        terms = _keep_terms(terms, later, frame)

    variables = _learn_variables(terms, frame, request.missing, remarks)
    design = Design(
        _learn_response(request, frame),
        Layout(variables, terms, formula.intercept),
        formula.offsets,
        extras,
        request.missing,
        {formula.sources[at].label: reason for at, reason in left_out.items()},
        remarks,
        left=formula.left if formula.times else "",
        times=formula.times,
        dates=table.dates(),
        headers=table.headers,
        groupings=[
            _learn_grouping(
                frame, each.role, each.spelling, each.factors, each.slopes, each.intercept
            )
            for each in formula.groupings
        ],
    )
    design, sample = _encode_training(design, frame)
    return design, with_unfiltered(sample, design, frame.table)


def with_unfiltered(sample: ModelData, design: Design, table: Table) -> ModelData:
    """Keep the incomplete rows too, since a smaller model may be able to use them."""
    if not sample.dropped.incomplete:
        return sample
    return replace(sample, unfiltered=table.take(slice(None), design.columns))


def relearn_design(design: Design, terms: Sequence[int], table: Table) -> tuple[Design, ModelData]:
    """For one model, on every row that is complete for it. The terms keep their numbers."""
    old, remarks = design.layout, list[str]()
    frame = ModelFrame(table, design.reading(terms).sources)
    frame.keep_complete(design.missing)
    variables = _learn_variables([old.terms[at] for at in terms], frame, design.missing, remarks)
    design = replace(
        design.reading(terms),
        layout=Layout(old.variables | variables, old.terms, old.intercept, only=terms),
        remarks=remarks,
        left_out={},
        groupings=[
            _learn_grouping(frame, g.role, g.spelling, g.factors, g.layout.terms, g.intercept)
            for g in design.groupings
        ],
    )
    return _encode_training(design, frame)


def require_rows(n_rows: int, n_terms: int, dropped: DroppedRows) -> None:
    ruined = n_rows <= n_terms + 1 < dropped.offered and dropped.incomplete > n_rows
    if n_rows < MIN_ROWS or ruined:
        raise StepwiseError(f"Too few rows to select from: {n_rows}.{dropped.explain()}")


def level_weights(design: Design, sample: ModelData) -> list[Floats]:
    """For each factor, the weight of each level's rows."""
    return [
        np.bincount(sample.values[at] - GAP, sample.weights, len(factor.levels) + 1)[1:] * 1.0
        for at, factor in design.layout.factors.items()
        if at in design.predictors
    ]


def set_shares(design: Design, weights: list[Floats]) -> None:
    factors = (factor for at, factor in design.layout.factors.items() if at in design.predictors)
    for factor, by_level in zip(factors, weights, strict=True):
        factor.shares = by_level / by_level.sum()


def parse_on(request: Request, table: Table) -> tuple[Formula, dict[str, Source]]:
    """Parse, and join the caller's own vectors to the table. After this it is only read."""
    names = Names(table.raw, len(table), request.caller)
    extras: dict[str, Source] = {}
    vectors = {}
    for role, given in (("weights", request.weights), ("groups", request.groups)):
        if isinstance(given, str | int):
            if (name := names.column(tidy_name(given))) is None:
                raise StepwiseError(f"{role}={given!r}: {names.unknown(str(given))}")
            extras[role] = Column(name)
        elif given is not None:
            extras[role], vectors[f"({role})"] = Column(f"({role})"), given
    reserved = [source.label for source in extras.values()]
    formula = parse(request.formula, names, reserved, pair=request.takes_pair)
    for name, vector in (vectors | names.borrowed).items():
        table.adopt(name, vector, request.by_label)
    for role, source in extras.items():
        if table.raw[source.label].ndim > 1:
            raise StepwiseError(f"{role} must be one column, with one value for each row.")
    return formula, extras


def _screen(request: Request, formula: Formula, frame: ModelFrame) -> dict[int, str]:
    """The reason for each column that `.` leaves out."""
    left_out, gaps_inform = {}, request.missing in KEEPS_GAPS
    doubtful = frame.sources.keys() - frame.ordinary - formula.named
    for at in sorted(role for role in doubtful if isinstance(role, int)):
        label, values = frame.sources[at].label, frame.values[at]
        if label not in request.named and (reason := screening.useless(label, values, gaps_inform)):
            # Without an intercept, a constant number is the user's own.
            is_intercept = reason == screening.CONSTANT and not formula.intercept
            if not (is_intercept and not isinstance(values, Coded) and values.any()):
                left_out[at] = reason
    return left_out


def _keep_terms(terms: list[Term], left_out: dict[int, str], frame: ModelFrame) -> list[Term]:
    """The terms without those columns. The frame forgets what only the others needed."""
    if not left_out:
        return terms
    kept = [term for term in terms if left_out.keys().isdisjoint(term)]
    frame.forget(set(chain(*terms)).difference(*kept))
    return kept


def _sources(formula: Formula, extras: dict[str, Source]) -> dict[Role, Source]:
    sources, groupings = formula.sources, formula.groupings
    return roles(
        {"response": formula.response, **extras},
        {at: sources[at] for term in formula.terms for at in term},
        offset=enumerate(formula.offsets),
        time=enumerate(formula.times),
        group=[(at, sources[at]) for each in groupings for at in each.factors],
        slope=[(at, sources[at]) for each in groupings for term in each.slopes for at in term],
    )


def _totals(frame: ModelFrame) -> Mask | None:
    known = ((role, source) for role, source in frame.sources.items() if role in frame.sums)
    first = islice(known, EXAMINED_COLUMNS)
    sums = {source.label: frame.sums[role] for role, source in first if type(source) is Column}
    return totals_rows(frame.table, amounts(frame.table, frame.sources.values()), sums)


def _learn_variables(
    terms: Iterable[Term], frame: ModelFrame, missing: str, remarks: list[str]
) -> dict[int, Variable]:
    variables: dict[int, Variable] = {}
    filled = [at for at in frame.holes if isinstance(at, int)] if missing == "indicator" else []
    sources, ordinary, sums, n_rows = frame.sources, frame.ordinary, frame.sums, len(frame)
    for at in dict.fromkeys(chain.from_iterable(terms)):
        if at in ordinary:
            variables[at] = Number(sources[at], ("",), sums[at] / n_rows, DOUBLE_PRECISION)
        else:
            variables[at] = _learn_variable(sources[at], frame.values[at], at in filled, remarks)
    if labels := [variables[at].source.label for at in filled if at in variables]:
        remarks.insert(0, f"Missing values got an indicator in {listing(labels)}.")
    return variables


def _learn_variable(source: Source, values: Values, fill: bool, remarks: list[str]) -> Variable:
    if not isinstance(values, Coded):
        return Number.learn(source, values, fill)
    if isinstance(source, Column):
        screening.refuse_mistyped(source.label, values)
    factor = Factor.learn(source, values, fill)
    remarks += screening.level_notes(source.label, factor.levels, values.declared)
    return factor


def _learn_grouping(
    frame: ModelFrame,
    role: str,
    spelling: str,
    factors: Iterable[int],
    slopes: Sequence[Term],
    intercept: bool,
) -> Grouping:
    variables = {
        at: _learn_variable(frame.sources[f"slope {at}"], frame.values[f"slope {at}"], False, [])
        for at in chain.from_iterable(slopes)
    }
    sources = {at: frame.sources[f"group {at}"] for at in factors}
    layout = Layout(variables, list(slopes), intercept, only=range(len(slopes)))
    return Grouping.learn(role, spelling, sources, group_values(sources, frame), layout)


def _learn_response(request: Request, frame: ModelFrame) -> Response:
    source, values = frame.sources["response"], frame.values["response"]
    try:
        return request.learn_response(source, values, frame.weights)
    except ConstantResponse as error:  # perhaps only in the rows that are left
        raise StepwiseError(f"{error}{frame.dropped.explain()}") from None


def _encode_training(design: Design, frame: ModelFrame) -> tuple[Design, ModelData]:
    layout = design.layout
    values = {
        at: x if at in frame.ordinary and type(x) is np.ndarray else variable.encode(x)
        for at, variable in layout.variables.items()
        if (x := frame.values.get(at)) is not None
    }
    sample = design.assemble(frame, values)
    if layout.factors:
        set_shares(design, level_weights(design, sample))
    if design.missing != "pass":
        _trust_inputs_of_products(layout, values, len(frame))
    if layout.intercept:
        design = replace(design, target_centre=design.response.centre(sample.y, sample.offset))
    return design, sample


def _trust_inputs_of_products(layout: Layout, values: Encoded, n_rows: int) -> None:
    """Take single-precision columns as exact where other terms are computed from them.

    Their rounding passes into `lat:lon` or `I(x^2)` exactly, so it cannot explain those terms
    away. The exception is a column that is itself the sum of others, up to that rounding.
    """
    rough = {at: v for at, v in layout.variables.items() if v.precision > DOUBLE_PRECISION}
    if not rough:
        return
    variables = {at: layout.variables[at] for at in values}
    derived = {at for term in layout.terms if len(term) > 1 for at in term if at in variables}
    derived |= {at for at, v in variables.items() if type(v.source) is not Column}
    inputs = {name for at in derived for name in variables[at].source.columns}
    stored = [at for at, v in variables.items() if type(v.source) is Column]
    mains = Layout(variables, [(at,) for at in stored], intercept=True)
    rows = slice(None, None, n_rows // _SAMPLED_ROWS + 1)
    if not inputs or mains.size >= (n_sampled := len(range(n_rows)[rows])):
        return
    x = np.empty((mains.size - 1, n_sampled))
    mains.fill(x, range(len(stored)), values, rows, centre=False)
    collinear = collinear_within_rounding(x, mains.precisions[1:])
    for at, start in zip(stored, mains.starts, strict=True):
        number = rough.get(at)
        if (
            isinstance(number, Number)
            and number.source.label in inputs
            and not collinear[start - 1]
        ):
            number.precision = DOUBLE_PRECISION
