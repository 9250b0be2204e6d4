"""Weights, groups and a caller's vectors meet the right rows, and keep their gaps."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from samples import numeric

from stepwise import StepwiseError, StepwiseRegressor, StepwiseWarning, add1, lm, step


@pytest.fixture
def shuffled():
    frame = numeric(120, 3).assign(w=np.arange(120) % 7 + 1.0, g=np.arange(120) % 4)
    return frame.sort_values("x0")


def slopes(result):
    return result.coefficients.estimate[["x0", "x1"]].to_numpy()


def wls(frame):
    return smf.wls("y ~ x0 + x1", frame, weights=frame.w).fit().params.to_numpy()[1:]


@pytest.mark.parametrize("form", [pl.from_pandas, lambda d: {n: d[n].to_numpy() for n in d}, dict])
def test_a_series_follows_the_rows_of_any_kind_of_frame(shuffled, form):
    first = lm("y ~ x0", form(shuffled), weights=shuffled.w)
    np.testing.assert_allclose(slopes(step(first, "~ . + x1", trace=0)), wls(shuffled))


def test_an_estimator_takes_weights_by_position_as_it_does_the_response(shuffled):
    x = shuffled[["x0", "x1"]]
    for each in (x, x.to_numpy(), x.reset_index(drop=True)):
        fitted = StepwiseRegressor().fit(each, shuffled.y, weights=shuffled.w)
        np.testing.assert_allclose(fitted.coef_, wls(shuffled))


def test_pandas_objects_are_matched_by_label(shuffled):
    by_group = shuffled.groupby("g").w.apply(lambda w: w)
    for weights in (shuffled.w.sort_index(), shuffled[["w"]].sort_index(), by_group):
        np.testing.assert_allclose(
            slopes(lm("y ~ x0 + x1", shuffled, weights=weights)), wls(shuffled)
        )
    nested = lm("y ~ x0 + x1", shuffled.set_index(["g", "x2"]), weights=shuffled.w)
    np.testing.assert_allclose(slopes(nested), wls(shuffled))


def test_repeated_labels_in_another_order_are_refused(shuffled):
    frame = shuffled.set_index("g")
    np.testing.assert_allclose(slopes(lm("y ~ x0 + x1", frame, weights=frame.w)), wls(shuffled))
    with pytest.raises(StepwiseError, match="labels in another order, and they repeat"):
        lm("y ~ x0", frame, weights=frame.w.sort_index())


def test_groups_are_one_column(shuffled):
    for groups in (shuffled[["g", "w"]], list(zip("ab" * 60, shuffled.g, strict=True))):
        with pytest.raises(StepwiseError, match="groups must be one column"):
            lm("y ~ x0", shuffled, groups=groups)


def test_lists_and_masked_arrays_keep_their_gaps(shuffled):
    words = [np.nan] * 20 + ["a", "b"] * 50
    masked = np.ma.masked_values([-9999.0] * 20 + shuffled.x2[20:].tolist(), -9999)
    assert lm("y ~ words", shuffled).nobs == lm("y ~ x0", shuffled, groups=words).nobs == 100
    assert lm("y ~ masked", shuffled).nobs == masked.count() == 100


def test_step_reads_the_models_own_variables(shuffled):
    first = (lambda degree: lm("y ~ poly(x0, degree)", shuffled))(2)
    degree = 6
    assert len(step(first, "~ . + x1", steps=0, trace=0).coefficients) == 3 < degree


def test_add1_says_when_its_scope_costs_rows(shuffled):
    first = lm("y ~ x0", shuffled.assign(x1=shuffled.x1.where(shuffled.w > 1)))
    with pytest.warns(StepwiseWarning, match="102 of the model's 120 rows.*in x1"):
        add1(first, "~ . + x1 + x2")


def test_settings_of_statsmodels_that_would_be_lost_are_refused(shuffled):
    groups = {"groups": pd.Series(np.arange(120) // 5), "use_correction": False}
    clustered = smf.ols("y ~ x0", shuffled).fit(cov_type="cluster", cov_kwds=groups)
    for fitted in (clustered, smf.glm("y ~ x0", shuffled).fit(scale=1.0)):
        with pytest.raises(StepwiseError, match="cannot be carried over"):
            step(fitted, trace=0)


def test_a_new_series_goes_by_position_beside_a_concatenated_frame(shuffled):
    frame = shuffled.set_axis([*range(60)] * 2)
    weights = pd.Series(frame.w.to_numpy())
    np.testing.assert_allclose(slopes(lm("y ~ x0 + x1", frame, weights=weights)), wls(shuffled))


def test_a_scope_cannot_give_a_models_variable_another_value(shuffled):
    cut, vector = 0, shuffled.x1.to_numpy(copy=True)
    first = lm("y ~ I(x0 > cut) + vector", shuffled)
    cut, vector[:] = cut + 1, 0
    assert "vector" in step(copy.deepcopy(first), "~ . + x2", trace=0).terms
    with pytest.raises(StepwiseError, match="cut has changed"):
        step(first, "~ . + I(x2 > cut)", trace=0)


@pytest.mark.parametrize("form", [list, tuple])
def test_imputed_copies_match_a_series_by_label(shuffled, form):
    pooled = lm("y ~ x0 + x1", form([shuffled, shuffled]), weights=shuffled.w.sort_index())
    np.testing.assert_allclose(slopes(pooled), wls(shuffled))


def test_a_multiindex_names_groups(shuffled):
    given = pd.MultiIndex.from_frame(shuffled[["g", "w"]]), shuffled.g * 10 + shuffled.w
    first, second = (lm("y ~ x0", shuffled, groups=groups).coefficients for groups in given)
    pd.testing.assert_frame_equal(first, second)
