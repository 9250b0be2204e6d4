"""What a search may ask of a model, and of its fits.

A model needs only `fit`, and its fits a `predictor` and `estimates`. Everything else has a
default by plain refits, which a fast path may replace.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

import numpy as np

from stepwise.arrays import Floats, Ints
from stepwise.data.blocks import Block
from stepwise.data.layout import Layout
from stepwise.data.new_rows import Aliases
from stepwise.data.rows import Rows
from stepwise.errors import StepwiseError
from stepwise.models.estimates import Estimates
from stepwise.models.kind import Kind
from stepwise.models.moves import (
    NO_TERMS,
    Candidates,
    Figure,
    Leader,
    Moves,
    Refitted,
    Statistics,
    Terms,
    moved,
)
from stepwise.models.predictor import Predictor, Scorer
from stepwise.models.summary import Chart, Finding, Summary
from stepwise.models.tails import Tested

if TYPE_CHECKING:
    from stepwise.models.ols.vif import Collinearity
    from stepwise.models.subsets import Subsets

ByRow: TypeAlias = Callable[[Block], Floats]  # holds no rows itself, so Dask can send it


class Fit:
    """One set of terms, fitted. A search makes thousands, so whatever is dear must be lazy."""

    converged = True
    perfect = False  # whether it fits to the precision of the data
    is_linear = False  # whether its estimates are linear in the response; if so, give `shift`

    def __init__(self, model: "Model", terms: Terms, stats: Statistics) -> None:
        self.model, self.terms, self.stats = model, terms, stats

    def terms_after(self, term: int) -> Terms:
        return moved(self.terms, term)

    @property
    def core(self) -> "Fit":
        """The fit to all the rows, under any cross-validation."""
        return self

    @property
    def by_copy(self) -> Sequence["Fit"]:
        """The fit to each of `rows.copies`."""
        return [self]

    @property
    def aliased_terms(self) -> Ints:
        """Those whose columns are all aliased, as far as it knows at no cost."""
        return NO_TERMS

    @property
    def null_deviance(self) -> float:
        """The deviance of `model.null`, on the same footing as this fit's."""
        return self.model.null_deviance

    @property
    def overdispersion(self) -> float:
        """The variance of the response, over what a family without a scale takes it to be."""
        return 1.0

    @property
    def predictor(self) -> Predictor:
        raise NotImplementedError

    @property
    def estimates(self) -> Estimates:
        """The coefficients with their classical covariance: the "bread" of a sandwich."""
        raise NotImplementedError

    def estfun(self) -> ByRow:
        """(parameters, rows) each row's score, on the scale whose information `estimates` inverts.

        Without the "streaming" capability, the block that it gets is `rows.whole`.
        """
        raise NotImplementedError

    def hatvalues(self) -> ByRow:
        raise NotImplementedError

    def regressors(self) -> tuple[Ints, ByRow]:
        """The columns that are written out, and their values less what the others explain."""
        columns = self.estimates.columns
        columns = columns if self.estimates.has_intercept else np.append(0, columns)
        return columns, partial(_centred, columns)

    def shift(self, change: ByRow) -> Floats:
        """(parameters,) how far the estimates would move if the response changed by this."""
        raise NotImplementedError

    def clustered_rank(self) -> int:
        """The K of a clustered sandwich: the rank, less any effects that nest in the clusters."""
        return self.stats.rank

    def aliases(self) -> Aliases | None:
        """The columns without a coefficient, and what they equalled in training."""
        return None

    def residuals(self) -> tuple[Floats, Floats]:
        """The fitted values, and residuals that are standard normal if the model is right."""
        raise StepwiseError(f"There is no plot of residuals for {self.model.kind.title}.")

    def findings(self) -> list[Finding]:
        """Trouble in the final fit, each kind named once."""
        return []

    def summary(self) -> Summary:
        """What a report says beside the coefficients and the likelihood."""
        return Summary()

    def charts(self) -> Mapping[str, Callable[[], Chart]]:
        """The model's own plots, by `kind`."""
        return {}

    def external(self) -> Any:
        """`result.model`: the statsmodels results."""
        raise StepwiseError(f"statsmodels cannot represent this {self.model.kind.title}.")


F = TypeVar("F", bound=Fit)


class Model(Generic[F]):
    """A kind of model, bound to rows."""

    extra_parameters = 0  # beyond the rank, that information criteria count: a theta, variances
    counts_scale = False  # whether those include the scale
    null_rank = 1
    may_fail = True  # whether a fit may not converge
    max_models, max_subset_terms = 20_000, 40  # the reach of a best-subset search
    max_start = float("inf")  # the most parameters that a search may start from

    def __init__(self, kind: Kind, rows: Rows) -> None:
        self.kind, self.rows, self.layout = kind, rows, rows.design.layout

    def fit(self, terms: Terms, grows: bool = True) -> F:
        """Fit from scratch. Without `grows`, only removals will follow, which can be cheaper."""
        raise NotImplementedError

    def move(self, fit: F, term: int) -> F:
        """Add the term, or remove it."""
        return self.fit(fit.terms_after(term))

    def move_each(self, fit: F, moves: Moves) -> list[Fit]:
        """The fit after each move, with whatever warm starts the model's own table gives."""
        table = self.candidates(fit, moves)
        if not self.rows.in_memory:
            table.refine(np.flatnonzero(~table.exact))  # all in the same passes
        return [table.after(move) for move in range(len(table.terms))]

    def candidates(self, fit: F, moves: Moves) -> Candidates:
        return Refitted(fit, moves)

    def leaders(self, fit: F, moves: Moves) -> Iterator[Leader]:
        """The best of these moves, then the best of the rest after it, and so on, for as long as
        that is much quicker than a table for each. They are all removals, or all additions."""
        return iter(())

    def add1(self, fit: F, terms: Iterable[int]) -> Candidates:
        return self.candidates(fit, Moves(additions=np.fromiter(terms, int)))

    def drop1(self, fit: F, terms: Iterable[int]) -> Candidates:
        return self.candidates(fit, Moves(removals=np.fromiter(terms, int)))

    def ranks(self, fit: F, moves: Moves) -> Ints:
        """(moves,) the rank after each move."""
        return self.candidates(fit, moves).stats.rank

    def rank(self, terms: Terms) -> int:
        """Asked only of a first model with more columns than the rows allow."""
        return self.fit(terms).stats.rank

    def with_last(self, fit: F, terms: Collection[int], n_estimated: int) -> F:
        """The fit with these terms moved to the end, if their `n_estimated` coefficients are
        more than they add to the rest: of aliased columns, the later give way."""
        others = tuple(term for term in fit.terms if term not in terms)
        is_plain = self.rank(others) + n_estimated == fit.stats.rank
        return fit if is_plain else self.fit((*others, *terms))

    def on(self, rows: Rows) -> "Model":
        """The same model on other rows, for a few fits."""
        return self.kind.bind(rows, lazy=rows.in_memory)

    @property
    def core(self) -> "Model":
        """The model of all the rows, under any cross-validation."""
        return self

    @cached_property
    def null(self) -> Predictor:
        """What R² is measured against: the intercept alone, whether or not the formula has one."""
        return self.fit(()).predictor

    @cached_property
    def null_deviance(self) -> float:
        return self.fit(()).stats.deviance

    @property
    def advice(self) -> str:
        """What to try when a fit does not converge."""
        return "try fewer terms"

    @property
    def sample_size(self) -> float:
        """The n of BIC."""
        return self.rows.n

    def n_parameters(self, terms: Iterable[int]) -> int:
        """The rank if nothing is aliased."""
        return len(self.layout.columns(terms, intercept=True))

    def max_rank(self, spare_rows: int) -> float:
        """The largest rank that leaves a criterion the residual degrees of freedom it needs."""
        return self.rows.n - spare_rows

    def final(self, fit: F, terms: Terms) -> Fit:
        """The selected terms in their reported order, fitted as if there had been no search."""
        if self.layout.has_all_margins:
            return self.kind.finish(self.afresh(fit, terms))
        # The search's columns span this model, but a refit would code it otherwise.
        old = self.layout
        design = self.rows.design.with_layout(
            Layout(old.variables, old.terms, old.intercept, terms)
        )
        model = self.on(self.rows.under(design))
        return self.kind.finish(model.afresh(model.fit(terms), terms))

    def afresh(self, fit: F, terms: Terms) -> F:
        """Of aliased columns the later give way, and no estimate depends on the path."""
        return self.fit(terms)

    def likelihood_ratio(
        self, before: Statistics, after: Statistics, pairs: Iterable[tuple[Terms, Terms]]
    ) -> Tested:
        """Tests between nested fits: F on the larger one's Pearson dispersion, if there is a
        scale. `pairs` lazily gives their terms, for a model whose test needs more."""
        df = np.atleast_1d(after.rank - before.rank)
        with np.errstate(all="ignore"):
            if not self.kind.has_scale:
                return Tested.of(np.sign(df) * (before.minus2ll - after.minus2ll), np.abs(df))
            df_resid = self.rows.n - np.maximum(before.rank, after.rank)
            dispersion = np.where(df > 0, after.pearson, before.pearson) / df_resid
            fall = np.sign(df) * (before.deviance - after.deviance)
            return Tested.of(fall / dispersion, np.abs(df), df_resid)

    def anova(self, stats: Statistics, k: float) -> dict[str, Figure]:
        """R's columns for `add1` and `drop1`, where the first of `stats` is the unchanged fit."""
        aic = stats.minus2ll + k * (stats.rank + self.extra_parameters)
        return {"Deviance": stats.deviance, "AIC": aic}

    def score_test(self, fit: F, additions: Ints) -> Tested:
        """Rao's test of each addition, with no refit."""
        raise NotImplementedError

    def subsets(self, keep: Terms, price: float) -> "Subsets":
        """Bounds for a best-subset search, in which a parameter must save about the share
        `price` of the deviance."""
        from stepwise.models.subsets import Subsets

        return Subsets(self, keep)

    def scorer(self, test: Rows) -> Scorer:
        """Minus the mean deviance on a test fold."""
        return Scorer(test, self.null)

    def spreads(self, columns: Ints) -> Floats:
        """The columns' weighted standard deviations."""
        raise NotImplementedError

    def collinearity(self) -> "Collinearity":
        from stepwise.models.ols.vif import Collinearity

        return Collinearity(self.kind, self.rows)


def _centred(columns: Ints, block: Block) -> Floats:
    return block.x(columns)


def is_wide(rows: Rows) -> bool:
    """Whether the rows are no more than the columns, so that reducing them saves nothing."""
    return rows.in_memory and rows.n <= rows.design.layout.size
