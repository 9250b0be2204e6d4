"""Ordinal and multinomial models."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from samples import load, mixed, moves
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

from stepwise import StepwiseError, StepwiseWarning, stepwise
from stepwise.models.categorical.model import CategoricalModel
from stepwise.models.categorical.ordinal import OrdinalPredictor
from stepwise.models.moves import Moves

SATISFACTION = {"family": "ordinal", "levels": ["Low", "Medium", "High"]}
KINDS = {
    "logit": {"family": "ordinal"},
    "probit": {"family": "ordinal", "link": "probit"},
    "cloglog": {"family": "ordinal", "link": "cloglog"},
    "multinomial": {"family": "multinomial"},
}
every_kind = pytest.mark.parametrize("options", KINDS.values(), ids=KINDS)
both_families = pytest.mark.parametrize("family", ["ordinal", "multinomial"])


def graded(n=300, seed=4, n_levels=4, strength=1.0):
    data = mixed(n, seed, strength=strength)
    return data.assign(y=pd.qcut(data.y, n_levels, labels=False))


def test_housing_agrees_with_polr():
    housing = load("MASS/housing")
    result = stepwise(
        "Sat ~ (Infl + Type + Cont)^2", housing, "both", weights="Freq", **SATISFACTION
    )
    assert moves(result) == ["+Infl", "+Type", "+Cont", "+Infl:Type", "+Type:Cont"]
    changes = [-101.4621090, -43.9600070, -12.3062061, -10.5093471, -1.9450288]
    np.testing.assert_allclose(np.diff(result.path.aic), changes, atol=1e-4)
    chances = result.predict_proba(housing.head(1))
    assert chances.columns.tolist() == SATISFACTION["levels"]
    np.testing.assert_allclose(chances.iloc[0], [0.3094770, 0.2898789, 0.4006441], atol=1e-5)
    assert result.predict(housing.head(1)).item() == "High"


def test_votes_agree_with_multinom():
    votes = load("carData/BEPS")
    result = stepwise("vote ~ .", votes, criterion="bic", family="multinomial")
    assert moves(result) == ["-gender", "-economic.cond.household"]
    np.testing.assert_allclose(np.diff(result.path.bic), [-13.9071554, -9.4644162], atol=1e-4)
    chances = result.predict_proba(votes.head(1)).iloc[0]
    np.testing.assert_allclose(chances, [0.0101858, 0.6575026, 0.3323116], atol=1e-5)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_the_ordinal_model_is_statsmodels(link):
    data = graded().assign(a=lambda d: d.a + 5, base=lambda d: 0.1 * d.w)
    result = stepwise("y ~ a + b + offset(base)", data, keep=["a", "b"], **KINDS[link])
    distribution = stats.gumbel_l if link == "cloglog" else link
    refit = OrderedModel(data.y, data[["a", "b"]], data.base, distribution)
    refit = refit.fit(result.model.params.round(1), "newton", disp=0)
    model = pickle.loads(pickle.dumps(result.model))
    np.testing.assert_allclose(model.params, refit.params, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(model.bse, refit.bse, rtol=1e-3)
    assert model.aic == pytest.approx(refit.aic) == result.path.aic[0]
    cutpoints = refit.model.transform_threshold_params(refit.params.to_numpy())[1:-1]
    np.testing.assert_allclose(result.coefficients.estimate[2:], cutpoints, rtol=1e-5, atol=1e-6)
    eta = data[["a", "b"]] @ refit.params[:2] + data.base
    np.testing.assert_allclose(result.predict(data, scale="link"), eta, atol=1e-4)
    for chances in (result.predict_proba(data), model.predict(data)):
        np.testing.assert_allclose(chances, refit.predict(), atol=1e-6)


def test_the_multinomial_model_is_statsmodels():
    data = graded().assign(a=lambda d: d.a + 5)
    result = stepwise("y ~ a + b", data, keep=["a", "b"], family="multinomial")
    refit = sm.MNLogit(data.y, sm.add_constant(data[["a", "b"]])).fit(disp=0)
    np.testing.assert_allclose(result.coefficients.estimate, np.ravel(refit.params.T), rtol=1e-6)
    np.testing.assert_allclose(result.coefficients.std_error, np.ravel(refit.bse.T), rtol=1e-6)
    np.testing.assert_allclose(result.model.bse, refit.bse, rtol=1e-6)
    np.testing.assert_allclose(result.model.predict(data), refit.predict(), atol=1e-7)
    scores = result.fit.estfun()(result.fit.model.rows.whole("a test"))
    np.testing.assert_allclose(
        scores[:3].T, refit.model.score_obs(refit.params.values)[:, ::3], atol=1e-6
    )


@every_kind
def test_two_levels_are_a_binomial_model(options):
    data, link = graded(n_levels=2), options.get("link", "logit")
    # polr's cloglog is for the chance of the lower level.
    sign = -1 if link == "cloglog" else 1
    search = {"direction": "both", "criterion": "pvalue", "weights": "w"}
    binomial = stepwise(
        "y ~ a + b + c + f", data, family="binomial", link=link, event=int(sign > 0), **search
    )
    result = stepwise("y ~ a + b + c + f", data, **options, **search)
    assert moves(result) == moves(binomial) != []
    np.testing.assert_allclose(
        result.predict_proba(data)[int(sign > 0)], binomial.predict(data), atol=1e-6
    )


@every_kind
def test_counts_are_rows(options):
    data = graded(120)
    table = stepwise("y ~ a + b + c + f", data, "both", "bic", weights="w", **options)
    rows = stepwise(
        "y ~ a + b + c + f", data.loc[data.index.repeat(data.w)], "both", "bic", **options
    )
    np.testing.assert_allclose(table.path.bic, rows.path.bic)
    pd.testing.assert_frame_equal(table.coefficients, rows.coefficients, rtol=1e-6)
    assert table.model.llf == pytest.approx(rows.model.llf)


@both_families
@pytest.mark.parametrize("seed", range(8))
def test_no_bound_is_above_its_refit(family, seed):
    data = graded(60 + 60 * seed, seed, 2 + seed % 4, strength=1 + seed % 3)
    terms = ["a", "b", "c", "d", "f", "g", "total", "copy"]
    result = stepwise(
        f"y ~ {' + '.join(terms)}", data, "forward", max_terms=0, family=family, weights="w"
    )
    model, order = result.fit.model, np.random.default_rng(seed).permutation(len(terms))
    fit = model.fit(tuple(order[:4].tolist()))
    table = model.candidates(fit, Moves(order[:4], order[4:]))
    refits = [model.fit(fit.terms_after(term)).stats for term in order.tolist()]
    assert table.stats.rank.tolist() == [each.rank for each in refits]
    excess = table.stats.deviance - [each.deviance for each in refits]
    assert excess.max() < 1e-6
    assert np.abs(excess[table.exact]).max(initial=0) < 1e-6


@both_families
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_few_candidates_are_refitted(family, direction, monkeypatch):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(1000, 15))).add_prefix("x")
    data["y"] = pd.qcut(0.5 * (data.x0 + data.x1 - data.x2) + random.logistic(size=1000), 4, False)
    fitted, refit = [], CategoricalModel.refit
    monkeypatch.setattr(
        CategoricalModel, "refit", lambda *args: fitted.extend(args[2]) or refit(*args)
    )
    result = stepwise("y ~ .", data, direction, family=family)
    assert {"x0", "x1", "x2"} <= set(result.terms)
    assert len(fitted) <= 2 * len(result.path) + 3


@both_families
def test_the_score_test_is_raos(family):
    data = graded()
    result = stepwise(
        "y ~ a + b", data, keep=["a"], max_terms=1, direction="forward", family=family
    )
    if family == "ordinal":
        larger = OrderedModel(data.y, data[["b", "a"]], distr="logit")
        point = np.append(0, result.model.params)
    else:
        larger = sm.MNLogit(data.y, sm.add_constant(data[["a", "b"]]))
        point = np.vstack([result.model.params, np.zeros(3)]).ravel("F")
    score = larger.score(point)
    tested = result.fit.model.score_test(result.fit, np.array([1]))
    assert tested.statistic[0] == pytest.approx(
        -score @ np.linalg.solve(larger.hessian(point), score), 1e-4
    )


def test_ordinal_scores_by_row():
    data = graded()
    result = stepwise("y ~ a + b", data, keep=["a", "b"], family="ordinal", link="probit")
    scores = result.fit.estfun()(result.fit.model.rows.whole("a test"))
    np.testing.assert_allclose(scores.sum(axis=1), 0, atol=1e-6)
    # The first of statsmodels' thresholds moves them all.
    theirs = result.model.model.score_obs(result.model.params.to_numpy())
    np.testing.assert_allclose(scores[:3].sum(axis=0), theirs[:, 2], atol=1e-6)
    centred = theirs[:, 0] + data.a.mean() * theirs[:, 2]
    np.testing.assert_allclose(scores[3], centred, atol=1e-6)


def test_the_term_that_fails_proportional_odds_is_named():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"a": random.normal(size=800), "wide": random.random(800) < 0.5})
    latent = data.a + data.wide + random.logistic(size=800) * (1 + 2 * data.wide)
    data["y"] = np.digitize(latent, [-1.5, 0, 1.5])
    (note,) = stepwise("y ~ a + wide", data, keep=["a", "wide"], family="ordinal").notes
    assert note.startswith("Proportional odds fail for wide (p = ")
    assert stepwise("y ~ a", data[~data.wide], family="ordinal").notes == []


def test_proportional_odds_of_the_cheese_tasting():
    """McCullagh and Nelder's table. With one factor, the test is Pearson's of the model's fit."""
    counts = [
        [0, 0, 1, 7, 8, 8, 19, 8, 1],
        [6, 9, 12, 11, 7, 6, 1, 0, 0],
        [1, 1, 6, 8, 23, 7, 5, 1, 0],
        [0, 0, 0, 1, 3, 7, 14, 16, 11],
    ]
    data = {"additive": np.repeat([*"ABCD"], 9), "y": np.tile(range(9), 4), "n": np.ravel(counts)}
    result = stepwise("y ~ additive", data, weights="n", family="ordinal")
    expected = 52 * result.predict_proba({"additive": [*"ABCD"]}).to_numpy()
    tested = result.fit.proportionality
    assert tested.statistic[0] == pytest.approx(((counts - expected) ** 2 / expected).sum())
    assert tested.df[0] == 21


@every_kind
def test_separation_is_shown_as_infinite(options):
    data = graded().assign(y=lambda d: d.y.where(d.g != "v", 3))
    with pytest.warns(StepwiseWarning, match=r"Separation by g: .* infinite for (\d: )?g\[T.v\]"):
        result = stepwise("y ~ a + g", data, keep=["a", "g"], **options)
    estimates = result.coefficients.estimate
    assert estimates.filter(like="g[T.v]").iloc[-1] == np.inf
    assert np.isfinite(estimates[~estimates.index.str.contains("T.v")]).all()
    assert result.predict_proba(data[data.g == "v"])[3].min() > 1 - 1e-6


@every_kind
def test_nearly_collinear_columns_are_not_separation(options):
    data = graded().assign(year=lambda d: 2000 + 8 * d.a)
    raw = stepwise(
        "y ~ year + I(year^2) + I(year^3)", data, "forward", start=[], full_path=True, **options
    )
    orthogonal = stepwise("y ~ poly(year, 3)", data, keep=["poly(year, 3)"], **options)
    assert raw.path.aic.iloc[-1] == pytest.approx(orthogonal.path.aic[0])
    assert not raw.fit.model.fit((0, 1, 2)).estimates.infinite


@both_families
@pytest.mark.parametrize("rare", [-1, 1.5, 9])
def test_a_fold_may_lack_a_level(family, rare):
    data = graded(150).astype({"y": float})
    data.loc[7, "y"] = rare
    result = stepwise("y ~ a + d", data, "forward", "cv", keep=["a"], family=family, cv=3)
    assert np.isfinite(result.path.cv).all()
    rows = result.fit.model.rows
    predictor = result.fit.model.on(rows.take(np.arange(150) != 7)).fit((0,)).predictor
    without = stepwise("y ~ a", data.drop(7), keep=["a"], family=family).predict_proba(data)
    expected = without.reindex(columns=sorted(data.y.unique()), fill_value=0)
    np.testing.assert_allclose(predictor.probabilities(rows.whole("a test")).T, expected, atol=1e-6)


@both_families
def test_a_fold_may_have_one_level(family):
    data = graded(60).assign(y=lambda d: d.index == 3)
    result = stepwise("y ~ a", data, family=family)
    assert result.performance.held_out["accuracy"] == pytest.approx(59 / 60, abs=0.02)


@both_families
def test_the_metrics(family):
    data = graded()
    result = stepwise("y ~ a + b + f", data, family=family)
    metrics = result.fit.predictor.assess(result.fit.model.rows).metrics()
    assert metrics["accuracy"] == (result.predict(data) == data.y).mean()
    errors = pd.get_dummies(data.y).to_numpy() - np.asarray(result.predict_proba(data))
    assert metrics["brier"] == pytest.approx((errors**2).sum(axis=1).mean())
    if family == "ordinal":
        somers = stats.somersd(data.y, result.predict(data, scale="link")).statistic
        assert metrics["concordance"] == pytest.approx((1 + somers) / 2)


@both_families
def test_dask_gives_the_same(family):
    data = graded().sort_values("y")
    formula = "y ~ a + b + d"
    expected = stepwise(formula, data, family=family)
    result = stepwise(formula, dd.from_pandas(data.reset_index(drop=True), 2), family=family)
    pd.testing.assert_frame_equal(result.coefficients, expected.coefficients, rtol=1e-6)


def test_where_the_order_comes_from():
    data, words = graded(), ["poor", "fair", "good", "best"]
    expected = stepwise("y ~ a", data, family="ordinal").predict_proba(data).to_numpy()
    text = data.assign(y=np.array(words)[data.y])
    ordered = text.assign(y=pd.Categorical(text.y, [*words, "unused"], ordered=True))
    for frame, options in [(ordered, {}), (text, {"levels": ["unused", *words]})]:
        chances = stepwise("y ~ a", frame, family="ordinal", **options).predict_proba(data)
        assert chances.columns.tolist() == words
        np.testing.assert_allclose(chances, expected)
    for frame in (text, text.astype({"y": "category"})):
        with pytest.raises(StepwiseError, match="needs the order of the levels"):
            stepwise("y ~ a", frame, family="ordinal")
    result = stepwise("y ~ a", text, family="multinomial", levels=words)
    assert result.coefficients.index[0] == "fair: Intercept"


@pytest.mark.parametrize(
    "formula, options, message",
    [
        ("y ~ a", {"family": "ordinal", "levels": [0, 1, 2]}, "has 3, which levels= does not list"),
        ("y ~ a", {"family": "ordinal", "levels": [0, 1, 1, 2, 3]}, "twice"),
        ("y ~ a", {"family": "ordinal", "levels": "0123"}, "must list"),
        ("y ~ a", {"family": "ordinal", "link": "log"}, "link='log' is not one of"),
        ("y ~ a", {"family": "multinomial", "link": "probit"}, "link='probit' is not one of"),
        ("y ~ 0 + a", {"family": "ordinal"}, "cutpoints are its intercepts"),
        ("y ~ a + offset(b)", {"family": "multinomial"}, "one offset cannot serve"),
        ("b ~ a", {"family": "ordinal"}, "300 different values, and the limit is 100"),
        ("I(0 * y) ~ a", {"family": "multinomial"}, "always 0"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(StepwiseError, match=message):
        stepwise(formula, graded(), **options)


def test_a_level_that_is_never_the_likeliest_is_left_out_of_the_formula():
    cutpoints = np.array([0.0, 1.0, 1.05])
    predictor = OrdinalPredictor(
        np.array([0]), np.zeros(1), present=np.arange(4), cutpoints=cutpoints, link="cloglog"
    )
    eta = np.linspace(-3, 4, 71)
    ifelse = {"ifelse": np.where, "eta": eta}
    assert (eval(predictor.inverse_link, ifelse) == predictor.probabilities_at(eta).argmax(0)).all()


@pytest.mark.filterwarnings("ignore::stepwise.StepwiseWarning")
def test_a_step_that_disorders_the_cutpoints_gives_no_bound():
    result = stepwise("nurse ~ .", load("heplots/Hernior"), family="ordinal")
    assert 0 < result.performance.loc["accuracy", "held_out"] < 1


def test_a_multinomial_search_refuses_to_start_from_thousands_of_parameters():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(1000, 110))).add_prefix("x")
    frame["y"] = np.arange(1000) % 20
    with pytest.raises(StepwiseError, match="2,109 parameters, past the limit of 2,000"):
        stepwise("y ~ .", frame, "backward", family="multinomial")


def test_a_multinomial_search_refuses_one_term_of_thousands_of_parameters():
    rows = np.arange(6000)
    frame = pd.DataFrame({"y": rows % 7, "town": pd.Categorical(rows % 1000), "x": rows % 11})
    with pytest.raises(StepwiseError, match=r"town has 5,994 parameters .* Merge its rare levels"):
        stepwise("y ~ .", frame, "forward", family="multinomial")
