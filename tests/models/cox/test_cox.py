"""Cox models through the public interface. The frozen figures are R's, from survival 3.8."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import load

from stepwise import StepwiseError, StepwiseWarning, stepwise
from stepwise.models.moves import Moves

EVERYTHING = "Surv(t, e) ~ ."


@pytest.fixture
def veteran():
    return load("survival/veteran")


@pytest.fixture
def trial():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(200, 3)), columns=list("abc"))
    time, event = random.exponential(np.exp(-0.8 * frame.a)), random.random(200) < 0.7
    return frame.assign(t=time, e=event * 1, g=random.choice(list("pqr"), 200))


def fitted(left, terms, data, fixed="", **options):
    return stepwise(f"{left} ~ {' + '.join(terms)} {fixed}", data, keep=terms, **options)


def concordance(result):
    return result.fit.predictor.assess(result.rows).metrics()["concordance"]


IN_R = {
    "efron": (
        [[-0.03776784804, -0.01149141292, 0.355154284], [0.00466803078, 0.00794039916, 0.16691902]],
        -553.717946,
        [10.752223675, 3.692913317, 0.162762194, 19.958143918],
        [[0.941840738, 0.725277812], [0.8447381524, 0.0433371901]],
    ),
    "breslow": (
        [[-0.03745412, -0.01142091271, 0.350222224], [0.00465776305, 0.00794295503, 0.166731271]],
        -554.80904,
        [10.354755269, 3.673400582, 0.169591995, 19.434064001],
        [[0.94317968, 0.725434768], [0.8453953248, 0.0454949882]],
    ),
}


@pytest.mark.parametrize("ties", IN_R)
def test_strata_weights_and_an_offset_agree_with_r(veteran, ties):
    table, loglik, drift, survival = IN_R[ties]
    veteran["w"] = 1 + (veteran.index + 1) % 3 / 2
    terms, fixed = ["karno", "age", "trt"], "+ offset(prior / 50) + strata(celltype)"
    result = fitted("Surv(time, status)", terms, veteran, fixed, weights="w", ties=ties)
    assert_allclose(result.coefficients[["estimate", "std_error"]].T, table, rtol=1e-6)
    assert result.fit.stats.minus2ll == pytest.approx(-2 * loglik)
    assert_allclose(result.fit.proportional_hazards.statistic, drift, rtol=1e-5)
    assert_allclose(result.predict_survival(veteran.iloc[[0, 29]], [10, 100]), survival, rtol=1e-6)
    assert concordance(result) == pytest.approx(0.699239378)
    assert np.average(result.predict(scale="link"), weights=veteran.w) == pytest.approx(0, abs=1e-9)
    with pytest.raises(StepwiseError, match="no weights"):
        _ = result.model


def test_start_and_stop_times_agree_with_r_and_with_statsmodels():
    heart = load("survival/heart")
    result = fitted("Surv(start, stop, event)", ["age", "surgery", "transplant"], heart)
    table = [[0.0305363149, -0.773327645, 0.0160956053], [0.0138927866, 0.359667988, 0.3085858042]]
    assert_allclose(result.coefficients[["estimate", "std_error"]].T, table, rtol=1e-5)
    drift = [0.895377084, 0.096835112, 0.128266526, 1.379252801]
    assert_allclose(result.fit.proportional_hazards.statistic, drift, rtol=1e-5)
    assert concordance(result) == pytest.approx(0.599800841)
    residuals = [1.086435373, 1.499348962, -0.163971629, 1.20179376]
    assert_allclose(result.fit.residuals()[1][:4], residuals, rtol=1e-6)
    assert_allclose([result.model.params, result.model.bse], table, rtol=1e-5)
    assert_allclose(result.model.model.fit().params, table[0], rtol=1e-4)
    on_frame = result.model.predict(exog=heart[heart.columns[::-1]]).predicted_values
    assert_allclose(on_frame - on_frame.mean(), result.predict(scale="link"), atol=1e-9)


def test_the_path_by_bic_counts_events(veteran):
    result = stepwise("Surv(time, status) ~ .", veteran, "forward", "bic", ties="breslow")
    assert list(result.path.term[1:]) == ["karno", "celltype"]
    assert_allclose(np.diff(result.path.bic), [-36.77418358, -2.5884160399])


def test_the_score_test_of_a_factor(veteran):
    null = stepwise("Surv(time, status) ~ celltype", veteran).fit.model.fit(())
    assert_allclose(null.model.score_test(null, np.array([0])).statistic, 25.5097345)


def test_risks_and_their_intervals_are_relative_to_the_training_mean(veteran):
    result = fitted("Surv(time, status)", ["karno", "age"], veteran)
    eta, error = np.array([-0.0737977126, -0.3989078802]), np.array([0.0988679922, 0.0864141344])
    bands = result.predict(veteran[:2], "confidence")
    assert_allclose(np.log(bands), eta[:, None] + 1.959964 * np.outer(error, [0, -1, 1]), rtol=1e-5)
    by_cell = fitted("Surv(time, status)", ["celltype"], veteran)
    recoded = veteran.assign(celltype=veteran.celltype.replace("adeno", "zeno"))
    other_reference = fitted("Surv(time, status)", ["celltype"], recoded)
    assert_allclose(*(each.predict(None, "confidence") for each in (by_cell, other_reference)))


@pytest.mark.parametrize("seed", range(16))
def test_bounds_never_rule_out_a_move_that_a_refit_would_take(seed):
    random, n = np.random.default_rng(seed), 40 + 20 * seed
    x = random.standard_t(4, (n, 5)) + random.normal(size=(n, 1))
    frame = pd.DataFrame(x, columns=list("abcde"))
    time = random.exponential(np.exp(-x @ random.normal(0, 0.15, 5)))
    start = (seed % 2) * random.integers(3, size=n)
    frame = frame.assign(
        f=random.choice(list("pqr"), n),
        g=random.integers(1 + seed % 3, size=n),
        s=start,
        t=start + (np.ceil(time * 4) if seed % 4 < 2 else time),
        y=random.random(n) < 0.7,
        w=random.uniform(0.3, 2, n),
    )
    formula = "Surv(s, t, y) ~ a + b + c + d + e + f + strata(g)"
    model = stepwise(formula, frame, weights="w", ties=["efron", "breslow"][seed // 8]).fit.model
    inside, outside = np.split(random.permutation(6), [3])
    fit = model.fit(tuple(inside.tolist()))
    table = model.candidates(fit, Moves(inside, outside))
    refits = np.array([model.fit(fit.terms_after(t)).stats.minus2ll for t in table.terms.tolist()])
    assert not table.exact.all()
    assert (table.stats.minus2ll <= refits + 1e-8).all()
    assert_allclose([table.after(move).stats.minus2ll for move in range(6)], refits, atol=1e-7)


def test_few_candidates_are_refitted(monkeypatch):
    from stepwise.models.cox.model import Cox

    random, jobs, refit = np.random.default_rng(1), [], Cox.refit
    frame = pd.DataFrame(random.normal(size=(2000, 30))).add_prefix("x")
    frame = frame.assign(t=np.ceil(50 * random.exponential(np.exp(-0.4 * frame.x0))), e=1)
    monkeypatch.setattr(Cox, "refit", lambda *args: jobs.extend(args[2]) or refit(*args))
    for direction in ("forward", "backward"):
        jobs.clear()
        assert 2 * len(stepwise(EVERYTHING, frame, direction).path) > len(jobs) > 0


@pytest.mark.parametrize(
    ("recode", "event"),
    [
        (lambda e: e + 1, None),
        (lambda e: e == 1, None),
        (lambda e: e.astype("category"), None),
        (lambda e: np.where(e, "dead", "lost"), "dead"),
        (lambda e: np.where(e, "event", "censored"), None),
        (lambda e: np.where(e, "Dead", "living"), None),
        (lambda e: 1 - e, 0),
    ],
)
def test_every_coding_of_the_event_gives_the_same_model(trial, recode, event):
    result = stepwise(EVERYTHING, trial.assign(e=recode(trial.e)), event=event)
    assert_allclose(result.coefficients, stepwise(EVERYTHING, trial).coefficients)


def test_an_event_may_be_an_expression(trial):
    coded = trial.assign(e=np.where(trial.e, 2, trial.index % 2))
    result = stepwise("Surv(t, e == 2) ~ .", coded)
    assert_allclose(result.coefficients, stepwise(EVERYTHING, trial).coefficients)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e9])
def test_rounding_error_parts_no_ties_and_no_unit_makes_any(trial, unit):
    days = np.ceil(trial.t * 3)
    blurred = trial.assign(t=unit * days * (1 + 1e-13 * trial.b))
    exact = stepwise(EVERYTHING, trial.assign(t=days))
    assert_allclose(stepwise(EVERYTHING, blurred).coefficients, exact.coefficients)


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        (EVERYTHING, {"t": lambda d: d.t - 0.01}, "'t' is negative in 3 rows, first at index 85"),
        ("Surv(s, t, e) ~ a", {"s": 0.01}, "'t' is not after its start 's' in 3 rows"),
        ("Surv(s, t, e) ~ a", {"s": lambda d: d.t}, "not after its start"),
        (EVERYTHING, {"e": 0}, "no events"),
        (EVERYTHING, {"e": lambda d: d.index % 3}, r"3 values \(0, 1, 2\).*e == 2"),
        (EVERYTHING, {"e": lambda d: np.where(d.e, "dead", "lost")}, "with event="),
        (EVERYTHING, {"e": lambda d: 2 * d.e}, "with event="),
        ("Surv(e, t) ~ a", {}, "the event comes last"),
        (EVERYTHING, {"years": lambda d: d.t / 365}, "years puts the events in order"),
    ],
)
def test_bad_times_and_events_are_refused(trial, formula, change, message):
    with pytest.raises(StepwiseError, match=message):
        stepwise(formula, trial.assign(**change))


def test_what_the_strata_explain_is_aliased(trial):
    trial = trial.assign(k=trial.g.map({"p": 0.1, "q": 0.7, "r": 1e3 / 3}), m=lambda d: d.a + d.k)
    result = fitted("Surv(t, e)", ["a", "k", "m"], trial, "+ strata(g)")
    alone = fitted("Surv(t, e)", ["a"], trial, "+ strata(g)")
    assert list(result.coefficients.estimate.isna()) == [False, True, True]
    assert_allclose(result.predict_survival(trial, [1]), alone.predict_survival(trial, [1]))
    assert stepwise("Surv(t, e) ~ k + a + strata(g)", trial, "forward").terms == ["a"]


def test_a_column_that_varies_only_outside_the_risk_sets_is_aliased(trial):
    trial.loc[:2, ["t", "e"]] = 0
    result = fitted("Surv(t, e)", ["a", "z"], trial.assign(z=(trial.t == 0) * 1))
    assert list(result.coefficients.estimate.isna()) == [False, True]


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_a_level_without_events_has_an_infinite_estimate(trial, direction):
    spared = (trial.e == 0) & (trial.b > 0)
    with pytest.warns(StepwiseWarning, match="infinite for z"):
        result = stepwise(EVERYTHING, trial.assign(z=spared * 1), direction)
    without = stepwise(EVERYTHING, trial[~spared], direction)
    assert result.coefficients.estimate["z"] == -np.inf
    assert_allclose(result.coefficients.loc["a"], without.coefficients.loc["a"], rtol=1e-5)


def test_outliers_past_the_range_of_exp_leave_a_finite_estimate(trial):
    first, last = trial.t.idxmin(), trial.t.idxmax()
    without = fitted("Surv(t, e)", ["a"], trial.drop([first, last]))
    trial.loc[[first, last], ["a", "e"]] = [[99999, 1], [-99999, 1]]
    result = fitted("Surv(t, e)", ["a"], trial)
    assert_allclose(result.coefficients.iloc[0, :2], without.coefficients.iloc[0, :2], rtol=1e-4)


def test_a_note_names_the_terms_whose_hazards_are_not_proportional(veteran, trial):
    result = fitted("Surv(time, status)", ["karno", "celltype", "diagtime"], veteran)
    (note,) = [note for note in result.notes if "proportional" in note]
    assert "karno" in note and "celltype" in note and "diagtime" not in note
    assert not stepwise(EVERYTHING, trial).notes


def test_the_plots_show_the_curves_and_the_scaled_residuals(veteran):
    result = fitted("Surv(time, status)", ["karno", "celltype"], veteran)
    panels = result.fit.charts()["schoenfeld"]()
    assert [panel.title for panel in panels] == list(result.coefficients.index)
    points = panels[0].curves[0]
    found = points.y.min(), points.y.max(), points.x[-1], points.y[-1]
    assert_allclose(found, [-0.1874479719, 0.1007592645, 999, -0.0310566317], rtol=1e-5)
    (panel,) = result.fit.charts()["survival"]()
    middle, row = panel.curves[1], result.predict().sort_values().index[68]
    assert_allclose(middle.y, result.predict_survival(veteran.loc[[row]], middle.x).iloc[0])


def test_an_unseen_stratum_has_a_risk_but_no_curve(trial):
    result = stepwise("Surv(t, e) ~ a + strata(g)", trial)
    new = trial[:2].assign(g=["p", "new"])
    assert_allclose(result.predict(new[["a"]]), result.predict()[:2])
    with pytest.warns(StepwiseWarning, match=r"1 row had a missing or unseen strata\(g\)"):
        curves = result.predict_survival(new, [0, 1])
    assert curves.iloc[0, 0] == 1 and list(curves[1].isna()) == [False, True]


def test_rows_of_unseen_strata_are_left_out_of_an_evaluation(trial):
    known = trial[trial.g != "r"]
    result = stepwise("Surv(t, e) ~ a + strata(g)", known)
    with pytest.warns(StepwiseWarning, match="left out"):
        assert_allclose(result.evaluate(trial), result.evaluate(known))


def test_cross_validation_scores_what_each_fold_adds_to_the_partial_likelihood(trial):
    from statsmodels.duration.hazard_regression import PHReg

    def model(rows):
        return PHReg(trial.t[rows], trial[["a"]][rows], trial.e[rows], ties="efron")

    trains, everyone = [trial.index % 4 != fold for fold in range(4)], model(trial.index >= 0)
    fits = [model(train).fit() for train in trains]
    added = [2 * (everyone.loglike(fit.params) - fit.llf) / 50 for fit in fits]
    folds = [(np.flatnonzero(train), np.flatnonzero(~train)) for train in trains]
    result = stepwise("Surv(t, e) ~ a", trial, criterion="cv", cv=folds)
    assert result.path.cv.iloc[0] == pytest.approx(np.mean(added))


def test_held_out_deviance_is_on_the_training_scale():
    random = np.random.default_rng(2)
    x = random.normal(size=3000)
    large = pd.DataFrame({"x": x, "t": random.exponential(np.exp(-x)), "e": 1})
    check = stepwise(EVERYTHING, large, min_r2=0.01, cv=20).r2_check
    assert check.cv_r2 == pytest.approx(check.r2, rel=0.08)


@pytest.mark.filterwarnings("ignore::stepwise.StepwiseWarning")
def test_folds_of_one_row_or_no_events_count_for_nothing(trial):
    assert 0 < stepwise("Surv(t, e) ~ a", trial[:12]).performance.held_out["concordance"] < 1
    rare = stepwise("Surv(t, e) ~ a", trial.assign(e=trial.index == 0), keep=["a"])
    assert rare.performance.held_out["concordance"] == 0.5


def test_robust_errors_agree_with_r(veteran):
    result = fitted("Surv(time, status)", ["karno"], veteran, "+ celltype", cov="HC0")
    assert result.coefficients.std_error["karno"] == pytest.approx(0.00541303944)
    terms = ["age", "surgery", "transplant"]
    result = fitted("Surv(start, stop, event)", terms, load("survival/heart"), groups="id")
    errors = [0.0143981316, 0.334870623, 0.3108222185]
    assert_allclose(result.coefficients.std_error, errors, rtol=1e-6)
