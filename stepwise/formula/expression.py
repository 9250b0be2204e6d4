"""The sources of a model's values: a plain column, or an expression of columns."""

import re
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from numbers import Number
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from stepwise.errors import StepwiseError
from stepwise.formula.functions import arithmetic
from stepwise.formula.tokens import quote
from stepwise.formula.transforms import Learner


class Column(NamedTuple):
    label: str

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.label,)

    @property
    def key(self) -> Hashable:
        return self.label

    @property
    def spelling(self) -> str:
        return quote(self.label)


class Expression:
    """Python code over the placeholders `_c0`, `_c1`, ..., one for each of `columns`.

    Whatever a call learns from the training rows (knots, a mean) is kept in `memory`, and
    reused on new rows.
    """

    def __init__(
        self, text: str, code: str, columns: tuple[str, ...], namespace: dict[str, Any]
    ) -> None:
        self.label, self.spelling = re.sub(r"\s*\n\s*", " ", text), text
        self.code = code
        self.columns = columns
        self.namespace = namespace
        self.memory: dict[int, Callable[..., Any]] = {}
        # Set where a row's value depends on the other rows: a hash of the ones that it saw.
        self.context: int | None = None

    @property
    def key(self) -> Hashable:
        """Equal for spellings that differ in spacing, quoting, `^` or `factor` for `C`."""
        return re.sub(r"\bfactor\b", "C", self.code), self.columns

    @property
    def handles_gaps(self) -> bool:
        """Whether it asks about missing values, and so must see them."""
        return bool(re.search(r"\b(is_?nan?|isnull|notna|notnull|fillna|nan_to_num)\b", self.code))

    @property
    def is_sequential(self) -> bool:
        """Whether it reads along the rows on purpose, as a lag does."""
        return bool(re.search(r"\b(shift|diff|pct_change|rolling|ewm|cumsum)\b", self.code))

    @property
    def wants_dates(self) -> bool:
        """Whether it treats dates as dates (`day.dt.month`), rather than as numbers of days."""
        return bool(re.search(r"\.dt\b|\bpd\.|\b(C|factor)\b|'", self.code))

    def evaluate(self, columns: Sequence[pd.Series], learn: bool) -> Any:
        if learn:
            self.memory = {}
        n_rows = len(columns[0]) if columns else 0

        def remember(call: int, function: Any) -> Callable[..., Any]:
            if learn:
                return partial(self._learn, call, function, n_rows)
            return self.memory.get(call, function)

        scope = {f"_c{at}": column for at, column in enumerate(columns)}
        scope |= {"_np": np, "_number": arithmetic, "_remember": remember, **self.namespace}
        try:
            with np.errstate(all="ignore"):
                return eval(_compile(self.code), scope)
        except Exception as error:
            raise StepwiseError(f"Cannot compute {self.label}: {error}") from error

    def _learn(self, call: int, function: Any, n_rows: int, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(function, Learner):
            x = np.asarray(args[0], float)
            transform = function.learn(x[_finite(x)], *args[1:], **kwargs)
            self.memory[call] = lambda x, *_, **__: transform(np.asarray(x, float))
        elif hasattr(function, "__patsy_stateful_transform__"):
            self.memory[call] = _learn_with_patsy(function, args, kwargs)
        else:
            value = function(*args, **kwargs)
            is_array = isinstance(value, np.ndarray | pd.Series)
            if isinstance(value, Number | pd.Timestamp) or (
                is_array and value.shape[:1] != (n_rows,)
            ):
                self.memory[call] = lambda *_, **__: value
            return value
        return self.memory[call](*args, **kwargs)

    # The caller's functions may be lambdas or live in `__main__`, which plain pickle cannot carry.
    def __getstate__(self) -> bytes:
        import cloudpickle

        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        import pickle

        vars(self).update(pickle.loads(state))


Source: TypeAlias = Column | Expression


@lru_cache(maxsize=1024)
def _compile(code: str) -> CodeType:
    return compile(code, "<formula>", "eval")


def _finite(x: Any) -> Any:
    return np.isfinite(x).reshape(len(x), -1).all(axis=1)


def _learn_with_patsy(function: Any, args: Any, kwargs: Any) -> Callable[..., Any]:
    """Train one of patsy's stateful transforms. Only its fields are kept: it does not pickle."""
    kind = function.__patsy_stateful_transform__
    learner = kind()
    first = np.asarray(args[0])
    if first.dtype.kind == "f" and not (finite := _finite(first)).all():
        args = [arg[finite] if np.shape(arg)[:1] == finite.shape else arg for arg in args]
    learner.memorize_chunk(*args, **kwargs)
    learner.memorize_finish()
    state = dict(vars(learner))

    def transform(*args: Any, **kwargs: Any) -> Any:
        trained = kind.__new__(kind)
        vars(trained).update(state)
        return trained.transform(*args, **kwargs)

    return transform
