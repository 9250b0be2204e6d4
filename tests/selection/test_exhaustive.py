from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from oracle import Oracle
from samples import load, mixed, numeric

from stepwise import StepwiseError, StepwiseWarning, stepwise
from stepwise.models.ols import subsets
from stepwise.progress import Progress
from stepwise.selection.criteria import AIC, CRITERIA

TERMS = ["a", "b", "c", "d", "f", "g", "total", "copy", "a:f", "f:g", "b:c"]


@pytest.mark.filterwarnings("ignore:.*separation:stepwise.StepwiseWarning")
@pytest.mark.parametrize("seed", [*range(12), 257])
def test_the_ranking_is_that_of_brute_force(seed):
    random = np.random.default_rng([seed, 2])
    is_glm = seed % 5 == 0
    terms = [TERMS[at] for at in sorted(random.choice(11, 6 if is_glm else 7, replace=False))]
    criterion = str(random.choice(["aic", "bic", "aicc", "ebic", *["adjr2"] * (not is_glm)]))
    keep, max_terms = terms[: random.integers(2)], [None, None, 3][random.integers(3)]
    weights, family = [None, "w"][seed % 2], sm.families.Binomial() if is_glm else None
    data = mixed(120, seed, "binomial" if is_glm else "gaussian")
    oracle = Oracle(data, terms, family, weights, keep=keep)
    options = {
        "keep": keep,
        "max_terms": max_terms,
        "weights": weights,
        "family": family or "gaussian",
    }
    result = stepwise(f"y ~ {' + '.join(terms)}", data, "exhaustive", criterion, **options)
    expected = [cost for cost, _ in oracle.subsets(criterion, max_terms)[:10]]
    found = [oracle.cost(set(model), criterion) for model in result.ranking.terms]
    assert found == pytest.approx(expected)
    assert result.proven
    assert set(result.terms) == set(result.ranking.terms.iloc[0])


class Uneven(AIC):
    """Neither linear in the rank, nor monotone in the size."""

    name, label = "uneven", "Uneven"

    def penalty(self, parameters, n_terms):
        return parameters**1.3 + 3 * (n_terms % 3)


BOUNDS = {
    "relaxed": ("MIN_DIAGONAL", 0),
    "swept": ("MIN_DIAGONAL", 1),
    "updated": ("MAX_CONDITION", 0),
}


@pytest.mark.parametrize("seed", range(10))
def test_every_least_squares_bound_agrees_with_brute_force(seed, monkeypatch):
    random = np.random.default_rng([seed, 3])
    n, shared = random.choice([40, 300]), random.choice([0, 1, 10, 300])
    x = random.normal(size=(n, 7)) + shared * random.normal(size=(n, 2)) @ random.normal(
        size=(2, 7)
    )
    data = pd.DataFrame(x, columns=list("abcdehi"))
    columns = {name: data[[name]].to_numpy() for name in data}
    if seed % 2:
        for name, n_levels in (("f", 3), ("g", 5)):
            codes = random.permutation(n) % n_levels
            data[name], columns[name] = codes.astype(str), np.eye(n_levels)[codes, 1:]
    for product in [[], ["a:b", "b:c"], [], ["a:f"]][seed % 4]:
        columns[product] = columns[product[0]] * columns[product[2]]
    y = random.normal(size=n) * random.choice([0.01, 1, 3])
    for block in columns.values():
        y += block @ random.normal(size=block.shape[1]) / block.std() * random.choice([0, 0.2, 1])
    keep, max_terms = ["d"][: random.integers(2)], [None, None, 4][random.integers(3)]
    criterion = str(random.choice(["aic", "bic", "uneven"]))
    costs = {}
    for size in range((max_terms or len(columns)) + 1):
        for terms in map(frozenset, combinations(columns, size)):
            if terms >= {*keep, *(margin for term in terms for margin in term.split(":"))}:
                q = np.linalg.qr(np.hstack([np.ones((n, 1)), *map(columns.get, terms)]))[0]
                k = q.shape[1]
                penalty = {"aic": 2 * k, "bic": np.log(n) * k, "uneven": k**1.3 + 3 * (size % 3)}
                costs[terms] = n * np.log(np.sum((y - q @ (y @ q)) ** 2)) + penalty[criterion]
    best = sorted(costs, key=costs.get)[:10]
    monkeypatch.setitem(CRITERIA, "uneven", Uneven)
    formula, options = f"y ~ {' + '.join(columns)}", {"keep": keep, "max_terms": max_terms}
    for setting in BOUNDS.values():
        with monkeypatch.context() as patch:
            patch.setattr(subsets, *setting)
            result = stepwise(formula, data.assign(y=y), "exhaustive", criterion, **options)
        assert [set(terms) for terms in result.ranking.terms] == best
        assert set(result.terms) == best[0]
        deltas = [costs[terms] - costs[best[0]] for terms in best]
        np.testing.assert_allclose(result.ranking.delta, deltas, atol=1e-6)


def test_the_bounds_agree_where_brute_force_cannot_go(monkeypatch):
    data, rankings = numeric(150, 20, effects=np.linspace(0, 0.4, 12)), []
    for setting in BOUNDS.values():
        monkeypatch.setattr(subsets, *setting)
        rankings.append(stepwise("y ~ .", data, "exhaustive", "bic").ranking)
    for other in rankings[1:]:
        pd.testing.assert_frame_equal(other, rankings[0])


def test_a_hundred_terms_take_little_work():
    data = numeric(1000, 100, effects=np.linspace(0.1, 0.4, 15))
    assert stepwise("y ~ .", data, "exhaustive", "bic", max_models=5000).proven


def test_an_aliased_margin_of_the_winner_is_kept():
    data = mixed(200).assign(y=lambda d: d.y + 3 * (d.total * d.c + d.a * d.d + d.b * (d.f == "p")))
    result = stepwise("y ~ total * c + a * d + b * f", data, "exhaustive")
    assert set(result.terms) == set(result.ranking.terms.iloc[0]) >= {"a", "b", "total", "total:c"}


def test_it_finds_what_forward_selection_misses():
    data = numeric(300, 4, effects=[])
    data["x1"] = data.x0 + 0.05 * data.x1
    data["y"] = 0.1 * data.y + 20 * (data.x1 - data.x0) - 20 * (data.x1 - data.x0).mean()
    data["decoy"] = data.y + np.random.default_rng(1).normal(size=300)
    result = stepwise("y ~ .", data, "exhaustive", "bic", max_terms=2)
    assert set(result.terms) == {"x0", "x1"}
    assert "Forward selection misses" in str(result)
    assert "lies outside the chosen model" in set(result.candidates(1).reason)


def test_the_ranking_has_distances_and_akaike_weights():
    ranking = stepwise("Salary ~ .", load("ISLR/Hitters"), "exhaustive", "bic").ranking
    assert set(ranking.terms.iloc[0]) == {"AtBat", "Hits", "Walks", "CRBI", "Division", "PutOuts"}
    assert len(ranking) == 10
    np.testing.assert_allclose(ranking.delta, ranking.bic - ranking.bic.min())
    np.testing.assert_allclose(
        ranking.weight, np.exp(-ranking.delta / 2) / np.exp(-ranking.delta / 2).sum()
    )


def test_max_vif_holds(mtcars):
    result = stepwise("mpg ~ .", mtcars, "exhaustive", max_vif=2)
    for terms in result.ranking.terms:
        assert np.linalg.inv(mtcars[terms].corr()).diagonal().max() <= 2


def test_the_work_limit_gives_an_unproven_model():
    with pytest.warns(StepwiseWarning, match="max_models=5.*unproven"):
        result = stepwise("y ~ .", numeric(100, 25), "exhaustive", max_models=5)
    assert not result.proven
    assert {"x0", "x1"} <= set(result.terms)
    assert "unproven" in str(result)


def test_ctrl_c_gives_an_unproven_model(monkeypatch):
    def interrupt(self, steps=1):
        raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "tick", interrupt)
    with pytest.warns(StepwiseWarning, match="Ctrl-C.*unproven"):
        assert not stepwise("y ~ .", numeric(100, 15), "exhaustive").proven


@pytest.mark.parametrize("shape", [(1000, 200), (30, 40)])
def test_a_hopeless_size_is_refused(shape):
    with pytest.raises(StepwiseError, match="hopeless"):
        stepwise("y ~ .", numeric(*shape), "exhaustive")


def test_wide_data_is_fine_with_few_terms():
    data = numeric(25, 30, effects=[3, -3])
    assert stepwise("y ~ .", data, "exhaustive", max_terms=2).terms in (["x0", "x1"], ["x1", "x0"])
