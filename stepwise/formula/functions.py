"""The one table of a formula's operators and functions.

A function's Python signature states its arguments: those before the `/`, and any `*others`, may
vary by row, and the rest are constants. A missing value gives a missing value, unless a comment
here says otherwise.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from stepwise.errors import StepwiseError
from stepwise.formula import bases, coercion, factors, operators, smoothers, summaries
from stepwise.formula.coercion import logical, numbers, one_column
from stepwise.formula.factors import Learned
from stepwise.formula.tree import Call, Node
from stepwise.formula.vectors import Constant, Vector, absent, length


class Function(NamedTuple):
    compute: Callable[..., Vector] | None  # None if learning always leaves another call
    learn: Callable[..., Learned] | None = None  # takes the nodes of the arguments, then these
    reads: str = "row"  # its own row; "along" the rows, as a lag does; or "all" of them


_MATH = {"abs": np.abs, "sign": np.sign, "sqrt": np.sqrt, "exp": np.exp, "expm1": np.expm1}
_MATH |= {"log2": np.log2, "log10": np.log10, "log1p": np.log1p, "floor": np.floor}
_MATH |= {"ceiling": np.ceil, "trunc": np.trunc, "sin": np.sin, "cos": np.cos, "tan": np.tan}
_MATH |= {"asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "sinh": np.sinh}
_MATH |= {"cosh": np.cosh, "tanh": np.tanh, "asinh": np.arcsinh, "atanh": np.arctanh}
_MATH |= {"acosh": np.arccosh}
_SPECIAL = {"qlogis": "logit", "plogis": "expit", "qnorm": "ndtri", "pnorm": "ndtr"}
_COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
_COMPARISONS |= {"==": np.equal, "!=": np.not_equal}
_STATISTICS: dict[str, Callable[..., Constant]] = {
    "mean": np.mean,
    "median": np.median,
    "var": lambda x: np.var(x, ddof=1) if len(x) > 1 else np.nan,
    "sd": lambda x: np.std(x, ddof=1) if len(x) > 1 else np.nan,
    "IQR": lambda x: np.diff(np.quantile(x, [0.25, 0.75])),
}
UFUNCS = _MATH | _COMPARISONS  # those that mean the same under their NumPy names

FUNCTIONS: dict[str, Function] = {
    # Numbers from numbers. A value outside the domain, as in log(-1), is missing.
    "+": Function(operators.add),
    "-": Function(operators.subtract),
    "*": Function(operators.multiply),
    "/": Function(operators.binary(np.divide)),
    "^": Function(operators.binary(operators.power)),  # NA^0 and 1^NA are 1
    "%%": Function(operators.binary(np.mod)),
    "%/%": Function(operators.binary(operators.floor_divide)),
    **{name: Function(operators.unary(ufunc)) for name, ufunc in _MATH.items()},
    **{name: Function(operators.special(scipy)) for name, scipy in _SPECIAL.items()},
    "log": Function(operators.log),
    "round": Function(operators.round_to),
    "pmin": Function(operators.extreme(np.minimum, np.fmin)),  # na.rm=TRUE skips gaps
    "pmax": Function(operators.extreme(np.maximum, np.fmax)),
    "cbind": Function(operators.bind_columns),
    # Truth values.
    **{
        name: Function(operators.comparison(ufunc), factors.learn_comparison(name))
        for name, ufunc in _COMPARISONS.items()
    },
    "!": Function(operators.negate),
    "&": Function(operators.connective(False)),  # NA & FALSE is FALSE
    "|": Function(operators.connective(True)),  # NA | TRUE is TRUE
    "%in%": Function(operators.is_in, factors.learn_membership),  # never missing
    "is.na": Function(lambda x, /: logical(absent(x))),  # never missing
    "is.finite": Function(lambda x, /: logical(np.isfinite(numbers(x)))),  # never missing
    # Any type.
    "I": Function(lambda x, /: x),
    "na.pass": Function(lambda x, /: x),  # around a Python call, keeps what it gives for a gap
    "ifelse": Function(operators.ifelse),  # missing if the test or the chosen side is
    "coalesce": Function(operators.coalesce),  # the first value that is not missing
    "match": Function(operators.match),  # missing outside the table
    # Conversions. What cannot be converted is missing, except under Python's `float`.
    "as.numeric": Function(lambda x, /: coercion.label_values(x), factors.learn_as_numeric),
    "as.integer": Function(coercion.as_integer, factors.learn_as_integer),
    "as.character": Function(coercion.as_text),
    "as.logical": Function(coercion.as_logical),
    "as.Date": Function(operators.as_date, factors.learn_date),
    "float": Function(operators.as_float),
    # Factors. A value outside the given levels or breaks is missing.
    "factor": Function(factors.factor, factors.learn_factor),
    "as.factor": Function(None, factors.learn_as_factor),
    "ordered": Function(None, factors.learn_ordered),
    "C": Function(None, factors.learn_contrast),
    "relevel": Function(None, factors.learn_relevel),
    "interaction": Function(factors.interaction),
    "cut": Function(factors.cut, factors.learn_cut),
    # One or more columns of numbers.
    "scale": Function(bases.scale, bases.learn_scale),
    "center": Function(None, bases.learn_center),
    "standardize": Function(None, bases.learn_standardize),
    "poly": Function(bases.poly, bases.learn_poly),
    "products": Function(bases.products),
    "bs": Function(bases.bs, bases.learn_bs),
    "ns": Function(bases.ns, bases.learn_ns),
    "rcs": Function(bases.rcs, bases.learn_rcs),
    "cr": Function(smoothers.cubic("cr"), smoothers.learn_cubic("cr")),
    "cc": Function(smoothers.cubic("cc"), smoothers.learn_cubic("cc")),
    "te": Function(smoothers.tensor, smoothers.learn_tensor),
    # Along the rows, gaps included. A sum is missing from its first gap on.
    "lag": Function(operators.lag, reads="along"),
    "lead": Function(lambda x, /, k=1: operators.lag(x, -k), reads="along"),
    "cumsum": Function(lambda x, /: np.cumsum(one_column(x)), reads="along"),
    # Constants.
    **{name: Function(summaries.summary(f), reads="all") for name, f in _STATISTICS.items()},
    **{name: Function(summaries.pooled(name), reads="all") for name in ("min", "max", "sum")},
    "quantile": Function(summaries.quantile, reads="all"),
    "range": Function(summaries.value_range, reads="all"),
    "unique": Function(summaries.unique, reads="all"),
    "length": Function(lambda x, /: np.array([length(x)], float), reads="all"),  # gaps count
    "c": Function(operators.combine, reads="all"),
    "seq": Function(summaries.seq, reads="all"),
    ":": Function(summaries.colon, reads="all"),
}
SYNONYMS = {"as.double": "as.numeric", "as.ordered": "ordered", "polym": "poly"}
_ARGUMENTS = {"from": "start", "n": "k", "contr": "contrast", "data": "x", "object": "x"}

CONSTANTS: dict[str, Constant] = {"pi": np.pi, "Inf": np.inf, "T": True, "F": False}
RESERVED: dict[str, Constant] = {"TRUE": True, "FALSE": False, "NULL": None}
RESERVED |= {"True": True, "False": False, "None": None}
RESERVED |= dict.fromkeys(("NA", "NaN", "NA_real_", "NA_integer_", "NA_character_"), np.nan)


@cache
def _parameters(name: str, learned: bool) -> list[inspect.Parameter]:
    compute, learn, _ = FUNCTIONS[name]
    if learn and not learned:
        return list(inspect.signature(learn).parameters.values())[1:]
    if compute is None:
        raise StepwiseError(f"{name}() cannot be computed without training rows.")
    return list(inspect.signature(compute).parameters.values())


def bind(call: Call, learned: bool = False) -> Call:
    """Match arguments as R does: by name first, and the rest in order."""
    name, parameters = call.function, _parameters(call.function, learned)
    plain = {p.name: p for p in parameters if p.kind != p.VAR_POSITIONAL}
    given: dict[str, Node] = {}
    for keyword, node in call.named:
        known = _ARGUMENTS.get(keyword, keyword.lower().replace(".", "_"))
        if known in given or known not in plain:
            accepted = ", ".join(plain).replace("_", ".")
            raise StepwiseError(f"{name}() does not take {keyword}= here. It takes: {accepted}.")
        given[known] = node
    rest = list(call.args)
    for parameter in plain.values():
        if parameter.name not in given and parameter.kind != parameter.KEYWORD_ONLY and rest:
            given[parameter.name] = rest.pop(0)
        if parameter.name not in given and parameter.default is parameter.empty:
            raise StepwiseError(f"{name}() needs its argument {parameter.name}.")
    if rest and len(plain) == len(parameters):
        raise StepwiseError(f"{name}() has too many arguments. It takes: {', '.join(plain)}.")
    args = [
        given.pop(p.name) for p in parameters if p.kind == p.POSITIONAL_ONLY and p.name in given
    ]
    return Call(name, (*args, *rest), tuple((key, given[key]) for key in plain if key in given))
