"""The left side of the formula, as numbers that the family can model."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stepwise.arrays import Floats
from stepwise.design.screening import refuse_mistyped
from stepwise.design.values import Coded, Values, as_coded, tidy_level
from stepwise.design.variables import DOUBLE_PRECISION, Factor, Number
from stepwise.errors import StepwiseError, listing
from stepwise.families.distributions import Binomial, Counts
from stepwise.families.family import Family
from stepwise.formula.expression import Source


class ConstantResponse(StepwiseError):
    pass


class Observed(NamedTuple):
    y: Floats
    weights: Floats | None  # the prior weights, times the trials
    trials: Floats | None = None  # only from `cbind(successes, failures)`


@dataclass(frozen=True)
class Response:
    source: Source
    family: Family
    classes: Factor | None = None  # the labels of 0, 1, ...: for a binomial, 1 is the event
    is_pair: bool = False
    precision: float = DOUBLE_PRECISION

    @classmethod
    def learn(
        cls, source: Source, values: Values, weights: Floats | None, family: Family, event: Any
    ) -> "Response":
        if isinstance(family, Binomial):
            response = _learn_binomial(source, values, weights, family, event)
        else:
            numbers = _numbers(source, values, family)
            response = cls(source, family, precision=Number.learn(source, numbers, False).precision)
        y = response.encode(values, weights).y
        if y.min() == y.max():
            raise ConstantResponse(
                f"The response {source.label!r} is constant: nothing to explain."
            )
        return response

    @classmethod
    def learn_classes(
        cls, source: Source, values: Values, family: Family, event: Any
    ) -> "Response":
        """The labels for a scikit-learn classifier, of which there may be more than two."""
        coded = as_coded(values, source.label)
        classes = coded.observed()
        if len(classes) < 2:
            raise ConstantResponse(
                f"The response {source.label!r} is always {classes[0]!r}: one class leaves "
                "nothing to explain."
            )
        if event is not None:
            named = [c for c in classes if c == event or str(c) == str(tidy_level(event))]
            if not named:
                raise StepwiseError(
                    f"event={event!r} is not a value of {source.label!r}, which has "
                    f"{listing(map(repr, classes))}."
                )
            classes = [*(c for c in classes if c != named[0]), named[0]]
        in_order = Coded(np.arange(len(classes)), classes, ordered=True)
        return cls(source, family, Factor.learn(source, in_order, has_gaps=False))

    def encode(self, values: Any, weights: Floats | None) -> Observed:
        label, family = self.source.label, self.family
        if self.classes is not None:
            codes = self.classes.encode(values)
            if (codes < 0).any():
                coded = as_coded(values, label)
                raise StepwiseError(
                    f"The response {label!r} has the value "
                    f"{coded.levels[coded.codes[codes.argmin()]]!r}, besides "
                    f"{listing(map(repr, self.classes.levels))}."
                )
            return Observed(codes.astype(float), weights)
        if self.is_pair:
            self._refuse(values, values < 0, "counts of zero or more")
            trials = values.sum(axis=0)
            return Observed(
                values[0] / trials, trials * (1 if weights is None else weights), trials
            )
        y = _numbers(self.source, values, family)
        self._refuse(y, family.outside(y), f"values {family.requirement}")
        if isinstance(family, Counts | Binomial) and not family.quasi:
            broken = np.abs(y - np.round(y)) > 1e-7
            if weights is not None:
                # A rate or a share, perhaps rounded, that its weight turns back into a count.
                broken &= np.abs(y * weights - np.round(y * weights)) > 0.005 * weights + 1e-7
            self._refuse(y, broken, self._whole_numbers())
        return Observed(y, weights)

    def _whole_numbers(self) -> str:
        if isinstance(self.family, Binomial):
            return (
                "proportions to come with their numbers of trials as weights= (or use "
                "family='quasibinomial')"
            )
        return "whole counts (for rates use an offset, or family='quasipoisson')"

    def _refuse(self, y: Floats, broken: Any, need: str) -> None:
        if broken.any():
            raise StepwiseError(
                f"The response {self.source.label!r} has the value {y[broken][0]:g}, but the "
                f"{self.family.name} family needs {need}."
            )


def _numbers(source: Source, values: Values, family: Family) -> Floats:
    if isinstance(values, Coded):
        levels = values.observed()
        if all(isinstance(level, bool) for level in levels):
            return values.recode(np.array(values.levels, float), np.nan)
        refuse_mistyped(source.label, values)
        raise StepwiseError(
            f"The response {source.label!r} is text or categorical ({listing(map(repr, levels))}), "
            f"but the {family.name} family needs numbers. For two outcomes use "
            'family="binomial"; for more, a classifier as estimator= with criterion="cv".'
        )
    if values.ndim > 1:
        raise StepwiseError(
            f"The response {source.label} has {len(values)} columns. Only "
            'cbind(successes, failures) may, with family="binomial".'
        )
    return values


def _learn_binomial(
    source: Source, values: Values, weights: Floats | None, family: Family, event: Any
) -> Response:
    is_pair = not isinstance(values, Coded) and values.ndim == 2 and len(values) == 2
    if not is_pair:
        levels = as_coded(values, source.label).observed()
        is_share = not isinstance(values, Coded) and levels[0] >= 0 and levels[-1] <= 1
        has_trials = is_share and weights is not None and levels != [0, 1]
        if len(levels) <= 2 and not has_trials:
            return Response.learn_classes(source, values, family, event)
        if isinstance(values, Coded):
            raise StepwiseError(
                f"The binomial family needs two outcomes, but {source.label!r} has {len(levels)}: "
                f"{listing(map(repr, levels))}. Merge them, or use a classifier as estimator=."
            )
    if event is not None:
        raise StepwiseError(f"event= needs a response with two values, unlike {source.label}.")
    return Response(source, family, is_pair=is_pair)
