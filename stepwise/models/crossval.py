"""Cross-validated scores for any model: the same search, kept in step on every fold."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from stepwise.arrays import Floats
from stepwise.data.rows import Rows, Split
from stepwise.models.base import Fit, Model, is_wide
from stepwise.models.calibration import refitting
from stepwise.models.kind import Kind
from stepwise.models.moves import Candidates, Figure, Moves, Statistics, Terms
from stepwise.models.predictor import Predictor, Scorer


class Splitter(Protocol):
    """The folds of criterion="cv", and how they are scored."""

    @property
    def leaves_one_out(self) -> bool: ...

    @property
    def scoring(self) -> object:
        """A scikit-learn scorer or its name; None for the model's own deviance."""

    def splits(self, rows: Rows) -> Sequence[Split]: ...


def scorer_for(model: Model, test: Rows, scoring: object) -> Scorer:
    if scoring is None:
        return refitting(model, model.scorer(test))
    from stepwise.models.scoring import SklearnScorer

    return refitting(model, SklearnScorer(test, model.null, scoring))


def mean_and_error(by_fold: Floats) -> tuple[Figure, Figure]:
    """Over the first axis. A model that some fold cannot score comes last."""
    with np.errstate(invalid="ignore"):
        mean = by_fold.mean(axis=0)
        spread = ((by_fold - mean) ** 2).sum(axis=0) / max(len(by_fold) - 1, 1)
    return np.where(np.isnan(mean), -np.inf, mean)[()], np.sqrt(spread / len(by_fold))


class ValidatedFit(Fit):
    def __init__(self, model: Model, core: Fit, folds: list[Fit], cv: float, cv_se: float) -> None:
        super().__init__(model, core.terms, replace(core.stats, cv=cv, cv_se=cv_se))
        self._core, self.folds, self.perfect = core, folds, core.perfect
        self.converged = core.converged and all(fold.converged for fold in folds)

    @property
    def core(self) -> Fit:
        return self._core

    @property
    def null_deviance(self) -> float:
        return self._core.null_deviance

    @property
    def predictor(self) -> Predictor:
        return self._core.predictor


class Validated(Model[ValidatedFit]):
    """A model that adds `cv` to the statistics of a core model on all the rows."""

    def __init__(self, core: Model) -> None:
        super().__init__(core.kind, core.rows)
        self._core = core

    @property
    def core(self) -> Model:
        return self._core

    def move(self, fit: ValidatedFit, term: int) -> ValidatedFit:
        return self.fit(fit.terms_after(term))


class ValidatedCandidates(Candidates):
    def __init__(
        self, fit: ValidatedFit, moves: Moves, by_fold: Floats, folds: Sequence[Candidates] = ()
    ) -> None:
        ranks, scores = fit.core.model.ranks(fit.core, moves), mean_and_error(by_fold)
        stats = Statistics(moves.sizes(fit), ranks, np.nan, np.nan, np.nan, *scores)
        super().__init__(fit, moves, stats)
        self._folds = folds
        self.has_impossible = bool(np.isneginf([*stats.cv, fit.stats.cv]).any())
        for fold in folds:
            self.failed |= fold.failed

    def after(self, move: int) -> ValidatedFit:
        core = self.fit.core.model.move(self.fit.core, self.terms.item(move))
        folds = [fold.after(move) for fold in self._folds]
        return ValidatedFit(
            self.fit.model, core, folds, self.stats.cv[move], self.stats.cv_se[move]
        )


class CrossValidated(Validated):
    def __init__(self, kind: Kind, rows: Rows, folds: Splitter, lazy: bool) -> None:
        pairs = rows.split(folds.splits(rows))
        self._trained = [kind.bind(train, lazy or is_wide(train)) for train, _ in pairs]
        super().__init__(kind.bind(rows, lazy))
        self._scorers = [scorer_for(self.core, test, folds.scoring) for _, test in pairs]

    def fit(self, terms: Terms, grows: bool = True) -> ValidatedFit:
        folds = [model.fit(terms, grows) for model in self._trained]
        by_fold = [score(fold.predictor) for score, fold in zip(self._scorers, folds, strict=True)]
        core = self.core.fit(terms, grows)
        return ValidatedFit(self, core, folds, *mean_and_error(np.array(by_fold)))

    def candidates(self, fit: ValidatedFit, moves: Moves) -> Candidates:
        tables = [fold.model.candidates(fold, moves) for fold in fit.folds]
        by_fold = [t.held_out(scorer) for t, scorer in zip(tables, self._scorers, strict=True)]
        return ValidatedCandidates(fit, moves, np.array(by_fold), tables)
