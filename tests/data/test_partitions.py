"""Dask gives the answers that pandas gives."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from samples import mixed, moves, numeric
from sklearn.linear_model import Ridge

from stepwise import StepwiseError, compare, lasso, stepwise
from stepwise.data import census, partitions
from stepwise.data.learning import Request
from stepwise.data.load import load
from stepwise.data.partitions import map_new_rows
from stepwise.data.response import Response, learn_classes


def plain(source, *_):
    return Response(source)


@pytest.fixture(autouse=True)
def small_draft(monkeypatch):
    monkeypatch.setattr(census, "DRAFT_ROWS", 40)


def awkward(family="gaussian"):
    """Sorted, so that the first rows lack levels, gaps and variation that come later."""
    data = mixed(400, 5, family).sort_values(["g", "f"], ignore_index=True)
    data["late"] = np.where(data.index < 200, 0.0, data.d * data.c)
    data.loc[300:310, "a"] = data.loc[350:355, "f"] = np.nan
    return data.assign(one=1.0, nothing=np.nan)


def split(data):
    ends = [0, 50, 50, 170, 390, 400]  # with an empty partition
    pieces = [data[start:end] for start, end in zip(ends, ends[1:], strict=False)]
    return dd.from_map(lambda piece: piece, pieces, meta=data[:0])


@pytest.mark.parametrize(
    "family, formula, options",
    [
        ("gaussian", "y ~ .", {"weights": "w", "cv": 2}),
        ("gaussian", "y ~ . + a:f + C(w)", {"direction": "both", "missing": "indicator"}),
        ("gaussian", "y ~ 0 + f + g + b", {"direction": "forward", "max_vif": 3}),
        ("gaussian", "y ~ .", {"direction": "forward", "criterion": "cv", "cv": 3}),
        ("gaussian", "y ~ .", {"direction": "exhaustive"}),
        ("binomial", "y ~ a + f", {"direction": "forward", "weights": "w"}),
        ("poisson", "y ~ a + g + offset(log(w))", {}),
        ("negbin", "y ~ a", {}),
    ],
)
def test_the_same_report_as_with_pandas(family, formula, options):
    data = awkward(family)
    lazy, eager = (stepwise(formula, d, family=family, **options) for d in (split(data), data))
    assert moves(lazy) == moves(eager)
    pd.testing.assert_frame_equal(lazy.coefficients, eager.coefficients, rtol=1e-6)
    assert lazy.notes == [note for note in eager.notes if "Cook's" not in note]
    if options == {
        "weights": "w",
        "cv": 2,
    }:  # printing repeats a search in every fold, so once will do
        assert str(lazy) == str(eager)
    complete = data.dropna(subset=["a", "f"])
    predicted = lazy.predict(dd.from_pandas(complete, 3))
    assert isinstance(predicted, dd.Series)
    np.testing.assert_allclose(predicted.compute(), eager.predict(complete))


def test_a_response_that_is_sorted():
    data = numeric(400).assign(y=lambda d: np.where(d.y > 0, "yes", "no")).sort_values("y")
    lazy, eager = (stepwise("y ~ x0 + x5", d, family="binomial") for d in (split(data), data))
    pd.testing.assert_frame_equal(lazy.coefficients, eager.coefficients)


def test_the_lasso_and_compare():
    data = numeric(400)
    pd.testing.assert_frame_equal(lasso("y ~ .", split(data)).path, lasso("y ~ .", data).path)
    lazy, eager = (compare("y ~ .", d, data[:50], ["aic"]) for d in (split(data), data))
    assert lazy.table.mse["aic"] == pytest.approx(eager.table.mse["aic"])


@pytest.mark.parametrize(("most_cells", "passes"), [(10**6, 5), (0, 6)])
def test_least_squares_reads_the_data_once_and_its_report_little_more(
    most_cells, passes, monkeypatch
):
    monkeypatch.setattr(partitions, "_MAX_COLLECTED", most_cells)
    data, reads = numeric(1200, 20), []
    lazy = dd.from_map(lambda at: reads.append(at) or data[at::4], range(4), meta=data[:0])
    with dask.config.set(scheduler="synchronous"):
        result = stepwise("y ~ .", lazy)
        assert len(result.coefficients) > 3
        assert reads.count(3) == 1
        assert result.r2_check.cv_r2 > 0  # the residuals' order, then all the folds
        assert reads.count(3) == 3
        assert "Held out" in str(result)  # the metrics, the kurtosis, and folds if not collected
        assert reads.count(3) == passes


@pytest.mark.parametrize(
    "call",
    [
        lambda d: stepwise("y ~ .", d).model,
        lambda d: stepwise("y ~ .", d).validate(),
        lambda d: stepwise("y ~ bs(x0, df=4)", d),
        lambda d: stepwise("y ~ x0.rank()", d),
        lambda d: stepwise("y ~ .", d, criterion="cv", estimator=Ridge()),
        lambda d: stepwise("y ~ .", d, criterion="cv", cv="loo"),
    ],
)
def test_what_needs_the_rows_says_so(call):
    with pytest.raises(StepwiseError, match="needs the rows in memory"):
        call(split(numeric(400)))


def test_a_real_cluster(tmp_path):
    data = awkward("poisson")
    dd.from_pandas(data, 4).to_parquet(tmp_path)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    # Over TCP, tasks and results are pickled as for another process, which is slow to start.
    with (
        LocalCluster(n_workers=1, processes=False, protocol="tcp://", **options) as cluster,
        Client(cluster),
    ):
        formula, frames = "y ~ a + I(b^2) + f + g", (dd.read_parquet(tmp_path), data)
        lazy, eager = (stepwise(formula, frame, cv=2) for frame in frames)
        assert lazy.r2_check.cv_r2 == pytest.approx(eager.r2_check.cv_r2)
        lazy, eager = (stepwise("y ~ a", frame, family="poisson", keep=["a"]) for frame in frames)
        pd.testing.assert_frame_equal(lazy.coefficients, eager.coefficients)


def restless(data, n_partitions=3):
    """Each reading of a partition gives its rows in another order, as after a merge."""
    random = np.random.default_rng(0)

    def read(at):
        return data[at::n_partitions].sample(frac=1, random_state=random).reset_index(drop=True)

    return dd.from_map(read, range(n_partitions), meta=data[:0])


@pytest.mark.parametrize("family, options", [("gaussian", {}), ("binomial", {"weights": "w"})])
def test_folds_do_not_depend_on_the_order_in_which_rows_arrive(family, options):
    data, formula = mixed(150, 1, family), "y ~ a + g" if family == "gaussian" else "y ~ a"
    with dask.config.set(scheduler="synchronous"):
        frames = restless(data), restless(data, 2), dd.from_pandas(data, 2).shuffle("g")
        frames = frames if family == "gaussian" else frames[:2]  # a GLM would shuffle in each pass
        first, *others = (
            stepwise(formula, frame, "forward", "cv", cv=2, family=family, **options).path
            for frame in frames
        )
    for path in others:
        pd.testing.assert_frame_equal(path, first)


def test_a_subset_is_the_same_rows_in_every_pass():
    data = numeric(90).round(0).assign(stamp=1.7e18)
    rows = load(Request("y ~ . + stamp", plain), restless(data))
    every = rows.gather(lambda block: block.matrix(range(7), False))
    inner = rows.take(np.arange(90) % 2 == 0).take(np.arange(10, 30))
    chosen = inner.gather(lambda block: block.matrix(range(7), False))
    np.testing.assert_array_equal(chosen, every[::2][10:30])


def test_a_frame_that_changes_between_passes_is_refused():
    data, random = numeric(200), np.random.default_rng(0)
    lazy = dd.from_map(lambda _: data.sample(50, random_state=random), range(2), meta=data[:0])
    with pytest.raises(StepwiseError, match="other rows on a second reading"):
        stepwise("y ~ .", lazy, "forward", "cv")


@pytest.mark.parametrize("missing", ["drop", "indicator"])
@pytest.mark.parametrize("formula", ["y ~ .", "y ~ a + b + f"])
@pytest.mark.parametrize("column", ["a", "f"])
@pytest.mark.filterwarnings("ignore:Dropped")
def test_a_column_that_the_first_partitions_lack(formula, column, missing):
    data = mixed(400)[["a", "b", "c", "d", "f", "y"]]
    data.loc[:199, column] = np.nan
    lazy, eager = (stepwise(formula, d, missing=missing) for d in (dd.from_pandas(data, 2), data))
    pd.testing.assert_frame_equal(lazy.coefficients, eager.coefficients)
    assert lazy.notes == [note for note in eager.notes if "Cook's" not in note]


def test_later_partitions_bring_groups_classes_and_rows_for_a_refit():
    data = awkward().assign(y=np.arange(400) % 2 + np.arange(400) // 300)

    def classes(source, values, _):
        return Response(source, learn_classes(source, values))

    lazy, eager = (load(Request("y ~ a + b + f | g^f", classes), d) for d in (split(data), data))
    assert lazy.design.response.classes.levels == [0, 1, 2]
    assert lazy.design.groupings[0].levels == eager.design.groupings[0].levels
    for rows in (lazy, eager):
        (factor,) = rows.design.layout.factors.values()
        expected = data.dropna(subset="a").f.value_counts(normalize=True).sort_index()
        np.testing.assert_allclose(factor.shares, expected)
        assert rows.complete_for([1]).n == data.f.count()


@pytest.mark.parametrize("term", ["x0.shift(1)", "x0.cumsum()"])
def test_lags_are_not_predicted_by_partition(term):
    data = numeric(60)
    design = load(Request(f"y ~ x1 + {term}", plain), data).design
    with pytest.raises(StepwiseError, match="looks across rows"):
        map_new_rows(design, [0, 1], dd.from_pandas(data, 2), lambda frame: frame.x1)
    assert len(map_new_rows(design, [0], dd.from_pandas(data, 2), lambda frame: frame.x1)) == 60


def test_a_totals_row_is_refused():
    data = numeric(399) + 5
    data.loc[399] = data.sum()
    with pytest.raises(StepwiseError, match="index 399 is a totals row"):
        stepwise("y ~ .", split(data))
