"""Effects on their natural scale, with readable labels."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from numbers import Real
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from stepwise.arrays import Floats
from stepwise.data.new_rows import Aliases
from stepwise.data.rows import Rows
from stepwise.errors import StepwiseError
from stepwise.models.base import Fit
from stepwise.models.estimates import Estimates, Factored
from stepwise.models.kind import Kind
from stepwise.models.moves import Terms
from stepwise.models.predictor import LinearPredictor
from stepwise.phrases import suggest
from stepwise.results.effects.contrasts import Contrasts, Effect, estimate
from stepwise.results.effects.covariates import Covariate, Levels
from stepwise.results.effects.observed import has_events
from stepwise.selection.terms import find_terms

Per: TypeAlias = Mapping[str, float] | None
Amounts: TypeAlias = dict[Covariate, float]

_STEEPEST = 20.0  # the log of a ratio of some 500 million


class Line(NamedTuple):
    """An effect in one equation, on the scale of the linear predictor."""

    effect: Effect
    equation: str
    value: float
    low: float
    high: float
    pvalue: float

    @property
    def label(self) -> str:
        return f"{self.equation}: {self.effect.label}" if self.equation else self.effect.label


class Effects:
    """Coefficients, with the rows that say which values of the covariates are typical."""

    def __init__(
        self, kind: Kind, rows: Rows, estimates: Estimates, aliases: Aliases | None = None
    ) -> None:
        self.kind, self.rows, self.estimates, self._aliases = kind, rows, estimates, aliases
        self.column = kind.effect_name
        self.is_ratio = kind.effect_name != "coefficient"
        self._totals: dict[tuple[Covariate, ...], Floats] = {}

    @classmethod
    def of(cls, fit: Fit, estimates: Estimates) -> "Effects":
        effects = cls(fit.model.kind, fit.model.rows, estimates, fit.aliases())
        if estimates is not fit.estimates:
            effects.column = effects.kind.robust_effect_name(effects.rows)
        return effects

    @classmethod
    def shrunken(
        cls, kind: Kind, rows: Rows, terms: Terms, predictor: LinearPredictor
    ) -> "Effects":
        """For coefficients that have no standard errors, such as the lasso's."""
        layout = rows.design.layout
        columns = layout.columns(terms, intercept=True)
        unknown = Factored(np.full((1, len(columns)), np.nan))
        return cls(kind, rows, Estimates(layout, terms, columns, predictor.on(columns), unknown))

    @cached_property
    def contrasts(self) -> Contrasts:
        return Contrasts(self.rows, self.estimates.terms)

    @property
    def name(self) -> str:
        """As in a sentence: "odds ratio"."""
        return self.column.replace("_", " ")

    def natural(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(values) if self.is_ratio else values

    def interval(self, value: float, low: float, high: float) -> tuple[float, float, float]:
        value, low, high = self.natural(np.array([value, low, high])).tolist()
        return value, low, high

    def lines(self, effects: list[Effect], level: float) -> list[Line]:
        """By term, and within that by equation."""
        weights, lines = [effect.weights for effect in effects], []
        unknown = [at for at, effect in enumerate(effects) if not self._is_estimable(effect)]
        for at, equation in enumerate(self.estimates.equations):
            found = estimate(self.estimates, weights, level, at)
            found[:, unknown] = np.nan
            lines += [Line(e, equation, *x) for e, x in zip(effects, found.T.tolist(), strict=True)]
        order = {terms: at for at, terms in enumerate(dict.fromkeys(e.terms for e in effects))}
        return sorted(lines, key=lambda line: order[line.effect.terms])

    def table(self, per: Per, level: float) -> pd.DataFrame:
        lines = self.lines(self.contrasts.effects(self.amounts(per)), level)
        numbers = np.array([line[2:] for line in lines], float).reshape(-1, 4).T
        names = (self.column, "conf_low", "conf_high")
        index = pd.Index([line.label for line in lines], name="effect")
        table = pd.DataFrame({"term": [self.term_label(x.effect.terms) for x in lines]}, index)
        if self.estimates.equations != ("",):
            table["equation"] = [line.equation for line in lines]
        table = table.assign(**dict(zip(names, self.natural(numbers[:3]), strict=True)))
        design, counted = self.rows.design, ["reference", "n", "n_reference"]
        counted += ["events", "events_reference"] * has_events(design)
        counts = pd.DataFrame([self._counts(line.effect) for line in lines], columns=counted)
        table = table.assign(
            pvalue=numbers[3], **{name: counts[name].to_numpy() for name in counted}
        )
        if has_events(design) and (classes := design.response.classes):
            table["event"] = str(classes.levels[-1])
        return table

    def term_label(self, terms: Iterable[int]) -> str:
        return " + ".join(self.rows.design.layout.labels[term] for term in terms)

    def totals(self, effect: Effect) -> Floats | None:
        """(2, levels) the units and events at each level that an effect compares, if it does."""
        (covariate, change), *others = effect.changes
        if others or change.level is None:
            return None
        given = [(c, setting.level) for c, setting in effect.given if setting.level is not None]
        cross = (covariate, *(c for c, _ in given))
        if cross not in self._totals:
            sizes = {c.variables[0]: len(c.levels.settings) for c in cross if c.levels}
            self._totals[cross] = self.contrasts.observed.totals(sizes)
        totals = self._totals[cross]
        for _, level in given:
            totals = totals[:, :, level]
        return totals

    def find(self, name: object, option: str) -> list[Covariate]:
        """The covariates that a name stands for: a column, or a term."""
        covariates = self.contrasts.covariates
        if named := [c for c in covariates.values() if name == c.name]:
            return named[:1]
        found = find_terms(self.rows.design, [name], option)
        if len(found) != 1 or found[0] not in self.estimates.terms:
            offer = suggest(str(name), [c.name for c in covariates.values()])
            raise StepwiseError(
                f"{option}: {name!r} was not selected, so it has no effect. {offer}"
            )
        return list(dict.fromkeys(covariates[at] for at in self.contrasts.layout.terms[found[0]]))

    def amounts(self, per: Per) -> Amounts:
        if not isinstance(per, Mapping | None):
            raise StepwiseError(f"per must map terms to amounts, as in {{'age': 10}}, not {per!r}.")
        amounts = {}
        for name, amount in (per or {}).items():
            covariate, *others = self.find(name, "per")
            is_amount = isinstance(amount, Real) and 0 < float(amount) < np.inf
            if others or isinstance(covariate, Levels) or not is_amount:
                raise StepwiseError(
                    f"per needs a numeric term and a positive amount, not {name!r}: {amount!r}."
                )
            if name == covariate.name != covariate.label:
                raise StepwiseError(
                    f"per: the model has no one slope in {name}. Give an amount of "
                    f"{covariate.label}, or see plot('partial', term={name!r})."
                )
            amounts[covariate] = float(amount)
        return amounts

    def round_amounts(self, widest: float) -> Amounts:
        """Powers of ten near the spreads that are tiny or over `widest`, so that effects show.

        Where the ratio would still be astronomical, the amount follows the slope instead.
        """
        amounts = {}
        for covariate in self.contrasts.covariates.values():
            spread = covariate.slope_spread
            if spread > 0 and not 0.01 < spread < widest:
                amounts[covariate] = 10.0 ** round(np.log10(spread))
            slope = self._steepest(covariate) if spread > 0 and self.is_ratio else 0.0
            if slope * amounts.get(covariate, 1) > _STEEPEST:
                is_legible = 0.01 < slope < _STEEPEST
                amounts[covariate] = 1 if is_legible else 10.0 ** round(-np.log10(slope))
        return {covariate: amount for covariate, amount in amounts.items() if amount != 1}

    def _steepest(self, covariate: Covariate) -> float:
        """Its largest finite coefficient."""
        estimates = self.estimates
        terms = [each.term for each in self.contrasts.pieces if [*each.covariates] == [covariate]]
        at = np.setdiff1d(estimates.parameters_of(terms), estimates.infinite).astype(int)
        return float(np.abs(estimates.values[at]).max(initial=0))

    def _counts(self, effect: Effect) -> dict[str, object]:
        if (totals := self.totals(effect)) is None:
            return {}
        (covariate, change), counts = effect.changes[0], dict[str, object]()
        counts["n"], counts["events"] = totals[:, change.level]
        if change.reference is not None and covariate.levels:
            counts["reference"] = covariate.levels.settings[change.reference].words
            counts["n_reference"], counts["events_reference"] = totals[:, change.reference]
        return counts

    @cached_property
    def _empty_cells(self) -> Aliases | None:
        """The aliased columns of interactions."""
        if (aliases := self._aliases) is None:
            return None
        layout = self.contrasts.layout
        owners = layout.owners[aliases.columns].tolist()
        own = [at for at, term in enumerate(owners) if term >= 0 and len(layout.terms[term]) > 1]
        return Aliases(
            aliases.columns[own], aliases.others, aliases.recipes[own], aliases.slack[own]
        )

    def _is_estimable(self, effect: Effect) -> bool:
        """An effect at a cell that no row fills would be an accident of the coding."""
        if (aliases := self._empty_cells) is None or not effect.given:
            return True
        own, others = (
            np.array([effect.weights.get(column, 0.0) for column in columns.tolist()])
            for columns in (aliases.columns, aliases.others)
        )
        return bool((np.abs(own - aliases.recipes @ others) <= aliases.slack).all())
