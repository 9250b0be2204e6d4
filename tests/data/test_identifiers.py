"""64-bit identifiers that a double cannot tell apart give the same model as small ones."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from export.databases import DATABASES, assert_same
from samples import numeric

from stepwise import StepwiseError, load, stepwise

FIRST = 2**60
CALLS = [
    ("y ~ x0 + x1", {"groups": "id"}),
    ("y ~ x0 + x1 | id", {}),
    ("y ~ x0 + x1 + (1 | id)", {}),
    ("y ~ x0 + x1 + C(id)", {}),
    ("y ~ x0 + x1 + x1:factor(id)", {}),
    ("Surv(exp(y), x2 > -1) ~ x0 + x1 + strata(id)", {}),
]
STORED = {
    "int64": lambda frame: frame,
    "beside text": lambda frame: frame.assign(note="a"),
    "negative": lambda frame: frame.assign(id=-frame.id),
    "uint64": lambda frame: frame.assign(id=frame.id.astype("uint64") + np.uint64(2**63)),
    "Int64": lambda frame: frame.astype({"id": "Int64"}),
    "arrow": lambda frame: frame.astype({"id": "int64[pyarrow]"}),
    "object": lambda frame: frame.astype({"id": object}),
    "polars": pl.from_pandas,
}


def panel(first):
    group, frame = np.arange(240) % 20, numeric(240, 3)
    return frame.assign(id=first + group, y=frame.y + np.sin(group) * 2)


def slope(formula, data, options):
    return stepwise(formula, data, keep="x0", **options).coefficients.loc["x0"].to_numpy()


@pytest.mark.parametrize(("formula", "options"), CALLS)
def test_long_identifiers_stay_apart(formula, options):
    expected = slope(formula, panel(0), options)
    for name, stored in STORED.items():
        found = slope(formula, stored(panel(FIRST)), options)
        np.testing.assert_allclose(found, expected, rtol=1e-4, err_msg=name)


@pytest.mark.parametrize(("formula", "options"), [CALLS[0], CALLS[3]])
def test_long_identifiers_stay_apart_on_dask(formula, options):
    partitions = dd.from_pandas(panel(FIRST).sort_values("id", ignore_index=True), npartitions=3)
    found = slope(formula, partitions, options)
    np.testing.assert_allclose(found, slope(formula, panel(0), options), rtol=1e-8)


@pytest.mark.parametrize("formula", [formula for formula, _ in CALLS[1:4]])
def test_a_new_row_finds_its_own_long_identifier(formula, tmp_path):
    expected, new = stepwise(formula, panel(0)).predict(panel(0)[:7]), panel(FIRST)[:7]
    result = stepwise(formula, panel(FIRST))
    result.save(tmp_path / "model.json")
    np.testing.assert_allclose(result.predict(new), expected, rtol=1e-6)
    np.testing.assert_allclose(load(tmp_path / "model.json").predict(new), expected, rtol=1e-6)
    for dialect, run in DATABASES.items():
        assert_same(run(result.to_sql(dialect), new), result.predict(new))


@pytest.mark.parametrize(("formula", "options"), CALLS)
def test_identifiers_that_have_lost_digits_are_refused(formula, options):
    with pytest.raises(StepwiseError, match=r"'id' is used as labels.*dtype=\{'id': str\}"):
        stepwise(formula, panel(FIRST).astype({"id": float}), **options)


def test_a_long_whole_number_is_still_a_number_as_a_predictor():
    frame = numeric(50, 3).assign(at=pd.date_range("2020", periods=50, unit="ns").asi8)
    result = stepwise("y ~ x0 + at", frame, keep="at")
    assert list(result.coefficients.index) == ["Intercept", "x0", "at"]


def test_sql_tells_long_categories_apart():
    result = stepwise("y ~ id", panel(FIRST).astype({"id": "category"}))
    for dialect, run in DATABASES.items():
        assert_same(run(result.to_sql(dialect), panel(FIRST)), result.predict())


@pytest.mark.parametrize("dtype", ["category", "string"])
def test_a_factor_of_long_identifiers_knows_them_as_numbers(dtype):
    result = stepwise(
        "y ~ id", panel(FIRST)[:: 1 if dtype == "category" else 5].astype({"id": dtype})
    )
    np.testing.assert_allclose(result.predict(panel(FIRST)[:1]), result.predict()[:1])
    assert result.predict(panel(FIRST)[::5]).nunique() == 4


def test_long_identifiers_are_not_compared_as_numbers():
    with pytest.raises(StepwiseError, match="lose their last digits"):
        stepwise(f"y ~ I(id == {FIRST + 1})", panel(FIRST))
    result = stepwise(f'y ~ I(as.character(id) == "{FIRST + 1}")', panel(FIRST), keep=".")
    assert result.model.model.exog[:, 1].sum() == 12
