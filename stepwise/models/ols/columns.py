"""A design's columns at unit length, each with the rounding error that it carries."""

import numpy as np

from stepwise.arrays import Floats, Ints, squares
from stepwise.data.blocks import Block, ColumnStore
from stepwise.data.layout import Layout

FLOOR = 1e-9  # a column with less than this share of its length outside a span is inside it
_CACHED_CELLS = 1 << 17


class UnitColumns(ColumnStore):
    def __init__(
        self, layout: Layout, leading: Floats, block: Block | None, lengths: Floats | None
    ) -> None:
        """`leading` is column 0 and any that follow it; `block` builds the rest.

        Columns that were projected, as within strata, come with their `lengths` before that,
        since rounding error is relative to those.
        """
        super().__init__(layout, leading)
        self.block, self.ones = block, leading[0].copy()
        self.weight = float(self.ones @ self.ones if lengths is None else lengths[0] ** 2)
        self.norms, self.noise = np.ones(layout.size), np.zeros(layout.size)
        self.is_rough = False  # whether any column's error is above `FLOOR`
        self._normalise(leading, np.arange(len(leading)), lengths)

    def build(self, out: Floats, terms: list[int]) -> None:
        assert self.block is not None
        step = max(_CACHED_CELLS // out.shape[1], 1)
        for at in range(0, len(terms), step):  # each part stays in the cache until it is finished
            columns = self.layout.columns(some := terms[at : at + step])
            part, out = out[: len(columns)], out[len(columns) :]
            self.block.fill(part, some)
            if self.block.weights is not None:
                part *= self.ones
            self._normalise(part, columns)

    def _normalise(self, data: Floats, columns: Ints, lengths: Floats | None = None) -> None:
        norms = np.sqrt(squares(data)) if lengths is None else np.where(lengths > 0, lengths, 1.0)
        if lengths is None and not 1e-120 < norms.min(initial=1) <= norms.max(initial=1) < 1e120:
            norms = np.hypot.reduce(data, axis=1)  # slower, but cannot overflow
            norms[norms == 0] = 1.0
        data *= 1 / norms[:, None]
        # Rounding is relative to the values as stored, before they were centred.
        size = np.hypot(1, self.layout.centres[columns] * self.weight**0.5 / norms)
        noise = self.layout.precisions[columns] * size
        self.norms[columns], self.noise[columns] = norms, noise
        self.is_rough |= bool(noise.max(initial=0) > FLOOR)
