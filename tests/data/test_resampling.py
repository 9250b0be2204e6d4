"""Folds, resamples and shuffles of plain rows, tables of counts, groups and imputed copies."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from samples import load as load_sample
from samples import mixed
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold
from threadpoolctl import threadpool_info, threadpool_limits

from stepwise import StepwiseError, stepwise
from stepwise.data import counts
from stepwise.data.response import Response, learn_classes
from stepwise.selection import folds as folds_module
from stepwise.selection.folds import Folds


def classes(source, values, _):
    return Response(source, learn_classes(source, values), weights_are_counts=True)


def counted(source, *_, **options):
    return Response(source, weights_are_counts=True, **options)


def expand(table, weights):
    return table.loc[table.index.repeat(table[weights])].reset_index(drop=True)


def statistics(rows):
    """Sums over the units, which a table shares with its rows."""
    block = rows.whole("")
    x = block.matrix(range(len(rows.design.layout.terms)), True)
    weights = np.ones(rows.n) if block.weights is None else block.weights
    return np.array([weights @ x, weights * block.y @ x])


@pytest.mark.parametrize("seed", range(3))
def test_the_folds_are_scikit_learns(load, seed):
    data = mixed(103, seed).assign(site=np.arange(103) % 17)
    cases = [
        (load("y ~ a", data), KFold),
        (load("f ~ a", data, classes), StratifiedKFold),
        (load("y ~ a", data, groups="site"), GroupKFold),
    ]
    for rows, splitter in cases:
        groups = data.site if splitter is GroupKFold else None
        theirs = splitter(4, shuffle=True, random_state=seed).split(data, data.f, groups)
        for (_, test), (_, expected) in zip(Folds(4, seed, rows).splits(rows), theirs, strict=True):
            np.testing.assert_array_equal(np.flatnonzero(test), expected)


@pytest.mark.parametrize("cv", [None, 40, KFold(3), StratifiedKFold(2)])
def test_a_table_has_the_folds_of_its_rows(load, cv):
    table, formula = load_sample("datasets/Titanic"), "Survived ~ Class * Sex + Age"
    found = []
    for rows in (
        load(formula, table, classes, weights="Freq"),
        load(formula, expand(table, "Freq"), classes),
    ):
        folds = Folds(cv, 0, rows)
        outer = rows.split(folds.splits(rows))
        inner = outer[0][0].split(folds.splits(outer[0][0]))
        found.append([statistics(side) for pair in outer + inner for side in pair])
    np.testing.assert_allclose(*found)


def test_titanic_by_cross_validation():
    table = load_sample("datasets/Titanic")
    search = partial(stepwise, "Survived ~ Class + Sex + Age", criterion="cv", family="binomial")
    result, expected = search(table, weights="Freq"), search(expand(table, "Freq"))
    assert result.terms == ["Class", "Sex", "Age"]
    assert result.r2_check.r2 == pytest.approx(expected.r2_check.r2)
    np.testing.assert_allclose(result.path.cv, expected.path.cv)


@pytest.mark.parametrize("most", [50, 10**6])
def test_trials_are_dealt_resampled_and_shuffled_one_by_one(load, monkeypatch, most):
    for module in (counts, folds_module):
        monkeypatch.setattr(module, "MAX_UNITS", most)
    data = pd.DataFrame(
        {"x": [0.0, 1, 2, 3], "y": [0.1, 0.2, 0.75, 0.9], "n": [500, 800, 400, 300]}
    )
    rows = load("y ~ x", data, partial(counted, is_share=True), weights="n")
    folds, whole = Folds(None, 0, rows), statistics(rows)
    pairs = rows.split(folds.splits(rows))
    np.testing.assert_allclose(sum(statistics(test) for _, test in pairs), whole)
    for train, test in pairs:
        np.testing.assert_allclose(statistics(train) + statistics(test), whole)
        assert test.n == 4
        assert (test.whole("").y != train.whole("").y).any()
    events = [statistics(rows.take(draw))[1, 0] for draw in folds.bootstrap(rows, 200)]
    assert np.std(events) == pytest.approx(np.sqrt(2000 * 0.39 * 0.61), rel=0.15)
    shuffled = rows.permuted(np.random.default_rng(0)).whole("")
    np.testing.assert_allclose(shuffled.weights, data.n)
    np.testing.assert_allclose(shuffled.y, 0.39, atol=0.09)


def test_a_shuffled_table_keeps_its_margins_and_each_count_its_offset(load):
    data = pd.DataFrame(
        {"x": [0.0, 1, 2], "y": [1, 5, 9], "z": [0.1, 0.5, 0.9], "n": [300, 200, 100]}
    )
    block = (
        load("y ~ x + offset(z)", data, counted, weights="n")
        .permuted(np.random.default_rng(0))
        .whole("")
    )
    np.testing.assert_allclose(block.offset, block.y / 10)
    table = pd.crosstab(block.matrix([0], False)[:, 0], block.y, block.weights, aggfunc="sum")
    assert table.sum(axis=0).tolist() == table.sum(axis=1).tolist() == [300, 200, 100]
    np.testing.assert_allclose(table, np.outer(data.n, data.n) / 600, atol=15)


def test_exposures_and_other_weights_are_not_counts(load):
    data = mixed(40, family="poisson")
    assert load("y ~ a", data, counted, weights="w").counts.total == data.w.sum()
    assert load("y ~ a", data, counted).counts is None
    assert load("y ~ a", data, weights="w").counts is None
    assert load("I(y / w) ~ a", data, counted, weights="w").counts is None
    assert load("y ~ a", data, counted, weights=data.w + 0.5).counts is None


@pytest.mark.parametrize(
    "formula, options",
    [
        ("y ~ a", {"groups": "school"}),
        ("y ~ a", {"groups": "school", "weights": "w"}),
        ("y ~ a + (1 | room) + (1 | school) + (1 | g)", {}),
    ],
)
def test_groups_stay_whole(load, formula, options):
    data = mixed(120, family="binomial").assign(
        room=np.arange(120) // 5, school=np.arange(120) // 10
    )
    rows = load(formula, data, classes, **options)
    folds = Folds(None, 0, rows)
    assert folds.grouped_by == "school"
    for train, test in folds.splits(rows):
        assert set(data.school[train]).isdisjoint(data.school[test])
    for draw in folds.bootstrap(rows, 5):
        assert len(draw) == 120
        assert np.ptp(np.bincount(draw, minlength=120).reshape(12, 10), axis=1).max() == 0


def test_folds_within_a_resample_keep_a_rows_twins_together(load):
    rows = load("y ~ a", mixed(60))
    folds = Folds(None, 0, rows)
    resample = rows.take(next(folds.bootstrap(rows, 1)))
    for train, test in resample.split(folds.splits(resample)):
        assert set(train.whole("").y).isdisjoint(test.whole("").y)


def test_forward_folds_train_on_the_past(load):
    rows = load("y ~ a", mixed(60))
    splits = Folds(None, 0, rows).forward(rows, 5)
    assert all(train.tolist() == list(range(test[0])) for train, test in splits)
    assert np.concatenate([test for _, test in splits]).tolist() == list(range(20, 60))


def copies():
    data = mixed(50)
    data.loc[0, "c"] = np.nan
    return [data.assign(a=data.a + at * (data.index < 9)) for at in range(3)]


def test_imputed_copies_share_a_design_and_their_rows(load):
    frames = copies()
    rows = load("y ~ a + f + c", frames, weights=frames[0].w.to_numpy())
    train, test = rows.split(Folds(None, 0, rows).splits(rows))[0]
    shuffled = rows.permuted(np.random.default_rng(0))
    for each, size in ((train, 39), (test, 10), (shuffled, 49), (rows.complete_for([0]), 50)):
        assert [copy.n for copy in each.copies] == [size] * 3
        for copy, frame in zip(each.copies, frames, strict=True):
            block = copy.whole("")
            assert copy.design is each.design
            np.testing.assert_array_equal(block.y, each.whole("").y)
            expected = frame.a[block.sample.labels[block.rows]]
            np.testing.assert_array_equal(block.matrix([0], False)[:, 0], expected)


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda d: [d[0]], "two or more frames"),
        (lambda d: [d[0], d[1][1:]], "copy 2 has 49 rows"),
        (lambda d: [*d, d[1].drop(columns="b")], "copy 4 and copy 1.*'b'"),
        (lambda d: [d[0], d[1][::-1]], "another order"),
        (lambda d: [d[0], d[1].replace({"f": {"p": "z"}})], "copy 2 has a value of f"),
        (lambda d: [d[0], d[1].fillna(0.0)], "same rows.*gaps are in c"),
        (lambda d: d[0].to_dict("records"), "list of records"),
    ],
)
def test_copies_that_differ_in_shape(load, spoil, message):
    with pytest.raises(StepwiseError, match=message):
        load("y ~ a + f + c", spoil(copies()))


def test_passes_leave_the_thread_limit_as_they_found_it():
    def limits():
        return {each["filepath"]: each["num_threads"] for each in threadpool_info()}

    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(8000, 40))).add_prefix("x")
    with threadpool_limits(2, "blas"):
        before = limits()
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda _: stepwise("x0 ~ .", frame).terms, range(12)))
        assert limits().items() >= before.items()
    assert results == [results[0]] * 12
