"""A search as the user asked for it (`Plan`), and set up on some rows (`Search`)."""

import copy
from dataclasses import dataclass, replace
from typing import Any

from stepwise.design.rows import Rows
from stepwise.engines.base import Engine, Model
from stepwise.engines.collinearity import Collinearity
from stepwise.engines.crossval import CrossValidated
from stepwise.engines.glm import GLM
from stepwise.engines.leave_one_out import LeaveOneOut
from stepwise.engines.linear import LeastSquares
from stepwise.errors import StepwiseError
from stepwise.search.criteria import CRITERIA, Setting
from stepwise.search.folds import Folds
from stepwise.search.options import Options
from stepwise.search.scope import Scope, find_terms

MAX_CELLS = 500_000_000  # of the matrix that a search works on: 4 GB


class CannotStart(StepwiseError):
    """The first model has more parameters than the rows can carry."""


@dataclass(frozen=True)
class Plan:
    options: Options
    scope: Scope
    start: tuple[int, ...]
    folds: Folds
    scoring: Any  # None for the deviance

    @classmethod
    def of(cls, options: Options, rows: Rows) -> "Plan":
        design = rows.design
        scope = Scope(design.layout.terms, find_terms(design, options.keep, "keep"))
        if options.max_terms is not None and options.max_terms < len(scope.keep):
            raise StepwiseError(
                f"max_terms={options.max_terms} is less than the {len(scope.keep)} terms that "
                "keep forces in, margins included."
            )
        is_full = isinstance(options.start, str) and options.start == "full"
        if is_full or (options.start is None and options.direction == "backward"):
            start = tuple(range(scope.size))
        else:
            start = scope.closure([*scope.keep, *find_terms(design, options.start, "start")])
        scoring = options.scoring
        if options.estimator is not None:
            from stepwise.engines.estimator import default_scoring

            if design.offsets:
                raise StepwiseError("An offset cannot apply to an estimator: leave one out.")
            scoring = scoring or default_scoring(rows, options.estimator)
        elif scoring == "neg_mean_squared_error" and design.family.least_squares:
            scoring = None
        folds = Folds(options.cv, options.random_state, rows)
        return cls(options, scope, start, folds, scoring).under(options)

    def under(self, options: Options) -> "Plan":
        """The same terms and folds. What they were made from goes: it may be a spent generator."""
        return replace(self, options=replace(options, keep=None, start=None, cv=None))

    def scorer(self) -> Any:
        if self.scoring is None:
            return None
        from stepwise.engines.scoring import resolve_scorer

        return resolve_scorer(self.scoring)


class Search:
    bars_aliased = True  # whether a term that adds nothing is refused entry

    def __init__(self, plan: Plan, rows: Rows) -> None:
        self.plan, self.rows = plan, rows
        self.options, self.scope = options, scope = plan.options, plan.scope
        refuse_too_large(plan, rows)
        self.max_rank, self.rank_cap = _rank_limits(options, rows)
        self.engine = _engine(plan, rows)
        is_linear = isinstance(self.engine.core, LeastSquares)
        null_deviance = self.engine.core.linear.tss if is_linear else float("nan")
        family = rows.design.family
        self.setting = Setting(family, rows.n, null_deviance, scope.size, len(scope.keep), options)
        self.criterion = CRITERIA[options.criterion](self.setting)
        self._collinearity = options.max_vif and Collinearity(rows, _is_lazy(plan, rows))

    def variant(self, **changes: Any) -> "Search":
        """The same engine and limits, under the plan's options with some changed."""
        variant = copy.copy(self)
        variant.options, variant.scope = replace(self.plan.options, **changes), self.plan.scope
        return variant

    def first_model(self, terms: tuple[int, ...]) -> Model:
        rows, core, most = self.rows, self.engine.core, self.max_rank
        layout = rows.design.layout
        columns = len(layout.columns(terms, intercept=True))
        if columns > most and core.linear.fit(terms).scores.rank > most:
            widest = max(terms, key=layout.widths.item, default=0)
            is_culprit = terms and layout.widths[widest] > max(columns // 4, 1)
            raise CannotStart(
                f"The search cannot start: its first model has {columns:,} parameters, too many "
                f"for {rows.n:,} rows. Use direction='forward', from fewer terms."
                + (
                    f" {layout.labels[widest]} alone has {layout.widths[widest]:,}."
                    if is_culprit
                    else ""
                )
                + rows.losses.explain() * (columns < rows.losses.offered)
            )
        return self.engine.fit(terms, grows=self.options.direction != "backward")

    def offenders(self, terms: tuple[int, ...]) -> dict[int, float]:
        """The terms over `max_vif`, with their inflation."""
        if not self._collinearity:
            return {}
        limit: Any = self.options.max_vif
        inflation = self._collinearity.inflation(terms).items()
        return {
            t: vif for t, vif in inflation if vif > limit * (1 + 1e-9) and not self.scope.kept[t]
        }


def _rank_limits(options: Options, rows: Rows) -> tuple[float, float]:
    """The most parameters that any model may have, and the most that additions may reach."""
    if options.estimator is not None:
        return float("inf"), float("inf")
    design, layout = rows.design, rows.design.layout
    n_columns = layout.size - (not layout.intercept)
    most = rows.n - CRITERIA[options.criterion].spare_rows
    # The saturated model of a table of counts is where R's users start, and its AIC is sound.
    is_table = len(layout.factors) == len(layout.variables) and design.response.classes is None
    if is_table and design.family.title in ("poisson", "binomial") and not design.family.has_scale:
        most += n_columns <= rows.n
    is_wide = n_columns > rows.n and options.max_terms is None
    return most, min(most, rows.n // 2) if is_wide else most


def _is_lazy(plan: Plan, rows: Rows) -> bool:
    """Whether working on the rows themselves beats reducing every column first."""
    layout, options = rows.design.layout, plan.options
    if not rows.in_memory or rows.n <= layout.size:
        return rows.in_memory
    if options.direction in ("backward", "exhaustive") or options.full_path or layout.size < 200:
        return False
    # One step on the rows costs about as much as reducing 25 more columns.
    is_short = options.max_terms is not None and 25 * options.max_terms < layout.size
    waiting = sum(layout.widths[term] for term in plan.scope.margins)
    is_cheaper = is_short or waiting > 0.8 * layout.size
    return is_cheaper and len(plan.start) < plan.scope.size


def refuse_too_large(plan: Plan, rows: Rows) -> None:
    layout = rows.design.layout
    if layout.size * min(layout.size, rows.n) <= MAX_CELLS:
        return
    open_terms = [t for t in range(plan.scope.size) if t not in plan.scope.margins]
    needed = layout.widths[open_terms].sum() if len(plan.start) < plan.scope.size else layout.size
    if not _is_lazy(plan, rows) or needed * rows.n > MAX_CELLS:
        widest = int(layout.widths.argmax())
        raise StepwiseError(
            f"The formula has {layout.size:,} columns on {rows.n:,} rows, past the limit of "
            f"{MAX_CELLS:,} cells. Its widest term is {layout.labels[widest]}, with "
            f"{layout.widths[widest]:,}. Merge rare levels, or offer fewer terms."
        )


def _engine(plan: Plan, rows: Rows) -> Engine:
    options = plan.options
    if options.estimator is not None:
        from stepwise.engines.estimator import CrossValidatedRefits

        splits = plan.folds.splits(rows)
        return CrossValidatedRefits(rows, options.estimator, splits, plan.scoring, options.n_jobs)
    kind = LeastSquares if rows.design.family.least_squares else GLM
    if options.criterion != "cv":
        return kind(rows, _is_lazy(plan, rows))
    if plan.folds.leaves_one_out and kind is LeastSquares and plan.scoring is None:
        return LeaveOneOut(rows)
    pairs = rows.split(plan.folds.splits(rows))
    folds = [(kind(train, _is_lazy(plan, train)), test) for train, test in pairs]
    return CrossValidated(kind(rows, _is_lazy(plan, rows)), folds, plan.scorer())
