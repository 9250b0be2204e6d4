"""Fits near the edge of the likelihood: they converge truly, and separation is always seen."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from samples import load

from stepwise import glm, stepwise
from stepwise.models.categorical.likelihoods import Softmax
from stepwise.models.categorical.squares import SparseSquares
from stepwise.models.newton import solve

pytestmark = pytest.mark.filterwarnings("ignore::stepwise.StepwiseWarning")


def edge_case(seed):
    """Strong effects, rare levels, and five rows or fewer in `s`. Also the linear predictor."""
    random = np.random.default_rng(seed)
    n = int(random.choice([30, 80, 300, 2000]))
    frame = pd.DataFrame(random.normal(size=(n, 4)), columns=list("abce"))
    frame["t"] = random.integers(1990, 2020, n)
    frame["f"] = random.choice(list("uvwxyz"), n, p=[0.5, 0.3, 0.1, 0.05, 0.03, 0.02])
    frame["s"] = np.arange(n) < random.integers(1, 6)
    return frame, (frame.a + 0.5 * frame.b) * random.choice([0.5, 2, 6, 40]), random


@pytest.mark.parametrize("seed", [822, 1025, 1130, 1613])
def test_warm_starts_from_a_perfect_multinomial_fit_reach_the_optimum(seed):
    frame, eta, random = edge_case(seed)
    y = np.digitize(eta + random.logistic(size=len(frame)), [-1, 1])
    frame["y"] = y * ~frame.s if seed % 2 else y
    result = stepwise("y ~ .", frame, family="multinomial")
    model = result.search_path.search.model
    fit = model.fit(result.search_path.visits[0].terms)
    for visit in result.search_path.visits[1:]:
        table = model.drop1(fit, fit.terms)
        for move, term in enumerate(fit.terms):
            cold = model.fit(fit.terms_after(term)).stats.deviance
            assert table.after(move).stats.deviance == pytest.approx(cold, abs=1e-5)
        fit = table.after(fit.terms.index(visit.term))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_a_level_without_events_is_infinite_under_every_link(seed, link):
    frame, _, random = edge_case(seed)
    frame["y"] = (0.3 * frame.a + random.normal(size=len(frame)) > 0) & ~frame.s
    estimates = glm("y ~ a + s", frame, "binomial", link=link, firth=False).coefficients.estimate
    assert np.isinf(estimates).tolist() == [False, False, True]


def test_a_negative_binomial_fit_leaves_the_poisson_limit_for_a_higher_peak():
    frame, eta, random = edge_case(97)
    means = np.exp(eta.clip(-9, 3)) * random.gamma(3, 1 / 3, len(frame))
    frame["y"] = random.poisson(means) * ~frame.s
    result = stepwise("y ~ a + b + c + e + f + s + t", frame, "both", family="negbin")
    model = result.search_path.search.model
    for visit in result.search_path.visits:
        table = model.drop1(model.fit(visit.terms), visit.terms)
        for move in range(len(visit.terms)):
            warm = table.after(move)
            assert warm.stats.minus2ll < model.fit(warm.terms).stats.minus2ll + 1e-5


@pytest.mark.parametrize("groups", ["", " | g"])
def test_a_negative_binomial_fit_is_never_worse_than_the_poisson(groups):
    for seed in range(60):
        random = np.random.default_rng(seed)
        x = random.standard_t(3, (18, 4)).clip(-5, 5)
        means = np.exp(1 + x @ random.normal(0, 0.7, 4)).clip(max=1e4)
        frame = pd.DataFrame(x, columns=[*"abcd"]).assign(g=np.arange(18) % 2)
        frame["y"] = random.poisson(means * random.gamma(4, 1 / 4, 18))
        fits = [
            glm("y ~ a + b + c + d" + groups, frame, family) for family in ("negbin", "poisson")
        ]
        assert fits[0].path.aic.item() < fits[1].path.aic.item() + 2.05, seed


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_information_of_rare_levels_is_that_of_statsmodels(is_weighted):
    random = np.random.default_rng(0)
    dummies = np.eye(50)[random.integers(50, size=600)].T[1:]
    x = np.vstack([np.ones(600), dummies[:9], random.normal(size=(2, 600)), dummies[9:]])
    beta, y = random.normal(0, 0.5, (len(x), 3)), random.integers(4, size=600)
    times = random.integers(1, 4, 600) if is_weighted else np.ones(600, int)
    assert SparseSquares.of(x) is not None
    ours = Softmax(beta.T @ x, y, times * 1.0 if is_weighted else None).information(x.copy())
    theirs = -sm.MNLogit(y.repeat(times), x.T.repeat(times, axis=0)).hessian(beta.ravel("F"))
    by_column = np.arange(beta.size).reshape(3, -1).T.ravel()
    np.testing.assert_allclose(ours, theirs[np.ix_(by_column, by_column)], atol=1e-10)


def test_a_huge_odds_ratio_is_stated_for_an_amount_that_shows_it():
    x = np.random.default_rng(0).normal(size=1000)
    result = stepwise("y ~ x", pd.DataFrame({"x": x, "y": x > 0}), family="binomial")
    (row,) = [line.split() for line in str(result).splitlines() if line.startswith("x (per")]
    amount, ratio = float(row[2].rstrip(")")), float(row[4])
    assert ratio == pytest.approx(np.exp(amount * result.coefficients.estimate["x"]), rel=1e-3)
    assert 1 < ratio < 30


def test_many_equal_rows_on_the_boundary_leave_the_information_solvable():
    result = stepwise("wagon ~ .", load("modeldata/car_prices"), "forward", family="binomial")
    assert result.performance.loc["auc", "held_out"] == pytest.approx(1)
    singular = np.ones((2, 2)) - 2e-15 * np.eye(2)  # exactly so, once it has its ridge
    assert np.isfinite(solve(singular, np.ones(2))).all()


def test_separation_is_seen_in_a_fit_that_only_a_warm_start_reaches():
    result = stepwise("married ~ .", load("Ecdat/PSID"), "forward", family="multinomial")
    assert np.isinf(result.coefficients.estimate["no histories: kids"])
