"""Cross-validation of a whole method: the folds behind the R² check and `performance`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from stepwise.arrays import Floats
from stepwise.data.blocks import Block
from stepwise.data.rows import Rows, Split
from stepwise.data.variables import Number
from stepwise.errors import StepwiseError
from stepwise.models.base import Model
from stepwise.models.predictor import Predictor
from stepwise.parallel import run_each
from stepwise.selection.methods import Choice, Method
from stepwise.selection.plan import Plan
from stepwise.validation.order import RowOrder
from stepwise.validation.resampling import Baseline, FoldResult, fixed_part, pooled_r2

MAX_SHUFFLES = 10
TESTED_ROWS = 1000  # small data is shuffled again until about this many rows have been held out
MANY_ROWS = 10_000
ROWS_PER_COLUMN = 500  # with as many, the optimism of R² is below 0.005
MOST_INFLUENCE = 0.005  # one row's share of a column's sum of squares


class FoldError(StepwiseError):
    """A model that suits all the rows cannot be fitted to a training set."""


class HeldOut:
    """Repeats `method` in each fold of the rows on which it made `choice`, of R² `r2`."""

    def __init__(self, method: Method, plan: Plan, model: Model, choice: Choice, r2: float) -> None:
        self.selector, self.model = method, model
        self.plan = replace(plan, folds=plan.folds.for_predictions(model.rows))
        self.terms, self.predictor = choice.terms, fixed_part(choice.predictor, model.rows)
        self.rows, self.apparent_r2, self._fitted = model.rows, r2, choice.predictor

    @cached_property
    def baseline(self) -> Baseline:
        return Baseline.of(self.model, self.predictor)

    @cached_property
    def r2(self) -> float:
        return pooled_r2(self._results)

    @property
    def folds(self) -> list[tuple[Predictor, Rows]]:
        """Each fold's rows, with what was chosen without them."""
        return [(each.choice.predictor, test) for each, test in zip(*self._tested, strict=True)]

    @property
    def method(self) -> str:
        """How the figures were measured, for a report."""
        n_shuffles = self._n_shuffles
        folds = f"{len(self._results) // n_shuffles} folds"
        folds += f" × {n_shuffles} shuffles" if n_shuffles > 1 else ""
        folds += f" of whole groups of {by}" if (by := self.plan.folds.grouped_by) else ""
        if self.is_chained:
            folds = (
                f"the rows look ordered (residual autocorrelation {self.autocorrelation:.2f}), so "
                f"{folds} chain forward, each predicted from the rows before it"
            )
        forward = any(result.choice.went_forward for result in self._results)
        caveat = ", going forward where the full model could not be fitted" if forward else ""
        return f"{folds}, the search repeated in each{caveat}"

    @property
    def autocorrelation(self) -> float:
        """Of the residuals, at lag 1 in row order. NaN where the order cannot decide the folds."""
        return self._order.autocorrelation

    @property
    def is_chained(self) -> bool:
        """Whether each fold is predicted only from the rows before it."""
        return self._order.looks_ordered

    @cached_property
    def is_needless(self) -> bool:
        """Whether the rows are so many that held-out figures would be about the apparent ones."""
        rows, columns = self.rows, self.model.layout.size
        is_plain = self.plan.folds.is_default and not rows.design.groupings
        if rows.n < MANY_ROWS or not (is_plain and self.plan.kind.can("coefficients")):
            return False
        classes = rows.design.response.classes
        columns *= 1 if classes is None else len(classes.levels) - 1
        if rows.n < ROWS_PER_COLUMN * columns:
            return False
        size = _effective_size(rows)
        # The calibration slope's optimism is about the columns over the model's chi-square.
        is_ample = min(size, 5 * size * self.apparent_r2) >= ROWS_PER_COLUMN * columns
        return bool(is_ample) and not (_has_outlier(rows) or self.is_chained)

    @cached_property
    def order(self) -> RowOrder:
        return RowOrder.of(self.rows, self._fitted, self.apparent_r2)

    @property
    def _order(self) -> RowOrder:
        return self.order if self.plan.folds.may_chain(self.rows) else RowOrder()

    @property
    def _is_closed_form(self) -> bool:
        return self.plan.kind.can("adjr2")

    @property
    def _n_folds(self) -> int:
        if self._is_closed_form:
            return 10 if self.rows.n < MANY_ROWS else 5
        return 10 if self.rows.n < TESTED_ROWS and self._effort < 1000 else 5

    @property
    def _effort(self) -> int:
        """About how many small fits an iterative search is worth."""
        n_terms = self.plan.scope.size
        return max(n_terms, self.model.n_parameters(range(n_terms)) // 3, 8) ** 2

    @property
    def _n_shuffles(self) -> int:
        plan, counts = self.plan, self.rows.counts
        if not plan.folds.is_shuffled or self.is_chained:
            return 1
        size = self.rows.n if counts is None else counts.total
        shuffles = min(round(TESTED_ROWS / size), MAX_SHUFFLES)
        if plan.criterion.uses_folds or plan.options.direction == "exhaustive":
            shuffles //= 4
        shuffles //= len(self.rows.copies)
        if not self._is_closed_form:
            shuffles = min(shuffles, 300 // self._effort)
        return max(shuffles, 1)

    def _rounds(self) -> list[list[Split]]:
        folds, rows = self.plan.folds, self.rows
        if self.is_chained:
            return [folds.forward(rows, self._n_folds)]
        size = rows.n if rows.counts is None else rows.counts.total
        if folds.leaves_one_out and self.plan.criterion.uses_folds and size > 100:
            return [folds.shuffled(rows, self._n_folds)]  # nested, it would cost n² fits
        return [folds.splits(rows, self._n_folds, at) for at in range(self._n_shuffles)]

    @cached_property
    def _tested(self) -> tuple[list[FoldResult], list[Rows]]:
        rounds, tests, options = self._rounds(), [], self.plan.options

        # Inner folds are dealt by the rows' own keys, which a collected copy lacks.
        rows = self.rows if self.plan.criterion.uses_folds else self.rows.collected()

        def cases() -> Iterator[tuple[Method, Rows, Rows]]:
            for splits in rounds:
                pairs = rows.split(splits)
                while pairs:  # so that a training set's columns go when its search ends
                    tests.append(pairs[0][1])
                    yield self.selector, *pairs.pop(0)

        total = sum(map(len, rounds))
        try:
            results = run_each(self.baseline.test, cases(), total, options.n_jobs, options.progress)
        except StepwiseError as error:
            raise FoldError(
                f"No figure can be held out, since in a training fold: {error}"
            ) from error
        return results, tests

    @property
    def _results(self) -> list[FoldResult]:
        return self._tested[0]


def _has_outlier(rows: Rows) -> bool:
    """A row that the fit bends to reach is predicted badly without it, however many the others."""
    largest, total = rows.sum(_squares, lambda a, b: (np.maximum(a[0], b[0]), a[1] + b[1]))
    return bool((largest > MOST_INFLUENCE * total).any())


def _squares(block: Block) -> tuple[Floats, Floats]:
    """For each column of numbers, the largest square about its centre, and their sum."""
    variables = block.design.layout.variables
    numbers = (
        (np.atleast_2d(values[..., block.rows]) - np.reshape(number.centre, (-1, 1))) ** 2
        for at, values in block.sample.values.items()
        if isinstance(number := variables[at], Number)
    )
    found = np.hstack([np.zeros((2, 0)), *([x.max(axis=1), x.sum(axis=1)] for x in numbers)])
    return found[0], found[1]


def _effective_size(rows: Rows) -> float:
    """Kish's, or that of the rarest outcome."""
    by_outcome, squares = rows.sum(_weights_by_outcome)
    size = by_outcome.sum() ** 2 / squares if rows.counts is None else rows.counts.total
    return float(size * by_outcome.min() / by_outcome.sum())


def _weights_by_outcome(block: Block) -> tuple[Floats, float]:
    weights, design = block.weights_or_ones, block.design
    if design.response.classes is not None:
        totals = np.bincount(block.y.astype(int), weights, len(design.response.classes.levels))
    elif design.response.is_share or design.times:
        totals = np.array([weights @ block.y, weights @ (1 - block.y)])
    else:
        totals = np.array([weights.sum()])
    return totals * 1.0, float(weights @ weights)
