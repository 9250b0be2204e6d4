"""Stepwise selection the slow and obvious way: a statsmodels refit of every candidate."""

import warnings
from functools import cache
from itertools import combinations

import numpy as np
import patsy
import statsmodels.api as sm
from scipy import linalg, special, stats


class Oracle:
    def __init__(self, data, terms, family=None, weights=None, intercept=True, keep=()):
        self.data, self.family, self.intercept, self.keep = data, family, intercept, list(keep)
        self.terms = sorted(terms, key=lambda term: term.count(":"))
        self.weights = np.ones(len(data)) if weights is None else data[weights].to_numpy()
        self.n = len(data)
        self.has_scale = not isinstance(family, sm.families.Binomial | sm.families.Poisson)
        self._fit = cache(self._fit)

    def fit(self, terms):
        """Rank, deviance, -2 log-likelihood and the Pearson statistic."""
        return self._fit(frozenset(terms))

    def _fit(self, terms):
        ordered = [term for term in self.terms if term in terms]
        x = np.asarray(patsy.dmatrix("+".join([str(int(self.intercept)), *ordered]), self.data))
        x, y, w = linalg.orth(x, 1e-9) if x.size else x, self.data.y.to_numpy(), self.weights
        if self.family is None:
            rss = sm.WLS(y, x, w).fit().ssr if x.size else w @ y**2
            misfit = self.n * (np.log(2 * np.pi * rss / self.n) + 1) - np.log(w).sum()
            return x.shape[1], rss, misfit, rss
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            fit = sm.GLM(y, x, self.family, var_weights=w).fit(tol=1e-11, maxiter=300)
            scale = fit.deviance / self.n if self.has_scale else 1
            misfit = -2 * self.family.loglike(y, fit.mu, var_weights=w, scale=scale)
            return x.shape[1], fit.deviance, misfit, fit.pearson_chi2

    def cost(self, terms, criterion):
        rank, deviance, misfit, _ = self.fit(terms)
        n, counted, n_kept = self.n, rank + self.has_scale, len(self.keep)
        if criterion == "adjr2":
            return deviance / (n - rank)
        ways = special.comb(len(self.terms) - n_kept, len(terms) - n_kept)
        penalties = {
            "aic": 2 * rank,
            "aicc": 2 * rank + 2 * counted * (counted + 1) / (n - counted - 1),
            "bic": np.log(n) * rank,
            "ebic": np.log(n) * rank + 2 * np.log(ways),
        }
        return misfit + penalties[criterion]

    def log_p(self, small, large):
        (rank, deviance, _, _), (larger_rank, least, _, pearson) = self.fit(small), self.fit(large)
        df, fall, residual_df = larger_rank - rank, max(deviance - least, 0), self.n - larger_rank
        if self.has_scale:
            return stats.f.logsf(fall / df / (pearson / residual_df), df, residual_df)
        # Far into the tail, where logsf underflows, the tail is twice the density.
        return (
            stats.chi2.logsf(fall, df) if fall < 1200 else np.log(2) + stats.chi2.logpdf(fall, df)
        )

    def is_legal(self, terms):
        def is_margin(low, high):
            return set(low.split(":")) < set(high.split(":"))

        margins = [low for low in self.terms for high in terms if is_margin(low, high)]
        return {*margins, *self.keep} <= set(terms)

    def path(self, direction, criterion, start=None, p=0.1):
        model = set(start or (self.terms if direction == "backward" else self.keep))
        moves, seen = [], [model]
        while term := self._next(model, direction, criterion, p):
            moves.append("-+"[term not in model] + term)
            model = model ^ {term}
            if model in seen:
                return moves[:-1]
            seen.append(model)
        return moves

    def _next(self, model, direction, criterion, p):
        legal = [term for term in self.terms if self.is_legal(model ^ {term})]
        outs = [term for term in legal if term in model and direction != "forward"]
        ins = [term for term in legal if term not in model and direction != "backward"]
        rank = self.fit(model)[0]
        if aliased := [term for term in outs if self.fit(model - {term})[0] == rank]:
            return aliased[-1]
        ins = [term for term in ins if self.fit(model | {term})[0] > rank]
        if criterion != "pvalue":
            costs = {term: self.cost(model ^ {term}, criterion) for term in outs + ins}
            return _first_best({None: self.cost(model, criterion), **costs})
        leaving = {term: -self.log_p(model - {term}, model) for term in outs}
        entering = {term: self.log_p(model, model | {term}) for term in ins}
        return _first_best({None: -np.log(p), **leaving}) or _first_best(
            {None: np.log(p), **entering}
        )

    def subsets(self, criterion, max_terms=None):
        """Every legal model without an aliased term, best first, with its cost."""
        sizes = range((len(self.terms) if max_terms is None else max_terms) + 1)
        models = [set(s) for size in sizes for s in combinations(self.terms, size)]

        def is_lean(model):
            smaller = [model - {term} for term in model if self.is_legal(model - {term})]
            return all(self.fit(less)[0] < self.fit(model)[0] for less in smaller)

        found = [(self.cost(m, criterion), m) for m in models if self.is_legal(m) and is_lean(m)]
        return sorted(found, key=lambda pair: pair[0])


def _first_best(costs):
    least = min(costs.values())
    return next(term for term, cost in costs.items() if cost <= least + 1e-8 + 1e-11 * abs(least))
