"""Notes on columns and rows that deserve a second look, and silence on sound data."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from samples import load, numeric

from stepwise import StepwiseWarning, lasso, stepwise


def notes(*args, search=stepwise, **options):
    return " ".join(search(*args, **options).notes)


@pytest.mark.parametrize("search", [stepwise, lasso])
def test_a_code_for_gaps_is_named(search):
    frame = numeric(100, 4).assign(age=np.arange(100.0))
    assert not notes("y ~ .", frame, search=search)
    frame.loc[:4, "x3"], frame.loc[5:9, "y"] = 999, -99
    assert "gap: 999 in x3, -99 in y." in notes("y ~ .", frame, search=search)


def test_a_selected_identifier_and_a_factor_of_lone_levels_are_named():
    assert "id looks like an identifier" in notes(
        "resp ~ .", load("geepack/ohio"), family="binomial"
    )
    assert "In 62% of the rows, name has a level" in notes("mpg ~ .", load("ISLR/Auto"))


def test_a_transform_of_the_response_and_a_rounded_identity_are_named():
    frame = numeric(200, 4)
    assert "leak puts the rows in just the order" in notes(
        "y ~ .", frame.assign(leak=np.exp(-frame.y / 2))
    )
    assert "all but perfect" in notes("y ~ .", frame.assign(y=(frame.x0 + frame.x1).round(3)))


def test_a_mistyped_row_is_named_with_its_cooks_distance():
    frame = load("carData/Davis").dropna()
    result = stepwise("weight ~ height + repwt + repht", frame)
    distances = smf.ols(result.formula, frame).fit().get_influence().cooks_distance[0]
    assert f"index 11 sways the fit (Cook's distance {distances.max():.3g})" in result.notes[0]
    assert not notes("weight ~ height + repwt + repht", frame.drop(index=11))


def test_an_indicator_is_advised_only_where_it_would_keep_rows():
    air = load("datasets/airquality")
    for missing, is_advised in (("drop", True), ("indicator", False)):
        with pytest.warns(StepwiseWarning, match="Dropped") as caught:
            stepwise("Ozone ~ .", air, missing=missing)
        assert ("indicator" in str(caught[0].message)) == is_advised


def test_a_search_that_stops_at_half_the_rows_names_the_term_that_it_barred():
    frame = numeric(40, 30).assign(f=np.arange(40) % 25).astype({"f": "category"})
    frame["y"] = 9 * np.sin(frame.f.astype(int)) + frame.x0 / 100
    assert "f would take the model past rank 20" in stepwise("y ~ .", frame, "forward").stop_reason
