"""Mixed models from the outside. The frozen figures are from lme4 2.0.6 and lmerTest 3.2.1."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from samples import load, moves

from stepwise import StepwiseError, stepwise
from stepwise.models.mixed import optimiser


def fit(formula, data, **options):
    fixed = [term for term in formula.split("~")[1].split("(")[0].split("+") if term.strip()]
    keep = [term.strip() for term in fixed if term.strip() not in ("1", "0", "offset")]
    return stepwise(formula, data, "forward", keep=keep or None, **options)


def facts(result):
    return result.fit.summary().facts


@pytest.fixture
def sleep():
    return load("lme4/sleepstudy").assign(w=lambda frame: 1 + frame.Days % 3)


@pytest.fixture
def oats():
    return load("MASS/oats").drop([0, 1, 6, 19, 32, 33, 34, 49])


def grouped(seed=0, n=240, groups=24):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(n, 3)), columns=[*"abc"])
    frame["g"], frame["item"] = random.integers(groups, size=n), random.integers(6, size=n)
    frame["top"], frame["f"] = frame.g // 2, random.choice([*"pqr"], n)
    frame["between"], effects = random.normal(size=groups)[frame.g], random.normal(size=groups)
    signal = 0.5 * frame.a + 0.15 * frame.b + 0.3 * (frame.f == "q") + 0.3 * frame.between
    return frame.assign(y=signal + effects[frame.g] + random.normal(size=n))


@pytest.mark.parametrize(
    ("rest", "weights", "expected"),
    [
        (
            "(Days | Subject)",
            None,
            [10.467286, 1.5457889, 17, 612.08975, 35.071662, 654.94104, 1743.62827, 273.329928],
        ),
        (
            "(Days || Subject)",
            None,
            [10.467286, 1.559566, 18.1562, 627.56912, 35.858202, 653.5838, 1743.66929, 272.708576],
        ),
        (
            "offset(Days^2) + (Days | Subject)",
            "w",
            [1.5589176, 1.6706127, 17, 683.29406, 42.593303, 1059.66321, 1740.22423, 274.408791],
        ),
    ],
)
def test_random_slopes_agree_with_lmertest(sleep, rest, weights, expected):
    result = fit(f"Reaction ~ Days + {rest}", sleep, weights=weights)
    found = [
        *result.coefficients.loc["Days", ["estimate", "std_error"]],
        result.estimates.df_resid[1],
        *facts(result)["variances"].values(),
        facts(result)["reml_criterion"],
        result.predict(sleep)[1],
    ]
    assert_allclose(found, expected, rtol=3e-6)


def test_nested_factors_and_f_tests_agree_with_lmertest(oats):
    result = fit("Y ~ N + V + (1 | B/V)", oats)
    assert_allclose(result.coefficients.std_error[:2], [8.17326533, 4.54839156], rtol=1e-6)
    assert_allclose(result.estimates.df_resid[:2], [9.69979365, 42.19843158], rtol=1e-5)
    each, both = result.estimates.wald_each([0, 1]), result.estimates.wald([0, 1])
    assert_allclose(each.statistic, [35.176081172, 0.956094722], rtol=1e-6)
    assert_allclose(each.df_resid, [43.0844184, 9.09518729], rtol=1e-5)
    assert_allclose([both.statistic, both.df_resid], [[21.5310669], [16.2974042]], rtol=1e-5)
    removed = stepwise("Y ~ N + V + (1 | B/V)", oats, "backward", "pvalue").path.iloc[1]
    assert (removed.term, removed.pvalue) == ("V", pytest.approx(0.419885601, 1e-5))


def test_crossed_factors_agree_with_lmertest():
    plates = load("lme4/Penicillin").assign(x=np.sin(np.arange(1, 145)))
    result = fit("diameter ~ x + (1 | plate) + (1 | sample)", plates)
    assert_allclose(result.estimates.df_resid, [5.48992214, 114.0370905], rtol=1e-5)
    assert_allclose(result.predict(plates[:3]), [26.0909301, 22.9014851, 25.7386726], rtol=1e-7)
    variances = list(facts(result)["variances"].values())
    assert_allclose(variances, [0.718800152, 3.71997732, 0.289857957], rtol=1e-5)


def test_a_singular_fit_is_noted():
    result = fit("Yield ~ 1 + (1 | Batch)", load("lme4/Dyestuff2"))
    assert result.coefficients.std_error.item() == pytest.approx(0.678388031)
    assert result.estimates.df_resid == pytest.approx([29])
    assert any("singular" in note and "Batch" in note for note in result.notes)
    assert not any("singular" in note for note in fit("y ~ a + (1 | g)", grouped()).notes)


def test_the_shares_of_variance_follow_their_definitions(sleep):
    result = fit("Reaction ~ Days + (Days | Subject)", sleep)
    days, residual = sleep.Days, 654.94104
    fixed = (10.467286 * days).var()
    random = (612.08975 + 2 * 9.604335 * days + 35.071662 * days**2).mean()
    total = fixed + random + residual
    found = [facts(result)[name] for name in ("marginal_r2", "conditional_r2", "icc")]
    expected = [fixed / total, (fixed + random) / total, random / (random + residual)]
    assert_allclose(found, expected, rtol=1e-6)
    assert "conditional R² 0.799; ICC 0.722" in " ".join(str(result).split())
    table = result.fit.summary().tables["Variance components"]
    assert table.loc["Subject: Days", "corr Intercept"] == pytest.approx(0.0655513, 1e-4)


@pytest.mark.parametrize("random_part", ["(1 | g)", "(a | g)", "(1 | top/g) + (1 | item)"])
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_the_path_is_that_of_plain_refits(random_part, direction):
    names = ["a", "b", "c", "f", "between"]
    result = stepwise(f"y ~ {' + '.join(names)} + {random_part}", grouped(), direction)
    model = result.kind.bind(result.rows)

    def aic(terms):
        stats = model.fit(tuple(terms)).stats
        return stats.minus2ll + 2 * stats.rank

    terms, expected = set(range(5) if direction == "backward" else ()), []
    while True:
        open_moves = terms if direction == "backward" else set(range(5)) - terms
        best = min(open_moves, key=lambda term: aic(terms ^ {term}), default=None)
        if best is None or aic(terms ^ {best}) >= aic(terms):
            break
        expected.append("+-"[best in terms] + names[best])
        terms ^= {best}
    assert moves(result) == expected


def test_a_search_needs_few_factorisations(monkeypatch):
    calls, factor = [], optimiser.MarginalCovariance
    monkeypatch.setattr(optimiser, "MarginalCovariance", lambda *a: calls.append(a) or factor(*a))
    noise = np.random.default_rng(1).normal(size=(2000, 10))
    frame = grouped(n=2000, groups=100)[["y", "a", "g"]].join(pd.DataFrame(noise).add_prefix("x"))
    result = stepwise("y ~ . + (1 | g)", frame, "backward", "bic")
    assert result.terms == ["a"]
    assert len(calls) <= 3 * len(result.path) + 5  # refitting 65 moves would take over 130


def test_units_origins_and_row_order_do_not_matter(sleep):
    formula = "Reaction ~ Days + (Days | Subject)"
    changed = sleep.assign(Days=1.7e12 + sleep.Days * 8.64e7, w=sleep.w * 1e6)
    changed = changed.assign(Reaction=sleep.Reaction + 1e9).sample(frac=1, random_state=0)
    plain, other = fit(formula, sleep, weights="w"), fit(formula, changed, weights="w")
    assert_allclose(other.predict(changed).sort_index() - 1e9, plain.predict(sleep), rtol=1e-6)
    assert_allclose(other.coefficients.pvalue["Days"], plain.coefficients.pvalue["Days"], 1e-4)
    assert facts(other)["conditional_r2"] == pytest.approx(facts(plain)["conditional_r2"])


def test_effects_a_million_times_the_residuals_lose_no_digits():
    frame = grouped()
    frame["y"] += 1e6 * np.sin(frame.g)
    within = smf.ols("y ~ a + C(g)", frame).fit()
    found = fit("y ~ a + (1 | g)", frame).coefficients.loc["a"]
    assert_allclose(found[["estimate", "std_error"]], [within.params["a"], within.bse["a"]], 1e-6)


def test_a_new_group_is_predicted_by_the_fixed_terms(sleep):
    result = fit("Reaction ~ Days + (Days | Subject)", sleep)
    new = pd.DataFrame({"Days": [1, 1], "Subject": [308, 999]})
    assert_allclose(result.predict(new), [273.329928, 251.405105 + 10.467286], rtol=1e-7)
    assert_allclose(pickle.loads(pickle.dumps(result)).predict(new), result.predict(new))
    with pytest.raises(StepwiseError, match="no intervals"):
        result.predict(new, interval="confidence")


def test_held_out_figures_keep_groups_together():
    frame = grouped().assign(y=lambda frame: frame.y + 5 * np.sin(frame.g))
    result = stepwise("y ~ a + b + (1 | g)", frame)
    assert facts(result)["conditional_r2"] > 0.9
    assert result.r2_check.cv_r2 < 0.2


def test_clustered_errors_are_the_sandwich_of_whole_groups():
    frame = grouped()
    result = fit("y ~ a + between + (1 | g)", frame, groups="top")
    between, residual = facts(result)["variances"].values()
    g, x = frame.g.to_numpy(), np.column_stack([np.ones(len(frame)), frame.a, frame.between])
    inverse = np.linalg.inv(between * (g[:, None] == g) + residual * np.eye(len(g)))
    pulls = inverse @ (frame.y - x @ result.coefficients.estimate)
    scores = pd.DataFrame(x * pulls[:, None]).groupby(frame.top).sum().to_numpy()
    bread = np.linalg.inv(x.T @ inverse @ x)
    expected = np.diag(bread @ scores.T @ scores @ bread) * 12 / 11
    assert_allclose(result.coefficients.std_error, expected**0.5, rtol=1e-6)


@pytest.mark.parametrize(
    ("random_part", "theirs"),
    [
        ("(a | g)", {"groups": "g", "re_formula": "a"}),
        ("(1 | top/g)", {"groups": "top", "re_formula": "1", "vc_formula": {"g": "0 + C(g)"}}),
        (
            "(1 | g) + (1 | item)",
            {"groups": "one", "vc_formula": {"g": "0+C(g)", "i": "0+C(item)"}},
        ),
    ],
)
def test_the_statsmodels_result_is_what_statsmodels_would_fit(random_part, theirs):
    frame = grouped().assign(one=1)
    frame["y"] += frame.a * np.cos(frame.g) + np.sin(frame.item) + 2 * np.sin(frame.top)
    result = fit(f"y ~ a + {random_part}", frame)
    ours, expected = result.model, smf.mixedlm("y ~ a", frame, **theirs).fit(gtol=1e-8)
    assert ours.llf == pytest.approx(expected.llf)
    assert ours.llf == pytest.approx(ours.model.loglike(ours.params_object, profile_fe=False))
    assert_allclose(ours.params, expected.params, rtol=1e-3)
    assert_allclose(ours.bse, expected.bse, rtol=0.02)
    assert_allclose(ours.fittedvalues, result.predict())
    assert_allclose(ours.fittedvalues, expected.fittedvalues, atol=0.01)
    assert_allclose(ours.predict(frame[:3]), expected.predict(frame[:3]), rtol=1e-4)
    assert "REML" in str(result.summary())


def test_statsmodels_fitted_values_hold_the_offset():
    frame = grouped()
    moved = frame.assign(y=frame.y + 5 * frame.item)
    plain = fit("y ~ a + (1 | g)", frame).model
    model = fit("y ~ a + offset(5 * item) + (1 | g)", moved).model
    assert_allclose(model.fittedvalues, plain.fittedvalues + 5 * frame.item, atol=1e-6)
    assert_allclose(model.resid, plain.resid, atol=1e-6)
    assert model.fittedvalues.index.equals(frame.index)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a + (1 | one)", {}, "one group"),
        ("y ~ a + (1 | row)", {}, "240 random effects for 240 rows"),
        ("y ~ a + (a + twice | g)", {}, "collinear"),
        ("y ~ a + (factor(row %% 16) | item)", {}, "136 variances and covariances"),
        ("between ~ a + (1 | g)", {}, "not vary within the groups"),
        ("twice ~ a + b + (1 | g)", {}, "exact function of a"),
        ("I(y > 0) ~ a + (1 | g)", {"family": "binomial"}, "groups="),
        ("y ~ a + (1 | g)", {"criterion": "adjr2"}, "least squares"),
        ("y ~ a + (1 | g)", {"cov": "HC1"}, "rows of a group depend"),
        ("y ~ a + (1 | g) + (1 | item)", {"groups": "g"}, "item.* within one cluster"),
    ],
)
def test_refusals_name_their_cause(formula, options, message):
    frame = grouped().assign(one=1, row=range(240), twice=lambda frame: 2 * frame.a)
    with pytest.raises(StepwiseError, match=message):
        str(stepwise(formula, frame, **options))
