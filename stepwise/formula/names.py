"""What a name in a formula stands for: a column, the caller's own object, or a built-in."""

import builtins
import copy
import unicodedata
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stepwise.errors import StepwiseError, suggest
from stepwise.formula.functions import built_in

# `from math import log` or `from numpy import *` must not replace the formula's own functions.
_LIBRARIES = {"builtins", "math", "numpy", "patsy", "scipy", "sklearn"}


def tidy_name(name: object) -> str:
    return str(name).strip().lstrip("\ufeff")


class Names:
    """The names that one formula can see.

    A caller's vector with one value per row acts as an extra column, and lands in `borrowed`.
    """

    def __init__(self, columns: Collection[str], n_rows: int, caller: Mapping[str, Any]) -> None:
        self.columns = columns
        self.borrowed: dict[str, Any] = {}
        self._n_rows = n_rows
        self._caller = caller

    def column(self, name: str) -> str | None:
        """The frame's column of this name, whichever way Unicode spells it."""
        name = tidy_name(name)
        if name in self.columns:
            return name
        return self._by_normal_form.get(unicodedata.normalize("NFKC", name))

    def vector(self, name: str) -> str | None:
        """As `column`, but the caller's vectors count too."""
        found = self.column(name)
        value: Any = self._caller.get(name)
        is_vector = isinstance(value, list | np.ndarray | pd.Series | pd.Categorical)
        if found is None and is_vector and np.ndim(value) and len(value) == self._n_rows:
            self.borrowed[name] = value
            return name
        return found

    def require(self, name: str) -> str:
        found = self.vector(name)
        if found is None:
            raise self.unknown(name)
        return found

    def lookup(self, name: str, called: bool) -> Any:
        """A function or constant. Data is copied, so that later edits leave a result alone."""
        ours = built_in(name)
        if name in self._caller and (callable(self._caller[name]) or not called):
            theirs = self._caller[name]
            if isinstance(theirs, list | dict | set | np.ndarray | pd.Series | pd.DataFrame):
                return copy.copy(theirs)
            library = (getattr(theirs, "__module__", None) or "numpy").partition(".")[0]
            if ours is None or not (callable(theirs) and library in _LIBRARIES):
                return theirs
        if ours is not None:
            return ours
        if called and not hasattr(builtins, name):
            raise StepwiseError(f"The formula calls {name}(), but there is no such function.")
        if called or name in ("int", "float", "str", "bool"):  # `id` or `type` is a lost column
            return getattr(builtins, name)
        raise self.unknown(name)

    def unknown(self, name: str) -> StepwiseError:
        hint = suggest(name, self.columns)
        if len(self.columns) == 1 and name in next(iter(self.columns)):
            hint = (
                f"Its only column is {next(iter(self.columns))!r}: was it read with the right sep=?"
            )
        return StepwiseError(f"The data has no column {name!r}. {hint}")

    @cached_property
    def _by_normal_form(self) -> dict[str, str]:
        return {unicodedata.normalize("NFKC", name): name for name in self.columns}
