"""What went wrong in a search, each kind named once. A fit adds its own findings."""

import numpy as np

from stepwise.formula.expression import Column
from stepwise.models.estimates import Estimates
from stepwise.models.powers import lower_powers
from stepwise.models.summary import Finding
from stepwise.phrases import listing
from stepwise.selection.path import Path
from stepwise.selection.stopping import leaking_term


def search_findings(path: Path) -> list[Finding]:
    labels = path.search.rows.design.layout.labels
    findings = [Finding(remark) for remark in path.remarks]
    if not path.is_complete:
        findings.append(Finding(f"The search did not finish: {path.stop_reason}.", True))
    if path.has_impossible:
        trouble = path.fit.predictor.range_trouble
        text = f"Some models could not be scored on held-out rows: {trouble}."
        findings.append(Finding(text, True))
    if path.unconverged:
        failed = listing(labels[term] for term in sorted(path.unconverged))
        text = f"A move of {failed} did not converge and could not compete: see candidates()."
        findings.append(Finding(text, True))
    if aliased := [labels[visit.term] for visit in path.visits if visit.forced_by == "aliased"]:
        text = f"Removed as aliased (constant, or implied by other terms): {listing(aliased)}."
        findings.append(Finding(text))
    if lone := _lone_powers(path):
        text = f"{lone} without a lower power, so the fit depends on where zero lies."
        findings.append(Finding(f"{text} hierarchy='polynomial' keeps them together."))
    visit = path.visits[path.chosen]
    is_exact = path.fit.perfect or visit.stats.deviance < 1e-12 * visit.null_deviance
    is_close = visit.stats.deviance < 1e-5 * visit.null_deviance and path.search.scope.size > 2
    if (
        (is_exact or is_close)
        and "leak" not in path.stop_reason
        and (leak := leaking_term(path.fit))
    ):
        words = (
            f"perfect: {leak} probably leaks" if is_exact else f"all but perfect: {leak} may leak"
        )
        findings.append(Finding(f"The fit is {words} the response."))
    return findings


def _lone_powers(path: Path) -> str:
    layout, terms = path.search.model.layout, set(path.fit.terms)
    if not any(
        type(layout.variables[at].source) is not Column for t in terms for at in layout.terms[t]
    ):
        return ""
    lone = [
        t for t, lower in lower_powers(layout).items() if t in terms and not terms.issuperset(lower)
    ]
    return listing(layout.labels[t] for t in lone) + " is in the model" * bool(lone)


def aliased_findings(estimates: Estimates) -> list[Finding]:
    if len(estimates.places) == len(estimates.names):
        return []
    aliased = np.delete(np.array(estimates.names, object), estimates.places)
    return [Finding(f"Aliased, so without an estimate: {listing(aliased)}.")]
