"""Selection by tests, with a threshold for entry and one for removal."""

from collections.abc import Sequence
from math import log
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from stepwise.arrays import Floats, Ints
from stepwise.data.rows import Rows
from stepwise.errors import StepwiseError
from stepwise.inference.shortcuts import bind_for_tests
from stepwise.models.base import Fit, Model
from stepwise.models.kind import Kind
from stepwise.models.moves import Candidates, Figure, Moves, Statistics
from stepwise.models.tails import Tested
from stepwise.selection.criteria.base import Criterion, Round
from stepwise.selection.options import Options

if TYPE_CHECKING:
    from stepwise.selection.plan import Plan

DEFAULT_P = 0.05


class PValue(Criterion):
    """A p-value belongs to a move, not to a fit. Every due removal comes before any entry."""

    name, label, takes = "pvalue", "p-value", ("p_enter", "p_remove")
    allows_cycles: ClassVar[bool] = False  # whether entry may be easier than staying

    @classmethod
    def completed(cls, options: Options, kind: Kind) -> Options:
        kind.require("coefficients", "criterion='pvalue'")
        cls.refuse_exhaustive(options)
        options.refuse(["full_path", "min_improvement"], "criterion='pvalue'")
        enter, remove = cls.thresholds(options)
        if enter > remove and not cls.allows_cycles:
            raise StepwiseError(
                f"p_enter={enter} is above p_remove={remove}, so a term could enter and leave for "
                "ever. Make p_enter the smaller."
            )
        if enter != remove and options.direction != "both":
            raise cls.unused_threshold(options)
        return options.but(p_enter=enter, p_remove=remove)

    @classmethod
    def thresholds(cls, options: Options) -> tuple[float, float]:
        """For entry and for removal."""
        enter = options.p_enter or options.p_remove or DEFAULT_P
        return enter, options.p_remove or enter

    @staticmethod
    def unused_threshold(options: Options) -> StepwiseError:
        is_forward = options.direction == "forward"
        return StepwiseError(
            f"{'p_remove' if is_forward else 'p_enter'} cannot apply with direction="
            f"{options.direction!r}: leave it out, or use "
            + ("'both'." if is_forward else "'forward', or 'both' with start='full'.")
        )

    @classmethod
    def bind(cls, plan: "Plan", rows: Rows, lazy: bool) -> Model:
        return bind_for_tests(plan.kind, rows, lazy, plan.covariance)

    def candidates(self, fit: Fit, moves: Moves) -> Candidates:
        return self.plan.tests.candidates(fit, moves)

    def costs(self, table: Candidates) -> Floats:
        logs = self.plan.tests.of_moves(table).log_pvalue
        logs = np.where(np.isnan(logs), 0.0, logs)
        logs[: len(table.moves.removals)] *= -1
        return logs

    def rounds(self, table: Candidates, history: Sequence[int]) -> list[Round]:
        n_removals, options = len(table.moves.removals), self.options
        return [
            (slice(n_removals), -log(options.p_remove or DEFAULT_P)),
            (slice(n_removals, None), log(options.p_enter or DEFAULT_P)),
        ]

    def rounding(self, cost: float) -> float:
        return 1e-9 * abs(cost) + 1e-12

    def columns(self, stats: Statistics) -> dict[str, Figure]:
        return {}

    def test_columns(self, tested: Tested) -> dict[str, Figure]:
        return {"statistic": tested.statistic, **super().test_columns(tested)}

    def listing_order(self, table: Candidates, order: Ints) -> Floats:
        is_addition = order >= len(table.moves.removals)
        return np.append(np.arange(len(order)) + len(order) * is_addition, 2.0 * len(order))

    def method(self) -> str:
        options, (entry, removal) = (
            self.options,
            (t.label(self.model.kind) for t in self.plan.tests),
        )
        rules = {
            f"entry at p < {options.p_enter:g}": entry * (options.direction != "backward"),
            f"removal at p > {options.p_remove:g}": removal * (options.direction != "forward"),
        }
        names = " and ".join(dict.fromkeys(filter(None, rules.values())))
        return f"{names} tests ({', '.join(rule for rule, test in rules.items() if test)})"

    def no_move(self, adds: bool, removes: bool) -> str:
        stays = f"every removable term has p ≤ {self.options.p_remove:g}"
        enters = f"no candidate has p < {self.options.p_enter:g}"
        return " and ".join([stays] * removes + [enters] * adds)

    def effect(self, table: Candidates, move: int) -> str:
        return f"has p = {self.plan.tests.of_moves(table).pvalue[move]:.3g}"

    def margin(self, table: Candidates, move: int, rival: int) -> str:
        return f"which {self.effect(table, rival)}"
