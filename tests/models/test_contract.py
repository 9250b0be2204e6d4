"""What every kind of model must satisfy. A new kind is one line in `CASES`."""

import gc

import numpy as np
import pytest
from samples import mixed, moves

from stepwise import stepwise
from stepwise.data.blocks import ColumnStore
from stepwise.models.base import Model
from stepwise.models.moves import Moves

TERMS = "a + b + c + d + f + g + total + a:f"
CASES = {
    "least squares": (f"y ~ {TERMS}", {}),
    "weighted": (f"y ~ {TERMS} + offset(shift)", {"weights": "w"}),
    "logistic": (f"event ~ {TERMS}", {"family": "binomial"}),
    "probit": (f"event ~ {TERMS}", {"family": "binomial", "link": "probit"}),
    "poisson": (f"count ~ {TERMS} + offset(shift)", {"family": "poisson", "weights": "w"}),
    "negbin": (f"count ~ {TERMS}", {"family": "negbin"}),
    "gamma": (f"time ~ {TERMS}", {"family": "gamma", "link": "log"}),
    "tweedie": (f"I(count * (1 + w / 9)) ~ {TERMS}", {"family": "tweedie"}),
    "firth": (f"event ~ {TERMS}", {"family": "binomial", "firth": True, "criterion": "pvalue"}),
    "cox": (f"Surv(time, event) ~ {TERMS} + strata(half)", {}),
    "ordinal": (f"grade ~ {TERMS}", {"family": "ordinal", "weights": "w"}),
    "multinomial": (f"grade ~ {TERMS}", {"family": "multinomial"}),
    "mixed": (f"y ~ {TERMS} + (1 | school)", {}),
    "absorbed": (f"y ~ {TERMS} | school + half", {}),
    "absorbed poisson": (f"count ~ {TERMS} | school", {"family": "poisson"}),
}
pytestmark = [
    pytest.mark.parametrize("case", CASES),
    pytest.mark.filterwarnings("ignore::stepwise.StepwiseWarning"),
]


@pytest.fixture(scope="module")
def data():
    frame, random = mixed(300, 5), np.random.default_rng(0)
    frame["school"], frame["half"] = random.integers(12, size=300), random.integers(2, size=300)
    eta = (
        0.5 * frame.a
        - 0.4 * frame.c
        + 0.6 * (frame.f == "q")
        + random.normal(0, 0.5, 12)[frame.school]
    )
    return frame.assign(
        y=eta + random.normal(size=300),
        shift=random.normal(0, 0.2, 300),
        event=(eta + random.logistic(size=300) > 0).astype(int),
        count=random.poisson(np.exp(eta) * random.gamma(3, 1 / 3, 300)),
        time=np.round(np.exp(-eta) * random.exponential(size=300), 1) + 0.1,
        grade=np.digitize(eta + random.logistic(size=300), [-1, 0.5]),
    )


def search(case, data, direction="both", **more):
    formula, options = CASES[case]
    return stepwise(formula, data, direction, **options, **more)


def test_fast_scores_equal_plain_refits(case, data):
    model = search(case, data, max_terms=0).search_path.search.model
    fit, asked = model.fit((0, 1, 5)), Moves(np.array([0, 1, 5]), np.array([2, 3, 4, 6]))
    fast = model.candidates(fit, asked)
    plain = [model.fit(fit.terms_after(term)).stats for term in asked.terms().tolist()]
    expected = np.array([stats.minus2ll for stats in plain])
    assert fast.stats.rank.tolist() == [stats.rank for stats in plain]
    assert Model.ranks(model, fit, asked).tolist() == model.ranks(fit, asked).tolist()
    assert (fast.stats.minus2ll <= expected + 1e-5).all()  # a bound may only flatter
    while not fast.exact.all():
        fast.refine(np.flatnonzero(~fast.exact))
    np.testing.assert_allclose(fast.stats.minus2ll, expected, atol=1e-5)
    after = [fast.after(move).stats.minus2ll for move in range(len(plain))]
    np.testing.assert_allclose(after, expected, atol=1e-5)


@pytest.mark.parametrize("direction", ["both", "backward"])
def test_row_order_and_column_scale_do_not_matter(case, direction, data):
    other = data.sample(frac=1, random_state=1)
    other = other.assign(c=other.c * 1e6 + 1e9, d=other.d * 1e-7)
    first, second = search(case, data, direction), search(case, other, direction)
    assert moves(first) == moves(second) != []
    by_level = first.fit.predictor.predicts_levels
    ours, theirs = (
        (r.predict_proba if by_level else r.predict)(d).sort_index()
        for r, d in ((first, data), (second, other))
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)


def test_the_model_on_other_rows_is_the_model_of_those_rows(case, data):
    model = search(case, data, max_terms=0).search_path.search.model
    part = model.on(model.rows.take(np.arange(model.rows.n) < 200)).fit((0, 2, 4))
    alone = search(case, data[:200], max_terms=0).search_path.search.model.fit((0, 2, 4))
    assert part.stats.rank == alone.stats.rank
    assert part.stats.minus2ll == pytest.approx(alone.stats.minus2ll, abs=1e-5)


def test_its_columns_are_freed_with_the_result(case, data):
    if case == "firth":
        pytest.skip("its profiles refer back to their fit")

    def n_stores():
        return sum(isinstance(each, ColumnStore) for each in gc.get_objects())

    gc.disable()
    try:
        before = n_stores()
        search(case, data).coefficients  # noqa: B018
        assert n_stores() <= before
    finally:
        gc.enable()
