"""What a report says of the random part: variance components, the ICC, and two R²s."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stepwise.arrays import Floats
from stepwise.models.summary import Finding, Summary

if TYPE_CHECKING:
    from stepwise.models.mixed.fit import MixedFit

METHOD = (
    "The random effects were in every model. Likelihoods were compared between maximum-likelihood "
    "fits, and the final model was fitted by restricted maximum likelihood (REML)."
)


def covariances(fit: "MixedFit") -> list[Floats]:
    """Each random term's covariance matrix, for its columns as the user wrote them."""
    sums, profile = fit.model.sums, fit.reml.profile
    factor, term_of = sums.parameters.factor(profile.theta), sums.parameters.term_of
    factors = (term.transform.T @ factor[term_of == at] for at, term in enumerate(sums.terms))
    return [own @ own.T * profile.scale for own in factors]


def variance_components(fit: "MixedFit") -> pd.DataFrame:
    rows: dict[str, dict[str, float]] = {}
    parts = zip(
        fit.model.rows.design.groupings, fit.model.sums.terms, covariances(fit), strict=True
    )
    for grouping, term, covariance in parts:
        names, spreads = grouping.slope_names, np.sqrt(covariance.diagonal())
        with np.errstate(invalid="ignore"):
            correlations = covariance / spreads / spreads[:, None]
        for at, name in enumerate(names):
            row = {"groups": term.n_levels, "variance": spreads[at] ** 2, "std_dev": spreads[at]}
            row |= {f"corr {names[other]}": correlations[at, other] for other in range(at)}
            label = f"{grouping.label}: {name}"
            rows[label if label not in rows else f"{label} in {grouping.spelling}"] = row
    scale = fit.reml.profile.scale
    rows["Residual"] = {"variance": scale, "std_dev": scale**0.5}
    return pd.DataFrame(list(rows.values()), index=list(rows)).astype({"groups": "Int64"})


def shares(fit: "MixedFit") -> dict[str, float]:
    """Nakagawa and Schielzeth's (2013), with Johnson's (2014) mean variance for random slopes.

    Each variance is averaged with the weights, so their scale does not matter.
    """
    block, sums, profile = fit.model.block, fit.model.sums, fit.reml.profile
    weights, n = block.weights_or_ones, len(block)
    eta = block.linear(fit.predictor.columns, fit.predictor.beta)
    fixed = weights @ (eta - np.average(eta, weights=weights)) ** 2 / (n - 1)
    # The standardised columns' cross-product is the identity, times the number of groups.
    n_levels = np.array([term.n_levels for term in sums.terms])[sums.parameters.term_of]
    random = sums.parameters.covariance(profile.theta).diagonal() @ n_levels / n * profile.scale
    total = fixed + random + profile.scale
    return {
        "icc": float(random / (random + profile.scale)),
        "marginal_r2": float(fixed / total),
        "conditional_r2": float((fixed + random) / total),
    }


def summary(fit: "MixedFit") -> Summary:
    table, share = variance_components(fit), shares(fit)
    figures = [
        f"marginal R² {share['marginal_r2']:.3f}",
        f"conditional R² {share['conditional_r2']:.3f}",
        f"ICC {share['icc']:.3f}",
        f"REML criterion {fit.reml_criterion:,.2f}",
    ]
    facts = {
        **share,
        "reml_criterion": fit.reml_criterion,
        "singular": bool(_singular(fit)),
        "variances": table["variance"].to_dict(),
    }
    title = "Linear mixed model, fitted by REML"
    return Summary(title, figures, facts, {"Variance components": table}, METHOD)


def findings(fit: "MixedFit") -> list[Finding]:
    found = []
    if not fit.reml.converged:
        found.append(Finding(f"The REML fit did not converge: {fit.model.advice}.", True))
    if singular := _singular(fit):
        found.append(
            Finding(
                f"The fit is singular: in {' and '.join(singular)} a variance is zero, or the "
                "effects are perfectly correlated. The data support a simpler random part."
            )
        )
    return found


def _singular(fit: "MixedFit") -> list[str]:
    sums, theta = fit.model.sums, fit.reml.profile.theta
    return [t.label for at, t in enumerate(sums.terms) if sums.parameters.is_singular(theta, at)]
