"""A whole way to select, which can be run again on any training rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from stepwise.data.rows import Rows
from stepwise.models.moves import Terms
from stepwise.models.predictor import Predictor
from stepwise.selection.exhaustive import best_subset
from stepwise.selection.path import Path, Watcher, walk
from stepwise.selection.plan import Plan
from stepwise.selection.search import CannotStart, Search


class Choice(NamedTuple):
    terms: Terms
    predictor: Predictor
    went_forward: bool = False  # because the training set was unable to fit the first model


class Method(Protocol):
    def choose(self, rows: Rows) -> Choice: ...


@dataclass(frozen=True)
class Stepwise:
    plan: Plan

    def run(self, rows: Rows, watch: Watcher | None = None) -> Path:
        search = Search(self.plan, rows)
        if self.plan.options.direction == "exhaustive":
            return best_subset(search, watch)
        return walk(search, self.plan.start, watch)

    def choose(self, rows: Rows) -> Choice:
        try:
            path, went_forward = self.run(rows), False
        except CannotStart:
            options = self.plan.options.but(direction="both", full_path=False)
            search = Search(replace(self.plan, options=options, start=self.plan.scope.keep), rows)
            search.max_rank = float("inf")  # the kept terms stay, whatever it takes
            path, went_forward = walk(search, search.plan.start), True
        return Choice(path.fit.terms, self.plan.kind.finish(path.fit.core).predictor, went_forward)
