"""What the ordinal and multinomial models share: everything but their likelihoods."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from stepwise.arrays import Floats, Ints
from stepwise.data.blocks import Block
from stepwise.data.rows import Rows
from stepwise.models.base import ByRow
from stepwise.models.categorical.assessment import LevelAssessment
from stepwise.models.categorical.likelihoods import Likelihood
from stepwise.models.diagnostics import few_events, survey_weights
from stepwise.models.kind import UNLESS_GIVEN, Capability, Kind
from stepwise.models.likelihood import LikelihoodFit, LikelihoodModel
from stepwise.models.newton import Derivatives
from stepwise.models.one_step import Curvature, Entering, Neighbours
from stepwise.models.predictor import Cases, LinearPredictor, Predictor
from stepwise.models.summary import Finding
from stepwise.phrases import listing


class CategoricalKind(Kind):
    @property
    def lacks(self) -> Mapping[Capability, str]:
        return {name: why for name, why in UNLESS_GIVEN.items() if name != "streaming"}

    def describe_response(self, rows: Rows) -> str:
        pairs = zip(levels_of(rows), rows.total(level_counts), strict=True)
        return self.describe_levels([f"{level} ({n:,.0f})" for level, n in pairs])

    def describe_levels(self, levels: list[str]) -> str:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class LevelPredictor(LinearPredictor):
    """A training fold may lack a level, which then has no parameters and no probability."""

    present: Ints  # the codes of the levels that it was fitted to

    is_ordered = False

    def likelihood(self, eta: Floats, y: Ints, weights: Floats | None) -> Likelihood:
        """`y` gives positions in `present`."""
        raise NotImplementedError

    def probabilities_at(self, eta: Floats) -> Floats:
        """(present levels, rows)"""
        raise NotImplementedError

    @property
    def predicts_levels(self) -> bool:
        return True

    @property
    def has_mean(self) -> bool:
        return self.is_ordered

    def mean(self, cases: Cases) -> Floats:
        return self.present @ self.probabilities(cases)[self.present]

    def probabilities(self, cases: Cases) -> Floats:
        with np.errstate(all="ignore"):
            own = self.probabilities_at(self.eta(cases))
        probabilities = np.zeros((len(levels_of(cases)), own.shape[1])) * own[0]
        probabilities[self.present] = own
        return probabilities

    def predict(self, cases: Cases) -> Floats:
        probabilities = self.probabilities(cases)
        return np.where(np.isnan(probabilities[0]), np.nan, probabilities.argmax(axis=0))

    def deviance(self, rows: Rows, reference: Predictor) -> float:
        """Rows of a level that training lacked are left out: no model does better on them."""
        return rows.sum(self._deviance)

    def assessor(self, rows: Rows) -> Callable[[Block], LevelAssessment]:
        return self._assess

    def on_block(self, block: Block, x: Floats) -> Likelihood:
        """For training rows, whose values of `columns` are `x`."""
        y = block.y.astype(int)
        if self.present[-1] >= len(self.present):
            y = self.present.searchsorted(y)
        return self.likelihood(self.beta @ x + block.offset, y, block.weights)

    def _deviance(self, block: Block) -> float:
        y = self.present.searchsorted(block.y).clip(max=len(self.present) - 1)
        with np.errstate(all="ignore"):
            logs = self.likelihood(self.eta(block), y, None).log_probabilities
        return _minus_twice(np.where(self.present[y] == block.y, logs, 0), block.weights)

    def _assess(self, block: Block) -> LevelAssessment:
        y = block.y.astype(int)
        return LevelAssessment.of(self.probabilities(block), y, block.weights, self.is_ordered)


class CategoricalFit(LikelihoodFit):
    model: "CategoricalModel"

    def estfun(self) -> ByRow:
        return partial(_estfun, self.model.predictor(self.columns, self.optimum.point))

    def findings(self) -> list[Finding]:
        model = self.model
        notes = few_events(model.layout, *model.events), survey_weights(model.rows)
        findings = [Finding(text) for text in notes if text]
        if not self.separation.n_rows:
            return findings
        estimates, labels = self.estimates, model.layout.labels
        names = [estimates.names[at] for at in sorted(estimates.places[list(estimates.infinite)])]
        text = (
            f"Separation by {listing(labels[term] for term in self.separation.terms)}: some rows "
            f"rule out a level of the response, so the estimate is infinite for {listing(names)}. "
            "Merge levels, or drop the term."
        )
        return [Finding(text, True), *findings]


class CategoricalModel(LikelihoodModel):
    is_convex = has_dual_bound = True

    def __init__(self, kind: Kind, rows: Rows, lazy: bool = False) -> None:
        super().__init__(kind, rows, lazy)
        counts = rows.total(level_counts)
        if np.count_nonzero(counts) == 1:  # a fold of one level is separated from any second
            counts = counts + 1e-9 * (np.arange(len(counts)) == counts.argmin())
        self.present = np.flatnonzero(counts)
        self.counts = counts[self.present]
        self.levels = [levels_of(rows)[code] for code in self.present]

    @property
    def sample_size(self) -> float:
        return float(self.counts.sum())

    @property
    def events(self) -> tuple[float, str]:
        """The count that limits how many columns the rows can support, and what it counts."""
        raise NotImplementedError

    def predictor(self, columns: Ints, point: Floats) -> LevelPredictor:
        raise NotImplementedError

    def derivatives(self, columns: Ints, point: Floats, wants_information: bool) -> Derivatives:
        measure = partial(_derivatives, self.predictor(columns, point), wants_information)
        loss, score, information = self.rows.sum(measure)
        return Derivatives(loss, score, information if wants_information else None)

    def curvature(self, fit: LikelihoodFit, columns: Ints, entering: Entering) -> Curvature:
        return Curvature(
            *self.rows.sum(
                partial(
                    _curvature,
                    self.predictor(fit.columns, fit.optimum.point),
                    columns,
                    entering.blocks,
                )
            )
        )

    def reach(self, columns: Ints, point: Floats, steps: Neighbours) -> Floats:
        measure = partial(_reach, self.predictor(columns, point), steps, len(self.cutpoints))
        return self.rows.sum(measure, np.maximum)


def levels_of(rows: Rows | Cases) -> list[object]:
    classes = rows.design.response.classes
    assert classes is not None
    return list(classes.levels)


def level_counts(block: Block) -> Floats:
    return np.bincount(block.y.astype(int), block.weights, len(levels_of(block))).astype(float)


def _minus_twice(logs: Floats, weights: Floats | None) -> float:
    return -2 * float(logs.sum() if weights is None else logs @ weights)


def _derivatives(
    predictor: LevelPredictor, wants_information: bool, block: Block
) -> tuple[float, Floats, Floats | float]:
    x = block.x(predictor.columns)
    with np.errstate(all="ignore"):
        here = predictor.on_block(block, x)
        loss, score = _minus_twice(here.log_probabilities, block.weights), here.score(x)
        return loss, score, here.information(x) if wants_information else 0.0


def _estfun(predictor: LevelPredictor, block: Block) -> Floats:
    x = block.x(predictor.columns)
    return predictor.on_block(block, x).estfun(x)


def _curvature(
    predictor: LevelPredictor, columns: Ints, blocks: list[slice], block: Block
) -> Curvature:
    x = block.x(predictor.columns)
    return predictor.on_block(block, x).curvature(x, block.x(columns), blocks)


def _reach(predictor: LevelPredictor, steps: Neighbours, n_cutpoints: int, block: Block) -> Floats:
    x, width = block.x(predictor.columns), len(np.atleast_2d(predictor.beta))
    n_moves, k = steps.shared.shape
    shared = steps.shared[:, n_cutpoints:].reshape(n_moves, len(x), width).transpose(0, 2, 1)
    eta = (shared.reshape(n_moves * width, len(x)) @ x).reshape(n_moves, width, len(block))
    for move in range(n_moves):
        parameters, values = steps.get(move)
        if len(values) > k:
            columns = (parameters[k::width] - 1 - n_cutpoints) // width
            eta[move] += np.dot(values[k:].reshape(-1, width).T, block.x(columns))
    return predictor.on_block(block, x).reach(steps.shared[:, :n_cutpoints], eta)
