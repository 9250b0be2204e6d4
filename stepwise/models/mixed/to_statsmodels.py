"""The final model as a result of statsmodels' `MixedLM`, holding our solution.

MixedLM has one grouping factor, whose effects may be correlated, and within its groups any number
of uncorrelated variance components. Crossed factors are components of a single group.
"""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from statsmodels.regression.mixed_linear_model import (
    MixedLM,
    MixedLMParams,
    MixedLMResults,
    MixedLMResultsWrapper,
    VCSpec,
)

from stepwise.arrays import Floats, Ints
from stepwise.data.new_rows import NewRows
from stepwise.errors import StepwiseError
from stepwise.models.mixed.components import covariances

if TYPE_CHECKING:
    from stepwise.models.mixed.fit import MixedFit

MAX_CELLS = 20_000_000  # of the components' columns, which MixedLM holds as dense matrices
_INSTEAD = "See coefficients, and the variance components in the report."


def mixed_lm(fit: "MixedFit") -> MixedLMResultsWrapper:
    block, design = fit.model.block, fit.model.rows.design
    if block.weights is not None or not fit.stats.rank:
        lack = "takes no weights" if fit.stats.rank else "needs an intercept or a term"
        raise StepwiseError(f"statsmodels' MixedLM {lack}. {_INSTEAD}")
    outer, inner = _roles(fit)
    exog = _columns(fit, NewRows.of_block(block, fit.terms))
    groups, exog_re = np.zeros(len(block), int), None
    for at in outer:
        grouping = design.groupings[at]
        groups = np.array(grouping.levels, object)[block.group_codes(at)]
        exog_re = pd.DataFrame(block.slopes(at).T, exog.index, grouping.slope_names)
    if len({type(level) for level in groups}) > 1:  # MixedLM sorts them
        groups = groups.astype(str)
    members = pd.Series(groups).groupby(groups).indices
    endog = pd.Series(block.y - block.offset, exog.index, name=design.response.source.label)
    model = MixedLM(endog, exog, groups, exog_re, _components(fit, inner, members))
    model.cov_pen, model._freepat = None, None
    model.formula = design.formula(fit.terms)
    results = _results(fit, model, outer, inner)
    effects = {}
    for number, (label, rows) in enumerate(members.items()):
        each = (fit.predictor.effects[at] for at in outer + inner)
        values = [e.values[:, np.unique(block.group_codes(e.grouping)[rows])].ravel() for e in each]
        effects[label] = pd.Series(np.concatenate(values), results._expand_re_names(number))
    # statsmodels would invert the effects' covariance for these, which may be singular.
    results._cache = {"random_effects": effects, "llf": -fit.reml_criterion / 2}
    # It has no offset, which the response has lost and the fitted values must not.
    fitted = fit.predictor.eta(block)
    results._cache |= {"fittedvalues": fitted, "resid": block.y - fitted}
    return MixedLMResultsWrapper(results)


def _roles(fit: "MixedFit") -> tuple[list[int], list[int]]:
    """The term, if any, that gives MixedLM its groups, and those that are components."""
    terms = fit.model.sums.terms
    holds_all = [at for at, a in enumerate(terms) if all(b.nests_in(a.codes) for b in terms)]
    outer = sorted(holds_all, key=lambda at: -terms[at].width)[:1]
    inner = [at for at in range(len(terms)) if at not in outer]
    if any(terms[at].width > 1 for at in inner):
        raise StepwiseError(
            "statsmodels' MixedLM has correlated effects only for a factor in which all the "
            f"others nest. {_INSTEAD}"
        )
    n_groups = terms[outer[0]].n_levels if outer else 1
    if sum(terms[at].n_levels for at in inner) / n_groups * fit.model.rows.n > MAX_CELLS:
        raise StepwiseError(f"statsmodels' MixedLM cannot hold so many random effects. {_INSTEAD}")
    return outer, inner


def _components(fit: "MixedFit", inner: list[int], members: dict[object, Ints]) -> VCSpec:
    block, spec = fit.model.block, VCSpec([], [], [])
    for at in inner:
        grouping, codes = block.design.groupings[at], block.group_codes(at)
        slope, held = block.slopes(at)[0], [np.unique(codes[rows]) for rows in members.values()]
        spec.names.append(grouping.label + f" {grouping.slope_names[0]}" * (not grouping.intercept))
        spec.colnames.append([[grouping.levels[code] for code in own] for own in held])
        pairs = zip(members.values(), held, strict=True)
        spec.mats.append([(codes[rows, None] == own) * slope[rows, None] for rows, own in pairs])
    return spec


def _results(fit: "MixedFit", model: MixedLM, outer: list[int], inner: list[int]) -> "_Results":
    estimates, scale, each = fit.estimates, fit.reml.profile.scale, covariances(fit)
    combinations = estimates.as_reported()[np.argsort(estimates.places)]
    fixed = combinations @ estimates.values
    cov_re = each[outer[0]] if outer else np.zeros((0, 0))
    vcomp = np.array([each[at].item() for at in inner])
    params = MixedLMParams.from_components(fixed, cov_re / scale, vcomp=vcomp / scale)
    spread = np.concatenate([_spread(fit, at) for at in outer + inner])
    covariance = block_diag(estimates.vcov.covariance_of(combinations), 2 * spread @ spread.T)
    results = _Results(model, params.get_packed(use_sqrt=False, has_fe=True), covariance / scale)
    results.__dict__.update(
        {name: getattr(model, name) for name in ("k_fe", "k_re", "k_re2", "k_vc", "use_sqrt")},
        params_object=params,
        fe_params=fixed,
        cov_re=cov_re,
        cov_re_unscaled=params.cov_re,
        vcomp=vcomp,
        scale=scale,
        method="REML",
        reml=True,
        converged=fit.reml.converged,
        hist=None,
        cov_pen=None,
        freepat=None,
        final=fit,
    )
    return results


def _spread(fit: "MixedFit", at: int) -> Floats:
    """`Profile.entry_spread` for one term's covariance, on the columns as the user wrote them."""
    term, parameters = fit.model.sums.terms[at], fit.model.sums.parameters
    own = fit.reml.profile.entry_spread[parameters.term_of[parameters.rows] == at]
    (rows, columns), changes = (
        np.tril_indices(term.width),
        np.zeros((own.shape[1], *[term.width] * 2)),
    )
    changes[:, rows, columns] = changes[:, columns, rows] = own.T
    return (term.transform.T @ changes @ term.transform)[:, rows, columns].T


def _columns(fit: "MixedFit", rows: NewRows) -> pd.DataFrame:
    """Aliased columns, which are NaN in `coefficients`, are left out."""
    return rows.frame(intercept=True).iloc[:, np.sort(fit.estimates.places)]


class _Results(MixedLMResults):
    final: "MixedFit"

    def predict(self, exog: object = None, transform: bool = True) -> Floats | pd.Series:
        """The fixed part alone, as in statsmodels. A frame goes through our columns, which keeps
        the training levels, the knots and the offset."""
        fit = self.final
        if exog is None:
            return super().predict() + fit.model.block.offset
        if not transform or isinstance(exog, np.ndarray):
            return super().predict(exog, False)
        new = NewRows.read(fit.model.rows.design, fit.terms, exog, fit.aliases())
        return _columns(fit, new) @ self.fe_params + new.offset
