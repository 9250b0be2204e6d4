"""The functions that a formula can call without an import."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stepwise.formula import transforms

# Taken from patsy as they are, on first use.
CONTRASTS = ("ContrastMatrix", "Treatment", "Poly", "Sum", "Helmert", "Diff")
_PATSY = (*CONTRASTS, "center", "standardize", "cr", "cc", "te")

# R's names, in a spelling that Python can parse.
R_SPELLINGS = {
    "as.factor": "factor",
    "as.ordered": "factor",
    "ordered": "factor",
    "as.character": "factor",
    "as.numeric": "as_numeric",
    "as.double": "as_numeric",
    "as.integer": "as_integer",
    "is.na": "is_na",
    "Boundary.knots": "boundary_knots",
    "include.lowest": "include_lowest",
    "na.rm": "na_rm",
    "TRUE": "True",
    "FALSE": "False",
    "NULL": "None",
}


@dataclass(frozen=True)
class Categorised:
    """Values marked as a factor, with the fields of patsy's own marker."""

    data: Any
    contrast: Any = None
    levels: Sequence[Any] | None = None
    reference: Any = None


def categorise(data: Any, contrast: Any = None, levels: Any = None) -> Categorised:
    if isinstance(data, Categorised):
        levels = data.levels if levels is None else levels
        return Categorised(data.data, contrast, levels, data.reference)
    return Categorised(data, contrast, levels)


def factor(x: Any, levels: Any = None, labels: Any = None, ordered: bool = False) -> Categorised:
    if labels is None:
        return categorise(x, None, levels)
    if levels is None:
        raise ValueError("factor() needs levels= beside labels=")
    return Categorised(pd.Series(x).map(dict(zip(levels, labels, strict=True))), None, labels)


def relevel(x: Any, ref: Any) -> Categorised:
    marked = categorise(x)
    return Categorised(marked.data, None, marked.levels, ref)


def arithmetic(value: Any) -> Any:
    """R counts TRUE as 1, where NumPy would make `True + True` true."""
    is_logical = getattr(getattr(value, "dtype", None), "kind", "") == "b"
    return value.astype(float) if is_logical else value


def _as_numeric(x: Any) -> Any:
    values = pd.Series(x.data if isinstance(x, Categorised) else x)
    if isinstance(x, Categorised) or isinstance(values.dtype, pd.CategoricalDtype):
        return values.astype("category").cat.codes + 1.0
    return pd.to_numeric(values, errors="coerce").astype(float)


def _log(x: Any, base: float | None = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _summary(name: str, of_several: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """A statistic of a whole column. Rows with gaps are gone by now, so `na.rm` is moot."""

    def summarise(*x: Any, na_rm: bool = True) -> Any:
        return of_several(*x) if of_several and len(x) > 1 else pd.Series(*x).agg(name)

    return summarise


_NUMPY = ("log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sign", "floor", "round")
_FUNCTIONS: dict[str, Any] = {
    **{name: getattr(np, name) for name in (*_NUMPY, "sin", "cos", "tan", "tanh", "trunc", "pi")},
    **{name: transforms.Learner(getattr(transforms, name)) for name in transforms.NAMES},
    "np": np,
    "pd": pd,
    "I": lambda x: x,
    "C": categorise,
    "T": True,
    "F": False,
    "NA": np.nan,
    "Inf": np.inf,
    "c": lambda *values: list(values),
    "cbind": lambda *columns: np.column_stack(columns).astype(float),
    "factor": factor,
    "relevel": relevel,
    "as_numeric": _as_numeric,
    "as_integer": lambda x: np.trunc(_as_numeric(x)),
    "is_na": pd.isna,
    "ifelse": np.where,
    "log": _log,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "ceiling": np.ceil,
    "pmin": np.minimum,
    "pmax": np.maximum,
    "mean": _summary("mean"),
    "median": _summary("median"),
    "sd": _summary("std"),
    "var": _summary("var"),
    "min": _summary("min", min),
    "max": _summary("max", max),
}


def built_in(name: str) -> Any:
    """The built-in of this name, or None."""
    if name in _PATSY:
        import patsy.builtins

        return getattr(patsy.builtins, name)
    return _FUNCTIONS.get(name)
