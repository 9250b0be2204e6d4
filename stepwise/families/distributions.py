"""The families. A new one is a class here and a line in `registry`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stepwise.arrays import Floats, Mask
from stepwise.families.family import Family, Working, total, y_log1p, y_log_ratio
from stepwise.families.links import LINKS, MAX_EXPONENT, RECIPROCAL

_EDGE = 1e-16  # how near a probability may come to 0 or 1


@dataclass(frozen=True)
class Gaussian(Family):
    title = "gaussian"
    links = ("identity", "log", "inverse")

    def __post_init__(self) -> None:
        if self.link.name == "inverse":  # the mean may have either sign
            object.__setattr__(self, "link", RECIPROCAL)

    @property
    def has_local_optima(self) -> bool:
        return self.link.name == "inverse"

    @property
    def least_squares(self) -> bool:
        return self.link.name == "identity"

    def start(self, y: Floats, weights: Floats | None) -> Floats:
        if self.least_squares:
            return y
        is_possible = y != 0 if self.link.name == "inverse" else y > 0
        return np.where(is_possible, y, 0.1 * (np.abs(y).mean() or 1.0))

    def variance(self, mu: Floats) -> Floats:
        return np.ones_like(mu)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return (y - mu) ** 2

    def loglik(self, y: Floats, mu: Floats, weights: Floats | None, scale: float) -> float:
        precision = (1.0 if weights is None else weights) / scale
        return 0.5 * np.sum(np.log(precision / (2 * np.pi)) - precision * (y - mu) ** 2)

    def to_statsmodels(self) -> object:
        return self.in_statsmodels("Gaussian")


GAUSSIAN = Gaussian(LINKS["identity"])


class Binomial(Family):
    """`y` is the share of successes, and the weights count the trials."""

    title = "binomial"
    links = ("logit", "probit", "cloglog", "cauchit", "log", "identity")
    fixed_scale = True
    requirement = "between 0 and 1"
    has_events, ratio_name = True, "risk_ratio"
    overdispersed = "'quasibinomial' with criterion='pvalue'"

    def outside(self, y: Floats) -> Mask:
        return (y < 0) | (y > 1)

    def start(self, y: Floats, weights: Floats | None) -> Floats:
        trials = 1.0 if weights is None else weights
        return (trials * y + 0.5) / (trials + 1)

    def variance(self, mu: Floats) -> Floats:
        return np.maximum(mu * (1 - mu), _EDGE)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        if self.link.name in ("log", "identity"):
            mu = np.where((mu > 0) & (mu < 1), mu, np.nan)
        hit, miss = np.maximum(mu, _EDGE), np.maximum(1 - mu, _EDGE)
        return 2 * (y_log_ratio(y, hit) + y_log_ratio(1 - y, miss))

    def loglik(self, y: Floats, mu: Floats, weights: Floats | None, scale: float) -> float:
        mu = mu.clip(_EDGE, 1 - _EDGE)
        kernel = total(y * np.log(mu) + (1 - y) * np.log1p(-mu), weights)
        return kernel if weights is None else kernel + log_ways(y, weights).sum()

    def reach(self, eta: Floats) -> tuple[Floats | float, Floats | float] | None:
        if self.link.has_tails:
            tails = self.link.tails(eta)
            return tails.miss_rate, tails.hit_rate
        if self.link.name != "logit":
            return None
        mu = self.link.linkinv(eta)
        return 1 - mu, mu

    @property
    def is_canonical(self) -> bool:
        return self.link.name == "logit"

    @property
    def takes_firth(self) -> bool:
        return not self.quasi and self.link.name in ("logit", "probit", "cloglog")

    def weight_slope(self, eta: Floats) -> Floats:
        mu = self.link.linkinv(eta)
        if self.link.name == "logit":
            return 1 - 2 * mu
        by_variance = (1 - 2 * mu) * self.link.mu_eta(eta, mu) / self.variance(mu)
        return 2 * self.link.bend(eta) - by_variance

    def chances(
        self, y: Floats, mu: Floats, sizes: Floats | float, scale: float
    ) -> tuple[Floats, Floats]:
        from scipy.special import betainc

        events = np.round(y * sizes)
        failures = np.round(sizes) - events
        below = np.where(events > 0, betainc(failures + 1, events, 1 - mu), 0)
        return below, np.where(failures > 0, betainc(failures, events + 1, 1 - mu), 1)

    def expected(self, eta: Floats, weights: Floats | None) -> Floats:
        if not self.link.has_tails:
            return super().expected(eta, weights)
        tails = self.link.tails(eta)
        return tails.hit_slope * tails.miss_slope * (1.0 if weights is None else weights)

    def deviances(self, y: Floats, eta: Floats, weights: Floats | None) -> Any:
        if not self.is_canonical:
            return super().deviances(y, eta, weights)
        eta = eta.clip(np.log(_EDGE), -np.log(_EDGE))
        return _deviance(np.log1p(np.exp(eta)) - y * eta, y, weights)

    def working(self, y: Floats, eta: Floats, weights: Floats | None) -> Working:
        """Exact far into both tails. A probability held at its edge would make the loss flat
        there, and a fit that strayed so far would never come back."""
        if self.is_canonical:
            eta = eta.clip(-MAX_EXPONENT, MAX_EXPONENT)
            odds = np.exp(eta)
            both = 1 + odds
            mu = odds / both
            loss, score, information = np.log(both) - y * eta, y - mu, mu / both
        elif self.link.has_tails:
            tails, rest = self.link.tails(eta), 1 - y
            hit, miss = y * tails.hit_slope, rest * tails.miss_slope
            loss, score = -y * tails.log_hit - rest * tails.log_miss, hit - miss
            information = hit * tails.hit_rate + miss * tails.miss_rate
        else:
            return super().working(y, eta, weights)
        if weights is not None:
            score, information = score * weights, information * weights
        return Working(_deviance(loss, y, weights), score, information)

    def to_statsmodels(self) -> object:
        return self.in_statsmodels("Binomial")


def _deviance(loss: Floats, y: Floats, weights: Floats | None) -> Any:
    """From minus each trial's log-likelihood."""
    if (y * y != y).any():
        loss = loss + y_log_ratio(y, np.ones(1)) + y_log_ratio(1 - y, np.ones(1))
    return 2 * total(loss, weights)


def log_ways(y: Floats, trials: Floats) -> Floats:
    """The log of the binomial coefficient."""
    from scipy.special import gammaln

    return gammaln(trials + 1) - gammaln(trials * y + 1) - gammaln(trials * (1 - y) + 1)


class Counts(Family):
    """What the Poisson and the negative binomial share."""

    links = ("log", "identity", "sqrt")
    fixed_scale = True
    requirement = "zero or more"
    ratio_name = "rate_ratio"

    @property
    def is_convex(self) -> bool:
        return self.link.name == "log"

    def outside(self, y: Floats) -> Mask:
        return y < 0

    def start(self, y: Floats, weights: Floats | None) -> Floats:
        return y + 0.5 / (1.0 if weights is None else weights)

    def chances(
        self, y: Floats, mu: Floats, sizes: Floats | float, scale: float
    ) -> tuple[Floats, Floats]:
        counts = np.round(y * sizes)
        return np.where(counts > 0, self._under(counts, mu, sizes), 0), self._under(
            counts + 1, mu, sizes
        )

    def _under(self, counts: Floats, mu: Floats, sizes: Floats | float) -> Floats:
        """The chance of fewer than these counts, for exposures of these sizes."""
        raise NotImplementedError

    def _possible(self, mu: Floats) -> Floats:
        return mu if self.link.name == "log" else np.where(mu > 0, mu, np.nan)


class Poisson(Counts):
    title = "poisson"
    overdispersed = "'negbin', or 'quasipoisson' with criterion='pvalue'"

    def variance(self, mu: Floats) -> Floats:
        return mu

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return 2 * (y_log_ratio(y, self._possible(mu)) - (y - mu))

    def loglik(self, y: Floats, mu: Floats, weights: Floats | None, scale: float) -> float:
        from scipy.special import gammaln

        return total(y * np.log(mu) - mu - gammaln(y + 1), weights)

    def reach(self, eta: Floats) -> tuple[Floats | float, Floats | float] | None:
        return (1.0, 0.0) if self.is_canonical else None

    @property
    def is_canonical(self) -> bool:
        return self.link.name == "log"

    @property
    def takes_firth(self) -> bool:
        return not self.quasi and self.link.name == "log"

    def weight_slope(self, eta: Floats) -> Floats:
        return np.ones_like(eta)

    def _under(self, counts: Floats, mu: Floats, sizes: Floats | float) -> Floats:
        from scipy.special import gammaincc

        return gammaincc(counts, mu * sizes)

    def to_statsmodels(self) -> object:
        return self.in_statsmodels("Poisson")


@dataclass(frozen=True)
class NegativeBinomial(Counts):
    """Variance mu + mu² / theta. While `free`, every model estimates its own theta."""

    free: bool = True

    title = "negbin"

    @property
    def has_free_theta(self) -> bool:
        return self.free

    @property
    def figures(self) -> dict[str, float]:
        return {"theta": self.theta}

    def _under(self, counts: Floats, mu: Floats, sizes: Floats | float) -> Floats:
        from scipy.special import betainc

        return betainc(self.theta * sizes, counts, self.theta / (self.theta + mu))

    def fixed(self) -> Family:
        return replace(self, free=False)

    def at_theta(self, theta: float) -> Family:
        return replace(self, theta=theta)

    def variance(self, mu: Floats) -> Floats:
        return mu + mu * mu / self.theta

    def observed(self, y: Floats, mu: Floats, expected: Floats) -> Floats:
        is_log = self.link.name == "log"
        return expected * (y + self.theta) / (mu + self.theta) if is_log else expected

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        theta, gap = self.theta, y - self._possible(mu)
        own = y_log1p(y, theta * gap / (mu * (y + theta)))
        return 2 * (own - theta * np.log1p(gap / (mu + theta)))

    def loglik(self, y: Floats, mu: Floats, weights: Floats | None, scale: float) -> float:
        return self.by_theta(y, mu, weights, tally(y, weights))[0]

    def by_theta(
        self, y: Floats, mu: Floats, weights: Floats | None, counts: tuple[Floats, Floats]
    ) -> Floats:
        """The log-likelihood and its first two derivatives by log(theta). `counts` is `tally`."""
        from scipy.special import betaln, digamma

        theta, (values, often) = self.theta, counts
        wider, gap = np.log1p(mu / theta), (y - mu) / (mu + theta)
        loglik = -total(y * np.log1p(theta / self._possible(mu)) + theta * wider, weights)
        loglik -= (betaln(values, theta) + np.log(values)) @ often
        first = (digamma(values + theta) - digamma(theta)) @ often - total(wider + gap, weights)
        second = (_trigamma(values + theta) - _trigamma(theta)) @ often
        second += total((mu / theta + gap) / (mu + theta), weights)
        return np.array([loglik, theta * first, theta * first + theta**2 * second])

    def to_statsmodels(self) -> object:
        return self.in_statsmodels("NegativeBinomial", alpha=1 / self.theta)


def _trigamma(x: Floats | float) -> Floats | float:
    """Good to five digits, which is ample for the length of a step, and far quicker than SciPy."""
    far = 1 / (x + 2)
    series = far * (1 + far * (1 / 2 + far * (1 / 6 - far * far / 30)))
    return 1 / x**2 + 1 / (x + 1) ** 2 + series


def tally(y: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The distinct positive counts and their weights: gamma functions are too dear per row."""
    values, which = np.unique(y, return_inverse=True)
    return values[values > 0], np.bincount(which, weights)[values > 0].astype(float)


class Gamma(Family):
    title = "gamma"
    links = ("inverse", "log", "identity")
    requirement = "above zero"

    def outside(self, y: Floats) -> Mask:
        return y <= 0

    def variance(self, mu: Floats) -> Floats:
        return mu * mu

    def observed(self, y: Floats, mu: Floats, expected: Floats) -> Floats:
        return expected * y / mu if self.link.name == "log" else expected

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        ratio = y / mu
        return 2 * (ratio - 1 - np.log(ratio))

    def loglik(self, y: Floats, mu: Floats, weights: Floats | None, scale: float) -> float:
        from scipy.special import gammaln

        shape = (1.0 if weights is None else weights) / scale
        scaled = shape * y / mu
        return np.sum(shape * np.log(scaled) - scaled - np.log(y) - gammaln(shape))

    def to_statsmodels(self) -> object:
        return self.in_statsmodels("Gamma")
