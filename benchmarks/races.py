"""Each job beside its peers, from frame and formula to `terms`, `path` and `coefficients`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import peers
from inputs import numbers, public, with_factors
from peers import best_time, fastcan, glmnet, in_r, leaps, r_step, sequential
from sklearn.linear_model import LinearRegression, LogisticRegression

from stepwise import lasso, stepwise


class Race(NamedTuple):
    job: str
    make: Callable[[], Any]
    ours: Callable[[Any], Any]
    rivals: list[tuple[str, Callable[[Any, Any], float], float]]  # name, peer, target ratio


def call(*args, formula="y ~ .", function=stepwise, then=None, **options):
    def ours(frame):
        result = function(formula, frame, *args, progress=False, **options)
        _ = then(result) if then else (result.terms, result.path, result.coefficients)
        return result

    return ours


def step(target, *args, **options):
    return "R `step`", r_step(*args, **options), target


def glm(family):
    return f"glm({{}}, {family}, d)"


PRINTED = [
    ("statsmodels fit and summary, by formula", peers.statsmodels_on_formula, 1),
    ("the same on ready-made columns", peers.statsmodels_on_columns, 1),
]
SFS = "`SequentialFeatureSelector`"
CLAIMS = "update(whole, . ~ . - exposure + offset(log(exposure)))"
CLAIMS_IN_R = in_r(f"step(glm(y ~ offset(log(exposure)), poisson, d), {CLAIMS}, trace = 0)")
BIC = ", k = log(nrow(d))"

# fmt: off
RACES = [
    Race("500 × 15, forward", lambda: numbers(500, 15), call("forward"),
         [step(20, "forward"), ("fastcan", fastcan, 1)]),
    Race("10,000 × 100, forward", lambda: numbers(10_000, 100), call("forward"),
         [("fastcan", fastcan, 3)]),
    Race("10,000 × 100, backward", lambda: numbers(10_000, 100), call(),
         [("`leaps`", leaps("backward"), 3)]),
    Race("1,000,000 × 50, forward", lambda: numbers(1_000_000, 50), call("forward"),
         [("fastcan", fastcan, 10)]),
    Race("1,000 × 5,000, forward, 30 terms", lambda: numbers(1000, 5000, real=20),
         call("forward", max_terms=30), [("fastcan", fastcan, 3)]),
    Race("2,000 × 1,000, backward", lambda: numbers(2000, 1000), call(),
         [("`leaps`", leaps("backward"), 3)]),
    Race("`.^2` on 5,000 × 60, forward BIC", lambda: numbers(5000, 60),
         call("forward", "bic", formula="y ~ .^2"),
         [step(50, "forward", scope="formula(terms(y ~ .^2, data = d))", more=BIC)]),
    Race("20,000 rows, 10 text and 10 numeric columns, forward",
         lambda: with_factors(20_000, 10, 10, 10), call("forward"), [step(50, "forward")]),
    Race("call and `print`, 10,000 × 100, forward", lambda: numbers(10_000, 100),
         call("forward", then=str), PRINTED),
    Race("call and `print`, 10,000 × 100, backward", lambda: numbers(10_000, 100),
         call(then=str), PRINTED),
    Race("call and `print`, 1,000,000 × 50, forward", lambda: numbers(1_000_000, 50),
         call("forward", then=str), PRINTED),
    Race("logistic, 20,000 × 50, forward", lambda: numbers(20_000, 50, "binomial"),
         call("forward", family="binomial"), [step(40, "forward", glm("binomial"))]),
    Race("logistic, 20,000 × 50, backward", lambda: numbers(20_000, 50, "binomial"),
         call(family="binomial"), [step(40, "backward", glm("binomial"))]),
    Race("Poisson, 50,000 rows, 8 factors, 10 numbers, offset, both",
         lambda: with_factors(50_000, 8, 6, 10, "poisson"),
         call("both", formula="y ~ . + offset(log(exposure))", family="poisson"),
         [("R `step`", CLAIMS_IN_R, 40)]),
    Race("probit, 5,000 × 20, forward", lambda: numbers(5000, 20, "binomial"),
         call("forward", family="binomial", link="probit"),
         [step(5, "forward", glm('binomial("probit")'))]),
    Race("probit, 5,000 × 20, backward", lambda: numbers(5000, 20, "binomial"),
         call(family="binomial", link="probit"), [step(5, "backward", glm('binomial("probit")'))]),
    Race("gamma, 5,000 × 20, forward", lambda: numbers(5000, 20, "gamma"),
         call("forward", family="gamma", link="log"), [step(5, "forward", glm('Gamma("log")'))]),
    Race("gamma, 5,000 × 20, backward", lambda: numbers(5000, 20, "gamma"),
         call(family="gamma", link="log"), [step(5, "backward", glm('Gamma("log")'))]),
    Race("negative binomial, 5,000 × 20, forward", lambda: numbers(5000, 20, "negbin"),
         call("forward", family="negbin"),
         [("R `stepAIC`", r_step("forward", "glm.nb({}, d)", step="stepAIC"), 5)]),
    Race("negative binomial, 5,000 × 20, backward", lambda: numbers(5000, 20, "negbin"),
         call(family="negbin"),
         [("R `stepAIC`", r_step("backward", "glm.nb({}, d)", step="stepAIC"), 5)]),
    Race("linear CV, 5,000 × 40, forward", lambda: numbers(5000, 40), call("forward", "cv"),
         [(SFS, sequential(LinearRegression(), "neg_mean_squared_error"), 300)]),
    Race("logistic CV, 5,000 × 30, forward", lambda: numbers(5000, 30, "binomial"),
         call("forward", "cv", family="binomial"),
         [(SFS, sequential(LogisticRegression(C=1e9), "neg_log_loss"), 10)]),
    Race("lasso, 5 folds, 10,000 × 100", lambda: numbers(10_000, 100), call(function=lasso),
         [("`cv.glmnet`", glmnet("gaussian"), 2)]),
    Race("logistic lasso, 20,000 × 50", lambda: numbers(20_000, 50, "binomial"),
         call(function=lasso, family="binomial"), [("`cv.glmnet`", glmnet("binomial"), 1)]),
    Race("`validate()`, 10,000 × 100, forward", lambda: numbers(10_000, 100),
         call("forward", then=lambda result: result.validate()), [step(1, "forward")]),
    Race("best subset by BIC, 1,000 × 40", lambda: numbers(1000, 40), call("exhaustive", "bic"),
         [("`leaps`", leaps("exhaustive"), 20)]),
    Race("diamonds, both", lambda: public("ggplot2/diamonds", "price"), call("both"),
         [step(2, "both")]),
    Race("Ames, complete columns, forward BIC",
         lambda: public("openintro/ames", "price").dropna(axis=1), call("forward", "bic"),
         [step(2, "forward", more=BIC)]),
    Race("Caravan, logistic, forward", lambda: public("ISLR/Caravan", "Purchase"),
         call("forward", family="binomial"), [step(2, "forward", glm("binomial"))]),
    Race("meats, forward", lambda: public("modeldata/meats", "fat", ["water", "protein"]),
         call("forward"), [("fastcan", fastcan, 2)]),
    Race("meats, backward", lambda: public("modeldata/meats", "fat", ["water", "protein"]),
         call(), [step(2, "backward"), ("`leaps`", leaps("backward"), 2)]),
    Race("meats, lasso", lambda: public("modeldata/meats", "fat", ["water", "protein"]),
         call(function=lasso), [("`cv.glmnet`", glmnet("gaussian"), 2)]),
    Race("Caravan, logistic lasso", lambda: public("ISLR/Caravan", "Purchase"),
         call(function=lasso, family="binomial"), [("`cv.glmnet`", glmnet("binomial"), 2)]),
]
# fmt: on


def rows(containing=""):
    yield "job", "stepwise", "peer", "peer's time", "ratio", "target"
    for race in RACES:
        if containing in race.job:
            frame = race.make()
            result, ours = race.ours(frame), best_time(lambda: race.ours(frame), False)  # noqa: B023
            for name, peer, target in race.rivals:
                theirs = peer(frame, result)
                verdict = f"{target}x" + ", **missed**" * (theirs / ours < target)
                yield race.job, ours, name, theirs, f"{theirs / ours:,.1f}x", verdict
