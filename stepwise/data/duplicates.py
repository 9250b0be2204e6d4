"""Tells rows apart by their contents, and so finds those that were copied."""

import numpy as np
import pandas as pd

from stepwise.arrays import Ints
from stepwise.data.layout import BLOCK_ROWS
from stepwise.data.model_frame import ModelData
from stepwise.data.rows import MemoryRows, Rows

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # odd, with well-mixed bits
_COPIED_SHARE, _FEWEST_DISTINCT = 0.1, 20


def duplicate_notes(rows: Rows) -> list[str]:
    """Rows can be equal by chance, but not if two columns each tell the distinct rows apart."""
    if not isinstance(rows, MemoryRows) or "groups" in rows.design.extras:
        return []
    sample = rows.sample
    (firsts,) = np.nonzero(~pd.Index(row_keys(sample)).duplicated())
    if not _FEWEST_DISTINCT <= len(firsts) <= (1 - _COPIED_SHARE) * len(sample.y):
        return []
    by_input = {rows.design.predictors[at].columns: x for at, x in sample.values.items()}
    columns = [*by_input.values(), *sample.response_arrays(with_y=True)]
    sizes = (len(pd.unique(np.atleast_2d(x)[0, firsts])) for x in columns)
    if sum(size > 0.9 * len(firsts) for size in sizes) < 2:
        return []
    return [
        f"{len(sample.y) - len(firsts):,} of {len(sample.y):,} rows repeat another exactly. If "
        "they are copies, as from oversampling or a join, the held-out figures and all the "
        "p-values are too optimistic: use drop_duplicates(), or name each row's copies in groups=."
    ]


def row_keys(sample: ModelData) -> Ints:
    """A hash of all that a model sees of each row. Rows that share one are interchangeable."""
    columns = [row for values in sample.values.values() for row in np.atleast_2d(values)]
    columns += sample.response_arrays(with_y=True)
    columns += [] if sample.weights is None else [sample.weights]
    # The bytes are reversed, because a product carries only low bits upward, and a round
    # number has none.
    words = [
        x.view(">u8") if x.dtype == float else pd.util.hash_array(_hashable(x)) for x in columns
    ]
    keys = np.zeros(len(sample.y), np.uint64)
    for start in range(0, len(keys), BLOCK_ROWS):
        part = keys[start : start + BLOCK_ROWS]
        for word in words:
            part += word[start : start + BLOCK_ROWS]
            part *= _MULTIPLIER
    return keys


def _hashable(values: np.ndarray) -> np.ndarray:
    return values.astype(np.int64 if values.dtype.kind in "iub" else object)
