"""Tests, with log p-values, which still rank moves where the p-values underflow to zero."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stepwise.arrays import Floats, Ints

_SMALLEST = 1e-290
_DEPTH = 40  # of the continued fractions, which converge quickly this far into the tail


class Tested(NamedTuple):
    """(tests,) arrays. The statistic is χ² where `df_resid` is infinite, and otherwise F."""

    statistic: Floats
    df: Floats
    df_resid: Floats
    log_pvalue: Floats

    @classmethod
    def of(cls, chi2: ArrayLike, df: ArrayLike, df_resid: ArrayLike = np.inf) -> "Tested":
        """From statistics on the χ² scale. A test on no degrees of freedom is NaN."""
        statistic, tested, rest = np.empty((3, np.broadcast(chi2, df).size))
        statistic[:], tested[:], rest[:] = np.maximum(chi2, 0), df, df_resid
        statistic[~(tested > 0)] = np.nan
        if np.count_nonzero(np.isinf(rest)) == len(rest):
            return cls(statistic, tested, rest, log_chi2_tail(statistic, tested))
        statistic /= tested
        return cls(statistic, tested, rest, log_f_tail(statistic, tested, np.minimum(rest, 1e12)))

    @classmethod
    def join(cls, many: "list[Tested]") -> "Tested":
        return cls(*map(np.concatenate, zip(*many, strict=True))) if many else cls.of([], [])

    @property
    def pvalue(self) -> Floats:
        return np.exp(self.log_pvalue)

    @property
    def chi2(self) -> Floats:
        return np.where(np.isinf(self.df_resid), self.statistic, self.statistic * self.df)

    def take(self, which: Ints | slice) -> "Tested":
        return Tested(*(values[which] for values in self))

    def put(self, which: Ints, tests: "Tested") -> None:
        for values, new in zip(self, tests, strict=True):
            values[which] = new


@np.errstate(all="ignore")
def log_chi2_tail(statistic: Floats, df: Floats) -> Floats:
    from scipy.special import chdtrc, gammaln

    tail = chdtrc(df, statistic)
    logs, far = np.log(np.maximum(tail, _SMALLEST)), tail < _SMALLEST
    if np.count_nonzero(far):
        a, x = df[far] / 2, statistic[far] / 2
        fraction = x + 2 * _DEPTH + 1 - a
        for i in range(_DEPTH, 0, -1):
            fraction = x + 2 * i - 1 - a - i * (i - a) / fraction
        logs[far] = a * np.log(x) - x - gammaln(a) - np.log(fraction)
    return logs


@np.errstate(all="ignore")
def log_f_tail(statistic: Floats, df: Floats, residual_df: Floats) -> Floats:
    from scipy.special import betaln, fdtrc

    tail = fdtrc(df, residual_df, statistic)
    logs, far = np.log(np.maximum(tail, _SMALLEST)), tail < _SMALLEST
    if np.count_nonzero(far):
        a, b = residual_df[far] / 2, df[far] / 2
        x = a / (a + b * np.minimum(statistic[far], 1e290))
        fraction = np.ones_like(x)
        for m in range(_DEPTH, -1, -1):
            even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
            odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
            fraction = 1 + odd / (1 + even / fraction)
        logs[far] = a * np.log(x) + b * np.log1p(-x) - np.log(a * fraction) - betaln(a, b)
    return logs
