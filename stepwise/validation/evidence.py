"""Evidence after selection: does a term matter, given all the other candidates?

The tests do not depend on the search, and their errors are controlled over all the candidates.
So they hold for whichever terms it picks.
"""

from collections.abc import Collection
from functools import cached_property
from operator import attrgetter, methodcaller

import numpy as np
import pandas as pd

from stepwise.data.groupings import nests
from stepwise.errors import StepwiseError
from stepwise.inference.clusters import n_clusters
from stepwise.inference.collinear import collinear_groups
from stepwise.inference.covariances import MIN_CLUSTERS, Clustered, NeweyWest, chosen_covariance
from stepwise.inference.inheritance import Group
from stepwise.inference.type_two import TypeTwo, separated_terms
from stepwise.models.absorbed.choice import WIDE
from stepwise.models.base import Fit
from stepwise.models.estimates import Covariance, Estimates
from stepwise.models.moves import Terms
from stepwise.models.tails import Tested
from stepwise.phrases import count
from stepwise.selection.path import Path
from stepwise.validation.evidence_tests import (
    N_SPLITS,
    Adjusted,
    FullModel,
    by_splitting,
    room_for_parameters,
    untested_terms,
)
from stepwise.validation.held_out import HeldOut
from stepwise.validation.order import RowOrder

LEVEL = 0.05
FEWEST_TO_SPLIT = 10  # rows
FEWEST_STRETCHES = 5  # of a series, that are about independent
MAX_COLUMNS = 1000  # of a full model that the search itself did not fit
_OR_SHUFFLE = " (if the order means nothing, shuffle the rows)"


class Evidence:
    """For the terms that `path` selected, and their reported `fit`."""

    def __init__(self, path: Path, fit: Fit, held_out: HeldOut) -> None:
        self._path, self._fit, self._held_out = path, fit, held_out
        self._plan, self._model = path.search.plan, path.search.model.core
        self._plan.kind.require("coefficients", "evidence")
        scope = self._plan.scope
        self._terms = tuple(np.flatnonzero(scope.offered | scope.kept).tolist())
        self._candidates = [term for term in self._terms if not scope.kept[term]]

    @cached_property
    def table(self) -> pd.DataFrame:
        labels, rows = self._model.layout.labels, []
        for term, tested in self._fitted.items():
            group = self._carrier(term)
            own, shared = (self._pvalue(terms) for terms in ((term,), group))
            names = tuple(labels[member] for member in group)
            rows.append((int(tested.df[0]), tested.pvalue[0], own, names, shared))
        columns = ["df", "pvalue", "adjusted_pvalue", "group", "group_pvalue"]
        index = pd.Index([labels[term] for term in self._fit.terms], name="term")
        types = dict(zip(columns, (int, float, float, object, float), strict=True))
        return pd.DataFrame(rows, index, columns).astype(types)

    def as_fitted(self, terms: Collection[int]) -> float:
        """The p-value of these terms together in the selected model, as if it had been planned."""
        return self._as_fitted.test(terms).pvalue.item()

    @property
    def sentence(self) -> str:
        if self.reason:
            return f"No p-value can allow for the search, because {self.reason}."
        labels = self._model.layout.labels
        rest = "".join(
            f"; {labels[t]} has too many levels for a robust test" for t in self._untested
        )
        if not self._candidates:
            return f"No term was left to the search, so no p-value is adjusted{rest}."
        how = f", on {N_SPLITS} splits of the rows because {self._obstacle}" * bool(self._obstacle)
        rest = "; kept terms are not adjusted" * bool(self._plan.scope.keep) + rest
        return (
            f"Adjusted p-values allow for the search among {count(len(self._candidates), 'term')}"
            f"{how}: the chance that any noise term gets one below 0.05 is at most 5%{rest}."
        )

    @property
    def method(self) -> str:
        """As in "P-values were adjusted for selection by ...". Empty where they were not."""
        if self.reason or not self._candidates:
            return ""
        has_groups = any(group.parts for group in self._groups)
        control = "the inheritance procedure" if has_groups else "Holm's procedure"
        if self._obstacle:
            return f"repeated sample splitting, with {control} in each of {N_SPLITS} splits"
        return f"{control} on type II tests in the model of all the candidates"

    @cached_property
    def reason(self) -> str:
        """Why there are no adjusted p-values, or else nothing."""
        if dependence := self._dependence():
            return dependence
        if self._obstacle and self._model.rows.n < FEWEST_TO_SPLIT and not self._model.rows.counts:
            return f"{self._obstacle}, and the rows are too few to split"
        if self._obstacle and isinstance(self._covariance, NeweyWest):
            return f"{self._obstacle}, and a series cannot be split at random"
        return ""

    def adjusted(self, level: float) -> tuple[Fit, Estimates, float]:
        """The full model, and the level at which all its intervals hold together at `level`."""
        if why := self.reason or self._obstacle:
            raise StepwiseError(f"No interval can allow for the search, because {why}.")
        assert isinstance(full := self._full, FullModel)
        if not self._model.layout.has_all_margins:  # coded as the user would expect
            full = FullModel(self._model.final(full.fit, self._terms), self._plan, self._covariance)
        estimates = full.tests.estimates
        n_intervals = max(len(estimates.parameters_of(self._terms)), 1)
        return full.fit, estimates, 1 - (1 - level) / n_intervals

    @cached_property
    def _as_fitted(self) -> TypeTwo:
        fit, covariance = self._fit, self._plan.covariance
        dependants = self._plan.scope.dependants
        return TypeTwo(fit, covariance, covariance.is_classical, dependants, separated_terms(fit))

    @cached_property
    def _groups(self) -> list[Group]:
        return collinear_groups(self._model.rows, self._candidates)

    @cached_property
    def _adjusted(self) -> Adjusted:
        groups, selected = self._groups, self._fit.terms
        if isinstance(self._full, FullModel):
            return self._full.adjusted(groups, selected)
        return by_splitting(self._plan, self._model.rows, groups, self._covariance, selected)

    @cached_property
    def _fitted(self) -> dict[int, Tested]:
        return {term: self._as_fitted.test([term]) for term in self._fit.terms}

    @cached_property
    def _untested(self) -> list[int]:
        return untested_terms(self._fit, self._covariance)

    def _pvalue(self, terms: Terms) -> float:
        is_unknown = self.reason or (len(terms) == 1 and terms[0] in self._untested)
        return np.nan if is_unknown else self._adjusted.get(terms, 1.0)

    def _carrier(self, term: int) -> Terms:
        """The smallest significant group that holds the term, or else the term alone."""
        if self.reason or self._pvalue((term,)) < LEVEL:
            return (term,)
        holders = (g for top in self._groups if term in top.terms for g in top.down_to(term))
        return [(term,), *(g.terms for g in holders if self._pvalue(g.terms) < LEVEL)][-1]

    @property
    def _obstacle(self) -> str:
        return self._full if isinstance(self._full, str) else ""

    @cached_property
    def _full(self) -> FullModel | str:
        """Or why it cannot be used."""
        model, terms = self._model, self._terms
        if not self._candidates:
            return FullModel(self._fit, self._plan, self._covariance)
        size, room = model.n_parameters(terms), room_for_parameters(model)
        widths = model.layout.widths[list(terms)]
        written = widths[widths <= WIDE].sum()  # wider terms are eliminated, and cost little
        if written > MAX_COLUMNS and len(self._plan.start) < len(terms):
            return f"the full model has {size:,} parameters"
        if size > room and (written > 2 * model.rows.n or model.rank(terms) > room):
            return f"the data are too few for the full model's {size:,} parameters"
        fit = self._path.fit.core
        if len(fit.terms) < len(terms):
            fit = model.fit(terms, grows=False)
        if not fit.converged:
            return "the full model does not converge"
        full = FullModel(fit, self._plan, self._covariance)
        return full if full.is_sound else "the full model separates the outcomes"

    @cached_property
    def _covariance(self) -> Covariance:
        plan, rows = self._plan, self._model.rows
        covariance = chosen_covariance(plan.options.cov, plan.kind, rows)
        if isinstance(covariance, NeweyWest):  # its rule of thumb looks too few rows back
            return NeweyWest(int(rows.n / max(self._n_stretches, FEWEST_STRETCHES)))
        return covariance

    @property
    def _order(self) -> RowOrder:
        return self._held_out.order

    @property
    def _n_stretches(self) -> float:
        n_rows, persistence = self._model.rows.n, np.nan_to_num(self._order.autocorrelation)
        return min(n_rows ** (2 / 3), n_rows * (1 - persistence) / 8)

    def _dependence(self) -> str:
        """How the rows depend on each other, if the standard errors do not allow for it."""
        rows, covariance = self._model.rows, self._covariance
        if isinstance(covariance, Clustered):
            return ""
        if self._has_unmodelled_groups():
            label, size = rows.design.extras["groups"].label, n_clusters(rows)
            if size >= MIN_CLUSTERS:
                return f"rows of one {label} depend on each other: use cov='cluster'"
            return (
                f"rows of one {label} depend on each other, and {size} groups are too few to "
                f"cluster: make {label} a factor in the model"
            )
        if not self._order.looks_ordered:
            return ""
        series = (
            f"the rows look ordered (residual autocorrelation {self._order.autocorrelation:.2f})"
        )
        if (groupings := rows.design.groupings) and not isinstance(covariance, NeweyWest):
            if max(len(each.levels) for each in groupings) >= MIN_CLUSTERS:
                return f"{series}: name each series with groups="
            return f"{series} within groups too few to cluster: an effect or a trend may be missing"
        if self._n_stretches < FEWEST_STRETCHES:
            return f"{series}, too strongly for cov='HAC': model their changes instead{_OR_SHUFFLE}"
        if isinstance(covariance, NeweyWest):
            return ""
        return f"{series}: use cov='HAC', or groups={_OR_SHUFFLE}"

    def _has_unmodelled_groups(self) -> bool:
        rows, layout = self._model.rows, self._model.layout
        design = rows.design
        if "groups" not in design.extras or n_clusters(rows) == rows.n:
            return False
        label = design.extras["groups"].label
        factors = [factor.source.label for factor in layout.factors.values()]
        factors += [source.label for g in design.groupings for source in g.factors.values()]
        spellings = {label, *(f"{name}({label})" for name in ("C", "factor", "as.factor"))}
        if not spellings.isdisjoint(factors):
            return False
        groups = np.unique(rows.gather(attrgetter("groups")), return_inverse=True)[1]
        effects = (
            rows.gather(methodcaller("group_codes", at)) for at in range(len(design.groupings))
        )
        return not any(nests(groups, codes) and nests(codes, groups) for codes in effects)
