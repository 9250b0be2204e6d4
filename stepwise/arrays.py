"""Names for the kinds of array that pass between the layers."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]
Ints: TypeAlias = NDArray[np.integer]
Mask: TypeAlias = NDArray[np.bool_]


def squares(rows: Floats) -> Floats:
    """Sums of squares along the last axis."""
    return np.einsum("...i,...i->...", rows, rows)
