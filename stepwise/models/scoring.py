"""The bridge to scikit-learn's scorers, which want an estimator where we have predictions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from stepwise.arrays import Floats
from stepwise.data.blocks import Block
from stepwise.data.rows import Rows
from stepwise.errors import StepwiseError
from stepwise.models.predictor import Predictor, Scorer
from stepwise.phrases import count, suggest

# By name, these would take the label 1 for the event, whichever level the model does.
_OF_THE_EVENT = {
    "recall": (metrics.recall_score, "predict"),
    "precision": (metrics.precision_score, "predict"),
    "f1": (metrics.f1_score, "predict"),
    "jaccard": (metrics.jaccard_score, "predict"),
    "average_precision": (metrics.average_precision_score, ("decision_function", "predict_proba")),
    "neg_brier_score": (metrics.brier_score_loss, "predict_proba"),
}


class SklearnScorer(Scorer):
    def __init__(self, test: Rows, reference: Predictor, scoring: object) -> None:
        super().__init__(test, reference)
        self._scorer, self._block = resolve_scorer(scoring, test), test.whole("scoring=")
        self._labels = labels(self._block)

    def __call__(self, predictor: Predictor) -> float:
        block, classes = self._block, self.test.design.response.classes
        if classes is None:
            stand_in, x = _Means(), predictor.predict(block)[:, None]
        else:
            stand_in, x = _Probabilities(np.array(classes.levels)), predictor.probabilities(block).T
        return apply_scorer(self._scorer, stand_in, x, self._labels, block.weights)


def labels(block: Block) -> np.ndarray:
    """The response as the user gave it."""
    classes = block.design.response.classes
    return block.y if classes is None else np.array(classes.levels)[block.y.astype(int)]


def resolve_scorer(scoring: object, rows: Rows) -> Callable[..., float]:
    if callable(scoring):
        return scoring
    if not isinstance(scoring, str) or scoring not in metrics.get_scorer_names():
        raise StepwiseError(
            f"scoring={scoring!r} is not a scikit-learn scorer. "
            + suggest(str(scoring), metrics.get_scorer_names())
        )
    classes = rows.design.response.classes
    if scoring not in _OF_THE_EVENT or classes is None or len(classes.levels) != 2:
        return metrics.get_scorer(scoring)
    metric, method = _OF_THE_EVENT[scoring]
    sense = {"response_method": method, "greater_is_better": not scoring.startswith("neg_")}
    return metrics.make_scorer(metric, pos_label=classes.levels[1], **sense)


def apply_scorer(
    scorer: Callable[..., float], estimator: Any, x: Any, y: np.ndarray, weights: Floats | None
) -> float:
    try:
        score = scorer(estimator, x, y, **({} if weights is None else {"sample_weight": weights}))
    except (ValueError, AttributeError, TypeError) as error:
        raise StepwiseError(f"The scorer {scorer} cannot score this model: {error}") from error
    if np.isnan(score):  # every move would lose, and nothing would say why
        raise StepwiseError(
            f"The scorer {scorer} gives NaN on a test fold of {count(len(y), 'row')}. "
            "Use fewer folds, or another scorer."
        )
    return score


class _Means(RegressorMixin, BaseEstimator):
    """An estimator whose one feature is its prediction."""

    def predict(self, x: Floats) -> Floats:
        return x[:, 0]


class _Probabilities(ClassifierMixin, BaseEstimator):
    """An estimator whose features are the probabilities of `levels`."""

    def __init__(self, levels: np.ndarray) -> None:
        self.levels, self._order = levels, np.argsort(levels)
        self.classes_ = levels[self._order]  # scikit-learn's scorers take them to be sorted

    def predict_proba(self, x: Floats) -> Floats:
        return x[:, self._order]

    def predict(self, x: Floats) -> np.ndarray:
        return self.levels[x.argmax(axis=1)]
