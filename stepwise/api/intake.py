"""From a call's arguments to the objects that everything else works on."""

import copy
import inspect
from collections import ChainMap
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from stepwise.api.foreign import refuse_unknown
from stepwise.api.kinds import resolve_kind
from stepwise.api.presets import procedure
from stepwise.data.frames import has_index, is_dask
from stepwise.data.learning import Request
from stepwise.data.load import MISSING, load
from stepwise.data.rows import MemoryRows, Rows
from stepwise.errors import PACKAGE, StepwiseError, choose
from stepwise.inference.covariances import resolve_covariance
from stepwise.models.kind import Kind
from stepwise.selection.criteria import CRITERIA, Criterion
from stepwise.selection.options import DEFAULTS, Options
from stepwise.selection.plan import Plan
from stepwise.selection.terms import term_texts


@dataclass(frozen=True)
class Call:
    """What was asked. A result keeps it, so that `step` can go on to terms that it lacks."""

    formula: str
    data: object
    options: Options
    by_label: bool = True  # false once the frame's index is one that pandas added
    # The caller's objects that the formula has named. They mean the same when it is read again.
    names: dict[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.formula, str):
            raise StepwiseError(
                "The formula must be a string such as 'y ~ .', not a "
                f"{type(self.formula).__name__}. The formula comes first, then the data."
            )

    def __reduce__(self) -> tuple[object, ...]:
        return Call, (self.formula, None, self.options)  # a pickle holds only the columns used

    def __deepcopy__(self, memo: object) -> "Call":
        return self

    def kind(self) -> Kind:
        kind = resolve_kind(self.formula, self.options)
        if not (isinstance(self.data, list | tuple) and len(self.data) > 1):
            return kind
        from stepwise.models.imputed.kind import Imputed

        return Imputed(kind)

    def prepare(
        self, known: tuple[Kind, Rows] | None = None, searches: bool = True
    ) -> tuple[Plan, Rows]:
        """The plan, and the rows unless they are `known`. Faults in the options show first."""
        kind, options = known[0] if known else self.kind(), self.options
        if not (searches or kind.can("likelihood")):
            options = options.but(criterion="pvalue")
        criterion, options = resolve_criterion(options, kind, procedure(self.formula, options))
        rows = known[1] if known else self.load(kind)
        rows = resolve_covariance(options.cov, kind, rows).reading(rows) if options.cov else rows
        return Plan.of(options, kind, criterion, rows), rows

    def load(self, kind: Kind) -> Rows:
        if self.data is None:
            raise StepwiseError("There is no data: a pickled result keeps only its own columns.")
        return load_rows(self, kind)

    def detached(self, rows: Rows) -> "Call":
        """Beyond the reach of later edits to the user's frame, and without a spent generator."""
        options = self.options.but(cv=None, keep=None, start=None)
        weights, groups = (copy.copy(each) for each in (options.weights, options.groups))
        options = options.but(weights=weights, groups=groups)
        frames = [each.sample.owner for each in rows.copies if isinstance(each, MemoryRows)]
        data = frames if len(frames) > 1 else [*frames, self.data][0]
        return Call(self.formula, data, options, self.by_label and has_index(self.data), self.names)


def read_options(given: Mapping[str, object], allowed: Collection[str] = DEFAULTS) -> Options:
    refuse_unknown(given, allowed)
    return Options(**given).checked()  # type: ignore[arg-type]


def resolve_criterion(
    options: Options, kind: Kind, preset: type[Criterion] | None = None
) -> tuple[type[Criterion], Options]:
    """The criterion, and the options with its defaults and the kind's filled in."""
    implied = "gic" if options.k is not None else preset.name if preset else "aic"
    name = choose("criterion", options.criterion or implied, CRITERIA)
    criterion = preset if preset and preset.name == name else CRITERIA[name]
    for other, rival in CRITERIA.items():
        for option in rival.takes:
            if option not in criterion.takes and options.given(option):
                raise StepwiseError(f"{option} needs criterion={other!r}, not {name!r}.")
    min_r2 = kind.default_min_r2 if options.min_r2 is None else options.min_r2
    return criterion, criterion.completed(options.but(criterion=name, min_r2=min_r2), kind)


class _Remembering(ChainMap[str, object]):
    def __getitem__(self, name: str) -> object:
        if name not in (known := self.maps[0]):
            value = super().__getitem__(name)
            is_data = isinstance(value, list | np.ndarray | pd.Series)  # which may be edited later
            known[name] = copy.copy(value) if is_data else value
        return known[name]


def caller_names(known: dict[str, object]) -> Mapping[str, object]:
    """What the nearest code outside this package can see. Whatever is looked up joins `known`."""
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_code.co_filename.startswith(PACKAGE):
        frame = frame.f_back
    assert frame is not None
    scopes, module = [frame.f_locals], frame.f_globals
    while frame.f_back and frame.f_code.co_name in ("<listcomp>", "<dictcomp>", "<genexpr>"):
        frame = frame.f_back
        scopes.append(frame.f_locals)
    return _Remembering(known, *scopes, module)


def load_rows(call: Call, kind: Kind) -> Rows:
    data, options = call.data, call.options
    missing = choose("missing", options.missing, MISSING)
    if missing == "pass":
        kind.require("gaps", "missing='pass'")
    if options.weights is not None:
        kind.require("weights", "weights")
    named = term_texts(options.keep) + term_texts(options.start)
    request = Request(
        call.formula,
        kind.learn_response,
        kind.takes_pair,
        options.weights,
        options.groups,
        missing,
        caller_names(call.names),
        frozenset(name.strip() for text in named for name in (text, *text.split("+"))),
        call.by_label and has_index(data),
    )
    if is_dask(data):
        kind.require("streaming", "A Dask DataFrame")
    rows = load(request, data)
    if rows.design.offsets:
        kind.require("offset", "An offset")
    return kind.usable(rows)
