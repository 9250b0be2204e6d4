"""Why a term is in the model or out of it, in a sentence or two."""

from collections.abc import Callable

from stepwise.selection.path import Path
from stepwise.selection.step import Step

_FORCED = {"": "", "aliased": ", because it was aliased with the other terms"}


def explain_term(path: Path, term: int, step_at: Callable[[int], Step]) -> str:
    """`step_at(step)` replays the step that produced a row of the path."""
    search = path.search.variant(direction="both", full_path=False)
    labels, terms = search.rows.design.layout.labels, path.fit.terms
    opening = f"{labels[term]} is {'in' if term in terms else 'out'}"
    if search.scope.kept[term]:
        return f"{opening}: keep forces it in, so it never competed."
    now = Step(search, search.model.fit(terms), everything=True)
    obstacle = search.scope.obstacle(term, terms, labels)
    if obstacle:
        standing = f"it {'is ' * (term in terms)}{obstacle}"
    elif barred := now.barred(_move_of(now, term)):
        standing = f"it is barred ({barred})"
    else:
        effect = search.criterion.effect(now.table, _move_of(now, term))
        standing = f"{'removing' if term in terms else 'adding'} it now {effect}"

    moved_at = [at for at in range(1, path.chosen + 1) if path.visits[at].term == term]
    history = ""
    if moved_at and path.ranking is None:  # the path of a best subset only lists its terms
        visit = path.visits[moved_at[-1]]
        cause = _FORCED.get(visit.forced_by, f", because the model broke {visit.forced_by}")
        history = f"it {'entered' if term in terms else 'left'} at step {moved_at[-1]}{cause}, and "
        rival = _runner_up(step_at(moved_at[-1]), term)
    else:
        rival = "" if obstacle else _replacement(now, term)
    return f"{opening}: {history}{standing}.{rival}"


def _move_of(step: Step, term: int) -> int:
    return int(step.leaders(1, step.table.terms == term)[0])


def _best_other(step: Step, term: int, adding: bool) -> int | None:
    others = (step.table.terms != term) & (step.adding == adding) & ~step.aliased
    return next(iter(step.leaders(1, others).tolist()), None)


def _runner_up(step: Step, term: int) -> str:
    own = _move_of(step, term)
    rival = _best_other(step, term, bool(step.adding[own]))
    if rival is None:
        return " It had no rival at that step."
    search, other = step.search, int(step.table.terms[rival])
    margin = search.criterion.margin(step.table, own, rival)
    return f" Its closest rival then was {search.rows.design.layout.labels[other]}, {margin}."


def _replacement(now: Step, term: int) -> str:
    """The term that would best change places with this one."""
    is_inside = term in now.fit.terms
    moved = Step(now.search, now.table.after(_move_of(now, term)), everything=True)
    rival = _best_other(moved, term, adding=is_inside)
    if rival is None:
        return ""
    label = now.search.rows.design.layout.labels[moved.table.terms[rival]]
    role = "would best take its place" if is_inside else "it would best replace"
    return f" Its closest rival is {label}, which {role}."
