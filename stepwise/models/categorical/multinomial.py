"""Multinomial logistic regression: one equation for each level against the first."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from stepwise.arrays import Floats, Ints
from stepwise.data.response import Response
from stepwise.data.rows import Rows
from stepwise.data.values import Values
from stepwise.errors import StepwiseError, choose
from stepwise.formula.expression import Source
from stepwise.models.categorical.likelihoods import Softmax, softmax
from stepwise.models.categorical.model import (
    CategoricalFit,
    CategoricalKind,
    CategoricalModel,
    LevelPredictor,
    levels_of,
)
from stepwise.models.categorical.response import learn_levels, read_levels
from stepwise.models.kind import Capability, Kind
from stepwise.models.predictor import Predictor
from stepwise.phrases import listing


@dataclass(frozen=True)
class MultinomialKind(CategoricalKind):
    levels: tuple[object, ...] | None = None

    effect_name = "odds_ratio"

    @classmethod
    def of(cls, link: object, levels: object) -> "MultinomialKind":
        """From the options."""
        choose("For multinomial, link", "logit" if link is None else link, ["logit"])
        return cls(read_levels(levels))

    @property
    def title(self) -> str:
        return "multinomial logistic regression"

    @property
    def lacks(self) -> Mapping[Capability, str]:
        return {
            **super().lacks,
            "offset": "one offset cannot serve an equation for each level",
            "residuals": "levels without an order have no residuals",
        }

    def learn_response(self, source: Source, values: Values, weights: Floats | None) -> Response:
        return learn_levels(source, values, self.levels, needs_order=False)

    def bind(self, rows: Rows, lazy: bool = False) -> "MultinomialModel":
        return MultinomialModel(self, rows, lazy)

    def describe_levels(self, levels: list[str]) -> str:
        return f"The reference level is {levels[0]}, against {listing(levels[1:], 12)}."


@dataclass(frozen=True, kw_only=True)
class MultinomialPredictor(LevelPredictor):
    def likelihood(self, eta: Floats, y: Ints, weights: Floats | None) -> Softmax:
        return Softmax(eta, y, weights)

    def probabilities_at(self, eta: Floats) -> Floats:
        return softmax(eta)[0]

    @property
    def inverse_link(self) -> str:
        etas, codes = self._etas, self.present.tolist()
        likeliest = str(codes[-1])
        for at in reversed(range(len(etas) - 1)):
            beats = " & ".join(f"{etas[at]} >= {other}" for other in etas[at + 1 :])
            likeliest = f"ifelse({beats}, {codes[at]}, {likeliest})"
        return likeliest

    @property
    def probability_formulas(self) -> list[str]:
        """Each over its own odds, so that a large predictor cannot give inf / inf."""
        etas = self._etas
        ratios = (["1" if eta == own else f"exp({eta} - {own})" for eta in etas] for own in etas)
        return [f"1 / ({' + '.join(each)})" for each in ratios]

    @property
    def _etas(self) -> list[str]:
        return ["0", *(f"eta{at}" for at in range(1, len(self.present)))]


class MultinomialFit(CategoricalFit):
    def external(self) -> object:
        from stepwise.models.categorical.statsmodels_results import mnlogit_results

        return mnlogit_results(self)


class MultinomialModel(CategoricalModel):
    fit_class = MultinomialFit
    max_start = 2000  # each column has a parameter for each level, and a fit costs their cube

    def __init__(self, kind: Kind, rows: Rows, lazy: bool = False) -> None:
        layout, n_equations = rows.design.layout, len(levels_of(rows)) - 1
        if (widest := layout.widths.max(initial=0) * n_equations) > self.max_start:
            raise StepwiseError(
                f"{layout.labels[layout.widths.argmax()]} has {widest:,} parameters in "
                f"{kind.title}, past the limit of {self.max_start:,}. Merge its rare levels, or "
                "leave it out."
            )
        super().__init__(kind, rows, lazy)
        self.equations = tuple(map(str, self.levels[1:]))
        self._log_odds = np.log(self.counts[1:] / self.counts[0])

    def predictor(self, columns: Ints, point: Floats) -> MultinomialPredictor:
        beta = point.reshape(len(columns), len(self.equations)).T
        return MultinomialPredictor(columns, beta, present=self.present)

    @property
    def events(self) -> tuple[float, str]:
        return float(self.counts.min()), "at the rarest level"

    def start(self, columns: Ints) -> Floats:
        return np.outer(columns == 0, self._log_odds).ravel()

    @property
    def null(self) -> Predictor:
        return self.predictor(np.zeros(1, int), self._log_odds)

    @property
    def null_deviance(self) -> float:
        return float(-2 * self.counts @ np.log(self.counts / self.counts.sum()))
