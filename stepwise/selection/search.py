"""A plan set up on some rows: its model, criterion and constraints."""

import copy

from stepwise.data.rows import Rows
from stepwise.errors import StepwiseError
from stepwise.models.base import Fit, is_wide
from stepwise.models.moves import Terms
from stepwise.phrases import count
from stepwise.selection.plan import Plan


class CannotStart(StepwiseError):
    """The first model of a search cannot be fitted on these rows."""


class Search:
    bars_aliased = True  # whether a term that adds nothing is refused entry

    def __init__(self, plan: Plan, rows: Rows) -> None:
        self.plan, self.rows, self.options, self.scope = plan, rows, plan.options, plan.scope
        self.model = model = plan.criterion.bind(plan, rows, _is_lazy(plan, rows))
        self.criterion = plan.criterion(plan, model)
        self.constraints = [constraint(plan, model) for constraint in plan.constraints]
        # The most parameters that any fit may have, and the most that additions may reach.
        self.max_rank = self.rank_cap = model.core.max_rank(self.criterion.spare_rows)
        n_columns = model.layout.size - (not model.layout.intercept)
        if n_columns > rows.n and self.options.max_terms is None:
            self.rank_cap = min(self.max_rank, model.core.max_rank(rows.n - rows.n // 2))

    def variant(self, direction: str, full_path: bool = False) -> "Search":
        """The same model and limits, searched another way."""
        variant = copy.copy(self)
        variant.options = self.plan.options.but(direction=direction, full_path=full_path)
        variant.scope = self.plan.scope
        variant.criterion = copy.copy(self.criterion)
        variant.criterion.options = variant.options
        return variant

    @property
    def grows(self) -> bool:
        """Whether its fits may gain terms."""
        return self.options.direction != "backward" or self.plan.tests.removal.adds_back

    def first_fit(self, terms: Terms) -> Fit:
        core, rows = self.model.core, self.rows
        n_parameters = core.n_parameters(terms)
        if n_parameters > core.max_start:
            raise self._too_large(
                terms, f"past the limit of {core.max_start:,} in {core.kind.title}"
            )
        if n_parameters > self.max_rank and core.rank(terms) > self.max_rank:
            lost = rows.dropped.explain() * (n_parameters < rows.dropped.offered)
            raise self._too_large(terms, f"too many for {rows.n:,} rows", lost)
        fit = self.model.fit(terms, self.grows)
        if not fit.converged:
            raise CannotStart(
                f"The model of {count(len(terms), 'term')} to start from did not converge in "
                f"{core.kind.title}: {core.advice}."
            )
        return fit

    def _too_large(self, terms: Terms, how: str, more: str = "") -> CannotStart:
        core = self.model.core
        message = (
            f"The search cannot start: its first model has {core.n_parameters(terms):,} "
            f"parameters, {how}. Use direction='forward', from fewer terms."
        )
        least = max(len(core.layout.columns(terms, intercept=True)) // 4, 1)
        for term in terms:
            if (width := core.layout.widths[term]) > least:
                message += f" {core.layout.labels[term]} alone has {width:,}."
        return CannotStart(message + more)


def _is_lazy(plan: Plan, rows: Rows) -> bool:
    """Whether working on the rows themselves beats reducing every column first."""
    layout, options = rows.design.layout, plan.options
    if is_wide(rows) or not rows.in_memory:
        return rows.in_memory
    if options.direction in ("backward", "exhaustive") or options.full_path or layout.size < 200:
        return False
    # One step on the rows costs about as much as reducing 25 more columns.
    is_short = options.max_terms is not None and 25 * options.max_terms < layout.size
    waiting = sum(layout.widths[term] for term in plan.scope.margins)
    return (is_short or waiting > 0.8 * layout.size) and len(plan.start) < plan.scope.size
