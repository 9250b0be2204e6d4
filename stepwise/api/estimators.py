"""`stepwise()` as scikit-learn estimators."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import wraps
from numbers import Integral
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, assert_all_finite, check_consistent_length, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from stepwise.api.estimators_linear import LinearForm, linear_form
from stepwise.api.foreign import refuse_unknown
from stepwise.api.stepwise import stepwise
from stepwise.arrays import Floats, Mask
from stepwise.data.frames import as_frame
from stepwise.data.learning import MIN_ROWS
from stepwise.data.values import tidy_level
from stepwise.errors import StepwiseError, choose
from stepwise.families.registry import resolve
from stepwise.formula.names import tidy_name
from stepwise.phrases import count
from stepwise.selection.options import SearchOptions

Data: TypeAlias = Any  # whatever scikit-learn takes for X or y
Class = TypeVar("Class", bound=type)
_CATEGORICAL = ("multinomial", "ordinal")
_BY_COLUMN = ("keep", "start", "signs")


def _names_foreign_options(cls: Class) -> Class:
    """scikit-learn reads the parameters from the signature, so that cannot have `**options`."""
    init = vars(cls)["__init__"]

    @wraps(init)
    def checked(self: object, *args: object, **options: object) -> None:
        for name in {"weights", "groups"} & set(options):
            raise StepwiseError(f"{name} has a value for each row: pass it to fit().")
        refuse_unknown(options, vars(cls)["__dataclass_fields__"])
        init(self, *args, **options)

    type.__setattr__(cls, "__init__", checked)
    return cls


@_names_foreign_options
@dataclass(repr=False, eq=False, kw_only=True)
class _Stepwise(SearchOptions, SelectorMixin, BaseEstimator):
    missing: str = "raise"
    unseen: str = "average"

    def _fit(self, X: Data, y: Data, family: object, **extras: object) -> Self:
        frame, response = self._frame(X, reset=True), "y"
        check_consistent_length(frame, y)
        names = self._names()
        while response in names:
            response += "_"
        if self.estimator is not None and is_classifier(self.estimator) != is_classifier(self):
            raise StepwiseError(
                "StepwiseClassifier takes a classifier as estimator=, and StepwiseRegressor a "
                f"regressor, but this {type(self).__name__} has {self.estimator!r}."
            )
        # As in scikit-learn, whatever comes beside X is matched by position.
        extras = {
            name: x.set_axis(frame.index)
            if isinstance(x, pd.Series | pd.DataFrame) and len(x) == len(frame)
            else x
            for name, x in extras.items()
        }
        options = self.get_params(deep=False) | {"family": family} | extras
        choose("unseen", options.pop("unseen"), ("nan", "average"))
        columns = pd.Index(getattr(X, "columns", names))
        options |= {name: _named(name, options[name], columns, names) for name in _BY_COLUMN}
        self.result_ = stepwise(f"{response} ~ .", frame.assign(**{response: y}), **options)
        self.support_ = pd.Index(names).isin(self.result_.terms)
        return self

    def _names(self) -> list[str]:
        numbered = [f"x{at}" for at in range(self.n_features_in_)]
        return [tidy_name(name) for name in getattr(self, "feature_names_in_", numbered)]

    def _frame(self, X: Data, reset: bool = False) -> pd.DataFrame:
        """Frames keep their text and categories. Arrays must be numbers, named x0, x1, ..."""
        if not reset:
            check_is_fitted(self)
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = as_frame(X)
        else:
            finite = True if self.missing == "raise" else "allow-nan"
            least = MIN_ROWS if reset else 1
            frame = pd.DataFrame(
                validate_data(
                    self, X, reset=reset, ensure_all_finite=finite, ensure_min_samples=least
                )
            )
        return frame.set_axis(self._names(), axis=1)

    def _target(self, y: Data) -> np.ndarray:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        return y

    def _get_support_mask(self) -> Mask:
        """The one method that `SelectorMixin` asks of a subclass."""
        check_is_fitted(self)
        return self.support_

    def _linear_form(self) -> LinearForm:
        check_is_fitted(self)
        return linear_form(self.result_, self._names())

    @property
    def coef_(self) -> Floats:
        return self._linear_form().slopes[0]

    @property
    def intercept_(self) -> Floats | float:
        return float(self._linear_form().intercepts[0])

    @property
    def coef_names_(self) -> np.ndarray:
        return np.array(self._linear_form().names, object)

    def transform(self, X: Data) -> Data:
        """The selected columns of `X`. A frame stays a frame, with its text and categories."""
        if not isinstance(X, pd.DataFrame):
            return super().transform(X)
        self._frame(X)
        return X.loc[:, self.support_]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing != "raise"
        return tags


def _named(option: str, given: object, columns: pd.Index, names: list[str]) -> object:
    """Integers are positions, or names where the columns have integer names."""
    if isinstance(given, dict):
        return {_named(option, key, columns, names): value for key, value in given.items()}
    if isinstance(given, Iterable) and not isinstance(given, str):
        listed = list(given)
        if len(listed) == len(names) and np.asarray(listed).dtype == bool:
            listed = np.array(names)[listed].tolist()
        return [_named(option, each, columns, names) for each in listed]
    if not isinstance(given, Integral) or isinstance(given, bool):
        return given
    if pd.api.types.is_integer_dtype(columns.infer_objects()):
        if given not in columns:
            raise StepwiseError(f"{option}: X has integer column names, and {given} is not one.")
        return names[columns.tolist().index(given)]
    if not -len(names) <= int(given) < len(names):
        raise StepwiseError(
            f"{option}: there is no position {given} in {count(len(names), 'column')}."
        )
    return names[int(given)]


class StepwiseRegressor(RegressorMixin, _Stepwise):
    """Select columns with `stepwise`, and predict with the selected model.

    The parameters are those of `stepwise`, but `missing` is "raise" by default. `unseen` is that
    of `predict`, and "average" by default.

    Attributes
    ----------
    result_ : StepwiseResult
    coef_, intercept_ : ndarray, float
        With zero for a column that is left out. A factor has an entry for each of its dummies.
    coef_names_ : ndarray
        The name of each entry of `coef_`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from stepwise import StepwiseRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> StepwiseRegressor("forward", max_terms=2).fit(X, y).get_feature_names_out().tolist()
    ['bmi', 's5']
    """

    def fit(
        self, X: Data, y: Data, weights: object = None, groups: object = None, **others: object
    ) -> Self:
        """Run the search. `weights` and `groups` are as for `stepwise`."""
        refuse_unknown(others, ("weights", "groups"))
        return self._fit(X, self._target(y), self.family, weights=weights, groups=groups)

    def predict(self, X: Data) -> Floats:
        """The predicted mean."""
        frame = self._frame(X)
        return np.array(self.result_.predict(frame, unseen=self.unseen))


class StepwiseClassifier(ClassifierMixin, _Stepwise):
    """Select columns for logistic, multinomial or ordinal regression, or for an `estimator`.

    The parameters are those of `StepwiseRegressor`. By default `family` is "binomial" for two
    classes, and "multinomial" for more.

    Attributes
    ----------
    result_ : StepwiseResult
    classes_ : ndarray
    coef_, intercept_, coef_names_ : ndarray
        As for `StepwiseRegressor`, with a row for each of three or more classes, and otherwise
        one. An ordinal model has one row, and minus each cutpoint as its intercepts.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from stepwise import StepwiseClassifier
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> StepwiseClassifier("forward", max_terms=3).fit(X, y).score(X, y) > 0.95
    True
    """

    def fit(
        self, X: Data, y: Data, weights: object = None, groups: object = None, **others: object
    ) -> Self:
        """Run the search. `weights` and `groups` are as for `stepwise`."""
        refuse_unknown(others, ("weights", "groups"))
        labels, family = self._target(y), self.family
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        if len(set(map(tidy_level, self.classes_)) - {None}) < len(self.classes_):
            raise StepwiseError("y has a blank label, or two that differ only in spacing.")
        if family is None and self.estimator is None:
            family = "multinomial" if len(self.classes_) > 2 else "binomial"
        elif not (
            family is None or self._family_name() in _CATEGORICAL or resolve(family).has_events
        ):
            raise StepwiseError(
                f"A classifier needs a binomial, multinomial or ordinal family, not {family!r}."
            )
        if self._family_name() != "ordinal":  # so that the second class is the event
            labels = pd.Categorical(labels, self.classes_, ordered=True)
        elif isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
            labels = pd.Categorical(y)
        return self._fit(X, labels, family, weights=weights, groups=groups)

    def _family_name(self) -> str:
        return str(self.family).strip().lower()

    def _places(self) -> np.ndarray:
        """Where each of `classes_` stands among the response's levels."""
        classes = self.result_.design.response.classes
        assert classes is not None
        return pd.Index(classes.levels).get_indexer(list(map(tidy_level, self.classes_)))

    def _by_class(self, by_level: Floats, absent: float) -> Floats:
        """From a first axis of levels. A class is absent if none of its rows was used."""
        return np.append(by_level, np.full_like(by_level[:1], absent), axis=0)[self._places()]

    def _scores(self, by_equation: Floats, absent: float) -> Floats:
        """scikit-learn's rows: one for each class, or of two the second less the first."""
        if len(by_equation) <= self._places().max():
            by_equation = np.append(np.zeros_like(by_equation[:1]), by_equation, axis=0)
        scores = self._by_class(by_equation, absent)
        return np.diff(scores, axis=0) if len(scores) == 2 else scores

    @property
    def coef_(self) -> Floats:
        slopes = self._linear_form().slopes
        return slopes if self._family_name() == "ordinal" else self._scores(slopes, 0.0)

    @property
    def intercept_(self) -> Floats:
        intercepts = self._linear_form().intercepts
        return intercepts if self._family_name() == "ordinal" else self._scores(intercepts, -np.inf)

    @available_if(lambda self: self.estimator is None or hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Data) -> Floats:
        """The probability of each of `classes_`."""
        frame = self._frame(X)
        chances = self.result_.predict_proba(frame, unseen=self.unseen)
        return self._by_class(chances.to_numpy().T, 0.0).T

    @available_if(
        lambda self: self.estimator is None or hasattr(self.estimator, "decision_function")
    )
    def decision_function(self, X: Data) -> Floats:
        """Scores that are highest, or of two classes above zero, for the predicted class.

        With the logit link they are the linear predictors, and otherwise log probabilities.
        """
        frame, kind = self._frame(X), self.result_.kind
        is_logit = kind.effect_name == "odds_ratio"
        if self.estimator is not None or (is_logit and self._family_name() != "ordinal"):
            linear = self.result_.predict(frame, scale="link", unseen=self.unseen)
            by_level = np.atleast_2d(linear.to_numpy().T)
        else:
            chances = self.result_.predict_proba(frame, unseen=self.unseen).to_numpy().T
            by_level = np.log(np.maximum(chances, np.finfo(float).tiny))
        scores = self._scores(by_level, -np.inf)
        return scores[0] if len(scores) == 1 else scores.T

    def predict(self, X: Data) -> np.ndarray:
        """The most probable class."""
        frame = self._frame(X)
        if self.estimator is None:
            chances = self.predict_proba(X)
            codes = np.where(np.isnan(chances).any(axis=1), -1, chances.argmax(axis=1))
        else:
            found = self.result_.predict(frame, unseen=self.unseen)
            codes = pd.Index(list(map(tidy_level, self.classes_)), object).get_indexer(found)
        if lost := int((codes < 0).sum()):
            raise StepwiseError(
                f"No class can be given to {count(lost, 'row')} with a missing value or an unseen "
                "level. Drop them, fit with missing='indicator', or use predict_proba, which "
                "gives them NaN."
            )
        return self.classes_[codes]
