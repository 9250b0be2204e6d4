"""The methods paragraph, `why` and a named scorer speak of the search that was made."""

import re

import numpy as np
import pytest
from samples import load
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score

from stepwise import StepwiseError, glm, lm, step, stepwise


@pytest.mark.filterwarnings("ignore::stepwise.StepwiseWarning")
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"start": ["hp", "gear", "cyl"]}, "from 3 candidates"),
        ({"direction": "forward", "start": ["hp", "gear"]}, "a start from hp, gear"),
        ({"direction": "exhaustive", "max_models": 5}, "10 candidates.*cut short"),
        ({"keep": "am", "max_change": 0.1, "max_terms": 3}, "unless max_terms required it"),
    ],
)
def test_the_methods_paragraph_names_each_limit(mtcars, options, words):
    assert re.search(words, stepwise("mpg ~ .", mtcars, **options).to_dict()["methods"])


def test_it_names_a_limit_on_steps_only_if_reached(mtcars):
    short, whole = (step(lm("mpg ~ .", mtcars), steps=n, trace=0).to_dict() for n in (2, 99))
    assert "at most 2 steps" in short["methods"] and "at most" not in whole["methods"]


def test_a_best_subsets_term_has_its_true_rival(mtcars):
    result = stepwise("mpg ~ .", mtcars, "exhaustive", max_terms=2)
    assert result.ranking.terms[2] == ["hp", "wt"]
    assert "closest rival is hp" in result.why("cyl")


def test_editing_a_returned_table_changes_no_result(mtcars):
    result = stepwise("mpg ~ wt + hp", mtcars)
    before, table = str(result), result.performance
    table *= 100
    assert str(result) == before


def test_a_sign_must_be_a_sign(mtcars):
    with pytest.raises(StepwiseError, match="must be '.' or '-'"):
        stepwise("mpg ~ wt", mtcars, signs={"wt": ["-"]})


@pytest.mark.parametrize("scoring", ["recall", "f1", "average_precision", "neg_brier_score"])
@pytest.mark.parametrize("has_estimator", [False, True])
def test_a_named_scorer_scores_the_event(birthwt, scoring, has_estimator):
    plain = LogisticRegression(C=1e12, tol=1e-9, solver="newton-cholesky")
    x, low, folds = birthwt[["lwt", "ht"]], birthwt.low, KFold(3, shuffle=True, random_state=0)
    expected = cross_val_score(plain, x, low, cv=folds, scoring=scoring).mean()
    options = {"estimator": plain} if has_estimator else {"family": "binomial"}
    options |= {"criterion": "cv", "scoring": scoring, "cv": folds, "keep": "."}
    codings = [(low + 1, None), (np.where(low, "yes", "no"), None), (1 - low, 0)]
    for y, event in codings[: 2 if has_estimator else 3]:
        result = stepwise("y ~ .", x.assign(y=y), event=event, **options)
        assert result.path.cv.item() == pytest.approx(expected, abs=1e-6)


def test_a_curves_contrast_names_the_products_that_it_holds_fixed(mtcars):
    table = lm("mpg ~ hp + wt + I(wt^2) + I(hp * wt)", mtcars).effect_table()
    assert table.index[1].endswith("(holding I(hp * wt) fixed)")


def test_a_clustered_mixed_model_has_a_summary():
    result = stepwise("Reaction ~ Days + (1 | Subject)", load("lme4/sleepstudy"), groups="Subject")
    np.testing.assert_allclose(result.model.bse[:2], result.coefficients.std_error)
    assert f"{result.coefficients.std_error['Days']:.3f}" in str(result.summary())


def test_whole_rates_beside_exposures_are_no_table_of_frequencies():
    random = np.random.default_rng(0)
    exposure = random.integers(20, 60, 300)
    rate = np.round(random.poisson(20 * exposure * random.gamma(50, 1 / 50, 300)) / exposure)
    frame = {"rate": rate, "x": random.normal(size=300)}
    assert "Overdispersion" in glm("rate ~ x", frame, "poisson", weights=exposure).notes[0]


def test_overdispersed_trials_are_said_to_flatter_the_folds():
    random = np.random.default_rng(0)
    frame = {"x": random.normal(size=200), "y": random.binomial(20, random.beta(1, 4, 200))}
    assert (
        "held-out figures are too good" in glm("cbind(y, 20 - y) ~ x", frame, "binomial").notes[0]
    )
    assert "held-out" not in glm("y ~ x", frame, "poisson").notes[0]
