"""Functions that learn from the training rows: centres, polynomials and knots.

Each takes the training values and returns the function that transforms any values.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stepwise.arrays import Floats

NAMES = ("scale", "poly", "bs", "ns", "cut")
Transform: TypeAlias = Callable[[Floats], Any]


@dataclass(frozen=True)
class Learner:
    """Marks one of this module's functions for the evaluator."""

    learn: Callable[..., Transform]


def scale(
    x: Floats, center: Any = True, scale: Any = True, *, rescale: bool = True, ddof: int = 1
) -> Transform:
    """R's `scale`, which divides by n - 1. `rescale` and `ddof` are patsy's arguments."""
    middle = x.mean(axis=0) if center is True else center
    if scale is True and rescale:
        scale = np.sqrt(((x - middle) ** 2).sum(axis=0) / (len(x) - ddof))
    spread = np.where(np.asarray(scale) == 0, 1.0, scale)
    return lambda new: (new - middle) / spread


def poly(x: Floats, degree: int = 1, raw: bool = False) -> Transform:
    """R's orthonormal polynomials, by their three-term recurrence."""
    if np.ndim(degree) or degree < 1 or degree != int(degree):
        raise ValueError("poly() takes one variable and a whole degree of at least 1")
    if raw:
        return lambda new: new[:, None] ** np.arange(1, int(degree) + 1)
    if degree >= len(np.unique(x)):
        raise ValueError("the degree must be less than the number of distinct values")
    middle, constant = x.mean(), len(x) ** -0.5
    shifts: list[float] = []
    norms: list[float] = [0.0]

    def expand(new: Floats) -> Floats:
        centred = new - middle
        basis = [np.zeros(len(new)), np.full(len(new), constant)]
        for power in range(int(degree)):
            learning = power == len(shifts)
            if learning:
                shifts.append(centred @ basis[-1] ** 2)
            higher = (centred - shifts[power]) * basis[-1] - norms[power] * basis[-2]
            if learning:
                norms.append(float(np.linalg.norm(higher)))
            basis.append(higher / norms[power + 1])
        return np.column_stack(basis[2:])

    expand(x)
    return expand


def bs(
    x: Floats,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    *,
    intercept: bool = False,
    boundary_knots: Any = None,
) -> Transform:
    """B-splines, with patsy's arguments or R's. As in R, the end pieces extend past the data."""
    first = 0 if intercept or include_intercept else 1
    bounds = (lower_bound, upper_bound) if boundary_knots is None else boundary_knots
    spline = _basis(x, knots, 0 if df is None else df - degree - 1 + first, degree, bounds)
    return lambda new: spline(new)[:, first:]


def ns(
    x: Floats,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    boundary_knots: Any = (None, None),
) -> Transform:
    """Natural cubic splines: B-splines without curvature at the ends, and straight beyond."""
    first = 0 if intercept else 1
    spline = _basis(x, knots, 0 if df is None else df - 2 + first, 3, boundary_knots)
    ends = spline.t[[0, -1]]
    straight = np.linalg.qr(spline(ends, nu=2)[:, first:].T, mode="complete")[0][:, 2:]

    def expand(new: Floats) -> Floats:
        inside = np.clip(new, *ends)
        extended = spline(inside) + (new - inside)[:, None] * spline(inside, nu=1)
        return extended[:, first:] @ straight

    return expand


def _basis(x: Floats, knots: Any, n_inner: int, degree: int, bounds: Any) -> Any:
    from scipy.interpolate import BSpline

    low = x.min() if bounds[0] is None else bounds[0]
    high = x.max() if bounds[1] is None else bounds[1]
    if n_inner < 0 or low >= high:
        raise ValueError("df is too small for the degree" if n_inner < 0 else "it is constant")
    if knots is None:
        knots = np.quantile(x[(x >= low) & (x <= high)], np.linspace(0, 1, n_inner + 2)[1:-1])
    inner = np.sort(np.atleast_1d(knots))
    if ((inner < low) | (inner > high)).any():
        raise ValueError(f"the knots must lie between {low:g} and {high:g}")
    # Tied data can put a quantile on the boundary, where it would add an empty piece.
    every = np.r_[
        [low] * (degree + 1), inner[(inner > low) & (inner < high)], [high] * (degree + 1)
    ]
    return BSpline(every, np.eye(len(every) - degree - 1), degree)


def cut(
    x: Floats, breaks: Any, labels: Any = None, include_lowest: bool = False, right: bool = True
) -> Transform:
    """R's `cut`: a factor of intervals."""
    edges = pd.cut(x, breaks, right=right, retbins=True)[1]
    return lambda new: pd.cut(new, edges, right, labels, include_lowest=include_lowest)
