"""Reads a fitted statsmodels formula model as a call of ours, and checks that the fits agree."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stepwise.api.intake import Call, read_options
from stepwise.api.results import StepwiseResult
from stepwise.arrays import Floats
from stepwise.errors import StepwiseError
from stepwise.families.registry import resolve
from stepwise.formula.tokens import quote

Untyped: TypeAlias = Any  # statsmodels has no types

_FAMILIES: dict[str, dict[str, object]] = {
    "OLS": {},
    "WLS": {},
    "GLM": {},
    "Logit": {"family": "binomial"},
    "Probit": {"family": "binomial", "link": "probit"},
    "Poisson": {"family": "poisson"},
}
_COVARIANCES = ("NONROBUST", "HC0", "HC1", "HC2", "HC3")


def refit_statsmodels(results: Untyped, fit: Callable[[Call], StepwiseResult]) -> StepwiseResult:
    model = getattr(results, "model", None)
    has_formula = isinstance(getattr(model, "formula", None), str)
    if not (type(model).__name__ in _FAMILIES and has_formula and hasattr(results, "cov_type")):
        raise StepwiseError(
            "The model must come from lm(), glm() or stepwise(), or be the result of fit() on a "
            "statsmodels formula model (ols, wls, glm, logit, probit or poisson), not "
            f"{type(results).__name__}."
        )
    call, theirs = _call(results, model), np.asarray(results.predict(), float)
    result = fit(call)
    classes = result.design.response.classes
    if classes is not None and _agree(result, 1 - theirs) and not _agree(result, theirs):
        # Of a text or true/false response, statsmodels models the first level.
        result = fit(replace(call, options=call.options.but(event=classes.levels[0])))
    is_separated = any(finding.is_urgent for finding in result.findings)
    if not (_agree(result, theirs) or (is_separated and result.nobs == len(theirs))):
        raise StepwiseError(
            f"Fitted again here, {call.formula!r} differs from the statsmodels fit. Its frame may "
            "have changed, it may be penalised or unconverged, or patsy may read the formula "
            "otherwise (I(x^2) is a power here). Fit it with lm() or glm() instead."
        )
    return result


def _agree(result: StepwiseResult, theirs: Floats) -> bool:
    ours = result.predict().to_numpy(float)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, 1e-4, 1e-4 * theirs.std())


class _Frame:
    """The model's frame, with a column for each vector that came beside it."""

    def __init__(self, model: Untyped) -> None:
        self.frame = pd.DataFrame(model.data.frame)
        dropped = getattr(model.data, "missing_row_idx", None) or []
        self.used = np.delete(np.arange(len(self.frame)), dropped)
        if len(self.used) != len(model.endog):
            raise StepwiseError("The statsmodels model's frame has changed since the fit.")

    def column(self, name: str, values: Floats | float) -> str:
        """The frame's own column with these values, which new rows can have; else a new one."""
        for label, own in self.frame.select_dtypes("number").items():
            if np.allclose(own.to_numpy(float, na_value=np.nan)[self.used], values, 1e-12, 0):
                return str(label)
        while name in self.frame:
            name += "_"
        column = np.full(len(self.frame), np.nan)
        column[self.used] = values
        self.frame = self.frame.assign(**{name: column})
        return name


def _call(results: Untyped, model: Untyped) -> Call:
    data, formula = _Frame(model), str(model.formula)
    options, weights = dict(_FAMILIES[type(model).__name__]), getattr(model, "weights", 1.0)
    if hasattr(model, "var_weights"):
        options, weights = _family(results, model), model.freq_weights * model.var_weights
    if np.any(weights != 1):
        options["weights"] = data.column("weights", weights)
    # The formula of our own `result.model` has its offsets already.
    if getattr(model, "offset", None) is not None and "offset(" not in formula:
        formula += f" + offset({quote(data.column('offset', model.offset))})"
    if getattr(model, "exposure", None) is not None:  # which statsmodels keeps as its log
        formula += f" + offset(log({quote(data.column('exposure', np.exp(model.exposure)))}))"
    cov, groups = results.cov_type.upper(), results.cov_kwds.get("groups")
    if not results.cov_kwds.get("use_correction", True):
        raise StepwiseError("use_correction=False cannot be carried over: fit without it.")
    if cov == "CLUSTER" and np.ndim(groups) == 1:
        codes = (
            groups if pd.api.types.is_numeric_dtype(groups) else pd.factorize(np.array(groups))[0]
        )
        options |= {"cov": "cluster", "groups": data.column("groups", np.asarray(codes, float))}
    elif cov in _COVARIANCES:
        options["cov"] = None if cov == "NONROBUST" else cov
    else:
        raise StepwiseError(
            f"cov_type={results.cov_type!r} cannot be carried over. Fit the model with lm() or "
            "glm(), and groups= or cov=."
        )
    return Call(formula, data.frame, read_options(options))


def _family(results: Untyped, model: Untyped) -> dict[str, object]:
    family, scale = resolve(model.family), model.scaletype
    if str(scale).lower() not in ("none", "x2") and (family.has_scale or results.scale != 1):
        raise StepwiseError(
            f"scale={scale!r} cannot be carried over: fit without it, or with 'X2'."
        )
    if family.name not in ("binomial", "poisson"):
        if (model.freq_weights != 1).any():
            raise StepwiseError("freq_weights need a binomial or Poisson family: repeat the rows.")
    elif results.scale != 1:  # as after fit(scale="X2")
        return {"family": f"quasi{family.name}", "link": family.link.name}
    return {"family": model.family}
