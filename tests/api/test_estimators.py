import numpy as np
import pytest
from samples import mixed, numeric
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from stepwise import StepwiseClassifier, StepwiseError, StepwiseRegressor, stepwise


@pytest.mark.filterwarnings("ignore::stepwise.StepwiseWarning", "ignore:No features were selected")
@parametrize_with_checks(
    [StepwiseRegressor(), StepwiseClassifier(), StepwiseRegressor("forward", "cv")]
)
def test_scikit_learns_checks(estimator, check):
    assert check(estimator) is None


def test_a_frame_with_text_gives_what_stepwise_gives():
    data = mixed(seed=4, strength=3)[["a", "b", "d", "f", "y"]]
    x, expected = data.drop(columns="y").rename(columns={"d": "y"}), stepwise("y ~ .", data)
    fitted = StepwiseRegressor().fit(x, data.y[::-1].reset_index(drop=True)[::-1])
    np.testing.assert_allclose(fitted.predict(x), expected.predict(data))
    assert "f" in expected.terms
    assert list(fitted.transform(x)) == fitted.get_feature_names_out().tolist()
    assert fitted.get_support().sum() == len(expected.terms)


@pytest.mark.parametrize("as_array", [False, True])
def test_in_a_pipeline_and_a_grid_search(as_array):
    data = numeric()
    x = data.drop(columns="y").to_numpy() if as_array else data.drop(columns="y")
    search = GridSearchCV(
        make_pipeline(StepwiseRegressor("forward"), Ridge()),
        {"stepwiseregressor__max_terms": [1, 3]},
    )
    assert search.fit(x, data.y).best_estimator_[0].get_feature_names_out().tolist() == [
        "x0",
        "x1",
        "x2",
    ]


def test_a_classifier_needs_a_binomial_family():
    with pytest.raises(StepwiseError, match="binomial"):
        StepwiseClassifier(family="poisson").fit(numeric(), numeric().y > 0)


def test_multiclass_through_an_estimator():
    x, y = load_iris(return_X_y=True)
    names = np.array(["b", "A", "c"])[y]
    fitted = StepwiseClassifier("forward", "cv", estimator=LogisticRegression(max_iter=500)).fit(
        x, names
    )
    assert fitted.score(x, names) > 0.9
    assert (fitted.classes_[fitted.predict_proba(x).argmax(axis=1)] == fitted.predict(x)).all()
