"""Runs of moves by pivoting, and passes that look ahead, give the path of single steps."""

import itertools

import numpy as np
import pandas as pd
import pytest
from samples import moves

from stepwise import lm, step, stepwise
from stepwise.models.ols import look_ahead
from stepwise.models.ols.model import LeastSquares

pytestmark = pytest.mark.filterwarnings("ignore::stepwise.StepwiseWarning")


def plain(x, random):
    return x


def collinear(x, random):
    return x.cumsum(axis=1).cumsum(axis=1).cumsum(axis=1) + 1e3


def aliased(x, random):
    x[:, 5], x[:, 9], x[:, 12] = x[:, 2], x[:, 0] - x[:, 1], x[:, 3] + 1e-11 * x[:, 12]
    return x


def nearly_aliased(x, random):
    x[:, 1::4] = x[:, :-1:4] + 10.0 ** random.uniform(-8, -3) * x[:, 1::4]
    return x


def tied(x, random):
    """Swapping two halves of the rows swaps each column with its twin."""
    a, b = np.array_split(x, 2, axis=1)
    return np.block([[a, b], [b, a]])


def single_precision(x, random):
    return aliased(x, random).astype(np.float32)


def random_call(seed, shape):
    random = np.random.default_rng(seed)
    n, p = int(random.choice([35, 80, 400])), int(random.choice([20, 30, 76]))
    x = shape(random.normal(size=(n, p)), random)
    y = x[:n] @ (random.normal(size=p) * (random.random(p) < 0.4))
    y += y.std() * random.normal(size=n) * random.choice([2, 0.1, 1e-3, 0])
    frame = pd.DataFrame(x).add_prefix("x").assign(y=np.resize(y + 1e-3 * x[:n, 0], len(x)))
    extras = [{}, {"full_path": True}, {"min_improvement": 0.01}, {"keep": ["x4", "x7"]}]
    options = {
        "direction": random.choice(["forward", "backward"]) if n > p + 3 else "forward",
        "criterion": random.choice(["aic", "aicc", "bic", "ebic", "adjr2"]),
        "weights": np.resize(random.uniform(1, 3, n), len(x)) if seed % 3 == 0 else None,
    }
    return "y ~ ." + " - 1" * (seed % 5 == 0), frame, options | extras[seed % 4]


SHAPES = [plain, collinear, aliased, nearly_aliased, tied, single_precision]


@pytest.mark.parametrize(("seed", "shape"), [*zip(range(60), itertools.cycle(SHAPES))])
def test_pivoting_makes_the_moves_of_single_steps(seed, shape, monkeypatch):
    formula, frame, options = random_call(seed // 6 + 7 * (seed % 6), shape)
    quick = stepwise(formula, frame, **options)
    monkeypatch.setattr(LeastSquares, "leaders", lambda *_: iter(()))
    slow = stepwise(formula, frame, **options)
    assert (moves(quick), quick.terms) == (moves(slow), slow.terms)
    assert quick.stop_reason == slow.stop_reason
    np.testing.assert_allclose(quick.path.r2, slow.path.r2, atol=1e-7)


@pytest.mark.parametrize(("seed", "shape"), [*zip(range(36), itertools.cycle(SHAPES))])
def test_looking_ahead_changes_no_move(seed, shape, monkeypatch):
    formula, frame, options = random_call(seed // 6 + 7 * (seed % 6), shape)
    ways = [{"direction": "forward"}, {"direction": "both", "full_path": False}]
    options |= ways[seed // 6 % 2] | {"max_terms": 25}
    plain = stepwise(formula, frame, **options)
    for limit, value in {"_FEWEST_CELLS": 0, "_FEWEST_COLUMNS": 0, "_SHORTLIST": 2}.items():
        monkeypatch.setattr(look_ahead, limit, value)
    ahead = stepwise(formula, frame, **options)
    assert (moves(ahead), ahead.stop_reason) == (moves(plain), plain.stop_reason)


def test_looking_ahead_spares_most_passes(monkeypatch):
    x = np.random.default_rng(0).normal(size=(400, 1001))
    frame = pd.DataFrame(x[:, 1:]).add_prefix("x").assign(y=x[:, :16].sum(axis=1))
    passes, is_due = [], look_ahead.LookAhead._is_due
    monkeypatch.setattr(look_ahead, "_FEWEST_CELLS", 0)
    monkeypatch.setattr(look_ahead.LookAhead, "_is_due", lambda a: passes.append(1) or is_due(a))
    assert {f"x{at}" for at in range(15)} == {
        *stepwise("y ~ .", frame, "forward", max_terms=15).terms
    }
    assert 1 < len(passes) < 7


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("trace", [False, True])
def test_a_path_keeps_its_digits_after_near_twins_have_left(seed, trace, capsys):
    random = np.random.default_rng(seed)
    x = random.normal(size=(200, 76))
    x[:, 1::4] = x[:, ::4] + 3e-8 * x[:, 1::4]
    y = x[:, ::2].sum(axis=1) + random.normal(size=200)
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
    visits = stepwise("y ~ .", frame, criterion="bic", trace=trace).search_path.visits
    for visit in visits:
        basis = np.linalg.qr(np.column_stack([np.ones(200), x[:, list(visit.terms)]]))[0]
        rss = np.square(y - basis @ (y @ basis)).sum()
        assert visit.stats.deviance == pytest.approx(rss, rel=1e-6)


def test_pivoting_spares_the_tables_and_keeps_to_the_number_of_steps(monkeypatch):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 31))).add_prefix("x")
    tables, candidates = [], LeastSquares.candidates
    monkeypatch.setattr(LeastSquares, "candidates", lambda *a: tables.append(a) or candidates(*a))
    assert len(moves(stepwise("x0 ~ .", frame))) > 20 > 3 > len(tables)
    assert len(moves(step(lm("x0 ~ .", frame), direction="backward", steps=4, trace=0))) == 4
