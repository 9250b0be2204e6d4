"""Predictions for new rows. A row that cannot be predicted costs that row alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stepwise.arrays import Floats, Ints
from stepwise.design.blocks import BLOCK_ROWS
from stepwise.design.design import Design
from stepwise.design.layout import Encoded
from stepwise.design.rows import Rows
from stepwise.design.table import Table, is_dask
from stepwise.design.values import Coded, as_coded
from stepwise.design.variables import UNSEEN, unusable
from stepwise.engines.solutions import Solution
from stepwise.errors import StepwiseError, count, listing, warn


class Aliases(NamedTuple):
    """Columns without a coefficient, which in training were `recipes @ others`.

    For a row that breaks that relation, any prediction would be an accident of the coding.
    """

    columns: Ints
    others: Ints
    recipes: Floats
    slack: Floats


class NewRows:
    """The selected terms' values on new rows, with `bad` marking the rows that lack one."""

    def __init__(self, design: Design, terms: list[int], values: Encoded, index: pd.Index) -> None:
        self.design, self.terms, self.values, self.index = design, terms, values, index
        self.bad = np.zeros(len(index), bool)
        self.offset = np.zeros(len(index))
        self.weights: Any = None

    @classmethod
    def training(cls, rows: Rows, terms: list[int]) -> "NewRows":
        block = rows.whole("predict() without new rows")
        new = cls(rows.design, terms, block.sample.values, block.sample.labels)
        new.offset, new.weights = new.offset + block.offset, block.weights
        return new

    @classmethod
    def read(
        cls, design: Design, terms: list[int], data: Any, aliases: Aliases | None
    ) -> "NewRows":
        table, layout, causes = Table.of(data), design.layout, []
        new = cls(design, terms, {}, table.index)
        for at in dict.fromkeys(at for term in terms for at in layout.terms[term]):
            variable = layout.variables[at]
            raw = table.read(variable.source)
            new.values[at] = variable.encode(raw)
            causes += new._mark(variable.source.label, new.values[at], raw)
        for source in design.offsets:
            offset = table.read(source)
            if isinstance(offset, Coded):
                raise StepwiseError(f"The offset {source.label!r} must be plain numbers.")
            new.offset += offset
            causes += new._mark(source.label, offset, offset)
        if (weights := design.extras.get("weights")) and weights.label in table.raw:
            new.weights = table.read(weights)
        causes += new._mark_inestimable(aliases) if aliases else []
        if causes:
            warn(
                f"{int(new.bad.sum()):,} of {count(len(table), 'row')} got NaN (index "
                f"{listing(map(str, table.index[new.bad][:6]), 5)}): {'; '.join(causes)}."
            )
        return new

    def blocks(self, centre: bool) -> Iterator[tuple[slice, Floats]]:
        """(columns, rows) pieces for column 0 and the terms. Bad rows hold NaN."""
        layout = self.design.layout
        for start in range(0, max(len(self.index), 1), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            x = np.ones((1 + len(layout.columns(self.terms)), len(self.bad[rows])))
            with np.errstate(invalid="ignore"):
                layout.fill(x[1:], self.terms, self.values, rows, centre)
            x[:, self.bad[rows]] = np.nan
            yield rows, x

    def places(self, columns: Ints) -> Ints:
        """Where these columns of the layout stand in `blocks`."""
        own = self.design.layout.columns(self.terms)
        places = np.zeros(self.design.layout.size, int)
        places[own] = np.arange(1, len(own) + 1)
        return places[columns]

    def frame(self, intercept: bool) -> pd.DataFrame:
        """The columns as the user would write them down."""
        layout = self.design.layout
        x = np.hstack([x for _, x in self.blocks(centre=False)])
        names = layout.column_names(self.terms)
        if not (intercept and layout.intercept):
            x, names = x[1:], names[layout.intercept :]
        return pd.DataFrame(x.T, index=self.index, columns=names)

    def _mark_inestimable(self, aliases: Aliases) -> list[str]:
        layout, broken = self.design.layout, np.zeros((len(aliases.columns), len(self.bad)), bool)
        for rows, x in self.blocks(centre=True):
            gaps = (
                x[self.places(aliases.columns)] - aliases.recipes @ x[self.places(aliases.others)]
            )
            broken[:, rows] = np.abs(gaps) > aliases.slack[:, None]
        self.bad |= broken.any(axis=0)
        owners = layout.owners[aliases.columns]
        return [
            f"{layout.labels[term]} has a combination of values that training lacked in "
            + _rows(broken[owners == term].any(axis=0))
            for term in np.unique(owners[broken.any(axis=1)])
        ]

    def _mark(self, label: str, encoded: Any, raw: Any) -> list[str]:
        with np.errstate(invalid="ignore"):
            lacking = unusable(encoded)
        if lacking is None:
            return []
        self.bad |= lacking
        unseen = encoded == UNSEEN if encoded.dtype.kind == "i" else lacking & False
        causes = []
        if unseen.any():
            coded = as_coded(raw, label)
            levels = (repr(coded.levels[code]) for code in np.unique(coded.codes[unseen]))
            causes.append(f"{label} has the unseen level {listing(levels)} in {_rows(unseen)}")
        if (lacking & ~unseen).any():
            causes.append(f"{label} is missing or infinite in {_rows(lacking & ~unseen)}")
        return causes


def _rows(mask: Any) -> str:
    return count(int(mask.sum()), "row")


class Bands(NamedTuple):
    root: Floats  # of the coefficients' covariance, without the scale
    scale: float
    quantile: float
    for_new_response: bool


@dataclass(frozen=True)
class Predictor:
    """All that prediction needs, and no rows: small enough to send to a Dask worker."""

    design: Design
    solution: Solution
    bands: Bands | None = None

    def __call__(self, new: NewRows) -> Any:
        link, places = self.solution.family.link, new.places(self.solution.columns)
        eta, variance = np.where(new.bad, np.nan, new.offset), np.zeros(len(new.index))
        for rows, x in new.blocks(centre=True):
            x = x[places]
            eta[rows] += self.solution.beta @ x
            if self.bands:
                variance[rows] = ((self.bands.root @ x) ** 2).sum(axis=0)
        fit = link.mean(eta)
        if (impossible := np.isnan(fit) & ~new.bad).any():
            warn(f"{_rows(impossible)} got NaN: {self.solution.family.range_trouble}.")
        if not self.bands:
            return pd.Series(fit, index=new.index, name=self.design.response.source.label)
        if self.bands.for_new_response:
            variance += 1 / self._weights(new)
        reach = self.bands.quantile * np.sqrt(self.bands.scale * variance)
        reach[impossible] = np.nan
        ends = link.limit(eta - reach), link.limit(eta + reach)
        table = {"fit": fit, "lower": np.minimum(*ends), "upper": np.maximum(*ends)}
        return pd.DataFrame(table, index=new.index)

    def _weights(self, new: NewRows) -> Any:
        if new.weights is None and "weights" in self.design.extras:
            warn("The new rows have no weights column, so the intervals are for a weight of 1.")
        if isinstance(new.weights, Coded) or (new.weights is not None and (new.weights <= 0).any()):
            label = self.design.extras["weights"].label
            raise StepwiseError(f"A prediction interval needs weights {label!r} above zero.")
        return 1.0 if new.weights is None else new.weights


def predict_rows(
    predictor: Callable[[NewRows], Any],
    rows: Rows,
    terms: list[int],
    data: Any,
    aliases: Aliases | None = None,
) -> Any:
    """On the training rows, on a frame, or lazily on each partition of a Dask frame."""
    if data is None:
        return predictor(NewRows.training(rows, terms))
    on_frame = partial(_on_frame, predictor, rows.design, terms, aliases)
    if is_dask(data):
        return data.map_partitions(on_frame, meta=on_frame(data._meta))
    return on_frame(data)


def _on_frame(predictor: Any, design: Design, terms: list[int], aliases: Any, data: Any) -> Any:
    return predictor(NewRows.read(design, terms, data, aliases))


def apply_estimator(estimator: Any, method: str, new: NewRows) -> Any:
    """A trained estimator's `predict` or `predict_proba`, on the rows that have values."""
    good = np.flatnonzero(~new.bad)
    x = new.frame(intercept=False).iloc[good]
    values = getattr(estimator, method)(x) if len(good) else None
    if method == "predict":
        answers = pd.Series(values, good, name=new.design.response.source.label)
    else:
        answers = pd.DataFrame(values, good, estimator.classes_)
    return answers.reindex(range(len(new.bad))).set_axis(new.index)
