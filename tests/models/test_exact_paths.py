"""The fast paths return what refitting every candidate returns."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from oracle import Oracle
from samples import mixed, moves

from stepwise import StepwiseWarning, stepwise
from stepwise.models.moves import Moves
from stepwise.selection import search

TERMS = ["a", "b", "c", "d", "f", "g", "total", "copy", "a:f", "f:g", "b:c", "c:g", "a:b:c"]
FAMILIES = {
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}
pytestmark = pytest.mark.filterwarnings("ignore:.*separation:stepwise.StepwiseWarning")


def random_search(seed, criteria):
    random = np.random.default_rng([seed, 1])
    terms = [term for term in TERMS if random.random() < 0.65] or ["a"]
    direction = random.choice(["forward", "backward", "both"])
    start = terms if direction == "both" and random.random() < 0.5 else None
    weights = "w" if random.random() < 0.5 else None
    return random, terms, str(direction), str(random.choice(criteria)), start, weights


def run(data, terms, direction, criterion, start, weights, intercept=True, **options):
    formula = f"y ~ {int(intercept)} + {' + '.join(terms)}"
    options |= {"p_enter": 0.1} if criterion == "pvalue" else {}
    return stepwise(formula, data, direction, criterion, start=start, weights=weights, **options)


@pytest.mark.parametrize("seed", range(60))
def test_least_squares(seed, monkeypatch):
    criteria = ["aic", "aicc", "bic", "ebic", "adjr2", "pvalue"]
    random, terms, direction, criterion, start, weights = random_search(seed, criteria)
    data, intercept = mixed(int(random.integers(70, 200)), seed), random.random() < 0.75
    monkeypatch.setattr(search, "_is_lazy", lambda *_: seed % 3 == 0)
    oracle = Oracle(data, terms, None, weights, intercept)
    result = run(data, terms, direction, criterion, start, weights, intercept)
    assert moves(result) == oracle.path(direction, criterion, start)
    assert result.path.aic.iloc[-1] == pytest.approx(oracle.cost(result.terms, "aic"))
    assert result.coefficients.estimate.count() == oracle.fit(result.terms)[0]


@pytest.mark.parametrize("seed", range(45))
def test_glm_with_rare_events_strong_effects_and_near_separation(seed):
    random, terms, direction, criterion, start, weights = random_search(
        seed, ["aic", "bic", "pvalue"]
    )
    family = ["binomial", "poisson", "binomial", "gamma"][seed % 4]
    strength, shift = random.choice([1, 1, 1 if family == "gamma" else 4]), random.choice([0, -2.5])
    data = mixed(int(random.integers(250, 400)), seed, family, strength, shift)
    oracle = Oracle(data, terms, FAMILIES[family], weights)
    result = run(data, terms, direction, criterion, start, weights, family=FAMILIES[family])
    assert moves(result) == oracle.path(direction, criterion, start)
    assert result.path.aic.iloc[-1] == pytest.approx(oracle.cost(result.terms, "aic"), abs=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_the_dual_bound_only_ever_flatters(seed):
    family = ["binomial", "poisson"][seed % 2]
    data = mixed(300, seed, family, strength=1 + seed % 3, shift=-(seed % 4))
    result = stepwise("y ~ a + b + c + d + f + g + total + copy", data, family=family, weights="w")
    model = result.search_path.search.model
    table = model.candidates(
        model.fit((0, 2, 5)), Moves(np.array([0, 2, 5]), np.array([1, 3, 4, 6, 7]))
    )
    bounds, n_bounded = table.stats.deviance.copy(), (~table.exact).sum()
    exact = np.array([table.after(move).stats.deviance for move in range(8)])
    assert n_bounded >= 2
    assert (bounds <= exact + 1e-9).all()


def test_the_dual_bound_spares_most_refits(monkeypatch):
    from samples import numeric

    from stepwise.models.glm.model import GLM

    data, fits, fit_all = numeric(3000, 30, effects=[0.3] * 5), [], GLM.fit_all
    data["y"] = data.y > 0
    monkeypatch.setattr(GLM, "fit_all", lambda self, jobs: fits.extend(jobs) or fit_all(self, jobs))
    result = stepwise("y ~ .", data, family="binomial")
    assert len(fits) < 3 * len(result.path)


CONVEX = {
    "logit": {"family": "binomial"},
    "probit": {"family": "binomial", "link": "probit"},
    "cloglog": {"family": "binomial", "link": "cloglog"},
    "poisson": {"family": "poisson"},
    "ordinal": {"family": "ordinal"},
    "multinomial": {"family": "multinomial"},
    "cox": {},
}


def strong_and_separated(kind, seed, n=400):
    """a to d are strong. Each of the pairs u and v is nonzero only on a few rows with y = 0."""
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(n, 4)), columns=list("abcd"))
    eta = data.to_numpy() @ [1.2, 0.9, -0.7, 0.6]
    cuts = [0, 1.5] if kind in ("ordinal", "multinomial") else [0]
    data["y"] = np.digitize(eta + random.logistic(size=n), cuts)
    data["t"] = np.ceil(random.exponential(20 * np.exp(-eta)))
    for name in "uv":
        is_held = data.index.isin(random.choice(np.flatnonzero(data.y == 0), 4, replace=False))
        for copy in "12":
            data[name + copy] = is_held * random.integers(1, 5, n)
    formula = f"{'Surv(t, y)' if kind == 'cox' else 'y'} ~ a + b + c + d + u1 + u2 + v1 + v2"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", StepwiseWarning)
        return stepwise(formula, data, **CONVEX[kind]).search_path.search.model


@pytest.mark.parametrize("kind", CONVEX)
@pytest.mark.parametrize("terms", [(0,), (0, 1, 2, 4, 6), tuple(range(8))])
def test_strong_and_separated_moves_agree_with_cold_fits(kind, terms):
    model = strong_and_separated(kind, len(terms))
    fit = model.fit(terms)
    table = model.candidates(fit, Moves(np.array(terms), np.setdiff1d(np.arange(8), terms)))
    cold = np.array([model.fit(fit.terms_after(term)).stats.deviance for term in table.terms])
    while not table.exact.all():
        assert (table.stats.deviance <= cold + 1e-6).all()
        table.refine(np.flatnonzero(~table.exact))
    assert table.stats.deviance == pytest.approx(cold, abs=1e-6)


@pytest.mark.parametrize("kind", ["logit", "probit", "cloglog", "ordinal", "cox"])
def test_strong_additions_wait_for_their_refit(kind):
    model = strong_and_separated(kind, 0)
    assert not model.add1(model.fit((0,)), [1, 2, 3]).exact.any()


@pytest.mark.parametrize("kind", CONVEX)
def test_a_removal_leaves_other_separated_rows_where_they_are(kind):
    model = strong_and_separated(kind, 1)
    warm = model.drop1(model.fit((0, 1, 2, 3, 4, 6)), [4]).after(0)
    assert warm.optimum.n_steps <= model.fit(warm.terms).optimum.n_steps / 2


@pytest.mark.parametrize("kind", ["logit", "ordinal", "multinomial"])
def test_collinear_columns_are_not_blamed_for_another_terms_separation(kind):
    random, terms = np.random.default_rng(0), ["t", "I(t^2)", "I(t^3)", "s"]
    data = pd.DataFrame({"t": random.integers(1990, 2020, 500), "s": np.arange(500) < 5})
    data["y"] = random.integers(0, 2 if kind == "logit" else 3, 500) * ~data.s
    options = CONVEX[kind] | ({"firth": False} if kind == "logit" else {})
    with pytest.warns(StepwiseWarning, match="eparation"):
        result = stepwise(f"y ~ {' + '.join(terms)}", data, keep=terms, **options)
    estimates = result.coefficients.estimate
    assert (np.isinf(estimates) == estimates.index.str.contains("s[", regex=False)).all()


@pytest.mark.filterwarnings("ignore::stepwise.StepwiseWarning")
def test_ties_among_perfect_fits_cost_few_refits(monkeypatch):
    from samples import numeric

    from stepwise.models.glm.model import GLM

    data, fits, fit_all = numeric(80, 30, noise=0.01), [], GLM.fit_all
    monkeypatch.setattr(GLM, "fit_all", lambda self, jobs: fits.extend(jobs) or fit_all(self, jobs))
    result = stepwise("y ~ .", data.assign(y=data.y > 0), family="binomial", firth=False)
    assert result.path.deviance.iloc[-1] < 1e-6
    assert len(fits) < 2 * 30  # refitting every tie would take over 200
