"""Why a move is barred, beyond marginality and `keep`. A new limit is a class in `CONSTRAINTS`."""

from collections.abc import Collection, Hashable
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from stepwise.arrays import Floats, Ints
from stepwise.errors import StepwiseError
from stepwise.models.base import Fit, Model
from stepwise.models.moves import Candidates, Terms
from stepwise.models.predictor import LinearPredictor
from stepwise.phrases import listing
from stepwise.selection.terms import find_terms

if TYPE_CHECKING:
    from stepwise.selection.plan import Plan


class Constraint:
    option: ClassVar[str]  # which switches it on

    def __init__(self, plan: "Plan", model: Model) -> None:
        self.scope, self.labels = plan.scope, model.layout.labels
        self.setting = getattr(plan.options, self.option)

    def offenders(self, fit: Fit) -> Collection[int]:
        """While a fit has any, one of them must leave: that which the criterion misses least."""
        return ()

    def closes(self, fit: Fit) -> str:
        """Why no addition is even worth scoring, if so."""
        return ""

    def bars(self, table: Candidates, move: int) -> str:
        """Why this move may not be made, if so. It is asked only of a move about to win."""
        return ""

    def method(self) -> str:
        """For the methods sentence, after "with"."""
        raise NotImplementedError

    def stop_reason(self) -> str:
        """For when it is all that keeps the search from going on."""
        raise NotImplementedError

    def failure(self, offenders: Collection[int]) -> str:
        """For when the search ends and no removal has mended the fit."""
        names = listing(self.labels[term] for term in offenders)
        return f"No model on the path meets {self.option}, because of {names}."


class MaxTerms(Constraint):
    option = "max_terms"

    def __init__(self, plan: "Plan", model: Model) -> None:
        super().__init__(plan, model)
        if self.setting < len(self.scope.keep):
            raise StepwiseError(
                f"max_terms={self.setting} is less than the {len(self.scope.keep)} terms that "
                "keep forces in, margins included."
            )

    def offenders(self, fit: Fit) -> Collection[int]:
        return fit.terms if len(fit.terms) > self.setting else ()

    def closes(self, fit: Fit) -> str:
        return "max_terms is reached" if len(fit.terms) >= self.setting else ""

    def method(self) -> str:
        return f"at most {self.setting} terms"

    def stop_reason(self) -> str:
        return f"max_terms={self.setting} was reached"


class MaxVIF(Constraint):
    option = "max_vif"

    def __init__(self, plan: "Plan", model: Model) -> None:
        super().__init__(plan, model)
        self.collinearity = model.core.collinearity()

    def offenders(self, fit: Fit) -> Collection[int]:
        return self._over(fit.terms)

    def bars(self, table: Candidates, move: int) -> str:
        is_addition = move >= len(table.moves.removals)
        over = self._over(table.fit.terms_after(table.terms.item(move))) if is_addition else {}
        if not over:
            return ""
        worst = max(over, key=over.__getitem__)
        return f"over max_vif: the VIF of {self.labels[worst]} would be {over[worst]:.3g}"

    def method(self) -> str:
        return f"variance inflation at most {self.setting}"

    def stop_reason(self) -> str:
        return f"every addition that would help breaks max_vif={self.setting:g}"

    def _over(self, terms: Terms) -> dict[int, float]:
        inflation, limit = self.collinearity.inflation(terms).items(), self.setting * (1 + 1e-9)
        return {term: vif for term, vif in inflation if vif > limit and not self.scope.kept[term]}


class Signs(Constraint):
    option = "signs"

    def __init__(self, plan: "Plan", model: Model) -> None:
        super().__init__(plan, model)
        plan.kind.require("coefficients", "signs")
        self._wanted = np.zeros(model.layout.size)  # by column
        for name, sign in self.setting.items():
            if isinstance(sign, bool) or not isinstance(sign, Hashable) or sign not in _SIGNS:
                raise StepwiseError(
                    f"signs: the sign of {name!r} must be '+' or '-', not {sign!r}."
                )
            for term in find_terms(model.rows.design, [name], "signs"):
                self._wanted[_signed_columns(model, term)] = _SIGNS[sign]
        self._columns = np.flatnonzero(self._wanted)

    def offenders(self, fit: Fit) -> Collection[int]:
        beta = _coefficients(fit, self._columns)
        if beta.ndim > 1:
            raise StepwiseError("signs cannot apply where each level has its own coefficients.")
        wrong = self._columns[beta * self._wanted[self._columns] < 0]
        return np.unique(fit.model.layout.owners[wrong]).tolist()

    def bars(self, table: Candidates, move: int) -> str:
        wrong = listing(self.labels[term] for term in self.offenders(table.after(move)))
        return wrong and f"against signs: {wrong} would have the wrong sign"

    def method(self) -> str:
        words = {1: "positive", -1: "negative"}
        return listing(f"{name} held {words[_SIGNS[sign]]}" for name, sign in self.setting.items())

    def stop_reason(self) -> str:
        return "every move that would help gives a coefficient the wrong sign"

    def failure(self, offenders: Collection[int]) -> str:
        names = listing(self.labels[term] for term in offenders)
        return f"keep forces in {names}, whose sign stays against signs= with no other term left."


class MaxChange(Constraint):
    """Change in estimate: a confounder is a term whose removal moves a kept coefficient."""

    option = "max_change"

    def __init__(self, plan: "Plan", model: Model) -> None:
        super().__init__(plan, model)
        plan.kind.require("coefficients", "max_change")
        if not self.scope.keep:
            raise StepwiseError("max_change guards the coefficients of keep=, so it needs keep=.")
        self._columns = model.layout.columns(self.scope.keep)
        self._stronger = [each.option for each in plan.constraints if each is not MaxChange]

    def bars(self, table: Candidates, move: int) -> str:
        if move >= len(table.moves.removals):
            return ""
        before, after = (_coefficients(f, self._columns) for f in (table.fit, table.after(move)))
        shifts = np.abs(after - before) / np.where(before == 0, np.inf, np.abs(before))
        shifts = np.atleast_2d(shifts).max(axis=0)
        if not shifts.max(initial=0) > self.setting:
            return ""
        label = self.labels[table.fit.model.layout.owners[self._columns[shifts.argmax()]]]
        return f"over max_change: the coefficient of {label} would shift by {shifts.max():.0%}"

    def method(self) -> str:
        unless = f" unless {' or '.join(self._stronger)} required it" * bool(self._stronger)
        return f"no removal shifting a forced coefficient by over {100 * self.setting:g}%{unless}"

    def stop_reason(self) -> str:
        return f"every removal that would help breaks max_change={self.setting:g}"


_SIGNS: dict[object, int] = {"+": 1, "positive": 1, 1: 1, "-": -1, "−": -1, "negative": -1, -1: -1}


def _coefficients(fit: Fit, columns: Ints) -> Floats:
    assert isinstance(fit.predictor, LinearPredictor)
    return fit.predictor.on(columns)


def _signed_columns(model: Model, term: int) -> Ints:
    """A factor's contrasts, or a number's own column without the indicator of its gaps."""
    layout = model.layout
    names = layout.column_names([term])[layout.intercept :]
    columns = layout.columns([term])[
        [not name.endswith(("[missing]", "(missing)]")) for name in names]
    ]
    if len(columns) > 1 and not any(at in layout.factors for at in layout.terms[term]):
        raise StepwiseError(f"signs: {layout.labels[term]} is a curve, so it has no one sign.")
    return columns


# A first model that breaks several mends them in this order.
CONSTRAINTS: list[type[Constraint]] = [MaxVIF, Signs, MaxTerms, MaxChange]
