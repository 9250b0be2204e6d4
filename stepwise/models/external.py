"""What the statsmodels results of every kind share: their parameters' order, and their errors."""

from typing import Any

import numpy as np

from stepwise.arrays import Floats
from stepwise.models.base import Fit
from stepwise.models.estimates import Covariance, Estimates


def external_model(fit: Fit, covariance: Covariance) -> Any:
    """`result.model`, with the standard errors and tests of `result.coefficients`."""
    model = fit.external()
    if covariance.is_classical:
        return model
    estimates, results = covariance.estimates(fit), getattr(model, "_results", model)
    robust = estimates.vcov.covariance_of(parameters(estimates)[1])
    extra = len(np.ravel(results.params)) - len(robust)  # a mixed model's variances get no errors
    results.cov_params_default = np.pad(robust, (0, extra), constant_values=np.nan)
    results.cov_type = covariance.label
    results.cov_kwds = {"description": f"Standard errors are {covariance.describe(fit.model.rows)}"}
    results.use_t, results.df_resid_inference = not estimates.is_normal, estimates.df_resid
    return model


def parameters(estimates: Estimates) -> tuple[Floats, Floats]:
    """As statsmodels holds them, with their derivatives by the parameters of `estimates`.

    They are in the order of `coefficients`, without its aliased columns. Of cutpoints it holds
    the first, and then the log of each gap.
    """
    jacobian, (at, intercepts) = np.eye(len(estimates.values)), estimates.uncentring
    jacobian[at] = intercepts
    jacobian = jacobian[np.argsort(estimates.places)]
    values = jacobian @ estimates.values
    gaps = np.arange(len(values) - len(estimates.cutpoints) + 1, len(values))
    widths = values[gaps] - values[gaps - 1]
    values[gaps], jacobian[gaps] = (
        np.log(widths),
        (jacobian[gaps] - jacobian[gaps - 1]) / widths[:, None],
    )
    return values, jacobian
