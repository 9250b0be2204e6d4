"""The one place that knows which moves are legal: marginality and `keep`."""

from collections.abc import Iterable, Mapping
from itertools import combinations

import numpy as np

from stepwise.arrays import Mask
from stepwise.formula.algebra import Term
from stepwise.models.moves import NO_TERMS, Moves


class Scope:
    def __init__(
        self, terms: list[Term], keep: Iterable[int], powers: Mapping[int, list[int]]
    ) -> None:
        """`powers` gives further margins: the lower powers that a term needs."""
        self.size = len(terms)
        self.margins = _margins(terms)  # only for the terms that have any
        for term, lower in powers.items():
            self.margins[term] = sorted({*self.margins.get(term, ()), *lower})
        pairs = [(low, high) for high, lows in self.margins.items() for low in lows]
        self._low, self._high = np.array(pairs, int).reshape(-1, 2).T
        self.keep = self.closure(keep)
        self.kept = self.mask(self.keep)
        self.offered = np.ones(self.size, bool)

    def mask(self, terms: Iterable[int]) -> Mask:
        mask = np.zeros(self.size, bool)
        mask[np.fromiter(terms, int)] = True
        return mask

    def closure(self, terms: Iterable[int]) -> tuple[int, ...]:
        """The terms, each preceded by those of its margins that the formula has."""
        closed: dict[int, None] = {}
        for term in terms:
            if term not in closed:
                closed |= dict.fromkeys((*self.closure(self.margins.get(term, ())), term))
        return tuple(closed)

    def dependants(self, term: int, terms: Iterable[int]) -> list[int]:
        """Those of `terms` that contain `term`, highest first."""
        above = [other for other in terms if other in self.margins and other != term]
        return sorted((other for other in above if term in self.closure([other])), reverse=True)

    def moves(self, terms: tuple[int, ...], removals: bool, additions: bool) -> Moves:
        inside = self.mask(terms)
        removable, addable = inside > self.kept, self.offered > inside
        if self.margins:
            removable[self._low[inside[self._high]]] = False
            addable[self._high[~inside[self._low]]] = False
        return Moves(
            removable.nonzero()[0] if removals else NO_TERMS,
            addable.nonzero()[0] if additions else NO_TERMS,
        )

    def obstacle(self, term: int, terms: tuple[int, ...], labels: list[str]) -> str:
        """Why `moves` does not list this term, or else nothing."""
        if self.kept[term]:
            return "kept"
        if term in terms:
            dependants = self.dependants(term, terms)
            return f"needed by {labels[dependants[-1]]}" if dependants else ""
        if not self.offered[term]:
            return "lies outside the chosen model"
        absent = [labels[low] for low in self.margins.get(term, ()) if low not in terms]
        return f"needs {' and '.join(absent)}" if absent else ""


def _margins(terms: list[Term]) -> dict[int, list[int]]:
    """Enough of each term's margins to imply the rest."""
    if not terms or len(terms[-1]) == 1:
        return {}
    positions = {frozenset(term): at for at, term in enumerate(terms)}
    margins = {}
    for members, at in positions.items():
        parts = [members - {variable} for variable in members] if len(members) > 1 else []
        if not all(part in positions for part in parts):
            subsets = (combinations(members, size) for size in range(1, len(members)))
            is_small = 2 ** len(members) < len(terms)
            parts = [frozenset(s) for each in subsets for s in each] if is_small else [*positions]
        if found := [positions[part] for part in parts if part < members and part in positions]:
            margins[at] = sorted(found)
    return margins
