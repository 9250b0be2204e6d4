"""Noise that could pass for evidence: rare skewed rows, series in panels, outliers and copies."""

import numpy as np
import pandas as pd
import pytest
from samples import load
from sklearn.model_selection import KFold

from stepwise import StepwiseError, compare, glm, lasso, lm, stepwise

pytestmark = pytest.mark.filterwarnings("ignore::stepwise.StepwiseWarning")


def normal(random, n, p):
    return pd.DataFrame(random.normal(size=(n, p))).add_prefix("x")


def text(result):
    return " ".join(str(result).split())


def walks(random, n_series=6):
    series = (normal(random, 50, 5).cumsum().assign(id=at) for at in range(n_series))
    return pd.concat(series, ignore_index=True)


@pytest.mark.parametrize("effects", ["| id", "+ (1 | id)"])
def test_a_panel_of_random_walks_has_no_evidence(effects):
    for n_series, advice in ((6, "too few to cluster"), (12, "name each series with groups=")):
        result = stepwise(f"x0 ~ . {effects}", walks(np.random.default_rng(0), n_series))
        assert result.terms and result.evidence.adjusted_pvalue.isna().all()
        assert advice in text(result)


def test_a_panels_series_are_each_predicted_from_their_own_past():
    frame = walks(np.random.default_rng(0))
    result = stepwise("x0 ~ . | id", frame)
    assert "chain forward" in result.r2_check.method
    for train, test in result.plan.folds.forward(result.rows, 10):
        assert set(train // 50) == set(range(6))
        assert (train % 50).max() <= (test % 50).min()


def test_series_of_trials_and_of_ordered_levels_look_ordered():
    random = np.random.default_rng(1)
    frame, walk = normal(random, 300, 4).cumsum(), random.normal(size=300).cumsum()
    trials = frame.assign(s=random.binomial(5000, 1 / (1 + np.exp(-walk / 10))))
    levels = frame.assign(y=pd.qcut(walk, 4, labels=False))
    for result in (
        stepwise("cbind(s, 5000 - s) ~ .", trials, family="binomial"),
        stepwise("y ~ .", levels, family="ordinal"),
    ):
        assert result.evidence.adjusted_pvalue.isna().all()
        assert "chain forward" in text(result)


def test_only_an_effect_of_the_groups_themselves_allows_for_them():
    frame = normal(np.random.default_rng(0), 300, 3)
    frame = frame.assign(
        school=np.arange(300) // 50, room=np.arange(300) // 10, y=frame.sum(axis=1) ** 3
    )
    by_room = stepwise("y ~ x0 + x1 + (1 | room)", frame, groups="school")
    by_school = stepwise("y ~ x0 + x1 + (1 | school)", frame, groups=frame.school.to_numpy())
    assert by_room.evidence.adjusted_pvalue.isna().all()
    assert (by_school.evidence.adjusted_pvalue < 0.05).all()


def test_one_far_row_among_many_gets_its_folds():
    frame = normal(np.random.default_rng(0), 20_000, 4)
    frame["x0"] += frame.x1
    assert "no folds were run" in text(lasso("x0 ~ .", frame))
    frame.loc[77, ["x0", "x2"]] = 9999
    assert "Held out: 5 folds" in text(lasso("x0 ~ .", frame))


def test_copied_rows_get_a_note_and_rows_equal_by_chance_do_not():
    frame = normal(np.random.default_rng(0), 60, 4)
    twice = pd.concat([frame, frame[:30]], ignore_index=True)
    assert "30 of 90 rows repeat another" in stepwise("x0 ~ .", twice).notes[0]
    assert "30 of 90 rows repeat another" in lasso("x0 ~ .", twice).notes[0]
    assert not stepwise("x0 ~ .", twice, groups=np.arange(90) % 60).notes
    assert not stepwise("x0 ~ .", normal(np.random.default_rng(0), 900, 3).round()).notes


def test_a_report_says_why_its_folds_cannot_be_fitted():
    frame = normal(np.random.default_rng(0), 62, 2).assign(id=[*range(60), 0, 1])
    result = stepwise("x0 ~ x1 + (1 | id)", frame, min_r2=0.5)
    assert "No figure can be held out, since in a training fold" in text(result)
    with pytest.raises(StepwiseError, match="in a training fold"):
        _ = result.performance


def test_a_tweedie_fold_of_zeros_still_prints():
    frame = normal(np.random.default_rng(0), 8, 1).assign(y=[0, 0, 0.2, 0, 0, 0, 0, 0])
    assert "Apparent" in text(stepwise("y ~ x0", frame, "forward", family="tweedie"))


def test_a_table_of_poisson_frequencies_is_not_overdispersed():
    random = np.random.default_rng(0)
    x = random.integers(4, size=3000)
    for shape, n_notes in ((1e6, 0), (1, 1)):
        y = random.poisson(np.exp(x / 5) * random.gamma(shape, 1 / shape, 3000))
        rows = pd.DataFrame({"x": x, "y": y})
        table = rows.value_counts().rename("n").reset_index()
        notes = glm("y ~ x", table, "poisson", weights="n").notes
        assert notes == glm("y ~ x", rows, "poisson").notes and len(notes) == n_notes


def test_the_calibration_slope_survives_a_large_mean():
    frame = normal(np.random.default_rng(0), 120, 2)
    result = lm("y ~ x0", frame.assign(y=frame.x0 + frame.x1 + 1.7e9))
    assert result.performance.apparent["calibration_slope"] == pytest.approx(1, abs=1e-5)


def test_survival_times_may_be_durations_if_the_models_are():
    random = np.random.default_rng(0)
    frame = normal(random, 80, 1).assign(t=random.integers(1, 100, 80), e=1)
    plain = glm("Surv(t, e) ~ x0", frame)
    timed = glm("Surv(t, e) ~ x0", frame.assign(t=pd.to_timedelta(frame.t, "D")))
    for times in (pd.to_timedelta([30, 60], "D"), np.array([720, 1440], "timedelta64[h]")):
        found = timed.predict_survival(frame, times)
        np.testing.assert_allclose(found, plain.predict_survival(frame, [30, 60]))
        with pytest.raises(StepwiseError, match="plain numbers"):
            plain.predict_survival(frame, times)


def test_two_way_panels_and_given_groups_keep_their_shuffled_folds():
    frame = walks(np.random.default_rng(0)).assign(year=np.arange(300) % 50)
    for result in (
        stepwise("x0 ~ . | id + year", frame),
        stepwise("x0 ~ . | id", frame, groups="id"),
    ):
        assert "chain" not in result.r2_check.method


def test_rows_sorted_by_the_response_within_groups_are_no_series():
    random = np.random.default_rng(0)
    frame = normal(random, 400, 2).assign(g=np.arange(400) % 8)
    frame["y"] = frame.x0 / 2 + frame.g / 4 + random.normal(size=400)
    frame["grade"] = pd.qcut(frame.y, 3, labels=False)
    frame = frame.sort_values(["g", "y"])
    for formula, family in (
        ("y ~ x0 | g", None),
        ("y ~ x0 + (1 | g)", None),
        ("grade ~ g", "ordinal"),
    ):
        assert stepwise(formula, frame, family=family).evidence.adjusted_pvalue.item() < 1e-6


def test_validate_and_compare_predict_a_series_forward():
    frame = normal(np.random.default_rng(3), 200, 11).cumsum()
    result = stepwise("x0 ~ .", frame)
    validation, comparison = result.validate(20), compare("x0 ~ .", frame, methods=["aic"])
    shuffled = result.validate(KFold(5, shuffle=True, random_state=0))
    assert max(validation.held_out_r2, comparison.table.r2.item()) < shuffled.held_out_r2 - 0.3
    assert all("rows look ordered" in text(each) for each in (validation, comparison, shuffled))


@pytest.mark.parametrize(
    ("left", "family"), [("Surv(t, e)", "cox"), ("e", "binomial"), ("I(e + (t < 0.3))", "ordinal")]
)
def test_the_scale_of_sampling_weights_does_not_change_the_evidence(left, family):
    random = np.random.default_rng(0)
    frame = normal(random, 300, 1).assign(
        flag=np.arange(300) % 10 == 0, w=random.uniform(1, 2, 300)
    )
    eta = frame.x0 + 2 * frame.flag
    frame = frame.assign(t=random.exponential(np.exp(-eta)), e=eta + random.logistic(size=300) > 0)
    options = {"family": family, "criterion": "pvalue", "cov": "HC1"}
    first, second = (
        stepwise(f"{left} ~ x0 + flag", frame, weights=w, **options).evidence.adjusted_pvalue
        for w in (frame.w, frame.w / frame.w.sum())
    )
    np.testing.assert_allclose(first, second, rtol=1e-3)
    assert (first < 0.01).all()


def test_a_log_linear_table_is_tested_by_its_pooled_dispersion():
    table = load("UCBAdmissions")
    formula = "Freq ~ (Admit + Gender + Dept)^2"
    evidence = stepwise(formula, table, family="poisson").evidence
    assert (evidence.adjusted_pvalue[["Admit:Dept", "Gender:Dept"]] < 0.01).all()


def test_absorbed_effects_have_no_intervals_that_leave_out_their_error():
    with pytest.raises(StepwiseError, match="no intervals"):
        lm("x0 ~ x1 | id", walks(np.random.default_rng(0))).predict(interval="confidence")


def test_a_very_strong_logistic_effect_holds_up():
    crabs = load("MASS/crabs").drop(columns="index")
    result = stepwise("sex ~ .", crabs, family="binomial")
    assert result.evidence.pvalue["RW"] > 1e-4 > 1e-10 > result.evidence.adjusted_pvalue["RW"]


def test_a_panels_unit_may_be_a_plain_factor():
    frame = load("gapminder/gapminder")
    plain, absorbed = (stepwise(f"lifeExp ~ year + pop {sign} country", frame) for sign in "+|")
    assert plain.r2_check.cv_r2 == pytest.approx(absorbed.r2_check.cv_r2)
    assert "chain forward" in plain.r2_check.method
