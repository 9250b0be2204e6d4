"""The response of least squares and the GLMs, checked against its family."""

from dataclasses import dataclass, replace

import numpy as np

from stepwise.arrays import Floats, Mask
from stepwise.data.blocks import Block
from stepwise.data.response import ConstantResponse, Observed, Response, as_numbers, learn_classes
from stepwise.data.rows import Rows
from stepwise.data.values import Coded, Values, as_coded
from stepwise.data.variables import Number
from stepwise.errors import StepwiseError
from stepwise.families.family import Family
from stepwise.formula.expression import Source
from stepwise.phrases import listing


@dataclass(frozen=True, kw_only=True)
class GLMResponse(Response):
    family: Family
    is_pair: bool = False
    is_binary: bool = False  # plain numbers that are only ever 0 or 1

    def target(self, y: Floats, weights: Floats | None) -> Floats:
        return self.family.link.linkfun(self.family.start(y, weights))

    def centre(self, y: Floats, offset: Floats | None) -> float:
        if not self.family.least_squares:
            return 0.0
        return np.add.reduce(y if offset is None else y - offset) / len(y)

    def encode(self, values: Values, weights: Floats | None) -> Observed:
        if self.classes is not None:
            return super().encode(values, weights)
        family = self.family
        if self.is_pair and not isinstance(values, Coded):
            self._refuse(values, values < 0, "counts of zero or more")
            trials = values.sum(axis=0)
            return Observed(
                values[0] / trials, trials * (1 if weights is None else weights), trials
            )
        y = as_numbers(self.source, values)
        self._refuse(y, family.outside(y), f"values {family.requirement}")
        if not family.has_scale:
            broken = np.abs(y - np.round(y)) > 1e-7
            if weights is not None:
                # A rate or a share, perhaps rounded, that its weight turns back into a count.
                broken &= np.abs(y * weights - np.round(y * weights)) > 0.005 * weights + 1e-7
            self._refuse(y, broken, self._whole_numbers())
        return Observed(y, weights)

    def _whole_numbers(self) -> str:
        if self.family.has_events:
            return (
                "proportions to come with their numbers of trials as weights= (or use "
                "family='quasibinomial')"
            )
        return "whole counts (for rates use an offset, or family='quasipoisson')"

    def _refuse(self, y: Floats, broken: Mask, need: str) -> None:
        if broken.any():
            raise StepwiseError(
                f"The response {self.source.label!r} has the value {y[broken][0]:g}, but the "
                f"{self.family.name} family needs {need}."
            )


def learn_response(
    family: Family, event: object, source: Source, values: Values, weights: Floats | None
) -> Response:
    if family.has_events:
        response = _learn_binomial(source, values, weights, family, event)
    else:
        precision = Number.learn(source, as_numbers(source, values), False).precision
        response = GLMResponse(source, None, precision, not family.has_scale, family=family)
    y = response.encode(values, weights).y
    least, most = y.min(), y.max()
    if least == most:
        raise ConstantResponse(f"The response {source.label!r} is constant: nothing to explain.")
    if most <= 0 and family.link.name == "log":
        raise StepwiseError(
            f"The log link gives means above zero, but {source.label!r} is never above zero."
        )
    if family.least_squares and least == 0 and most == 1:
        return replace(response, is_binary=bool((y * y == y).all()))
    return response


def _learn_binomial(
    source: Source, values: Values, weights: Floats | None, family: Family, event: object
) -> GLMResponse:
    is_pair = not isinstance(values, Coded) and values.ndim == 2 and len(values) == 2
    if not is_pair:
        levels = as_coded(values, source.label).observed()
        is_share = not isinstance(values, Coded) and levels[0] >= 0 and levels[-1] <= 1
        is_share &= (weights is not None or family.quasi) and levels != [0, 1]
        if len(levels) <= 2 and not is_share:
            return GLMResponse(
                source,
                learn_classes(source, values, event),
                weights_are_counts=not family.quasi,
                family=family,
            )
        if isinstance(values, Coded):
            raise StepwiseError(
                f"The binomial family needs two outcomes, but {source.label!r} has {len(levels)}: "
                f"{listing(map(repr, levels))}. Merge them, or use family='multinomial'."
            )
    if event is not None:
        raise StepwiseError(f"event= needs a response with two values, unlike {source.label}.")
    return GLMResponse(
        source, weights_are_counts=not family.quasi, is_share=True, family=family, is_pair=is_pair
    )


def trials_or_exposures(of_trials: bool, block: Block) -> Floats | float:
    """What each response is a mean over. Weights that only repeat a row are not that."""
    if block.trials is not None:
        return block.trials
    if block.weights is None or block.design.response.classes is not None:
        return 1.0
    return block.weights if of_trials or (np.abs(block.y - np.round(block.y)) > 1e-7).any() else 1.0


def event_counts(rows: Rows) -> tuple[float, float]:
    """Successes and trials of a binomial response."""
    return tuple(rows.total(_events))


def describe_event(rows: Rows) -> str:
    (events, trials), response = event_counts(rows), rows.design.response
    classes = response.classes
    event = f"{response.source.label} = {classes.levels[-1]}" if classes else "a success"
    return f"The event is {event}: {events:,.0f} of {trials:,.0f}."


def _events(block: Block) -> list[float]:
    weights = block.weights_or_ones
    return [float(block.y @ weights), weights.sum()]
