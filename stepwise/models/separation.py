"""Separation: the likelihood keeps rising as some estimates run to infinity.

Newton's method then stops for lack of gain, while its steps stay long.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from stepwise.arrays import Floats, Ints
from stepwise.data.blocks import Block
from stepwise.models.estimates import Estimates
from stepwise.models.iterative import IterativeFit

RUNAWAY = 0.01  # a last Newton step this long, in the predictor, has not found an optimum
_FLAT = 1e4  # a standard error of this many times that of least squares, at a variance of one
_UNSETTLED = 1e-5  # in those same errors, the step that convergence can leave to a finite estimate


class Separation(NamedTuple):
    n_rows: int = 0  # whose predictors run away
    infinite: tuple[int, ...] = ()  # the parameters that do, as the user sees them
    terms: tuple[int, ...] = ()  # those most to blame


def find_separation(
    fit: IterativeFit,
    step: Floats,
    columns: Ints,
    estimate: Callable[[], Estimates],
    width: int = 1,
    inflation: Floats | float = 1.0,
) -> Separation:
    """`step` is Newton's last, laid out as the estimates are, with `width` equations. They cost a
    pass over the rows, so they are asked for only if there is separation. `inflation` holds the
    columns' variance inflation factors."""
    model, n_cutpoints = fit.model, len(step) - width * len(columns)
    spreads = model.spreads(columns)
    sizes = np.where((columns > 0) & (spreads > 0), spreads, 1).repeat(width)
    norms = np.append(np.ones(n_cutpoints), sizes) * model.rows.n**0.5
    if not fit.converged or np.abs(step) @ norms < RUNAWAY:
        return Separation()
    beta = step[n_cutpoints:].reshape(-1, width).T
    if not (n_rows := model.rows.sum(partial(_runaway_rows, columns, beta))):
        return Separation()

    # A dummy that runs away takes the centred intercept along, but not the user's own.
    estimates = estimate()
    at, combinations = estimates.uncentring
    moved, step = combinations @ step, np.abs(step)
    step[at] = np.abs(moved)
    # Collinear columns, such as raw powers of a year, have large errors with no separation.
    scales = 1 / norms
    scales[n_cutpoints:] *= np.sqrt(np.broadcast_to(inflation, len(columns))).repeat(width)
    scales[at] = np.hypot.reduce(combinations * scales, axis=1)
    norms[at] = 1 / np.hypot.reduce(combinations / norms, axis=1)
    # What has run far ahead no longer moves, and shows only by its standard error.
    is_moving = (step * norms > 10 * RUNAWAY) & (step > _UNSETTLED * scales)
    is_infinite = is_moving | (estimates.reported()[1] > _FLAT * scales)

    owners, pushes = estimates.owners, step * norms * (estimates.owners >= 0)
    # A perfect fit can scale all its coefficients up, those of bystanders too.
    blamed = is_infinite & (owners >= 0) & (pushes >= 0.1 * fit.perfect * pushes.max())
    terms = tuple(dict.fromkeys(owners[blamed].tolist()))
    return Separation(n_rows, tuple(np.flatnonzero(is_infinite).tolist()), terms)


def _runaway_rows(columns: Ints, beta: Floats, block: Block) -> int:
    return int((np.abs(block.linear(columns, beta)) > RUNAWAY).any(axis=0).sum())
