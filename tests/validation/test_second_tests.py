"""Evidence for terms that rest on few rows, or on many small cells."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.stats import f as fisher
from scipy.stats import norm, rankdata

from stepwise import stepwise

pytestmark = pytest.mark.filterwarnings("ignore::stepwise.StepwiseWarning")


def flags(random, n=300, p=15):
    return pd.DataFrame((random.random((n, p)) < 0.015) * 1).add_prefix("x")


def false_alarms(fit, samples):
    tables = (fit(np.random.default_rng(seed)).evidence for seed in range(samples))
    return sum((table.adjusted_pvalue < 0.05).any() for table in tables)


def test_rare_flags_do_not_hold_up_on_skewed_noise():
    def linear(random):
        return stepwise("y ~ .", flags(random).assign(y=random.lognormal(size=300)), "forward")

    def cox(random):
        frame = flags(random).assign(t=random.exponential(size=300), e=random.random(300) < 0.6)
        return stepwise("Surv(t, e) ~ .", frame, "forward")

    assert false_alarms(linear, 100) <= 9
    assert false_alarms(cox, 60) <= 6


def panel(random, n_groups=60, size=5):
    g = np.arange(n_groups).repeat(size)
    frame = flags(random, len(g)).assign(g=g)
    frame["y"] = random.normal(size=n_groups)[g] + random.lognormal(size=len(g))
    return frame.sample(frac=1, random_state=0)


@pytest.mark.parametrize("formula", ["y ~ . | g", "y ~ . + (1 | g)"])
def test_nor_do_they_beside_effects_of_groups(formula):
    assert false_alarms(lambda random: stepwise(formula, panel(random), "forward"), 50) <= 5


def test_nor_without_an_intercept():
    def linear(random):
        frame = flags(random).assign(y=random.lognormal(size=300) - np.exp(0.5))
        return stepwise("y ~ 0 + .", frame, "forward")

    assert false_alarms(linear, 60) <= 6


def test_equal_imputed_copies_get_the_second_test_of_one():
    frame = flagged(np.random.default_rng(0), 400)
    one, pooled = (
        stepwise("y ~ x + flag", data, criterion="pvalue", keep=["x"]).evidence.loc["flag"]
        for data in (frame, [frame, frame])
    )
    assert pooled.adjusted_pvalue == pytest.approx(one.adjusted_pvalue)
    assert pooled.adjusted_pvalue > 100 * pooled.pvalue


def test_clustered_errors_count_only_the_groups_in_which_a_term_changes():
    def absorbed(random):
        frame = panel(random)
        terms = frame.columns[:-2]
        frame[terms] ^= random.integers(2, size=(60, len(terms)))[frame.g]
        return stepwise("y ~ . | g", frame, "forward", groups="g")

    assert false_alarms(absorbed, 50) <= 3


def flagged(random, n_rows, n_groups=20):
    frame = pd.DataFrame({"x": random.normal(size=n_rows), "flag": (np.arange(n_rows) < 4) * 1.0})
    frame["g"] = pd.Categorical(np.arange(n_rows) % n_groups)
    frame["w"] = random.uniform(0.5, 2, n_rows)
    frame["y"] = frame.x + 12 * frame.flag + random.lognormal(size=n_rows)
    return frame


@pytest.mark.parametrize(
    ("formula", "written_out", "n_groups"),
    [
        ("y ~ x + flag", "x", 20),
        ("y ~ 0 + x + flag", "0 + x", 20),
        ("y ~ x + flag | g", "x + g", 20),
        ("y ~ x + g + flag", "x + g", 210),
    ],
)
def test_a_rare_flags_second_test_is_the_score_test_of_normal_scores(
    formula, written_out, n_groups
):
    frame = flagged(np.random.default_rng(0), 840, n_groups)
    null = smf.wls(f"y ~ {written_out}", frame, weights=frame.w).fit()
    scores = norm.ppf((rankdata(null.wresid) - 0.5) / 840)
    frame["z"] = (null.wresid.mean() + scores * np.std(null.wresid) / scores.std()) / frame.w**0.5
    full = smf.wls(f"z ~ {written_out} + flag", frame, weights=frame.w).fit()
    statistic = full.tvalues["flag"] ** 2 * full.scale / null.scale
    left = smf.wls(f"flag ~ {written_out}", frame, weights=frame.w).fit().wresid
    expected = fisher.sf(statistic, 1, 10 * (left**2).sum() ** 2 / (left**4).sum())
    keep = ["x", "g"] if "+ g" in formula else ["x"]
    for data in (frame, dd.from_pandas(frame, npartitions=3)):
        evidence = stepwise(formula, data, keep=keep, weights="w").evidence.loc["flag"]
        assert evidence.adjusted_pvalue == pytest.approx(expected, rel=0.01)
        assert evidence.pvalue < expected < 1e-3


def test_levels_and_mixed_models_shift_as_generalised_least_squares_would():
    random = np.random.default_rng(1)
    frame = flagged(random, 840, 210).assign(h=random.integers(7, size=840))
    frame["y"] += random.normal(size=210)[frame.g.cat.codes] + random.normal(size=7)[frame.h]
    change, root = random.normal(size=840), frame.w.to_numpy() ** 0.5

    def shifted(fit):
        shift = fit.shift(lambda block: change[block.rows])
        return shift[np.argsort(fit.estimates.places)][1:]  # the intercept is for centred columns

    x = np.column_stack([np.ones(840), frame.x, pd.get_dummies(frame.g, drop_first=True)])
    levels = stepwise("y ~ x + g", frame, keep=["x", "g"], weights="w").fit
    expected = np.linalg.lstsq(x * root[:, None], change * root, rcond=None)[0]
    assert shifted(levels) == pytest.approx(expected[1:])

    mixed = stepwise("y ~ x + flag + (1 | g) + (1 | h)", frame, keep=["x", "flag"], weights="w").fit
    spreads = next(iter(mixed.summary().tables.values()))["variance"].to_numpy()
    shared = [np.equal.outer(*[frame[name].to_numpy()] * 2) for name in "gh"]
    v = np.tensordot(spreads, [*shared, np.diag(1 / frame.w)], 1)
    x = np.column_stack([np.ones(840), frame.x, frame.flag])
    weighted = np.linalg.solve(v, x).T
    assert shifted(mixed) == pytest.approx(np.linalg.solve(weighted @ x, weighted @ change)[1:])


def test_a_noise_factor_of_many_sparse_levels_does_not_hold_up():
    def logistic(random):
        frame = {
            "f": pd.Categorical(random.integers(250, size=1200)),
            "y": random.integers(2, size=1200),
        }
        return stepwise("y ~ f", frame, criterion="pvalue", family="binomial")

    assert false_alarms(logistic, 12) <= 1


def uneven(random, n_rows, n_levels):
    shares = random.lognormal(sigma=1.5, size=n_levels)
    codes = random.choice(n_levels, n_rows, p=shares / shares.sum())
    return pd.DataFrame({"f": pd.Categorical(codes), "x": random.normal(size=n_rows)})


@pytest.mark.parametrize(("n_rows", "n_levels"), [(500, 100), (1000, 400)])
def test_nor_on_overdispersed_counts(n_rows, n_levels):
    def poisson(random):
        frame = uneven(random, n_rows, n_levels).assign(y=random.negative_binomial(2, 0.4, n_rows))
        return stepwise("y ~ f", frame, criterion="pvalue", family="poisson")

    assert false_alarms(poisson, 12) <= 1


def test_overdispersion_counts_beside_a_big_factor():
    def poisson(random):
        frame = pd.DataFrame(random.normal(size=(1260, 10))).add_prefix("x")
        frame["f"] = pd.Categorical(np.arange(1260) % 210)
        frame["y"] = random.negative_binomial(2, 0.2, 1260)
        return stepwise("y ~ .", frame, "forward", family="poisson", keep=["f"])

    tables = (poisson(np.random.default_rng(seed)).evidence.drop("f") for seed in range(10))
    assert sum((table.adjusted_pvalue < 0.05).any() for table in tables) <= 1


def test_a_big_factor_gets_no_robust_evidence():
    random = np.random.default_rng(0)
    frame = uneven(random, 1000, 400).assign(c=random.integers(300, size=1000))
    frame["y"] = frame.x + random.normal(size=1000)
    result = stepwise("y ~ f + x", frame, criterion="pvalue", groups="c")
    assert np.isnan(result.evidence.adjusted_pvalue["f"])
    assert result.evidence.adjusted_pvalue["x"] < 1e-9
    assert "f has too many levels for a robust test" in " ".join(str(result).split())


def test_nor_on_overdispersed_shares_or_very_skewed_counts():
    def shares(random):
        frame = uneven(random, 300, 25).assign(y=random.binomial(20, random.beta(1, 4, 300)))
        return stepwise("cbind(y, 20 - y) ~ f", frame, family="binomial")

    def counts(random):
        frame = uneven(random, 300, 25).assign(y=random.poisson(random.lognormal(1, 1, 300)))
        return stepwise("y ~ f", frame, family="poisson")

    assert false_alarms(shares, 30) <= 3
    assert false_alarms(counts, 30) <= 3


def test_a_real_factor_with_small_levels_still_holds_up():
    random = np.random.default_rng(0)
    frame = uneven(random, 600, 25)
    means = random.lognormal(1, 0.7, 25)[frame.f.astype(int)] * random.lognormal(size=600)
    result = stepwise("y ~ f + x", frame.assign(y=random.poisson(means)), family="poisson")
    assert result.evidence.adjusted_pvalue["f"] < 1e-4


def test_clustered_errors_allow_for_the_leverage_of_large_counts():
    def poisson(random):
        frame = pd.DataFrame(random.normal(size=(240, 40))).add_prefix("x")
        frame["y"] = random.poisson(random.lognormal(1, 1.2, 240))
        return stepwise("y ~ .", frame, family="poisson", groups=np.arange(240) % 60)

    assert false_alarms(poisson, 30) <= 3


def test_skewed_columns_do_not_hold_up_on_a_small_skewed_sample():
    def linear(random):
        frame = pd.DataFrame(random.lognormal(sigma=1.5, size=(40, 11))).add_prefix("x")
        return stepwise("y ~ .", frame.assign(y=random.lognormal(size=40)), "forward")

    assert false_alarms(linear, 200) <= 20


@pytest.mark.parametrize("family", ["binomial", "ordinal", "multinomial"])
def test_a_separating_factor_is_tested_beneath_its_interaction(family):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"f": pd.Categorical(np.arange(600) % 12), "x": random.normal(size=600)})
    eta = random.normal(size=12)[frame.f.astype(int)] - 99 * (frame.f == 3)
    frame["y"] = np.digitize(eta + random.logistic(size=600), [0, 1][: 1 + (family != "binomial")])
    result = stepwise("y ~ x * f", frame, "forward", family=family)
    assert result.evidence.adjusted_pvalue["f"] < 1e-6


def test_imputed_copies_are_tested_beneath_an_aliased_interaction():
    frame = flagged(np.random.default_rng(0), 200).assign(y=lambda d: d.y + 5)[3:]
    options = {"family": "gamma", "link": "log", "criterion": "pvalue"}
    result = stepwise("y ~ x * flag", [frame, frame], "forward", **options)
    assert result.evidence.adjusted_pvalue["x"] < 1e-3
