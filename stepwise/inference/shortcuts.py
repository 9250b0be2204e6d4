"""Quicker ways to Wald tests, for the models that have one. The answers are those of refits.

They go by a model's exact class, since a subclass changes the likelihood that they rest on.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from stepwise.arrays import Floats, Ints
from stepwise.data.reduction import cross_product
from stepwise.data.rows import Rows
from stepwise.inference.cluster_products import cluster_products, has_room
from stepwise.inference.clustered_least_squares import ClusteredLeastSquares
from stepwise.inference.clusters import by_cluster
from stepwise.inference.covariances import HC0, Clustered
from stepwise.inference.wald_bounds import classical_bounds, sandwich_bounds
from stepwise.models.absorbed.choice import eliminates
from stepwise.models.base import Fit, Model
from stepwise.models.estimates import Covariance, Estimates, Robust
from stepwise.models.glm.fit import FamilyFit
from stepwise.models.glm.model import GLM, GLMFit
from stepwise.models.kind import Kind
from stepwise.models.ols.kind import OLSKind
from stepwise.models.ols.model import LeastSquares, LeastSquaresFit
from stepwise.models.tails import Tested


class Screen(NamedTuple):
    """Tests of some moves before any is fitted. NaN asks for a refit."""

    tested: Tested
    is_exact: bool  # if not, they are bounds that flatter the moves

    @classmethod
    def unknown(cls, df: Ints) -> "Screen":
        return cls(Tested.of(np.full(len(df), np.nan), df), False)


class Shortcut:
    """This one takes none."""

    _by_cluster: Rows | None = None

    def __init__(self, covariance: Covariance) -> None:
        self.covariance = covariance

    def estimates(self, fit: Fit) -> Estimates:
        return self.covariance.estimates(fit)

    def removals(self, fit: Fit, terms: Ints, df: Ints) -> Screen:
        estimates = self.estimates(fit)
        tested = estimates.wald_each(terms)
        tested.statistic[estimates.widths(terms) != df] = np.nan  # it has aliases
        return Screen(tested, True)

    def additions(self, fit: Fit, terms: Ints, df: Ints) -> Screen:
        return Screen.unknown(df)

    def _sandwich_bounds(self, fit: FamilyFit, terms: Ints, df: Ints) -> Screen:
        covariance, (single, columns) = self.covariance, _single_columns(fit, terms, df)
        is_rowwise = isinstance(covariance, HC0) and not covariance.is_counted(fit.model.rows)
        if not (len(columns) and isinstance(covariance, Clustered | HC0)):
            return Screen.unknown(df)
        bounds = np.full(len(df), np.nan)
        if isinstance(covariance, Clustered):
            rows = self._by_cluster = self._by_cluster or by_cluster(fit.model.rows)
            bounds[single] = sandwich_bounds(fit, columns, rows, True) / covariance.correction(fit)
        elif is_rowwise:  # HC1 to HC3 only enlarge the errors of HC0
            bounds[single] = sandwich_bounds(fit, columns, fit.model.rows, False)
        return Screen(Tested.of(bounds, df, covariance.df_resid(fit)), False)


class LeastSquaresShortcut(Shortcut):
    clustered: ClusteredLeastSquares | None = None

    def estimates(self, fit: Fit) -> Estimates:
        assert isinstance(fit, LeastSquaresFit)
        covariance = self.covariance
        if not (isinstance(covariance, Clustered) and (clustered := self._following(fit))):
            return covariance.estimates(fit)
        factor: Floats = clustered.influences(fit) * covariance.correction(fit) ** 0.5
        return fit.estimates.with_vcov(Robust(factor, fit.unscaled), covariance.df_resid(fit))

    def removals(self, fit: Fit, terms: Ints, df: Ints) -> Screen:
        assert isinstance(fit, LeastSquaresFit)
        covariance, model = self.covariance, fit.model
        is_plain = model.layout.is_simple and not len(fit.qr.aliased)
        if not (is_plain and isinstance(covariance, Clustered) and (own := self._following(fit))):
            return super().removals(fit, terms, df)
        statistics = own.removals(fit)[model.positions(fit.qr)[model.layout.starts[terms]]]
        statistics /= covariance.correction(fit)
        return Screen(Tested.of(statistics, df, covariance.df_resid(fit)), True)

    def additions(self, fit: Fit, terms: Ints, df: Ints) -> Screen:
        assert isinstance(fit, LeastSquaresFit)
        covariance, model = self.covariance, fit.model
        if covariance.is_classical:  # the Wald test is the F test
            return Screen(model.likelihood_ratio(fit.stats, model.add1(fit, terms).stats, ()), True)
        if not (isinstance(covariance, Clustered) and (clustered := self._following(fit))):
            return self._sandwich_bounds(fit, terms, df)
        statistics, (single, columns) = np.full(len(df), np.nan), _single_columns(fit, terms, df)
        statistics[single] = clustered.additions(fit, columns) / covariance.correction(fit, 1)
        return Screen(Tested.of(statistics, df, covariance.df_resid(fit)), True)

    def _following(self, fit: LeastSquaresFit) -> ClusteredLeastSquares | None:
        if not ClusteredLeastSquares.suits(fit):
            return None
        if self.clustered is None:
            self.clustered = ClusteredLeastSquares(fit.model, cluster_products(fit.model.rows))
        return self.clustered


class GLMShortcut(Shortcut):
    def additions(self, fit: Fit, terms: Ints, df: Ints) -> Screen:
        assert isinstance(fit, GLMFit)
        if not fit.model.is_canonical:
            return Screen.unknown(df)
        if not self.covariance.is_classical:
            return self._sandwich_bounds(fit, terms, df)
        bounds, (single, columns) = np.full(len(df), np.nan), _single_columns(fit, terms, df)
        if len(columns) and not fit.model.kind.has_scale:
            bounds[single] = classical_bounds(fit, columns)
        return Screen(Tested.of(bounds, df), False)


SHORTCUTS: dict[type[Model], type[Shortcut]] = {
    LeastSquares: LeastSquaresShortcut,
    GLM: GLMShortcut,
}
# What a shortcut learns lasts as long as its model, and is not pickled with it.
_IN_USE: WeakKeyDictionary[Model, Shortcut] = WeakKeyDictionary()


def shortcut_for(model: Model, covariance: Covariance) -> Shortcut:
    if model not in _IN_USE or _IN_USE[model].covariance != covariance:
        _IN_USE[model] = SHORTCUTS.get(type(model), Shortcut)(covariance)
    return _IN_USE[model]


def bind_for_tests(kind: Kind, rows: Rows, lazy: bool, covariance: Covariance) -> Model:
    """Clustered least squares needs each cluster's cross-product, so their sum spares a pass."""
    is_plain = type(kind) is OLSKind and not (lazy or eliminates(rows.design))
    if not (is_plain and isinstance(covariance, Clustered) and has_room(rows)):
        return kind.bind(rows, lazy)
    with np.errstate(over="ignore", invalid="ignore"):  # the reduction has a way round that
        products = cluster_products(rows)
        rows.totals.setdefault(cross_product, products.total())
    model = LeastSquares(kind, rows)
    if isinstance(shortcut := shortcut_for(model, covariance), LeastSquaresShortcut):
        shortcut.clustered = ClusteredLeastSquares(model, products)
    return model


def _single_columns(fit: Fit, terms: Ints, df: Ints) -> tuple[Ints, Ints]:
    """The additions of one column that is not aliased, and those columns."""
    layout = fit.model.layout
    single = np.flatnonzero((layout.widths[terms] == 1) & (df == 1))
    return single, layout.starts[terms[single]]
