"""Strata, absorbed effects and random effects: the groups that every model allows for."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from stepwise.arrays import Floats, Ints
from stepwise.data.layout import Layout
from stepwise.data.values import Coded, Values, as_coded
from stepwise.data.variables import match_levels
from stepwise.formula.expression import Source


@dataclass(frozen=True)
class Grouping:
    """The groups are the cells of the `factors` that occur in the training rows."""

    role: str  # "strata", "absorbed" or "random"
    spelling: str
    factors: dict[int, Source]
    factor_levels: list[list[Hashable]]
    cells: Ints  # (factors, groups) each group's position in each factor's levels
    layout: Layout  # of the effects that vary by group

    @classmethod
    def learn(
        cls,
        role: str,
        spelling: str,
        factors: dict[int, Source],
        values: list[Coded],
        layout: Layout,
    ) -> "Grouping":
        levels = [each.observed() for each in values]
        if len(values) == 1:
            cells = np.arange(len(levels[0]))[None]
        else:
            codes = pd.MultiIndex.from_arrays(list(map(match_levels, levels, values)))
            cells = codes.unique().sort_values().to_frame().to_numpy().T
        return cls(role, spelling, factors, levels, cells, layout)

    @property
    def label(self) -> str:
        """The groups' name, such as `school:class`."""
        return ":".join(source.label for source in self.factors.values())

    @property
    def sources(self) -> list[Source]:
        return [*self.factors.values(), *(v.source for v in self.layout.variables.values())]

    @property
    def intercept(self) -> bool:
        return self.layout.intercept

    @cached_property
    def levels(self) -> list[Hashable]:
        """A label for each group."""
        if len(self.factors) == 1:
            return self.factor_levels[0]
        pairs = zip(self.factor_levels, self.cells.tolist(), strict=True)
        parts = [[str(levels[code]) for code in codes] for levels, codes in pairs]
        return [":".join(cell) for cell in zip(*parts, strict=True)]

    @property
    def slope_names(self) -> list[str]:
        """A name for each row of `slopes`."""
        return self.layout.column_names(range(len(self.layout.terms)))

    def codes(self, values: list[Coded]) -> Ints:
        """Each row's position in `levels`, or -1 for a missing or unseen group."""
        codes = list(map(match_levels, self.factor_levels, values))
        if len(codes) == 1:
            return np.maximum(codes[0], -1, dtype=np.intp)
        known = pd.MultiIndex.from_arrays(list(self.cells))
        return known.get_indexer(pd.MultiIndex.from_arrays(codes))

    def slopes(self, values: dict[int, Values], n_rows: int) -> Floats:
        """(effects, rows), uncentred, with ones first if there is an intercept."""
        layout = self.layout
        if not layout.terms:
            return np.broadcast_to(1.0, (int(layout.intercept), n_rows))
        encoded = {at: variable.encode(values[at]) for at, variable in layout.variables.items()}
        x = np.ones((layout.size, n_rows))
        layout.fill(x[1:], range(len(layout.terms)), encoded, slice(None), centre=False)
        return x[1 - layout.intercept :]


def as_groups(values: Values, name: str) -> Coded:
    """As `as_coded`, but with no Python for each of what may be a million numbered groups."""
    if not isinstance(values, Coded) and values.ndim == 1:
        codes, numbers = pd.factorize(values, sort=True)
        if (np.abs(numbers) < 2**62).all() and (numbers == np.round(numbers)).all():
            return Coded(codes, numbers.astype(np.int64).tolist(), ordered=True)
    return as_coded(values, name)


def nests(inner: Ints, outer: np.ndarray) -> bool:
    """Whether all the rows of each inner group share one outer group."""
    parents = np.empty(inner.max() + 1, outer.dtype)
    parents[inner] = outer
    return bool((parents[inner] == outer).all())
