"""What a search asks of its criterion."""

from collections.abc import Sequence
from math import isfinite
from typing import TYPE_CHECKING, ClassVar, TypeAlias

import numpy as np

from stepwise.arrays import Floats, Ints
from stepwise.data.rows import Rows
from stepwise.errors import StepwiseError
from stepwise.inference.tests import Tests, resolve_tests
from stepwise.models.base import Fit, Model
from stepwise.models.estimates import Covariance
from stepwise.models.kind import Kind
from stepwise.models.moves import Candidates, Figure, Leader, Moves, Statistics
from stepwise.models.tails import Tested
from stepwise.selection.options import Options

if TYPE_CHECKING:
    from stepwise.selection.plan import Plan

Round: TypeAlias = tuple[slice, float]  # moves that compete together, and the cost to beat


class Criterion:
    """A number for each fit, the best of which wins."""

    name: ClassVar[str]  # its column in the tables
    label: ClassVar[str]
    sign: ClassVar[int] = 1  # -1 where higher is better
    decimals: ClassVar[int | None] = 2  # None for significant digits
    spare_rows: ClassVar[int] = 1  # the residual degrees of freedom that it needs
    uses_folds: ClassVar[bool] = False
    takes: ClassVar[tuple[str, ...]] = ()  # options that no other criterion has a use for

    def __init__(self, plan: "Plan", model: Model) -> None:
        self.plan, self.options, self.model = plan, plan.options, model

    @classmethod
    def completed(cls, options: Options, kind: Kind) -> Options:
        """The options with its defaults filled in. It refuses what it has no meaning for."""
        return options

    @classmethod
    def refuse_exhaustive(cls, options: Options) -> None:
        if options.direction == "exhaustive":
            raise StepwiseError(
                "direction='exhaustive' needs an information criterion or 'adjr2', not "
                f"{cls.name!r}."
            )

    @classmethod
    def tests_for(cls, options: Options, kind: Kind, covariance: Covariance) -> Tests:
        return resolve_tests(options.test, kind, covariance)

    @classmethod
    def bind(cls, plan: "Plan", rows: Rows, lazy: bool) -> Model:
        """The model that gives the statistics which it needs."""
        return plan.kind.bind(rows, lazy)

    def value(self, stats: Statistics) -> Figure:
        """It must not improve as the deviance or the rank grows: the bounds rely on that."""
        raise NotImplementedError

    def candidates(self, fit: Fit, moves: Moves) -> Candidates:
        return self.model.candidates(fit, moves)

    def costs(self, table: Candidates) -> Floats:
        """(moves,) lower is better. A flattering bound must give a flattering cost."""
        return self.value(table.stats) if self.sign > 0 else -self.value(table.stats)

    def rounds(self, table: Candidates, history: Sequence[int]) -> list[Round]:
        """The first round that has a winner decides. `history` holds the terms moved so far."""
        return [(slice(None), self._bar(table.fit.stats))]

    @property
    def compares_fits(self) -> bool:
        """Whether `value` alone decides, so that `clearly_wins` can stand in for a step."""
        return type(self).rounds is Criterion.rounds

    def clearly_wins(self, before: Statistics, leader: Leader) -> bool:
        """Whether a step would make the move, with no tie to break."""
        cost, bar = self.sign * self.value(leader.stats), self.sign * self.value(leader.runner_up)
        if not self.options.full_path:
            bar = min(bar, self._bar(before))
        return bool(cost + 2 * self.rounding(cost) < bar)

    def _bar(self, stats: Statistics) -> float:
        cost = self.sign * self.value(stats)
        return cost - (self.options.min_improvement or 0) - self.rounding(cost)

    def may_revisit(self, is_removal: bool, has_revisited: bool) -> bool:
        """Whether a move back to an earlier model is made. If not, the search ends before it."""
        return False

    def entry_bar(self, table: Candidates) -> float:
        """The cost that an addition must beat."""
        return self.rounds(table, ())[-1][1]

    def rounding(self, cost: float) -> float:
        """Costs closer than this are tied."""
        return 1e-10 * abs(cost) if isfinite(cost) else 0.0

    @property
    def looks_back(self) -> bool:
        """Whether the selected fit need not be the path's last."""
        return self.options.full_path

    @property
    def choice(self) -> str:
        return f"the best model by {self.label}"

    def choose(self, stats: Statistics) -> int:
        """The best of a path's fits; of those that tie, the smallest."""
        costs = self.sign * self.value(stats)
        tied = np.flatnonzero(costs <= costs.min() + self.rounding(costs.min()))
        return int(tied[stats.size[tied].argmin()])

    def columns(self, stats: Statistics) -> dict[str, Figure]:
        """What a table shows of it."""
        return {self.name: self.value(stats)}

    def tests(self, table: Candidates, moves: Ints) -> Tested | None:
        """The tests of these moves, to show beside them."""
        return self.plan.tests.of_moves(table, moves)

    def test_columns(self, tested: Tested) -> dict[str, Figure]:
        return {"pvalue": tested.pvalue}

    def listing_order(self, table: Candidates, order: Ints) -> Floats:
        """Sort keys for some moves and then for no change, which goes where the winners end."""
        still = self.sign * self.value(table.fit.stats)
        return np.append(self.costs(table)[order], still - self.rounding(still))

    @property
    def title(self) -> str:
        return self.label

    def method(self) -> str:
        """For the methods sentence, after "using"."""
        return self.label

    def no_move(self, adds: bool, removes: bool) -> str:
        moves = " or ".join(["addition"] * adds + ["removal"] * removes)
        least = self.options.min_improvement
        return f"no {moves} improves {self.label}" + (f" by more than {least:g}" if least else "")

    def effect(self, table: Candidates, move: int) -> str:
        """What a move would do, after "adding it now"."""
        change = self.value(table.stats[[move]])[0] - self.value(table.fit.stats)
        verb = "worsen" if change * self.sign >= 0 else "improve"
        is_too_little = verb == "improve" and abs(change) <= (self.options.min_improvement or 0)
        shortfall = ", which is not more than min_improvement" * bool(is_too_little)
        return f"would {verb} {self.label} by {abs(change):.3g}{shortfall}"

    def margin(self, table: Candidates, move: int, rival: int) -> str:
        gap = np.diff(self.costs(table)[[move, rival]]).item()
        return f"{abs(gap):.3g} {'behind' if gap >= 0 else 'ahead'} in {self.label}"
