"""The final model as a result of statsmodels' `OrderedModel` or `MNLogit`, holding our solution."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.discrete.discrete_model import (
    MNLogit,
    MultinomialResults,
    MultinomialResultsWrapper,
)
from statsmodels.miscmodels.ordinal_model import OrderedModel, OrderedResults, OrderedResultsWrapper

from stepwise.arrays import Floats, Ints
from stepwise.data.new_rows import NewRows
from stepwise.errors import StepwiseError
from stepwise.models.categorical.model import CategoricalFit
from stepwise.models.external import parameters

MAX_CASES = 10_000_000
_DISTRIBUTIONS = {"logit": "logit", "probit": "probit", "cloglog": stats.gumbel_l}


def ordered_results(fit: CategoricalFit, link: str) -> object:
    endog, exog, offset = _cases(fit)
    model = OrderedModel(
        endog, exog if exog.size else None, offset, _DISTRIBUTIONS[link], hasconst=False
    )
    return OrderedResultsWrapper(_Ordered(model, _solution(fit, model)))


def mnlogit_results(fit: CategoricalFit) -> object:
    if not len(fit.columns):
        raise StepwiseError("statsmodels cannot hold a model with no intercept and no terms.")
    endog, exog, _ = _cases(fit)
    model = MNLogit(endog.cat.rename_categories(str), exog, check_rank=False)
    solution = _solution(fit, model)
    solution.params = solution.params.reshape(exog.shape[1], -1, order="F")
    return MultinomialResultsWrapper(_Multinomial(model, solution))


def _cases(fit: CategoricalFit) -> tuple[pd.Series, pd.DataFrame, Floats | None]:
    """Neither model takes weights, so a row is repeated as often as its count says."""
    block, design = fit.model.rows.whole("The statsmodels model"), fit.model.rows.design
    counts = block.weights_or_ones
    if (counts != counts.round()).any() or counts.sum() > max(MAX_CASES, len(block)):
        raise StepwiseError(
            "statsmodels has no weights for this model, so they must be whole counts that total "
            f"at most {MAX_CASES:,}. See `coefficients` instead."
        )
    rows: Ints = np.arange(len(block)).repeat(counts.astype(int))
    exog = _columns(fit, NewRows.of_block(block, fit.terms)).iloc[rows]
    levels = pd.Categorical.from_codes(block.y.astype(int)[rows], fit.model.levels, ordered=True)
    endog = pd.Series(levels, exog.index, name=design.response.source.label)
    return endog, exog, np.asarray(block.offset)[rows] if design.offsets else None


def _columns(fit: CategoricalFit, rows: NewRows) -> pd.DataFrame:
    """Aliased columns, which are NaN in `coefficients`, are left out."""
    listed = fit.model.layout.columns(fit.terms, fit.model.has_intercept)
    return rows.frame(fit.model.has_intercept).loc[:, np.isin(listed, fit.columns)]


def _solution(fit: CategoricalFit, model: Any) -> Any:
    params, jacobian = parameters(fit.estimates)
    covariance = fit.estimates.vcov.covariance_of(jacobian)
    solution = LikelihoodModelResults(model, params, covariance)
    solution.mle_retvals = {"converged": fit.converged, "iterations": fit.optimum.n_steps}
    solution.mle_settings = {"optimizer": "newton"}
    model.final, model.formula = fit, fit.model.rows.design.formula(fit.terms)
    return solution


class _FromFrames:
    model: Any

    def predict(self, exog: Any = None, transform: bool = True, **options: object) -> object:
        """A frame goes through our columns, which keeps the training levels, knots and offset."""
        if transform and exog is not None and not isinstance(exog, np.ndarray):
            fit = self.model.final
            new = NewRows.read(fit.model.rows.design, fit.terms, exog, fit.aliases())
            exog = _columns(fit, new)
            if fit.model.rows.design.offsets:
                options.setdefault("offset", new.offset)
        return super().predict(exog, False, **options)  # type: ignore[misc]


class _Ordered(_FromFrames, OrderedResults):
    pass


class _Multinomial(_FromFrames, MultinomialResults):
    pass
