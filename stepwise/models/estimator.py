"""Whole-term selection for any scikit-learn regressor or classifier, by plain refits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier

from stepwise.arrays import Floats, Ints
from stepwise.data.blocks import Block
from stepwise.data.new_rows import NewRows
from stepwise.data.response import Response, learn_classes
from stepwise.data.rows import Rows, Split
from stepwise.data.values import Values
from stepwise.families.distributions import GAUSSIAN
from stepwise.families.family import total
from stepwise.formula.expression import Source
from stepwise.models.base import Fit, Model
from stepwise.models.crossval import (
    Splitter,
    Validated,
    ValidatedCandidates,
    ValidatedFit,
    mean_and_error,
)
from stepwise.models.estimator_training import Sklearn, Trainer
from stepwise.models.glm.response import learn_response
from stepwise.models.kind import UNLESS_GIVEN, Capability, Kind
from stepwise.models.moves import Candidates, Moves, Statistics, Terms
from stepwise.models.performance import assess_estimator
from stepwise.models.predictor import Assessment, Cases, Predictor
from stepwise.models.scoring import apply_scorer, labels, resolve_scorer


@dataclass(frozen=True)
class EstimatorKind(Kind):
    estimator: Sklearn
    n_jobs: int | None = None
    trainer: Trainer = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "trainer", Trainer(self.estimator))

    @property
    def title(self) -> str:
        return f"{type(self.estimator).__name__} model"

    @property
    def r2_name(self) -> str:  # type: ignore[override]
        return "Brier R²" if is_classifier(self.estimator) else "R²"

    @property
    def lacks(self) -> Mapping[Capability, str]:
        reason = "it needs coefficients, which estimator= lacks; use criterion='cv', and `model`"
        without: list[Capability] = [
            "likelihood",
            "coefficients",
            "lr",
            "wald",
            "score",
            "sandwich",
        ]
        lacks = {**UNLESS_GIVEN, **dict.fromkeys(without, reason)}
        del lacks["gaps"]
        return lacks | {"offset": "an estimator= has no place for one", "residuals": reason}

    def learn_response(self, source: Source, values: Values, weights: Floats | None) -> Response:
        if is_classifier(self.estimator):
            return Response(source, learn_classes(source, values))
        return learn_response(GAUSSIAN, None, source, values, weights)

    def bind(self, rows: Rows, lazy: bool = False) -> Model:
        return Estimator(self, rows)

    def cross_validated(self, rows: Rows, folds: Splitter, lazy: bool) -> Model:
        return CrossValidatedEstimator(Estimator(self, rows), folds)

    def scoring(self, asked: object, rows: Rows) -> object:
        """Squared error or log loss; but accuracy where certainty makes the log loss infinite."""
        if asked is not None or not is_classifier(self.estimator):
            return asked or "neg_mean_squared_error"
        if not hasattr(self.estimator, "predict_proba"):
            return "accuracy"
        block = rows.whole("estimator=")
        x = features(block, tuple(range(len(rows.design.layout.terms))))
        chances = self.trainer(x, labels(block), block.weights).predict_proba(x)
        return "accuracy" if (chances == 0).mean() > 0.01 else "neg_log_loss"


@dataclass(frozen=True)
class Trained(Predictor):
    estimator: Sklearn
    terms: Terms

    @property
    def predicts_levels(self) -> bool:
        return is_classifier(self.estimator)

    def predict(self, cases: Cases) -> Floats:
        x, good = self._features(cases)
        predicted, classes = np.full(len(cases), np.nan), cases.design.response.classes
        if len(x):
            found = self.estimator.predict(x)
            predicted[good] = (
                found if classes is None else pd.Index(classes.levels).get_indexer(found)
            )
        return predicted

    def probabilities(self, cases: Cases) -> Floats:
        classes = cases.design.response.classes
        if classes is None or not hasattr(self.estimator, "predict_proba"):
            return super().probabilities(cases)
        (x, good), chances = (
            self._features(cases),
            np.full((len(classes.levels), len(cases)), np.nan),
        )
        if len(x):
            known = pd.DataFrame(self.estimator.predict_proba(x), columns=self.estimator.classes_)
            chances[:, good] = known.reindex(columns=classes.levels, fill_value=0.0).T
        return chances

    def eta(self, cases: Cases) -> Floats:
        """A classifier's `decision_function`; with no terms, the log of each class's share."""
        classes, estimator = cases.design.response.classes, self.estimator
        is_empty = isinstance(estimator, DummyClassifier)
        if classes is None or not (is_empty or hasattr(estimator, "decision_function")):
            return super().eta(cases)
        (x, good), scores = (
            self._features(cases),
            np.full((len(classes.levels), len(cases)), np.nan),
        )
        if len(x):
            found = estimator.predict_log_proba(x) if is_empty else estimator.decision_function(x)
            found = np.column_stack([0 * found, found]) if found.ndim == 1 else found
            scores[:, good] = found.T[pd.Index(estimator.classes_).get_indexer(classes.levels)]
        return scores[1] - scores[0] if len(scores) == 2 else scores

    def deviance(self, rows: Rows, reference: Predictor) -> float:
        """The squared error; for a classifier, that of its probabilities (the Brier score)."""
        block, classes = rows.whole("estimator="), rows.design.response.classes
        if classes is None:
            return float(total((block.y - self.predict(block)) ** 2, block.weights))
        codes = np.arange(len(classes.levels))[:, None]
        is_graded = hasattr(self.estimator, "predict_proba")
        chances = self.probabilities(block) if is_graded else self.predict(block) == codes
        return float(total((((block.y == codes) * 1.0 - chances) ** 2).sum(axis=0), block.weights))

    def assess(self, rows: Rows) -> Assessment:
        return assess_estimator(self, rows, hasattr(self.estimator, "predict_proba"))

    def _features(self, cases: Cases) -> tuple[pd.DataFrame, Ints]:
        """Those of the rows that have values, and their positions."""
        new = NewRows.of_block(cases, self.terms) if isinstance(cases, Block) else cases
        good = np.flatnonzero(~new.bad)
        return new.frame(intercept=False).iloc[good], good


def features(block: Block, terms: Terms) -> pd.DataFrame:
    layout = block.design.layout
    names = layout.column_names(terms)[layout.intercept :]
    return pd.DataFrame(block.matrix(terms, intercept=False), columns=names)


class EstimatorFit(Fit):
    def __init__(self, model: Model, terms: Terms, stats: Statistics, trained: Trained) -> None:
        super().__init__(model, terms, stats)
        self._trained = trained

    @property
    def predictor(self) -> Trained:
        return self._trained

    def external(self) -> Sklearn:
        return self._trained.estimator


class Estimator(Model[EstimatorFit]):
    """Rank counts columns: nothing is aliased."""

    kind: EstimatorKind

    def __init__(self, kind: EstimatorKind, rows: Rows) -> None:
        super().__init__(kind, rows)
        self.block = rows.whole("estimator=")
        if self.block.weights is not None:
            kind.trainer.weight_argument(kind.estimator)

    def fit(self, terms: Terms, grows: bool = True) -> EstimatorFit:
        # The columns are in the order of the result's `terms`.
        ordered = tuple(sorted(terms, key=lambda term: len(self.layout.terms[term])))
        x, y = features(self.block, ordered), labels(self.block)
        trained = Trained(self.kind.trainer(x, y, self.block.weights), ordered)
        stats = Statistics(len(terms), x.shape[1], trained.deviance(self.rows, trained), np.nan)
        return EstimatorFit(self, terms, stats, trained)

    def ranks(self, fit: EstimatorFit, moves: Moves) -> Ints:
        direction = moves.sizes(fit) - len(fit.terms)
        return fit.stats.rank + direction * self.layout.widths[moves.terms()]

    def max_rank(self, spare_rows: int) -> float:
        return np.inf

    def final(self, fit: EstimatorFit, terms: Terms) -> Fit:
        return fit


class CrossValidatedEstimator(Validated):
    def __init__(self, core: Estimator, folds: Splitter) -> None:
        super().__init__(core)
        self._estimator, self._splits = core, folds.splits(core.rows)
        self._scorer = resolve_scorer(folds.scoring, core.rows)
        self._known: dict[Terms, list[float]] = {}  # so that `candidates` refits nothing

    def fit(self, terms: Terms, grows: bool = True) -> ValidatedFit:
        scores = mean_and_error(self._by_fold([terms])[:, 0])
        return ValidatedFit(self, self.core.fit(terms), [], *scores)

    def candidates(self, fit: ValidatedFit, moves: Moves) -> Candidates:
        by_fold = self._by_fold([fit.terms_after(term) for term in moves.terms().tolist()])
        return ValidatedCandidates(fit, moves, by_fold)

    def _by_fold(self, models: list[Terms]) -> Floats:
        """(folds, models)"""
        block, kind = self._estimator.block, self._estimator.kind
        shared = (labels(block), block.weights, self._splits, self._scorer)
        # Formula order, as in scikit-learn's own selector: a seeded tree depends on it.
        models = [tuple(sorted(terms)) for terms in models]
        new = [terms for terms in models if terms not in self._known]
        frames = (features(block, terms) for terms in new)
        jobs = (delayed(_cross_validate)(kind.trainer, x, *shared) for x in frames)
        self._known.update(zip(new, Parallel(kind.n_jobs)(jobs), strict=True))
        return np.reshape([self._known[terms] for terms in models], (-1, len(self._splits))).T


def _cross_validate(
    trainer: Trainer,
    x: pd.DataFrame,
    y: np.ndarray,
    weights: Floats | None,
    splits: list[Split],
    scorer: Callable[..., float],
) -> list[float]:
    scores = []
    for train, test in splits:
        parts = (None, None) if weights is None else (weights[train], weights[test])
        trained = trainer(x.iloc[train], y[train], parts[0])
        scores.append(apply_scorer(scorer, trained, x.iloc[test], y[test], parts[1]))
    return scores
