"""Names for the kinds of array that pass between the layers."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]
Ints: TypeAlias = NDArray[np.integer]
Mask: TypeAlias = NDArray[np.bool_]


def squares(rows: Floats) -> Floats:
    """Sums of squares along the last axis."""
    if rows.size < 4096 or rows.shape[-1] < 64 or not rows.flags.c_contiguous:
        return np.einsum("...i,...i->...", rows, rows)
    with np.errstate(over="ignore", invalid="ignore"):  # BLAS is three times as fast on long rows
        return (rows[..., None, :] @ rows[..., None])[..., 0, 0]
