"""Every option, declared once: its default, what it may be, and who takes it."""

import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from stepwise.errors import StepwiseError, choose
from stepwise.selection.terms import term_texts

DIRECTIONS = ("forward", "backward", "both", "exhaustive")
# Those that say what the model and its rows are, whatever is searched.
FIT_OPTIONS = (
    *("family", "link", "power", "firth", "levels", "ties", "event", "estimator"),
    *("weights", "groups", "cov", "missing"),
)
_R_TESTS = {"f": "lr", "chisq": "lr", "lrt": "lr", "rao": "score"}


@dataclass(repr=False, eq=False)
class SearchOptions:
    """Those that the scikit-learn estimators take too. None stands for "not given"."""

    direction: str = "backward"
    criterion: str | None = None
    _: KW_ONLY
    preset: str | None = None
    keep: str | Iterable[str | int] | None = None
    start: str | Iterable[str | int] | None = None
    p_enter: float | None = None
    p_remove: float | None = None
    test: str | tuple[str, str] | None = None
    cov: str | None = None
    k: float | None = None
    min_improvement: float | None = None
    max_terms: int | None = None
    max_vif: float | None = None
    signs: Mapping[str, str] | None = None
    hierarchy: str | None = None
    max_change: float | None = None
    rule: str | None = None
    max_models: int | None = None
    full_path: bool = False
    family: object = None
    link: str | None = None
    power: float | None = None
    firth: bool | str = "auto"
    levels: Iterable[object] | None = None
    missing: str = "drop"
    cv: object = None
    scoring: str | Callable[..., float] | None = None
    estimator: Any = None
    random_state: object = 0
    n_jobs: int | None = None


@dataclass(repr=False, eq=False, kw_only=True)
class Options(SearchOptions):
    event: object = None
    ties: str | None = None
    weights: object = None
    groups: object = None
    min_r2: float | None = None
    trace: bool = False
    progress: bool | None = None

    def but(self, **changes: object) -> "Options":
        """As `dataclasses.replace`, which with so many fields takes ten times as long."""
        changed = Options.__new__(Options)
        vars(changed).update(vars(self), **changes)
        return changed

    def given(self, name: str) -> bool:
        value, default = getattr(self, name), DEFAULTS[name]
        return value is not default and not (isinstance(value, str | Real) and value == default)

    def refuse(self, names: Iterable[str], setting: str) -> None:
        """An option that cannot apply is an error, never ignored."""
        for name in names:
            if self.given(name):
                raise StepwiseError(f"{name} cannot apply with {setting}: leave one out.")

    def checked(self) -> "Options":
        """In their one spelling, with each value sound on its own and beside the direction."""
        for name, (kind, holds, wanted) in _VALUES.items():
            value = getattr(self, name)
            if value is not DEFAULTS[name] and value is not None:
                is_flag = isinstance(value, bool | np.bool_)
                if not (isinstance(value, kind) and holds(value) and is_flag <= (kind is _FLAGS)):
                    raise StepwiseError(f"{name} must be {wanted}, not {value!r}.")
        is_listed = self.start is not None and not isinstance(self.start, str)
        options = self.but(
            direction=choose("direction", self.direction, DIRECTIONS),
            keep=term_texts(self.keep),
            start=term_texts(self.start) if is_listed else self.start,
            hierarchy=self.hierarchy and choose("hierarchy", self.hierarchy, ["polynomial"]),
            signs=self.signs and dict(self.signs),
            test=_R_TESTS.get(self.test.lower(), self.test)
            if isinstance(self.test, str)
            else self.test,
            min_improvement=self.min_improvement or None,
            random_state=as_seed(self.random_state),
        )
        options._check_direction()
        return options

    def _check_direction(self) -> None:
        direction = self.direction
        if direction == "exhaustive":
            unfit = ("start", "min_improvement", "full_path", "trace", "max_change")
            self.refuse(unfit, "direction='exhaustive'")
        elif self.max_models is not None:
            raise StepwiseError("max_models limits direction='exhaustive' only.")
        if direction == "forward":
            self.refuse(["max_change"], "direction='forward', which removes nothing")
        if direction == "both":
            self.refuse(["full_path"], "direction='both'")
        if self.full_path:
            self.refuse(["min_improvement"], "full_path")
        if direction == "forward" and self.start == "full":
            raise StepwiseError(
                "start='full' leaves 'forward' nothing to add: use direction='both'."
            )


DEFAULTS: Mapping[str, object] = {field.name: field.default for field in fields(Options)}


def as_seed(random_state: object) -> int:
    """One whole number, drawn now, so that whatever is computed later stays reproducible."""
    if random_state is None:
        return secrets.randbits(31)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int(random_state.random() * 2**31)
    if not isinstance(random_state, Integral) or not 0 <= int(random_state) < 2**32:
        raise StepwiseError(f"random_state must be a seed or a RandomState, not {random_state!r}.")
    return int(random_state)


_FLAGS = (Integral, np.bool_)  # R users write trace=0
_FLAG = (_FLAGS, lambda value: value >= 0, "True or False")
_PROBABILITY = (Real, lambda value: 0 < value <= 1, "a probability above 0")
_VALUES: dict[str, tuple[type | tuple[type, ...], Callable[[Any], bool], str]] = {
    "p_enter": _PROBABILITY,
    "p_remove": _PROBABILITY,
    "k": (Real, lambda value: 0 <= value < np.inf, "a number of zero or more"),
    "min_improvement": (Real, lambda value: value >= 0, "a number of zero or more"),
    "max_terms": (Integral, lambda value: value >= 0, "a whole number of zero or more"),
    "max_models": (Integral, lambda value: value >= 1, "a whole number above zero"),
    "max_vif": (Real, lambda value: value >= 1, "at least 1, the smallest VIF there is"),
    "max_change": (Real, lambda value: 0 < value < np.inf, "a share above zero, such as 0.1"),
    "signs": (Mapping, bool, "a mapping such as {'income': '-'}"),
    "min_r2": (Real, lambda value: 0 <= value <= 1, "between 0 and 1"),
    "n_jobs": (Integral, lambda value: value != 0, "a whole number other than zero"),
    "full_path": _FLAG,
    "trace": _FLAG,
    "progress": _FLAG,
}
