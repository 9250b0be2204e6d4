"""The least-squares model and its fits."""

import math
from collections.abc import Collection, Iterator
from functools import cached_property, partial

import numpy as np

from stepwise.arrays import Floats, Ints, squares
from stepwise.data.blocks import Block
from stepwise.data.new_rows import Aliases
from stepwise.data.reduction import log_weights
from stepwise.data.rows import Rows
from stepwise.families.distributions import GAUSSIAN
from stepwise.models.base import ByRow, Fit, Model
from stepwise.models.estimates import Factored
from stepwise.models.glm.diagnostics import binary_response
from stepwise.models.glm.fit import FamilyFit
from stepwise.models.glm.predictor import GLMPredictor
from stepwise.models.kind import Kind
from stepwise.models.moves import NO_TERMS, Figure, Leader, Moves, Statistics, Terms
from stepwise.models.ols.candidates import LinearCandidates
from stepwise.models.ols.held_out import LeastSquaresPredictor, SquaredError
from stepwise.models.ols.look_ahead import LookAhead
from stepwise.models.ols.outside import DOUBT
from stepwise.models.ols.pivoting import pivots
from stepwise.models.ols.qr import QR, ReducedDesign
from stepwise.models.ols.subsets import least_squares_subsets
from stepwise.models.predictor import Scorer
from stepwise.models.subsets import Subsets
from stepwise.models.summary import Finding, Summary
from stepwise.models.tails import Tested

_FEWEST_TO_PIVOT = 16  # moves


class LeastSquaresFit(FamilyFit):
    model: "LeastSquares"
    is_linear = True

    def __init__(self, model: "LeastSquares", terms: Terms, qr: QR) -> None:
        # Perfect fits must tie, or rounding error would choose among them.
        self.qr, self.perfect = qr, qr.rss <= model.resolution(qr)
        rss = (model.floor if self.perfect else qr.rss) or 1e-300
        super().__init__(model, terms, model.statistics(len(terms), len(qr.columns), rss))

    @cached_property
    def predictor(self) -> GLMPredictor:
        columns, centre = self.qr.columns, self.model.rows.design.target_centre
        beta = self.qr.beta / self.model.reduced.norms[columns]
        return LeastSquaresPredictor(columns, beta + centre * (columns == 0), GAUSSIAN)

    @property
    def aliased_terms(self) -> Ints:
        if not len(aliased := self.qr.aliased):
            return NO_TERMS
        layout = self.model.reduced.layout
        counts = np.bincount(layout.owners[aliased[aliased > 0]], minlength=len(layout.terms))
        return ((counts == layout.widths) & (counts > 0)).nonzero()[0]

    @property
    def pearson(self) -> float:
        return self.qr.rss

    @property
    def unscaled(self) -> Factored:
        return Factored(self.qr.inverse / self.model.reduced.norms[self.qr.columns])

    def shift(self, change: ByRow) -> Floats:
        products = self.model.rows.sum(partial(_products, self.qr.columns, change))
        factor = self.unscaled.factor
        return factor @ products @ factor

    def aliases(self) -> Aliases | None:
        qr, reduced = self.qr, self.model.reduced
        if not len(qr.aliased):
            return None
        unit = reduced.store(qr.aliased) @ qr.basis.T @ qr.inverse
        recipes = unit * reduced.norms[qr.aliased, None] / reduced.norms[qr.columns]
        centres = np.abs(self.model.layout.centres[qr.aliased])
        slack = 1e-3 * reduced.spreads(qr.aliased) + 1e-6 * centres + 1e-9
        return Aliases(qr.aliased, qr.columns, recipes, slack)

    def findings(self) -> list[Finding]:
        return binary_response(self.model.rows)

    def summary(self) -> Summary:
        design, rank = self.model.rows.design, self.stats.rank
        r2 = 1 - self.stats.deviance / self.null_deviance
        figures = [f"R-squared {r2:z.3f}"]
        if design.layout.intercept and rank > 1 and not self.perfect:
            figures.append(
                f"F-statistic {r2 / (rank - 1) / ((1 - r2) / self.df_resid or 1e-300):.4g}"
            )
        figures.append(f"residual std. error {self.dispersion**0.5:.4g} on {self.df_resid:,} df")
        return Summary(
            f"{'WLS' if 'weights' in design.extras else 'OLS'} Regression Results", figures
        )

    def external(self) -> object:
        from stepwise.models.glm.to_statsmodels import least_squares

        return least_squares(self)


def _products(columns: Ints, change: ByRow, block: Block) -> Floats:
    return block.x(columns) @ block.weighted(change(block))


class LeastSquares(Model[LeastSquaresFit]):
    """Other kinds use it too, to settle which columns are aliased."""

    max_models, max_subset_terms = 300_000, 150
    may_fail = False

    def __init__(
        self, kind: Kind, rows: Rows, lazy: bool = False, reduced: ReducedDesign | None = None
    ) -> None:
        super().__init__(kind, rows)
        self.reduced = reduced = reduced or ReducedDesign.of(rows, lazy)
        design, n, self.ahead = rows.design, rows.n, LookAhead()
        self.mean = reduced.ones @ reduced.target / reduced.weight
        deviations = reduced.target - self.mean * reduced.ones
        self.tss, centred = float(deviations @ deviations), float(reduced.target @ reduced.target)
        stored = centred + design.target_centre**2 * reduced.weight
        # The least residual sum of squares that the data can tell from zero.
        self.floor = 1e-22 * centred + design.response.precision**2 * stored
        logs = rows.total(log_weights) if "weights" in design.extras else 0.0
        self.constant = n * (math.log(2 * math.pi / n) + 1) - logs

    def minus2ll(self, rss: Figure) -> Figure:
        return self.rows.n * np.log(rss) + self.constant

    def statistics(self, size: int, rank: int, rss: float) -> Statistics:
        return Statistics(size, rank, rss, self.rows.n * math.log(rss) + self.constant, rss)

    def fit(self, terms: Terms, grows: bool = True) -> LeastSquaresFit:
        columns = self.layout.columns(terms, intercept=True)
        self.reduced.require_room(len(columns))
        qr = self.reduced.extend(self.reduced.empty(), columns)
        return LeastSquaresFit(self, terms, qr if grows else qr.bare())

    def move(self, fit: LeastSquaresFit, term: int) -> LeastSquaresFit:
        update = self.reduced.drop if term in fit.terms else self.reduced.extend
        qr = update(fit.qr, self.layout.columns([term]))
        return LeastSquaresFit(self, fit.terms_after(term), qr)

    def move_each(self, fit: LeastSquaresFit, moves: Moves) -> list[Fit]:
        return [self.move(fit, term) for term in moves.terms().tolist()]

    def candidates(self, fit: LeastSquaresFit, moves: Moves) -> LinearCandidates:
        return LinearCandidates(fit, moves)

    def leaders(self, fit: LeastSquaresFit, moves: Moves) -> Iterator[Leader]:
        qr, reduced, terms, grows = fit.qr, self.reduced, moves.terms(), not len(moves.removals)
        is_plain = self.layout.is_simple and not (len(qr.aliased) or reduced.is_rough)
        if not is_plain or len(terms) < _FEWEST_TO_PIVOT or (grows and reduced.is_lazy):
            return
        columns = self.layout.starts[terms]
        if grows:
            vectors = np.vstack([reduced.residualise(qr, columns)[0], qr.residual])
        else:
            vectors = np.vstack([qr.inverse.T[self.positions(qr)[columns]], qr.fitted])
        size, rank, rss, way = len(fit.terms), fit.stats.rank, qr.rss, 1 if grows else -1
        least = max(DOUBT * self.tss, self.floor)  # a nearly perfect fit needs more care
        for at, ratio, rival, left in pivots(vectors, largest=grows):
            size, rank, before = size + way, rank + way, rss
            rss, other = left if grows else before + ratio, before - way * rival
            if not (least < min(before, rss, other) and rss < np.inf):
                return
            stats, runner_up = self.statistics(size, rank, rss), self.statistics(size, rank, other)
            yield Leader(terms.item(at), stats, runner_up)

    def ranks(self, fit: LeastSquaresFit, moves: Moves) -> Ints:
        if len(moves.additions) or len(fit.qr.aliased):
            return super().ranks(fit, moves)
        return fit.stats.rank - self.layout.widths[moves.removals]

    def with_last(
        self, fit: LeastSquaresFit, terms: Collection[int], n_estimated: int
    ) -> LeastSquaresFit:
        columns = self.layout.columns(terms)
        smaller = self.reduced.drop(fit.qr, columns)
        if len(smaller.columns) + n_estimated == fit.stats.rank:
            return fit
        ordered = (*(term for term in fit.terms if term not in terms), *terms)
        return LeastSquaresFit(self, ordered, self.reduced.extend(smaller, columns))

    def afresh(self, fit: LeastSquaresFit, terms: Terms) -> LeastSquaresFit:
        return self.fit(terms) if len(fit.qr.aliased) else LeastSquaresFit(self, terms, fit.qr)

    @property
    def null(self) -> GLMPredictor:
        mean = self.mean + self.rows.design.target_centre
        return LeastSquaresPredictor(np.array([0]), np.array([mean]), GAUSSIAN)

    @property
    def null_deviance(self) -> float:
        return self.tss

    def anova(self, stats: Statistics, k: float) -> dict[str, Figure]:
        rss, n = stats.deviance, self.rows.n
        gained = np.append(np.nan, np.abs(rss[1:] - rss[0]))
        return {"Sum of Sq": gained, "RSS": rss, "AIC": n * np.log(rss / n) + k * stats.rank}

    def score_test(self, fit: LeastSquaresFit, additions: Ints) -> Tested:
        after = self.add1(fit, additions).stats
        fall = fit.stats.deviance - after.deviance
        return Tested.of(fall * fit.df_resid / fit.stats.deviance, after.rank - fit.stats.rank)

    def scorer(self, test: Rows) -> Scorer:
        return SquaredError(test, self.null)

    def spreads(self, columns: Ints) -> Floats:
        return self.reduced.spreads(columns)

    def resolution(self, qr: QR) -> float:
        """The residual sum of squares that rounding in the data could explain."""
        if qr.rss > DOUBT * self.tss:
            return self.floor
        return self.floor + float(squares(qr.beta * self.reduced.noise[qr.columns]))

    def subsets(self, keep: Terms, price: float) -> Subsets:
        return least_squares_subsets(self, keep, price)

    def positions(self, qr: QR) -> Ints:
        """(columns,) each column's place in the factorisation, or -1."""
        positions = np.full(self.layout.size, -1)
        positions[qr.columns] = np.arange(len(qr.columns))
        return positions
