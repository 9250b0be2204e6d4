"""The Tweedie likelihood for powers between 1 and 2, by the series of Dunn and Smyth (2005).

Such a response is a Poisson number of gamma amounts, so its density is a sum over that number.
As in any exponential dispersion family, -2 log-likelihood is the deviance over the dispersion
plus that of the saturated model. Only the last needs the series, and every model shares it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, exp, floor, log, log2

import numpy as np
from numpy.polynomial import polynomial

from stepwise.arrays import Floats

_TERMS = 80  # that are summed: the others are below 1e-13
_SADDLEPOINT = 1e7  # from this many amounts, the series' limit is nearer than its rounding error

# From a quintic's value and two derivatives, at 0 and at 1, to its coefficients.
_HERMITE = np.linalg.inv(
    [polynomial.polyval(x, polynomial.polyder(np.eye(6), n)) for x in (0, 1) for n in range(3)]
)


@dataclass(frozen=True)
class Saturated:
    """The saturated model's -2 log-likelihood, and two derivatives by the log of the dispersion."""

    power: float
    log_dispersion: float

    def __call__(self, y: Floats, weights: Floats | None) -> Floats:
        from scipy.special import gammaln

        positive, power = y > 0, self.power  # a zero is certain when its mean is zero
        shape, rate = (2 - power) / (power - 1), 1 / (power - 1)
        precision = (1.0 if weights is None else weights[positive]) / exp(self.log_dispersion)
        amounts = precision * y[positive] ** (2 - power) / (2 - power)
        many, amounts = amounts[amounts > _SADDLEPOINT], amounts[amounts <= _SADDLEPOINT]

        j, stride = _window(amounts, np.sqrt(amounts / rate))
        j = j + stride * np.arange(_TERMS)[:, None]
        terms = j * (rate * np.log(amounts) + shape * log(shape))
        terms -= gammaln(j + 1) + gammaln(j * shape)
        largest = terms.max(axis=0)
        terms = np.exp(terms - largest)
        total, j = terms.sum(axis=0), j - amounts
        mean = (terms * j).sum(axis=0) / total
        variance = (terms * (j - mean) ** 2).sum(axis=0) / total

        loglik = (largest + np.log(total * stride) - rate * amounts).sum()
        loglik += np.log(many * (2 - power) / (2 * np.pi)).sum() / 2 - np.log(y[positive]).sum()
        first = -rate * mean.sum() - len(many) / 2
        return -2 * np.array([loglik, first, rate * (rate * variance - amounts).sum()])


def _window(peak: Floats, spread: Floats) -> tuple[Floats, Floats]:
    """The first of the terms that cover a bell, from 1 up, and the stride between them.

    Summing every few terms of a smooth bell is the trapezoid rule, which is exact to rounding.
    """
    stride = np.where(peak > 5.5 * spread, np.maximum(np.floor(spread / 1.4), 1), 1)
    return np.maximum(np.round(peak) - 30 * stride, 1), stride


def maximise_over_dispersion(
    power: float, deviance: float, guess: float, total: Callable[[Saturated], Floats]
) -> tuple[float, float]:
    """The least -2 log-likelihood of a fit with this deviance, and the dispersion that gives it.

    The series is summed only on a grid, so a `total` that remembers serves a whole search with a
    few passes over the rows. Between two grid points a quintic is right to about 1e-10 a row.
    """
    width = (power - 1) / 8
    bracket = 2 ** ceil(log2(2 / width))  # of whole grid points, so that all fits halve it alike

    def at(point: int) -> Floats:
        fit = deviance * exp(-point * width) * np.array([1, -1, 1])
        return (fit + total(Saturated(power, point * width))) * width ** np.arange(3)

    low = floor(log(guess) / width / bracket) * bracket
    while at(low)[1] > 0:
        low -= bracket
    while at(high := low + bracket)[1] <= 0:
        if high * width > 300:  # all the responses are zero, as in a fold of very few rows
            return float(at(high)[0]), exp(high * width)
        low = high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if at(middle)[1] > 0 else (middle, high)

    left, right = at(low), at(high)
    quintic = _HERMITE @ np.append(left, right)
    slope = quintic[1:] * np.arange(1, 6)
    bend = slope[1:] * np.arange(1, 5)
    x = left[1] / (left[1] - right[1])
    for _ in range(2):
        x = min(max(x - polynomial.polyval(x, slope) / polynomial.polyval(x, bend), 0), 1)
    return float(polynomial.polyval(x, quintic)), exp((low + x) * width)


def chance_up_to(power: float, y: Floats, mu: Floats, dispersion: Floats | float) -> Floats:
    """The distribution function, closely enough for residuals."""
    from scipy.special import gammainc, gammaln

    amounts = mu ** (2 - power) / (dispersion * (2 - power))
    scaled = y / (dispersion * (power - 1) * mu ** (power - 1))
    first, stride = _window(amounts, np.sqrt(amounts))
    chance = np.exp(-amounts)
    for j in (first + stride * at for at in range(_TERMS)):
        weight = stride * np.exp(j * np.log(amounts) - amounts - gammaln(j + 1))
        chance += weight * gammainc(j * (2 - power) / (power - 1), scaled)
    return chance
