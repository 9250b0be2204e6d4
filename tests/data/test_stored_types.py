"""A column whose type changed on its way through a file gives the same answer, or a refusal."""

import io
import re
import sqlite3

import dateutil.tz
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from export.databases import DATABASES, assert_same
from samples import numeric

from stepwise import StepwiseError, glm, lm, load
from stepwise.formula.inputs import _zone_name


@pytest.fixture
def frame():
    hours = pd.date_range("2020-01-29", periods=120, freq="h")
    return numeric(120, 3).assign(t=hours, code=["01", "02", "10", "V7"] * 30)


def column(term, data):
    return lm(f"y ~ {term}", data).model.model.exog[:, 1:]


@pytest.mark.parametrize("term", ["t", "I(t)"])
def test_new_dates_are_read_as_the_training_dates_were(frame, term, tmp_path):
    result = lm(f"y ~ {term}", frame.assign(t=frame.t.dt.tz_localize("America/New_York")))
    result.save(tmp_path / "model.json")
    for model in (result, load(tmp_path / "model.json")):
        for new in (frame, frame.astype({"t": str})):
            np.testing.assert_allclose(model.predict(new), result.predict())
        with pytest.raises(StepwiseError, match="'t' held dates.*holds numbers"):
            model.predict(frame.assign(t=frame.t.astype("int64")))
    pd.testing.assert_series_equal(
        result.evaluate(frame), result.performance.apparent, check_names=False
    )


@pytest.mark.parametrize("term", ["x0", "log(x0 + 9)"])
def test_dates_cannot_stand_in_for_numbers(frame, term):
    with pytest.raises(StepwiseError, match="'x0'.*holds dates"):
        lm(f"y ~ {term}", frame).predict(frame.assign(x0=frame.t))


def test_the_time_zones_of_dateutil_predict(frame):
    assert _zone_name(dateutil.tz.gettz("Asia/Tokyo")) == "Asia/Tokyo"
    frame["t"] = frame.t.dt.tz_localize(dateutil.tz.tzoffset(None, 3600))
    result = lm("y ~ t.dt.hour", frame)
    np.testing.assert_allclose(result.predict(frame), result.predict())


def test_as_date_drops_the_time_of_day(frame):
    frame["digits"] = frame.t.dt.strftime("%Y%m%d").astype(int)
    for date in ("as.Date(t)", 'as.Date(digits, "%Y%m%d")', "as.Date(as.character(t))"):
        assert column(f'I({date} <= "2020-01-31")', frame).sum() == 72
        assert column(f"factor({date})", frame).shape[1] == 4
    result = lm('y ~ I(as.Date(t) == "2020-01-31")', frame)
    for dialect, run in DATABASES.items():
        assert_same(run(result.to_sql(dialect), frame), result.predict(frame))


@pytest.mark.parametrize("dtype", [str, "category"])
def test_codes_that_came_back_as_numbers_are_refused(frame, dtype, tmp_path):
    result = lm('y ~ I(code == "01")', frame.astype({"code": dtype}))
    result.save(tmp_path / "model.json")
    for model in (result, load(tmp_path / "model.json")):
        with pytest.raises(StepwiseError, match="'code'.*Read it as text"):
            model.predict(pd.read_csv(io.StringIO(frame[:3].to_csv())))


@pytest.mark.parametrize(
    "term",
    [
        *(
            f"I(dose {sign} {at})"
            for sign in ("<", "<=", ">", ">=", "==", "!=")
            for at in (0.3, 0.7)
        ),
        "I(0.3 >= dose)",
        "I(dose %in% c(0.1, 0.7))",
        "cut(dose, c(0.1, 0.3, 0.7, 0.9), include.lowest=TRUE)",
        "cut(dose, c(0.1, 0.3, 0.7, 0.9), include.lowest=TRUE, right=FALSE)",
    ],
)
def test_single_precision_values_equal_the_numbers_that_were_typed(frame, term):
    frame["dose"] = (np.arange(120) % 9 + 1) / 10
    single = frame.astype({"dose": np.float32})
    result, expected = lm(f"y ~ {term}", single), lm(f"y ~ {term}", frame).predict()
    for new in (single, frame):
        np.testing.assert_allclose(result.predict(new), expected)
        assert_same(DATABASES["duckdb"](result.to_sql(), new), expected)


@pytest.mark.filterwarnings("ignore::stepwise.StepwiseWarning")
@pytest.mark.parametrize("term", ["x0", "I(x0 > 0)", "pmin(x0, 1)", "coalesce(x0, 2)"])
def test_sql_knows_each_spelling_of_a_gap(frame, term):
    result, new = lm(f"y ~ {term}", frame), pl.DataFrame({"x0": [0.5, np.nan, np.nan]})
    assert_same(duckdb.sql(f"SELECT {result.to_sql()} FROM new").fetchall(), result.predict(new))
    imported = "SELECT '0.5' AS x0 UNION ALL SELECT '' UNION ALL SELECT 'NA'"
    found = sqlite3.connect(":memory:").execute(
        f"SELECT {result.to_sql('sqlite')} FROM ({imported})"
    )
    assert_same(found.fetchall(), result.predict(new))


def test_odd_factors_get_a_note(frame):
    assert "is False in every row" in lm('y ~ x0 + I(code == "v7")', frame).notes[0]
    frame["age"] = pd.Categorical([*range(18, 37), "Refused"] * 6)
    assert "numbers beside the labels 'Refused'" in lm("y ~ age", frame).notes[0]


def test_bytes_in_another_encoding_are_levels(frame):
    frame["town"] = [town.encode("latin-1") for town in ("Zürich", "Zärich", "Bern")] * 40
    assert column("town", frame).shape[1] == 2


def test_a_column_named_like_a_dummy_keeps_its_own_name(frame):
    result = lm("y ~ code + `code[T.02]`", frame.assign(**{"code[T.02]": frame.x0}))
    assert result.model.params.index.is_unique
    assert result.coefficients.index[-1] == "`code[T.02]`"


def test_the_equation_has_the_digits_that_its_terms_cancel(frame):
    frame["year"] = 2000 + np.arange(120) % 20
    result = lm("I(y + (year - 2010)^3 / 100) ~ poly(year, 3, raw=TRUE)", frame)
    lines = result.equation().split("eta =")[1].split("where")[0].strip().splitlines()
    beta = [float(re.sub(r"\*.*| ", "", line)) for line in lines]
    by_hand = np.polynomial.polynomial.polyval(2010, beta)
    assert by_hand == pytest.approx(result.predict({"year": 2010}).item(), abs=1e-3)
    knots = re.findall(
        r"if s < (\S+):", lm("y ~ ns(s, 2)", frame.assign(s=1.7e9 + frame.x0)).equation()
    )
    assert len(set(knots)) == 3


def test_text_across_a_change_of_clocks_and_categories_of_dates_predict(frame):
    frame["t"] = pd.date_range("2020-03-27", periods=120, freq="h", tz="Europe/Berlin")
    result = lm("y ~ t", frame)
    np.testing.assert_allclose(result.predict(frame.astype({"t": str})), result.predict())
    frame["t"] = frame.t.dt.tz_localize(None).dt.floor("D")
    result = lm("y ~ t", frame.astype({"t": "category"}))
    np.testing.assert_allclose(result.predict(frame), result.predict())


def test_a_duration_may_be_days_as_a_number_or_as_text(frame):
    result = lm("y ~ wait", frame.assign(wait=frame.t - frame.t[0]))
    found = [result.predict({"wait": x}).item() for x in (pd.Timedelta(days=5), 5, "5", "5 days")]
    assert found == pytest.approx(found[:1] * 4)


def test_imputed_copies_must_agree_on_dates(frame):
    with pytest.raises(StepwiseError, match="'t' held dates"):
        lm("y ~ t", [frame, frame.assign(t=frame.t.astype("int64"))])


@pytest.mark.filterwarnings("ignore::stepwise.StepwiseWarning")
def test_sqlite_reads_imported_truth_values(frame):
    result = lm("y ~ flag", frame.assign(flag=frame.x0 > 0))
    new = pd.DataFrame({"flag": ["True", "false", "1", ""]})
    expected = result.predict({"flag": [True, False, True, None]})
    assert_same(DATABASES["sqlite"](result.to_sql("sqlite"), new), expected)


def test_two_shares_are_not_two_outcomes(frame):
    frame["share"] = np.where(frame.y > 0, 0.5, 0.2)
    expected = smf.glm("share ~ x0", frame, family=sm.families.Binomial()).fit().params
    np.testing.assert_allclose(
        glm("share ~ x0", frame, "quasibinomial").coefficients.estimate, expected, rtol=1e-6
    )


def test_days_stand_for_a_duration_in_a_frame_of_doubles(frame):
    result = lm("y ~ x0 + wait", frame.assign(wait=frame.t - frame.t[0]))
    days = frame[["y", "x0"]].assign(wait=np.arange(120) / 24)
    np.testing.assert_allclose(result.predict(days), result.predict())


@pytest.mark.parametrize("effects", ["| day", "+ (1 | day)"])
def test_groups_that_were_categories_of_dates_know_those_dates(frame, effects):
    frame = frame.assign(day=frame.t.dt.floor("D"), y=frame.y + frame.t.dt.day % 3)
    result = lm(f"y ~ x0 {effects}", frame.astype({"day": "category"}))
    np.testing.assert_allclose(result.predict(frame), result.predict())
