"""Newton's method, damped by a line search. Every iterative fit uses this one loop."""

import math
from collections.abc import Callable, Generator, Iterator
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np

from stepwise.arrays import Floats

_LEAP = 6.0  # in full steps


class Derivatives(NamedTuple):
    loss: float  # -2 log-likelihood, up to a constant; NaN or inf at an impossible point
    score: Floats  # the slope of the log-likelihood
    information: Floats | None  # minus its curvature; may be None when it was not asked for


class Optimum(NamedTuple):
    point: Floats
    loss: float
    converged: bool
    last_step: Floats  # it stays long where the optimum is at infinity
    n_steps: int = 0


# Yields each point that it needs measured, and whether the information is wanted there.
Iteration: TypeAlias = Generator[tuple[Floats, bool], Derivatives, Optimum]


class Newton:
    """Subclass it for another `direction`: a proximal step, or a solve that knows the structure."""

    tolerance = 1e-10  # on the loss still to be gained, in `unit`s
    max_steps = 100
    is_unbounded = True  # whether every point near a possible one is possible too
    may_leap = True

    def __init__(self, n_rows: int) -> None:
        self.n_rows = n_rows

    def unit(self, loss: float) -> float:
        """The dispersion, in which the loss is judged."""
        return 1.0

    def direction(self, point: Floats, score: Floats, information: Floats) -> tuple[Floats, float]:
        """The step, and the fall in loss that it promises."""
        step = solve(information, score)
        return step, float(step @ score)

    def wants_information(self, gain: float, unit: float) -> bool:
        """Near an optimum the curvature barely changes, and it is most of the cost of a pass."""
        return gain > 0.1 * unit

    def minimise(
        self, start: Floats, measure: Callable[[Floats, bool], Derivatives], ceiling: float = np.inf
    ) -> Optimum:
        """A start whose loss is above the ceiling is given up at once."""
        with np.errstate(all="ignore"):
            iteration = self.iterate(start, measure(start, True), ceiling)
            try:
                asked = next(iteration)
                while True:
                    asked = iteration.send(measure(*asked))
            except StopIteration as finished:
                return finished.value

    def iterate(self, point: Floats, here: Derivatives, ceiling: float = np.inf) -> Iteration:
        """A generator, so that many fits can share each pass over the rows."""
        if not (np.isfinite(here.loss) and here.loss <= ceiling):
            return Optimum(point, np.inf, False, point)
        information: Floats = np.zeros((0, 0))
        step = point
        last_gain, length = np.inf, 1.0
        next_leap = 0 if self.may_leap and self.is_unbounded else np.inf
        for n_steps in range(1, self.max_steps + 1):
            is_stale = here.information is None
            information = information if here.information is None else here.information
            step, gain = self.direction(point, here.score, information)
            unit = self.unit(here.loss)
            if not -1e-7 * unit < gain < np.inf:  # uphill, where rounding has swamped the curvature
                break
            # A leap magnifies the errors of the finite estimates, so a plain step follows it.
            if gain < self.tolerance * unit and (length <= 1 or gain <= 0):
                # So short a step needs no check, except where it could cross the edge of the range.
                final = point + step if self.is_unbounded else point
                return Optimum(final, here.loss, True, step, n_steps)
            # Under separation each step leaves 1/e of the gain: a leap saves many.
            share, was_plain = gain / last_gain, length == 1
            is_crawling = share > 0.1 if gain < unit else 0.33 < share < 0.4
            leaps = is_crawling and was_plain and not is_stale and n_steps >= next_leap
            leaps &= gain > 1e-8 * unit
            # Where all the loss is to be gained, one leap can take it down to the tolerance.
            least = 2 * self.tolerance * unit
            longer = [math.log(gain / least)] if leaps and 0 < here.loss < 2 * gain else []
            renews = is_stale or is_crawling or length > 1 or self.wants_information(gain, unit)
            rounding = 1e-13 * (abs(here.loss) + self.n_rows * unit)
            for length in chain(longer, _lengths(point, step, leaps)):
                trial = self.moved(point, step, length)
                # Information is most of the cost, so a doubtful trial goes without it.
                there = yield trial, renews and was_plain and length == 1
                if length in longer and there.loss < least / 10:  # no step could show separation
                    continue
                # A step that overshoots to the same height would swing for ever.
                if there.loss <= here.loss - 0.1 * gain * min(length, _LEAP) + rounding:
                    break
                if length == 1 and gain < 1e-7 * unit:  # too little is left for the loss to show
                    return Optimum(point, here.loss, True, step, n_steps)
            else:
                return Optimum(point, here.loss, bool(gain < 1e-5 * unit), step, n_steps)
            if renews and there.information is None:
                there = yield trial, True
            if leaps and length <= 1:
                next_leap = n_steps + 3
            point, here, last_gain = trial, there, gain
        return Optimum(point, here.loss, False, step)

    def moved(self, point: Floats, step: Floats, length: float) -> Floats:
        return point + step * length


def _lengths(point: Floats, step: Floats, leaps: bool) -> Iterator[float]:
    """A leap, a full step, then shorter ones."""
    yield from (_LEAP, 1.0)[not leaps :]
    # A flat direction can give a step many powers of ten too long, and each cut costs a pass.
    size, span = np.abs(point).max(initial=1), np.abs(step).max(initial=0)
    first = size / span if span > 1e3 * size else 0.3
    yield from (first * 0.3**cut for cut in range(24))


def solve(information: Floats, right: Floats, ridge: float = 1e-15) -> Floats:
    """For well-scaled parameters. A trace of ridge keeps it finite under separation."""
    steadied = information.copy()
    steadied.flat[:: len(information) + 1] += ridge * information.trace() + 1e-300
    try:
        return np.linalg.solve(steadied, right)
    except np.linalg.LinAlgError:  # the rounding of many equal rows can cancel the ridge exactly
        if ridge > 1e-12:
            raise
        return solve(information, right, 30 * ridge)


def solve_scaled(information: Floats, right: Floats, units: Floats) -> Floats:
    """For parameters that `units` puts on one scale."""
    return solve(information / units / units[:, None], right / units) / units
