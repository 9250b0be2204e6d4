"""Everything else that a user calls, and how the cost grows with the rows."""

import compileall
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

from inputs import numbers, public, with_factors
from peers import best_time

from stepwise import StepwiseRegressor, compare, lasso, stepwise

DATA = {
    "mtcars": lambda: (public("datasets/mtcars", "mpg"), {}),
    "Ames": lambda: (public("openintro/ames", "price"), {"missing": "indicator"}),
    "diamonds": lambda: (public("ggplot2/diamonds", "price"), {}),
    "Caravan, logistic": lambda: (public("ISLR/Caravan", "Purchase"), {"family": "binomial"}),
}
CALLS = {
    "forward BIC": lambda d, o: stepwise("y ~ .", d, "forward", "bic", **o),
    "backward AIC": lambda d, o: stepwise("y ~ .", d, **o),
    "both, p-values": lambda d, o: stepwise("y ~ .", d, "both", "pvalue", **o),
    "forward, `max_vif=5`": lambda d, o: stepwise("y ~ .", d, "forward", "bic", max_vif=5, **o),
    "forward CV, 10 terms": lambda d, o: stepwise("y ~ .", d, "forward", "cv", max_terms=10, **o),
    "`lasso`": lambda d, o: lasso("y ~ .", d, **o),
    "`compare`, BIC and lasso, test set": lambda d, o: compare(
        "y ~ .", d, d, ["bic", "lasso"], **o
    ),
    "estimator's `fit`": lambda d, o: StepwiseRegressor(
        "forward", "bic", **_without(o, "progress")
    ).fit(d.drop(columns="y"), d["y"]),
}
USES = {
    "`print`": lambda result, d: str(result),
    "`summary()`": lambda result, d: str(result.summary()),
    "`predict`": lambda result, d: result.predict(d),
    "`candidates(2)`": lambda result, d: result.candidates(2),
    "`why`": lambda result, d: result.why(result.terms[0]),
    "`effect_table()`": lambda result, d: result.effect_table(),
    "`validate(10)`": lambda result, d: result.validate(10),
    "`to_html()`": lambda result, d: result.to_html(),
}


def _without(options, name):
    return {key: value for key, value in options.items() if key != name}


def _once(work, *args):
    began = time.perf_counter()
    work(*args)
    return time.perf_counter() - began


def calls():
    """The better of two runs. Each use is of a new result, so nothing is cached."""
    yield "call", *DATA
    inputs = [
        (frame, options | {"progress": False}) for frame, options in (m() for m in DATA.values())
    ]
    for name, work in CALLS.items():
        yield name, *(min(_once(work, *each) for _ in range(2)) for each in inputs)
    select = CALLS["forward BIC"]
    for name, use in USES.items():
        times = (min(_once(use, select(d, o), d) for _ in range(2)) for d, o in inputs)
        yield f"then {name}", *times


def growth():
    yield "job", "rows", "time", "extra memory", "of the frame"
    jobs = {
        "50 numbers, forward": (lambda n: numbers(n, 50), "gaussian", 100_000),
        "10 text columns and 10 numbers, forward": (
            lambda n: with_factors(n, 10, 10, 10),
            "gaussian",
            100_000,
        ),
        "50 numbers, logistic, forward": (lambda n: numbers(n, 50, "binomial"), "binomial", 20_000),
    }
    for job, (make, family, n_rows) in jobs.items():
        for n in (n_rows, 10 * n_rows):
            frame = make(n)

            def work(frame=frame, family=family):
                return stepwise(
                    "y ~ .", frame, "forward", "bic", family=family, progress=False
                ).coefficients

            seconds = best_time(work)
            tracemalloc.start()
            work()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            share = peak / frame.memory_usage(deep=True).sum()
            yield job, f"{n:,}", seconds, f"{peak / 1e6:,.0f} MB", f"{share:.0%}"


def imports():
    def seconds(module):
        command = [sys.executable, "-c", f"import {module}"]
        return best_time(lambda: subprocess.run(command, check=True))

    compileall.compile_dir(Path(__file__).parents[1] / "stepwise", quiet=1)  # as pip does
    ours, theirs = seconds("stepwise"), seconds("pandas")
    yield "`import stepwise`", "`import pandas`", "ratio", "target"
    yield ours, theirs, f"{ours / theirs:.2f}x", "at most 1.5x"


def subsets():
    """Best subsets by BIC on 1,000 rows with 15 real effects, until one takes a minute."""
    yield "terms", "time", "outcome"
    for p in range(60, 151, 10):
        frame, began = numbers(1000, p, real=15), time.perf_counter()
        result = stepwise("y ~ .", frame, "exhaustive", "bic", progress=False)
        seconds = time.perf_counter() - began
        yield str(p), seconds, result.stop_reason
        if seconds > 60 or not result.proven:
            return
