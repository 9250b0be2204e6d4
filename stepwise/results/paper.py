"""The usual table of a clinical paper: counts, crude and adjusted effects, a test for each term."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import groupby
from math import isnan, nan, prod
from typing import NamedTuple, TypeAlias

from stepwise.models.estimates import Estimates
from stepwise.models.moves import Terms
from stepwise.phrases import count
from stepwise.results.effects.contrasts import Effect, estimate
from stepwise.results.effects.table import Amounts, Effects, Line

MAX_LEVELS = 30  # effects of one term; past this, only those of the commonest levels are shown
SHOWN_LEVELS = 8

Interval: TypeAlias = tuple[float, float, float]  # the estimate, then the ends
NOTHING = (nan, nan, nan)


class PaperRow(NamedTuple):
    term: str
    label: str
    role: str  # "effect"; or a "heading", then "reference", "level" and perhaps "more"
    n: float = nan
    events: float = nan
    crude: Interval = NOTHING
    adjusted: Interval = NOTHING
    pvalue: float = nan
    full_label: str = ""  # of an estimate, as `effect_table` has it

    @property
    def has_estimate(self) -> bool:
        return self.role in ("effect", "level")


def abridged(
    effects: Effects, found: list[Effect], level: float
) -> Iterator[tuple[list[Line], int]]:
    """For each term, the lines to show and how many effects are left out, and never estimated."""
    shown, n_hidden = list[Effect](), Counter[Terms]()
    for terms, group in groupby(found, lambda effect: effect.terms):
        own = list(group)
        if len(own) > MAX_LEVELS:
            commonest = sorted(range(len(own)), key=lambda at: -_share(own[at]))[:SHOWN_LEVELS]
            n_hidden[terms] += len(own) - SHOWN_LEVELS
            own = [own[at] for at in sorted(commonest)]
        shown += own
    for terms, lines in groupby(effects.lines(shown, level), lambda line: line.effect.terms):
        yield list(lines), n_hidden[terms]


def _share(effect: Effect) -> float:
    """Of the rows, at the levels that the effect is about."""
    levels = [(c, x.level) for c, x in effect.changes] + [(c, x.level) for c, x in effect.given]
    return prod(c.levels.shares.item(at) for c, at in levels if at is not None and c.levels)


class Paper:
    """`refit` gives the estimates of a smaller model, and `test` the p-value of some terms."""

    def __init__(
        self,
        effects: Effects,
        refit: Callable[[Terms], Estimates],
        test: Callable[[Terms], float],
        level: float,
    ) -> None:
        self.effects, self.level = effects, level
        self._refit, self._test = cache(refit), test

    def rows(self, amounts: Amounts) -> list[PaperRow]:
        effects, rows = self.effects, []
        everyone = effects.contrasts.observed.totals({}).tolist()
        found = effects.contrasts.effects(amounts, as_levels=True)
        for shown, n_hidden in abridged(effects, found, self.level):
            terms, own = shown[0].effect.terms, list[PaperRow]()
            term = effects.term_label(terms)
            for _, group in groupby(shown, lambda line: (line.equation, line.effect.condition)):
                own += self._block(term, list(group), everyone)
            if n_hidden:
                own.append(PaperRow(term, f"({count(n_hidden, 'other level')} not shown)", "more"))
            rows += [own[0]._replace(pvalue=self._test(terms)), *own[1:]]
        return rows

    def _block(self, term: str, lines: list[Line], everyone: list[float]) -> Iterator[PaperRow]:
        """The lines of one term that share an equation and a condition."""
        first = lines[0]
        (covariate, change), totals = first.effect.changes[0], self.effects.totals(first.effect)
        if totals is None or change.reference is None or not covariate.levels:
            is_of_all = len(lines) == len(first.effect.changes) == 1 and not first.effect.given
            n, events = everyone if is_of_all else (nan, nan)
            for line in lines:
                yield PaperRow(
                    term, line.label, "effect", n, events, *self._intervals(line), nan, line.label
                )
            return
        heading = covariate.name + (f" (at {first.effect.condition})" if first.effect.given else "")
        yield PaperRow(term, f"{first.equation}: " * bool(first.equation) + heading, "heading")
        settings = covariate.levels.settings
        n, events = totals[:, change.reference]
        yield PaperRow(term, settings[change.reference].words, "reference", n, events)
        for line in lines:
            at = line.effect.changes[0][1].level or 0
            n, events = totals[:, at]
            yield PaperRow(
                term,
                settings[at].words,
                "level",
                n,
                events,
                *self._intervals(line),
                nan,
                line.label,
            )

    def _intervals(self, line: Line) -> tuple[Interval, Interval]:
        adjusted = self.effects.interval(line.value, line.low, line.high)
        contrasts, effect = self.effects.contrasts, line.effect
        # Without an intercept, a term's columns may rest on another's.
        if not contrasts.layout.intercept or isnan(line.value):
            return NOTHING, adjusted
        # The crude model has the term, and whatever it interacts with.
        involved = {covariate for covariate, _ in (*effect.changes, *effect.given)}
        terms = tuple(dict.fromkeys(piece.term for piece in contrasts.within(involved)))
        alone = self._refit(terms)
        crude = estimate(alone, [effect.weights], self.level, alone.equations.index(line.equation))
        return self.effects.interval(*crude[:3, 0]), adjusted
