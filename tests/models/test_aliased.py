"""Designs in which many columns are exactly combinations of others."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from samples import moves

from stepwise import lm, stepwise
from stepwise.data import reduction
from stepwise.data.blocks import Block

pytestmark = pytest.mark.filterwarnings("ignore::stepwise.StepwiseWarning")


def nested(seed, miss=0.0):
    random = np.random.default_rng(seed)
    town, (a, b, noise) = random.integers(60, size=4000), random.normal(size=(3, 4000))
    frame = pd.DataFrame({"town": town, "county": town // 6}, dtype="category")
    frame = frame.assign(a=a, b=b, total=a + b + miss * noise, w=random.uniform(1, 2, 4000))
    return frame.assign(y=a + noise + town % 3 + random.normal(size=4000))


@pytest.mark.parametrize(("miss", "is_exact"), [(0, True), (1e-7, False), (1e-4, False)])
def test_only_exact_aliases_go_without_a_householder_qr(miss, is_exact):
    frame = nested(0, miss)
    result = lm("y ~ town + county + a + b + total", frame, weights="w")
    gram = result.rows.total(reduction.cross_product)
    assert (reduction.aliased_cholesky(gram, result.rows, Block.whitened) is not None) == is_exact
    formula = "y ~ town + a + b" + " + I(1e4 * (total - a - b))" * bool(miss)
    expected = smf.wls(formula, frame, weights=frame.w).fit()
    assert result.path.r2.iloc[-1] == pytest.approx(expected.rsquared, abs=1e-8)
    assert result.coefficients.estimate.count() == len(expected.params)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "ordinal"])
@pytest.mark.parametrize("seed", range(4))
def test_aliased_terms_leave_as_they_do_when_every_move_is_scored(family, seed, capsys):
    random = np.random.default_rng(seed)
    x = random.normal(size=(120, 6))
    mixes = random.integers(-1, 2, (6, 8)) * (random.random((6, 8)) < 0.4) + np.eye(6, 8, 1)
    frame = pd.DataFrame(random.permutation(np.hstack([x, x @ mixes]), axis=1)).add_prefix("x")
    y = x[:, 0] + x[:, 1] + random.normal(size=120)
    frame["y"] = {"gaussian": y, "binomial": y > 0, "ordinal": np.digitize(y, [-1, 1])}[family]
    options = {"family": family, "direction": "both", "start": "full"}
    brief, whole = (stepwise("y ~ .", frame, trace=trace, **options) for trace in (False, True))
    assert moves(brief) == moves(whole)
    np.testing.assert_allclose(brief.path.aic, whole.path.aic, rtol=1e-9)
    assert (brief.path.df[1:] == 0).sum() >= 6
