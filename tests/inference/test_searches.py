"""Searches by Wald and score tests: the shortcuts against refits, and both against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from samples import load, mixed, moves, numeric

from stepwise import StepwiseError, stepwise
from stepwise.inference import shortcuts
from stepwise.models.glm.model import GLM
from stepwise.models.moves import Moves

FORWARD = {"criterion": "pvalue", "direction": "forward"}
COVS = [{"test": "wald"}, {"cov": "HC1"}, {"cov": "HC3"}, {"groups": "few"}, {"groups": "many"}]


def clustered(n, seed, family, **options):
    frame = mixed(n, seed, family, **options)
    random = np.random.default_rng(seed)
    return frame.assign(few=random.integers(12, size=n), many=np.arange(n) // 2, w=frame.w / 1.7)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("seed", range(len(COVS)))
def test_shortcuts_give_the_path_of_refits(family, seed, monkeypatch):
    frame = clustered(400, seed, family)
    options = {"family": family, "criterion": "pvalue", "p_enter": 0.3, "p_remove": 0.35}
    options |= COVS[seed] | ({"weights": "w"} if seed % 2 else {})
    formula = "y ~ a * f + b + c + d + g + total + copy"
    for start in (None, "full"):
        quick = stepwise(formula, frame, direction="both", start=start, **options)
        with monkeypatch.context() as patch:
            patch.setattr(shortcuts, "SHORTCUTS", {})
            plain = stepwise(formula, frame, direction="both", start=start, **options)
            assert moves(quick) == moves(plain)
            np.testing.assert_allclose(quick.path.pvalue, plain.path.pvalue, rtol=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("cov", COVS)
def test_a_backward_search_can_remove_every_term(family, cov):
    options = {"family": family, "criterion": "pvalue", "p_remove": 1e-30, **cov}
    result = stepwise("y ~ a + b + f", clustered(200, 1, family), "backward", **options)
    assert sorted(moves(result)) == ["-a", "-b", "-f"]


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("cov", COVS)
@pytest.mark.parametrize(("n", "strength"), [(3000, 0.15), (500, 1.0)])
def test_a_screen_never_understates_a_statistic(family, cov, n, strength):
    frame = clustered(n, 1, family, strength=strength)
    result = stepwise("y ~ a + b + c + d + w + I(a^2) + I(b^3)", frame, family=family, **cov)
    fit, test = result.search_path.search.model.fit((0,)), result.plan.tests.entry
    additions = np.arange(1, 7)
    bounds = test.screen(fit, Moves(additions=additions), np.ones(6, int)).tested.statistic
    exact = [test.covariance.estimates(fit.model.move(fit, t)).wald([t])[0][0] for t in additions]
    assert np.isfinite(bounds).any()
    assert not (bounds < np.array(exact) * (1 - 1e-9)).any()


@pytest.mark.parametrize("options", [{"test": "wald"}, {"test": "score"}, {"groups": "g"}])
def test_weak_candidates_are_not_refitted(options, monkeypatch):
    frame, fits, fit_all = numeric(10_000, 20, effects=(1.0,)), [], GLM.fit_all
    frame = frame.assign(y=frame.y > 0, g=np.arange(len(frame)) // 20)
    frame[[f"x{at}" for at in range(1, 20)]] = np.random.default_rng(1).normal(size=(10_000, 19))
    monkeypatch.setattr(GLM, "fit_all", lambda self, jobs: fits.extend(jobs) or fit_all(self, jobs))
    result = stepwise("y ~ . - g", frame, family="binomial", p_enter=0.01, **FORWARD, **options)
    assert len(result.path) == 2
    assert len(fits) <= 8  # of 40


def test_the_step_table_has_each_moves_wald_statistic():
    frame = load("MASS/birthwt")
    result = stepwise(
        "low ~ lwt + smoke + C(race)", frame, family="binomial", test="wald", **FORWARD
    )
    table = result.candidates(1).set_index("term")
    for term in ("lwt", "smoke", "C(race)"):
        fitted = smf.glm(f"low ~ {term}", frame, family=sm.families.Binomial()).fit(tol=1e-12)
        expected = fitted.wald_test_terms(scalar=True).table.loc[term]
        assert table.pvalue[term] == pytest.approx(expected.pvalue, rel=1e-5)


def test_score_tests_of_removals_are_measured_in_the_smaller_fit():
    frame, options = load("MASS/birthwt"), {"criterion": "pvalue", "direction": "backward"}
    result = stepwise("low ~ lwt + smoke + age", frame, family="binomial", test="score", **options)
    smaller = smf.glm("low ~ lwt + smoke", frame, family=sm.families.Binomial()).fit(tol=1e-12)
    assert moves(result) == ["-age"]
    expected = smaller.score_test(exog_extra=frame[["age"]].to_numpy())[1]
    assert result.path.pvalue[1] == pytest.approx(float(np.ravel(expected)[0]), rel=1e-5)


def test_a_wald_test_of_a_partly_aliased_term_is_of_what_it_adds():
    frame, options = mixed(200, 3), {"criterion": "pvalue", "direction": "backward"}
    by_test = [
        stepwise("y ~ f + copy + a", frame, test=test, **options).candidates(1).set_index("term")
        for test in ("wald", "lr")
    ]
    assert by_test[0].pvalue["f"] == pytest.approx(by_test[1].pvalue["f"], rel=1e-8)


def test_groups_leave_an_aic_path_alone_and_cluster_its_tests():
    frame = clustered(300, 2, "gaussian")
    plain, grouped = (
        stepwise("y ~ a + b + c + d", frame, direction="forward", groups=g) for g in (None, "few")
    )
    assert moves(grouped) == moves(plain)
    fitted = smf.ols(f"y ~ {plain.path.term[1]}", frame).fit(
        cov_type="cluster", cov_kwds={"groups": frame.few}, use_t=True
    )
    assert grouped.path.pvalue[1] == pytest.approx(fitted.pvalues.iloc[1])
    assert grouped.candidates(1, most=2).pvalue[0] == pytest.approx(fitted.pvalues.iloc[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": "lr", "cov": "HC1"}, "every test a Wald test"),
        ({"test": ("wald",)}, "a pair"),
        ({"test": "exact"}, "not one of"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(StepwiseError, match=message):
        stepwise("y ~ .", numeric(), **options)


@pytest.mark.parametrize("seed", range(12))
def test_bounds_hold_for_many_strong_rivals(seed):
    random, n = np.random.default_rng(seed), [150, 600, 2500][seed % 3]
    family, cov = ["binomial", "poisson"][seed % 2], COVS[seed % len(COVS)]
    x = random.standard_t(6, (n, 8)) + random.normal(size=(n, 1))
    eta = x @ random.normal(0, 0.25, 8)
    y = random.random(n) < 1 / (1 + np.exp(-2 * eta))
    y = random.poisson(np.exp(eta.clip(max=3))) if family == "poisson" else y * 1
    frame = pd.DataFrame(x, columns=list("abcdefgh"))
    frame = frame.assign(y=y, few=random.integers(12, size=n), many=random.permutation(n) // 2)
    result = stepwise("y ~ . - few - many", frame, family=family, **cov)
    test, additions = result.plan.tests.entry, np.arange(2, 8)
    fit = result.search_path.search.model.fit((0, 1))
    bounds = test.screen(fit, Moves(additions=additions), np.ones(6, int)).tested.statistic
    exact = [test.covariance.estimates(fit.model.move(fit, t)).wald([t])[0][0] for t in additions]
    assert np.isfinite(bounds).any()
    assert not (bounds < np.array(exact) * (1 - 1e-9)).any()
