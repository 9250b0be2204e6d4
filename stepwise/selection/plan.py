"""A search as the user asked for it, in objects, ready to be run on any rows."""

import copy
from dataclasses import dataclass, replace

from stepwise.data.rows import Rows, Split
from stepwise.inference.covariances import resolve_covariance
from stepwise.inference.tests import Tests
from stepwise.models.estimates import Covariance
from stepwise.models.kind import Kind
from stepwise.models.moves import Terms
from stepwise.models.powers import lower_powers
from stepwise.selection.constraints import CONSTRAINTS, Constraint
from stepwise.selection.criteria import Criterion
from stepwise.selection.folds import Folds
from stepwise.selection.options import Options, as_seed
from stepwise.selection.scope import Scope
from stepwise.selection.terms import find_terms


@dataclass(frozen=True)
class Plan:
    options: Options
    kind: Kind
    criterion: type[Criterion]
    constraints: list[type[Constraint]]
    covariance: Covariance
    tests: Tests
    scope: Scope
    start: Terms
    folds: Folds
    scoring: object  # None for the model's own deviance
    max_moves: float = float("inf")

    @classmethod
    def of(
        cls,
        options: Options,
        kind: Kind,
        criterion: type[Criterion],
        rows: Rows,
        folds: Folds | None = None,
    ) -> "Plan":
        design = rows.design
        powers = lower_powers(design.layout) if options.hierarchy else {}
        scope = Scope(design.layout.terms, find_terms(design, options.keep, "keep"), powers)
        if options.start == "full" or (options.start is None and options.direction == "backward"):
            start = tuple(range(scope.size))
        else:
            start = scope.closure([*scope.keep, *find_terms(design, options.start, "start")])
        covariance = resolve_covariance(options.cov, kind, rows)
        if options.p_enter and not covariance.is_classical:
            kind.require_robust_tests(design.layout, scope.keep)
        return cls(
            # What the terms, rows and folds were made from goes: it may be a spent generator.
            options.but(keep=None, start=None, cv=None, weights=None, groups=None, levels=None),
            kind,
            criterion,
            [each for each in CONSTRAINTS if getattr(options, each.option) is not None],
            covariance,
            criterion.tests_for(options, kind, covariance),
            scope,
            start,
            folds or Folds(options.cv, as_seed(options.random_state), rows),
            kind.scoring(options.scoring, rows),
        )

    def fixed(self, terms: Terms) -> "Plan":
        """No search: these terms, and no others."""
        scope = copy.copy(self.scope)
        scope.keep, scope.kept, scope.offered = terms, scope.mask(terms), scope.mask(terms)
        options = self.options.but(direction="backward", full_path=False, trace=False)
        return replace(self, options=options, scope=scope, start=terms, constraints=[])

    @property
    def searches(self) -> bool:
        """False where every term on offer is kept, as for `lm` and `glm`."""
        return bool((self.scope.offered > self.scope.kept).any())

    @property
    def leaves_one_out(self) -> bool:
        return self.folds.leaves_one_out

    def splits(self, rows: Rows) -> list[Split]:
        return self.folds.splits(rows)

    def describe_folds(self, rows: Rows) -> str:
        folds = "leave-one-out" if self.leaves_one_out else f"{len(self.splits(rows))}-fold"
        grouped = f" grouped by {self.folds.grouped_by}" if self.folds.grouped_by else ""
        return f"{folds} cross-validation{grouped} (scored by {self.score_name})"

    @property
    def score_name(self) -> str:
        if self.scoring is None:
            return f"minus the mean {self.kind.loss_name}"
        is_named = isinstance(self.scoring, str)
        return getattr(
            self.scoring, "__name__", str(self.scoring) if is_named else "the given scorer"
        )
