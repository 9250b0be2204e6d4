"""A table of counts stands for its units, one row for each. Resampling must treat it so."""

from typing import NamedTuple

import numpy as np

from stepwise.arrays import Floats, Ints
from stepwise.data.blocks import Block

MAX_UNITS = 2_000_000  # past this, units are drawn by the cell instead of being listed


class Counts(NamedTuple):
    """How many units of each row: (rows, 1), or (rows, 2) as failures and successes."""

    table: Ints

    @property
    def total(self) -> int:
        return int(self.table.sum())

    @property
    def by_row(self) -> Ints:
        return self.table.sum(axis=1)

    @property
    def has_outcomes(self) -> bool:
        return self.table.shape[1] == 2

    def units(self) -> Ints:
        """Each unit's cell of the flattened table."""
        return np.repeat(np.arange(self.table.size), self.table.ravel())

    def of_units(self, units: Ints) -> "Counts":
        return Counts(np.bincount(units, minlength=self.table.size).reshape(self.table.shape))

    def deal(self, n_folds: int, random: np.random.Generator) -> list["Counts"]:
        dealt = random.multinomial(self.table, np.full(n_folds, 1 / n_folds))
        return [Counts(dealt[..., fold]) for fold in range(n_folds)]

    def resample(self, random: np.random.Generator) -> "Counts":
        drawn = random.multinomial(self.total, self.table.ravel() / self.total)
        return Counts(drawn.reshape(self.table.shape))


class Pairing(NamedTuple):
    """New rows, each with the predictors of one old row and all else of another."""

    predictors: Ints | slice
    responses: Ints
    counts: Counts | None = None


def unit_table(block: Block) -> Floats:
    """A block's part of `Counts.table`, or NaN where a row is no whole number of units."""
    weights = block.weights_or_ones
    if block.design.response.is_share or block.trials is not None:
        successes = np.round(block.y * weights)  # a share may have been rounded
        table = np.column_stack([weights - successes, successes])
    else:
        # A response that is not whole is a rate, and its weight an exposure.
        table = np.where(block.y == np.round(block.y), weights, np.nan)[:, None]
    return np.where(np.abs(table - np.round(table)) < 1e-7, np.round(table), np.nan)


def shuffle_units(counts: Counts, kinds: Ints, random: np.random.Generator) -> Pairing:
    """Deal the units' responses anew. `kinds` gives for each row the first with its response."""
    n_rows, width = counts.table.shape
    cells = (kinds[:, None] * width + np.arange(width)).ravel()
    if counts.total <= MAX_UNITS:
        units = counts.units()
        rows, dealt, amounts = units // width, random.permutation(cells[units]), None
    else:
        totals = np.bincount(cells, counts.table.ravel())
        (present,) = totals.nonzero()
        drawn = random.multinomial(counts.by_row, totals[present] / counts.total)
        rows, which = drawn.nonzero()
        dealt, amounts = present[which], drawn[rows, which]
    pairs, pair = np.unique(rows * n_rows + dealt // width, return_inverse=True)
    table = np.bincount(pair * width + dealt % width, amounts, len(pairs) * width)
    return Pairing(pairs // n_rows, pairs % n_rows, Counts(table.astype(int).reshape(-1, width)))
