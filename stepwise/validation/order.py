"""Whether the rows look like a series, so that neighbours are not independent."""

from functools import partial
from typing import NamedTuple

import numpy as np

from stepwise.arrays import Floats
from stepwise.data.blocks import Block
from stepwise.data.rows import Rows
from stepwise.models.predictor import Predictor

ORDERED_ABOVE = 0.5  # unrelated random walks lie well above, and most cross-sections below
_FEWEST_RUNS = 8  # of one outcome; with fewer, the rows were sorted by it
_FEWEST_OF_LEVELS = 50  # rows, since a few levels make runs by chance


class RowOrder(NamedTuple):
    autocorrelation: float = np.nan  # of the residuals, at lag 1 in row order
    looks_ordered: bool = False

    @classmethod
    def of(cls, rows: Rows, predictor: Predictor, r2: float) -> "RowOrder":
        """Survival times and tables of frequencies are sorted by other things than time."""
        design, is_exact = rows.design, r2 > 1 - 1e-12  # rounding errors are not residuals
        is_table = rows.counts is not None and not rows.counts.has_outcomes
        if is_table or design.times or is_exact or not predictor.has_mean:
            return cls()
        (n, total, squares, products), steps = rows.sum(partial(_serial_sums, predictor))
        (onward, back), *by_group = np.sort(steps)[:, ::-1]  # the commoner way first
        spread = squares - total**2 / n
        if not spread > 0 or (design.response.classes and onward + back < _FEWEST_RUNS):
            return cls()
        # Rows sorted by their response within groups or cells go one way, and come back in jumps.
        is_sawtooth = predictor.predicts_levels and (back <= 0.6 * onward or n < _FEWEST_OF_LEVELS)
        if is_sawtooth or any(most > n / 4 and least <= 0.01 * most for most, least in by_group):
            return cls()
        autocorrelation = float((products - total**2 / n) / spread)
        # Sorting by the response alone leaves an autocorrelation of 1 - R².
        is_sorted = back <= 0.01 * onward
        least = max(ORDERED_ABOVE, 2.58 / n**0.5, 1.25 - r2 if is_sorted else 0)
        return cls(autocorrelation, bool(autocorrelation > least))


def _serial_sums(predictor: Predictor, block: Block) -> list[Floats]:
    """Sums of the residuals, and the response's steps up and down: in all, and within the levels of
    each grouping. The few pairs that straddle two blocks are left out."""
    with np.errstate(all="ignore"):
        residuals = block.whiten(block.y - predictor.mean(block))
    steps, groupings = np.diff(block.y), range(len(block.design.groupings))
    within = [steps[np.diff(block.group_codes(at)) == 0] for at in groupings]
    products = [residuals @ residuals, residuals[1:] @ residuals[:-1]]
    ways = [[(each > 0).sum(), (each < 0).sum()] for each in (steps, *within)]
    return [np.array([len(block), residuals.sum(), *products]), np.array(ways)]
