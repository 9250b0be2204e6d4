"""What a reader can change: a factor, a number, or the column behind a spline or polynomial."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from stepwise.arrays import Floats
from stepwise.data.layout import Layout
from stepwise.data.table import Table
from stepwise.data.values import Values, as_values
from stepwise.data.variables import Factor, Number
from stepwise.formula.evaluation import Evaluation
from stepwise.formula.expression import Column, Expression, Source
from stepwise.formula.tokens import quote
from stepwise.formula.tree import Call, Node, Variable, spell
from stepwise.phrases import listing
from stepwise.results.effects.observed import Observed, Spread

Point: TypeAlias = dict[int, int | Floats]  # by variable: a level's code, or a number's columns

_WRAPPED = re.compile(r"(?:C|factor|as\.factor|relevel)\((?:factor\()?\s*(`[^`]+`|[\w.]+)\s*[,)]")


class Setting(NamedTuple):
    """One value of a covariate."""

    words: str
    point: Point
    level: int | None = None


class Change(NamedTuple):
    """A weighted sum of a covariate's values: most often, one less another."""

    words: str  # to follow the covariate's name
    points: list[tuple[float, Point]]
    level: int | None = None
    reference: int | None = None


class Covariate:
    name: str
    variables: list[int]

    @property
    def label(self) -> str:
        """What its `changes` are changes in."""
        return self.name

    def changes(self, amount: float | None) -> list[Change]:
        """Its effects; for a number, of a rise by `amount` if one is given."""
        raise NotImplementedError

    @property
    def typical(self) -> Setting:
        raise NotImplementedError

    @property
    def levels(self) -> "Levels | None":
        """The same covariate as levels against a reference, if it has levels."""
        return None

    def at(self, values: Floats) -> list[Setting]:
        """For a covariate that has a `spread`."""
        raise NotImplementedError

    @property
    def spread(self) -> Spread | None:
        return None

    @property
    def slope_spread(self) -> float:
        """The spread of what has one slope, or else zero."""
        return 0.0


class Levels(Covariate):
    """Each level against a reference."""

    def __init__(
        self, name: str, variable: int, settings: list[Setting], shares: Floats, reference: int = 0
    ) -> None:
        self.name, self.variables, self.settings = name, [variable], settings
        self.shares, self.reference = shares, reference

    def changes(self, amount: float | None) -> list[Change]:
        base = self.settings[self.reference]
        return [
            Change(f": {words} vs {base.words}", [(1, point), (-1, base.point)], level, base.level)
            for words, point, level in self.settings
            if level != base.level
        ]

    @property
    def typical(self) -> Setting:
        return self.settings[int(self.shares.argmax())]

    @property
    def levels(self) -> "Levels":
        return self


class Categorical(Levels):
    """A factor, in the coding that the formula gave it."""

    def __init__(self, at: int, factor: Factor) -> None:
        # C(race) reads as race, but C(age > 50) must keep its condition.
        name, self._coding = factor.source.label, factor.codings[False]
        if not isinstance(factor.source, Column) and (wrapped := _WRAPPED.match(name)):
            name = wrapped[1].strip("`")
        settings = [
            Setting(str(level), {at: code}, code) for code, level in enumerate(factor.levels)
        ]
        marks = self._coding.marks
        reference = 0 if marks is None else np.setdiff1d(range(len(settings)), marks).item(0)
        super().__init__(name, at, settings, np.asarray(factor.shares), reference)

    def changes(self, amount: float | None) -> list[Change]:
        if (matrix := self._coding.matrix) is None:
            return super().changes(amount)
        # The weights on the levels that sum to zero and pick out one of the contrasts.
        weights = np.linalg.pinv(np.vstack([np.ones(matrix.shape[1]), matrix]))[:, 1:].T
        points = [setting.point for setting in self.settings]
        return [
            Change(suffix, list(zip(own.tolist(), points, strict=True)))
            for suffix, own in zip(self._coding.suffixes, weights, strict=True)
        ]

    @property
    def levels(self) -> Levels:
        return Levels(self.name, self.variables[0], self.settings, self.shares, self.reference)


class Linear(Covariate):
    """A number whose effect is the same at every value: one slope for each of its columns."""

    def __init__(self, at: int, number: Number, observed: Observed) -> None:
        self.name, self.variables = number.source.label, [at]
        self._number, self._observed = number, observed

    def changes(self, amount: float | None) -> list[Change]:
        (at,), suffixes = self.variables, self._number.suffixes
        per, changes = f" (per {amount:,.10g})" if amount else "", []
        for suffix, unit in zip(suffixes, np.eye(len(suffixes)), strict=True):
            is_gap = suffix == "[missing]"
            step = unit if is_gap else unit * (amount or 1)
            words = ": missing" if is_gap else suffix + per
            changes.append(Change(words, [(1, {at: step}), (-1, {at: 0 * unit})]))
        return changes

    @cached_property
    def spread(self) -> Spread | None:
        return self._observed.spread(self.variables[0]) if self._number.suffixes[0] == "" else None

    @property
    def slope_spread(self) -> float:
        return self.spread.deviation if self.spread and not self.spread.is_binary else 0.0

    @cached_property
    def typical(self) -> Setting:
        if self.spread is None:
            (at,) = self.variables
            return Setting("its medians", {at: np.median(self._observed.column(at), axis=1)})
        return self.at(self.spread.quartiles[1:2])[0]

    def at(self, values: Floats) -> list[Setting]:
        columns = np.atleast_2d(self._number.encode(values)).T
        pairs = zip(values.tolist(), columns, strict=True)
        return [
            Setting(self._observed.readable(self.name, value), {self.variables[0]: own})
            for value, own in pairs
        ]

    @cached_property
    def levels(self) -> Levels | None:
        if self._number.suffixes != ("",) or not (self.spread and self.spread.is_binary):
            return None
        settings = [s._replace(level=code) for code, s in enumerate(self.at(np.arange(2.0)))]
        share = self.spread.values.mean()
        return Levels(self.name, self.variables[0], settings, np.array([1 - share, share]))


class Transformed(Covariate):
    """A column that the model sees through functions of it, such as `ns(x, 3)` or `x + I(x^2)`."""

    entangled: Sequence[str] = ()  # other variables that read the column too, such as `I(x * z)`

    def __init__(self, name: str, numbers: dict[int, Number], observed: Observed) -> None:
        self.name, self.variables = name, list(numbers)
        self._numbers, self._observed = numbers, observed
        (at, first), *others = numbers.items()
        # One function alone, such as log(x), has one slope, and that is its effect.
        self._slope = (
            Linear(at, first, observed) if not others and first.suffixes[0] == "" else None
        )

    @property
    def label(self) -> str:
        return self._slope.name if self._slope else self.name

    def changes(self, amount: float | None) -> list[Change]:
        if self._slope:
            return self._slope.changes(amount)
        low, median, high = self.spread.quartiles
        lower, upper = self.at(np.array([median, median + amount] if amount else [low, high]))
        held = f" (holding {listing(self.entangled)} fixed)" * bool(self.entangled)
        changes = [
            Change(f": {upper.words} vs {lower.words}{held}", [(1, upper.point), (-1, lower.point)])
        ]
        if all(number.median is not None for number in self._numbers.values()):
            gap: Point = {at: np.append(n.median, 1.0) for at, n in self._numbers.items()}  # type: ignore[arg-type]
            words, point, _ = self.typical
            changes.append(Change(f": missing vs {words}", [(1, gap), (-1, point)]))
        return changes

    @cached_property
    def spread(self) -> Spread:
        return self._observed.spread(self.name)

    @property
    def slope_spread(self) -> float:
        return self._slope.slope_spread if self._slope else 0.0

    @cached_property
    def typical(self) -> Setting:
        return self.at(self.spread.quartiles[1:2])[0]

    def at(self, values: Floats) -> list[Setting]:
        columns = {
            at: np.atleast_2d(number.encode(self._read(number.source, values))).T
            for at, number in self._numbers.items()
        }
        return [
            Setting(
                self._observed.readable(self.name, value),
                {at: own[row] for at, own in columns.items()},
            )
            for row, value in enumerate(values.tolist())
        ]

    def _read(self, source: Source, values: Floats) -> Values:
        return Table.of({self.name: values}).read(source)


class Composed(Transformed):
    """A curve in an expression of several columns, such as `ns(debt / income, 3)`."""

    def __init__(self, at: int, number: Number, call: Call, observed: Observed) -> None:
        assert isinstance(number.source, Expression) and isinstance(number.source.tree, Call)
        super().__init__(spell(number.source.tree.args[0], quote), {at: number}, observed)
        self._source, self._call = number.source, call

    @cached_property
    def spread(self) -> Spread:
        columns = {name: self._observed.column(name) for name in self._source.columns}
        return self._observed.spread_of(np.asarray(self._value(self._call.args[0], columns), float))

    def _read(self, source: Source, values: Floats) -> Values:
        return self._value(replace(self._call, args=(Variable("x"),)), {"x": values})

    def _value(self, node: Node, columns: Mapping[str, Floats]) -> Values:
        with np.errstate(all="ignore"):
            return as_values(Evaluation(columns, self._source.namespace).value(node))


def find_covariates(
    layout: Layout, variables: Iterable[int], observed: Observed
) -> dict[int, Covariate]:
    """Each variable's covariate. The functions of one column share theirs."""
    found: dict[int, Covariate] = {}
    by_column: dict[str, dict[int, Number]] = defaultdict(dict)
    for at in variables:
        variable = layout.variables[at]
        if isinstance(variable, Factor):
            found[at] = Categorical(at, variable)
            continue
        found[at], source = Linear(at, variable, observed), variable.source
        if source.looks_across_rows:
            continue
        if len(source.columns) == 1:
            by_column[source.columns[0]][at] = variable
        elif variable.suffixes[0] and all(map(observed.has, source.columns)):
            call = source.learned if isinstance(source, Expression) else None
            if isinstance(call, Call) and len(call.args) == 1:
                found[at] = Composed(at, variable, call, observed)
    for name, numbers in by_column.items():
        is_plain = all(isinstance(number.source, Column) for number in numbers.values())
        if not is_plain and observed.has(name):
            curve, others = Transformed(name, numbers, observed), found.keys() - numbers.keys()
            sources = (layout.variables[at].source for at in sorted(others))
            curve.entangled = [source.label for source in sources if name in source.columns]
            found |= dict.fromkeys(numbers, curve)
    return found
