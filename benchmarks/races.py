"""Each job beside its peers, from frame and formula to `terms`, `path` and `coefficients`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import peers
from inputs import (
    MODE,
    Job,
    Table,
    folds,
    judged,
    numbers,
    public,
    survival_times,
    timed,
    with_factors,
    with_groups,
)

from stepwise import Validation, lasso, stepwise

HEADER = ("job", "stepwise", "peer", "peer's time", "ratio", "target", "same model")


class Rival(NamedTuple):
    name: str
    peer: Callable
    target: float = 2  # the least ratio of its time to ours
    answers: tuple[str, str] = ("yes", "**no**")


def call(*args, formula="y ~ .", function=stepwise, then=None, same_folds=False, **options):
    def ours(frame):
        cv = {"cv": folds(len(frame))} if same_folds else {}
        result = function(formula, frame, *args, progress=False, **cv, **options)
        if then:
            return then(result, frame)
        _ = result.terms, result.path, result.coefficients
        return result

    return ours


def chosen(result):
    """The terms, or for a validation each term with the number of folds that chose it."""
    if not isinstance(result, Validation):
        return result.terms
    counts = result.table.frequency * len(result.resamples)
    return [f"{term} {count:.0f}" for term, count in counts.items() if count]


def agreement(result, terms, answers):
    if terms is None:
        return "–"
    ours, theirs = ({frozenset(t.split(":")) for t in each} for each in (chosen(result), terms))
    if ours == theirs:
        return answers[0]
    return f"{answers[1]}: {len(ours & theirs)} shared, of our {len(ours)} and its {len(theirs)}"


def race(name, make, ours, *rivals, **flags):
    def rows():
        frame = make()
        seconds, result = timed(partial(ours, frame))
        if MODE.ours_only:
            yield [seconds]
            return
        for rival in rivals:
            theirs, terms = rival.peer(frame, result)
            ratio, target = theirs / seconds, rival.target
            goal = f"{target}x" if target >= 0.5 else f"within {1 / target:.0f} times"
            shown = f"{ratio:,.{1 if ratio >= 1 else 2}f}x"
            same = agreement(result, terms, rival.answers)
            yield seconds, rival.name, theirs, shown, judged(goal, ratio >= target), same

    return Job(name, rows, **flags)


def step(target, *args, **options):
    return Rival("R `step`", peers.r_step(*args, **options), target)


def step_aic(target, *args, **options):
    return Rival("R `stepAIC`", peers.r_step(*args, step="stepAIC", **options), target)


def fastcan(target):
    return Rival("fastcan", peers.fastcan, target)


def leaps(target, method):
    return Rival("`leaps`", peers.leaps(method), target)


def glmnet(family, target=2):
    return Rival("`cv.glmnet`", peers.glmnet(family), target)


def sequential(family, target):
    return Rival("`SequentialFeatureSelector`", peers.sequential(family), target)


def our(name, search):
    """Within three times another search of our own."""
    return Rival(name, lambda frame, result: (timed(partial(search, frame))[0], None), 1 / 3)


def glm(family):
    return f"glm({{}}, {family}, d)"


def printed(result, frame):
    return str(result)


def validated(result, frame):
    return result.validate(folds(len(frame), 10), progress=False)


def lectures():
    factors = ["s", "d", "studage", "lectage", "dept"]
    return public("lme4/InstEval").astype(dict.fromkeys(factors, "category"))


meats = partial(public, "modeldata/meats", "fat", ["water", "protein"])
caravan = partial(public, "ISLR/Caravan", "Purchase")
tuned = partial(call, function=lasso, same_folds=True)

WAYS = ("forward", "backward")
BIC = "log(nrow(d))"
OFFSET = "offset(log(exposure))"
CROSSED = "(1 | s) + (1 | d)"
SURVIVAL = "Surv(time, event)"
AS_FACTOR = "library(nnet); d$y <- factor(d$y)"
ONE_FIT = Rival("one statsmodels fit and summary", peers.statsmodels, 1)
LASSO_CV = Rival("`LassoCV`", peers.lasso_cv)
ABESS = Rival("abess", peers.abess, answers=("yes: it found the optimum", "not the optimum"))

# fmt: off
SEARCHES = Table(HEADER, [
    race("500 × 15, forward", partial(numbers, 500, 15), call("forward"),
         step(20, "forward"), fastcan(1)),
    race("10,000 × 100, forward", partial(numbers, 10_000, 100), call("forward"), fastcan(8)),
    race("10,000 × 100, backward", partial(numbers, 10_000, 100), call(), leaps(10, "backward")),
    race("1,000,000 × 50, forward", partial(numbers, 1_000_000, 50), call("forward"), fastcan(10)),
    race("1,000 × 5,000, forward, 30 terms", partial(numbers, 1000, 5000, real=20),
         call("forward", max_terms=30), fastcan(8)),
    race("2,000 × 1,000, backward", partial(numbers, 2000, 1000), call(), leaps(3, "backward")),
    race("`.^2` on 5,000 × 60, forward BIC", partial(numbers, 5000, 60),
         call("forward", "bic", formula="y ~ .^2"), step(50, "forward", whole="y ~ .^2", k=BIC)),
    race("20,000 rows, 10 text and 10 numeric columns, forward",
         partial(with_factors, 20_000, 10, 10, 10), call("forward"), step(50, "forward")),
    race("call and `print`, 10,000 × 100, forward", partial(numbers, 10_000, 100),
         call("forward", then=printed), ONE_FIT),
    race("call and `print`, 10,000 × 100, backward", partial(numbers, 10_000, 100),
         call(then=printed), ONE_FIT),
    race("call and `print`, 1,000,000 × 50, forward", partial(numbers, 1_000_000, 50),
         call("forward", then=printed), ONE_FIT),
    race("logistic, 20,000 × 50, forward", partial(numbers, 20_000, 50, "binomial"),
         call("forward", family="binomial"), step(40, "forward", glm("binomial"))),
    race("logistic, 20,000 × 50, backward", partial(numbers, 20_000, 50, "binomial"),
         call(family="binomial"), step(40, "backward", glm("binomial")), by_name=True),
    race("Poisson, 50,000 rows, 8 factors, 10 numbers, offset, both",
         partial(with_factors, 50_000, 8, 6, 10, "poisson"),
         call("both", formula=f"y ~ . + {OFFSET}", family="poisson"),
         step(40, "both", glm("poisson"), f"y ~ . - exposure + {OFFSET}", f"y ~ {OFFSET}")),
    *(race(f"probit, 5,000 × 20, {way}", partial(numbers, 5000, 20, "binomial"),
           call(way, family="binomial", link="probit"), step(5, way, glm('binomial("probit")')))
      for way in WAYS),
    *(race(f"gamma, 5,000 × 20, {way}", partial(numbers, 5000, 20, "gamma"),
           call(way, family="gamma", link="log"), step(5, way, glm('Gamma("log")')))
      for way in WAYS),
    *(race(f"negative binomial, 5,000 × 20, {way}", partial(numbers, 5000, 20, "negbin"),
           call(way, family="negbin"), step_aic(5, way, "glm.nb({}, d)"))
      for way in WAYS),
    race("linear CV, 5,000 × 40, forward", partial(numbers, 5000, 40),
         call("forward", "cv", same_folds=True), sequential("gaussian", 300)),
    race("logistic CV, 5,000 × 30, forward", partial(numbers, 5000, 30, "binomial"),
         call("forward", "cv", family="binomial", same_folds=True), sequential("binomial", 10)),
    race("`validate` in 10 folds, 10,000 × 100, forward", partial(numbers, 10_000, 100),
         call("forward", then=validated),
         Rival("the same 21 searches by `leaps`", peers.repeated_leaps)),
    race("best subset by BIC, 1,000 × 40", partial(numbers, 1000, 40), call("exhaustive", "bic"),
         leaps(20, "exhaustive"), ABESS),
    race("diamonds, both", partial(public, "ggplot2/diamonds", "price"), call("both"),
         step(2, "both")),
    race("Ames, complete columns, forward BIC",
         lambda: public("openintro/ames", "price").dropna(axis=1), call("forward", "bic"),
         step(2, "forward", k=BIC)),
    race("Caravan, logistic, forward BIC", caravan, call("forward", "bic", family="binomial"),
         step(2, "forward", glm("binomial"), k=BIC)),
    race("meats, forward", meats, call("forward"), fastcan(1)),
    race("meats, backward", meats, call(), step(2, "backward"), leaps(2, "backward")),
])

LASSO = Table(HEADER, [
    race("lasso, 10,000 × 100", partial(numbers, 10_000, 100), tuned(),
         glmnet("gaussian"), LASSO_CV),
    race("logistic lasso, 20,000 × 50", partial(numbers, 20_000, 50, "binomial"),
         tuned(family="binomial"), glmnet("binomial")),
    race("logistic lasso, 100 × 1,000", partial(numbers, 100, 1000, "binomial", real=3),
         tuned(family="binomial"), glmnet("binomial", 0.5)),
    race("meats, lasso", meats, tuned(), glmnet("gaussian"), LASSO_CV),
    race("Caravan, logistic lasso", caravan, tuned(family="binomial"), glmnet("binomial")),
])

MODELS = Table(HEADER, [job._replace(new=True) for job in [
    *(race(f"Cox, 5,000 × 30, tied times, {way}", partial(survival_times, 5000, 30),
           call(way, formula=f"{SURVIVAL} ~ ."),
           step_aic(50, way, "coxph({}, d)", f"{SURVIVAL} ~ .", f"{SURVIVAL} ~ 1",
                    setup="library(survival)"))
      for way in WAYS),
    *(race(f"{family}, 3,000 × 20, four levels, {way}", partial(numbers, 3000, 20, family),
           call(way, family=family), step_aic(30, way, fit, setup=AS_FACTOR))
      for family, fit in [("ordinal", "polr({}, d)"),
                          ("multinomial", "multinom({}, d, trace = FALSE)")]
      for way in WAYS),
    race("300,000 × 20, absorbing 10,000 and 100 levels, backward",
         partial(with_groups, 300_000, 20, {"firm": 10_000, "year": 100}),
         call(formula="y ~ . | firm + year"),
         Rival("one `feols` fit", peers.fixest("feols", "firm + year"))),
    race("Poisson, 50,000 × 10 and a candidate of 3,000 levels, forward",
         partial(with_groups, 50_000, 10, {"firm": 3000}, "poisson"),
         call("forward", family="poisson"),
         Rival("one `fepois` fit", peers.fixest("fepois", "firm"), 1 / 5)),
    race("10,000 × 20, random intercept for 300 groups, backward by p-value",
         partial(with_groups, 10_000, 20, {"g": 300}),
         call("backward", "pvalue", formula="y ~ . + (1 | g)"),
         Rival("`lmerTest::step`", peers.lmertest, 20)),
    race("InstEval, crossed effects, backward", lectures, call(formula=f"y ~ . + {CROSSED}"),
         Rival("the same search by lme4", peers.lme4(CROSSED), 1)),
]])

OURSELVES = Table(HEADER, [
    race("Caravan, logistic, backward", caravan, call(family="binomial"),
         our("our forward search", call("forward", family="binomial"))),
    *(race(f"{test}, {family}, 20,000 × 50, {way} by p-value",
           partial(with_groups, 20_000, 50, {"g": n_groups}, family),
           call(way, "pvalue", formula="y ~ . - g", family=family, **options),
           our("our plain search", call(way, "pvalue", formula="y ~ . - g", family=family)),
           new=True)
      for test, n_groups, options in [("500 clusters", 500, {"groups": "g"}),
                                      ("1,300 clusters", 1300, {"groups": "g"}),
                                      ("Wald", 500, {"test": "wald"})]
      for family in ("gaussian", "binomial")
      for way in WAYS),
])
# fmt: on
