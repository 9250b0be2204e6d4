"""How many digits a column carries, so that rounding error is not mistaken for a signal."""

import numpy as np

from stepwise.arrays import Floats, Mask, squares

# The relative error of stored values. Doubles get room for the rounding of a long computation.
DOUBLE_PRECISION = 1e-13
SINGLE_PRECISION = float(np.finfo(np.float32).eps)

_BEYOND_SINGLE = (1 << 29) - 1  # the bits of a double that a single lacks


def needs_double(values: Floats) -> Mask:
    """Which values have more digits than single precision holds."""
    return values.view(np.int64) & _BEYOND_SINGLE != 0


def precision_of(values: Floats) -> float:
    """Judged by the digits in use, not the dtype, so that a cast to float64 changes nothing."""
    if values.view(np.int64).item(0) & _BEYOND_SINGLE:
        return DOUBLE_PRECISION
    sample = values[:: len(values) // 512 + 1]
    bits = int(np.bitwise_or.reduce(sample.view(np.int64)))
    if bits & _BEYOND_SINGLE or not (bits >> 29) & 0b111:
        return DOUBLE_PRECISION
    is_exact = (sample == np.round(sample)).all() and np.abs(sample).max() <= 2**24
    return DOUBLE_PRECISION if is_exact else SINGLE_PRECISION


def collinear_within_rounding(x: Floats, precisions: Floats) -> Mask:
    """Which of the (columns, rows) enter a linear relation that holds up to their rounding."""
    errors = precisions * np.sqrt(squares(x))
    in_errors = (x - x.mean(axis=1, keepdims=True)) / np.where(errors > 0, errors, 1)[:, None]
    relations, sizes, _ = np.linalg.svd(in_errors, full_matrices=False)
    return np.linalg.norm(relations[:, sizes < 1], axis=1) > 1e-3
