import numpy as np
import pandas as pd
import pytest
from samples import mixed, numeric
from sklearn.datasets import make_regression
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, train_test_split

from stepwise import StepwiseError, StepwiseWarning, compare, lasso, stepwise


def test_the_published_comparison():
    x, y = make_regression(n_samples=500, n_features=15, noise=0.1, random_state=42)
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    train, test = train_test_split(data, test_size=0.2, random_state=42)
    mse = compare("y ~ .", train, test, cv=KFold(5)).table.mse
    assert mse["cv"] == pytest.approx(0.010051744290126, rel=1e-9)
    assert mse["aic"] == pytest.approx(0.010042954153152, rel=1e-9)
    assert mse["lasso"] < 0.011


def test_outer_folds_rerun_every_method():
    data, folds = numeric(100), KFold(4)
    table = compare("y ~ .", data, methods=["bic", "lasso"], cv=folds).table
    for name, fit in {
        "bic": lambda d: stepwise("y ~ .", d, "forward", "bic"),
        "lasso": lambda d: lasso("y ~ .", d, cv=folds),
    }.items():
        errors = [
            ((fit(data.iloc[a]).predict(data) - data.y)[b] ** 2).mean()
            for a, b in folds.split(data)
        ]
        assert table.mse[name] == pytest.approx(np.mean(errors))
        assert table.mse_se[name] == pytest.approx(np.std(errors, ddof=1) / 2)


def test_the_default_methods_suit_the_family():
    data = mixed(200, 4, "poisson")
    expected = {"poisson": "cv aic bic lasso", "negbin": "cv aic bic", "quasipoisson": "cv"}
    for family, methods in expected.items():
        comparison = compare(
            "y ~ a + b + f + offset(log(w))", data[:150], data[150:], family=family
        )
        assert list(comparison.results) == comparison.table.index.tolist() == methods.split()
        assert "deviance" in comparison.table
    with pytest.raises(StepwiseError, match="no AIC"):
        compare("y ~ a", data, methods=["aic"], family="quasipoisson")
    with pytest.raises(StepwiseError, match="rule applies to none"):
        compare("y ~ a", data, methods=["aic"], rule="1se")


def test_test_rows_that_cannot_be_scored_are_counted():
    data = mixed()
    test = data[100:].assign(f=["new", *data.f[101:]])
    with pytest.warns(StepwiseWarning, match=r"1 test row .*\(f\)"):
        comparison = compare("y ~ a + f", data[:100], test, weights="w", methods=["aic"])
    errors = (comparison.results["aic"].predict(test[1:]) - test.y[1:]) ** 2
    assert comparison.table.mse["aic"] == pytest.approx(np.average(errors, weights=test.w[1:]))


def test_the_test_r2_is_scikit_learns(mtcars):
    train, test = mtcars[mtcars.am == 0], mtcars[mtcars.am == 1]
    comparison = compare("mpg ~ wt + hp", train, test, ["aic"])
    expected = r2_score(test.mpg, comparison.results["aic"].predict(test))
    assert comparison.table.r2["aic"] == pytest.approx(expected)
    with pytest.warns(StepwiseWarning, match="without weights"):
        compare("mpg ~ wt + hp", train, test, ["aic"], weights=train.carb)


def test_validate_counts_what_plain_reruns_choose():
    data, folds = numeric(80), KFold(5)
    result = stepwise("y ~ .", data, "forward")
    validation = result.validate(folds)
    reruns = [stepwise("y ~ .", data.iloc[train], "forward") for train, _ in folds.split(data)]
    for term, row in validation.table.iterrows():
        assert row.frequency == np.mean([term in rerun.terms for rerun in reruns])
    assert validation.table.loc[["x0", "x1"], "positive"].tolist() == [1, 0]
    assert validation.model_frequency == np.mean(
        [set(r.terms) == set(result.terms) for r in reruns]
    )
    assert validation.held_out_r2 == pytest.approx(
        stepwise("y ~ .", data, "forward", cv=folds).r2_check.cv_r2
    )


def test_validate_exposes_chance_and_is_the_same_in_parallel():
    result = stepwise("y ~ .", numeric(45, 30, effects=[]), "forward")
    one, two = (result.validate(20, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert one.held_out_r2 < 0 < 0.25 < one.shuffled_r2
    assert str(one) == str(two) != str(result.validate(20, random_state=1))
