"""Why a search ended, in words."""

from stepwise.models.base import Fit
from stepwise.selection.step import Step

CYCLE = "a cycle: the next move would return to a model already visited"
INTERRUPTED = "interrupted by Ctrl-C; the path so far is kept"


def explain_stop(step: Step, is_out_of_moves: bool) -> str:
    search, fit = step.search, step.fit
    options, scope = search.options, search.scope
    if is_out_of_moves:
        return f"steps={search.plan.max_moves} was reached"
    if scope.size == 0:
        return "the formula has no terms to choose from"
    if fit.perfect and not options.full_path and fit.stats.rank < search.rows.n:
        leak = leaking_term(fit)
        return "a perfect fit" + (f"; {leak} probably leaks the response" if leak else "")
    if limit := _limit(step):
        return limit
    if options.full_path:
        return f"the end of the full path; {search.criterion.choice} is chosen"
    if not search.plan.searches:
        return "every term is kept"
    if len(fit.terms) == scope.size and options.direction == "forward":
        return "every term was selected"
    reason = search.criterion.no_move(step.adds, step.removes)
    if not fit.terms:
        return "no term was selected" + (f": {reason}" if step.adds else "")
    return f"every term was selected: {reason}" if len(fit.terms) == scope.size else reason


def leaking_term(fit: Fit) -> str | None:
    """The term that a perfect fit rests on most, if ample rows rule out chance."""
    rank, model = fit.stats.rank, fit.core.model
    if not (model.kind.perfect_fit_leaks and fit.terms) or model.rows.n - rank < max(5, rank):
        return None
    table = model.drop1(fit.core, fit.terms)
    return model.layout.labels[fit.terms[table.stats.deviance.argmax()]]


def _limit(step: Step) -> str | None:
    search = step.search
    could_add = step.adds and len(step.fit.terms) < search.scope.size
    if step.binding is not None and (could_add or not step.closed_to_entry):
        return step.binding.stop_reason()
    if not (could_add and step.too_wide.any() and step.wanted(step.too_wide & ~step.aliased)):
        return None
    if search.rank_cap < search.max_rank:
        best = step.table.terms[step.leaders(1, step.too_wide & ~step.aliased)].item()
        return (
            f"candidates outnumber the rows, and {search.model.layout.labels[best]} would take the "
            f"model past rank {search.rank_cap:g}, half the rows (max_terms overrides this)"
        )
    return "another term would saturate the model"
