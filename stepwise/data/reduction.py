"""Shrinks many rows to a small triangular factor that has the same least-squares fits."""

from functools import partial

import numpy as np

from stepwise.arrays import Floats, Ints, squares
from stepwise.data.blocks import Block
from stepwise.data.rows import Measure, Rows

# A cross-product loses log10(VIF) of its 16 digits. Past this, only QR is accurate enough.
MAX_INFLATION = 1e6
_EXACT = 1e-23  # the share of its square by which an exactly aliased column may miss
_CHEAP_QR = 10_000_000  # rows times columns squared
_DIRECT = 128  # the most columns to try to factorise in one call


def reduce_rows(rows: Rows) -> Floats:
    """F of shape (columns + 1, at most as many) with F F' = X X', for X of `Block.whitened`."""
    if rows.factor is None and rows.n > rows.design.layout.size:
        gram = rows.total(cross_product)
        rows.factor = trusted_cholesky(gram)
        if rows.factor is None and rows.in_memory:
            rows.factor = aliased_cholesky(gram, rows, Block.whitened)
    if rows.factor is None:
        # Merging the folds' triangles costs more than a fresh QR, unless the rows are very many.
        is_short = rows.in_memory and rows.n < 20 * rows.design.layout.size
        rows.factor = (rows.sum if is_short else rows.total)(_triangle, merge_triangles).T
    return rows.factor


def reduce_columns(x: Floats) -> Floats:
    """As `reduce_rows`, for (columns, rows) that are already in memory."""
    factor = trusted_cholesky(x @ x.T) if x.shape[1] > len(x) else None
    return triangular_factor(x.T).T if factor is None else factor


def cross_product(block: Block) -> Floats:
    x = block.whitened()
    with np.errstate(over="ignore", invalid="ignore"):
        return x @ x.T


def log_weights(block: Block) -> float:
    return 0.0 if block.weights is None else float(np.log(block.weights).sum())


def trusted_cholesky(gram: Floats) -> Floats | None:
    """The fast factor, if its own condition estimate vouches for it."""
    diagonal = gram.diagonal()
    if not 1e-200 < diagonal.min() <= diagonal.max() < 1e200:
        return None
    norms = np.sqrt(diagonal)
    try:
        factor = np.linalg.cholesky(gram / norms / norms[:, None])
    except np.linalg.LinAlgError:
        return None
    if factor.diagonal().min() ** 2 * MAX_INFLATION < 1:
        return None
    inverse = invert_lower(factor)
    if squares(inverse.T).max() > MAX_INFLATION:
        return None
    return factor * norms[:, None]


def aliased_cholesky(gram: Floats, rows: Rows, columns: Measure) -> Floats | None:
    """The fast factor where some columns are exactly combinations of others, as factors often are.

    A cross-product cannot tell exactly from nearly, so the combinations are checked on the rows.
    """
    diagonal = gram.diagonal()
    is_sound = (diagonal == 0) | ((diagonal > 1e-200) & (diagonal < 1e200))
    if rows.n * len(gram) ** 2 < _CHEAP_QR or not is_sound.all():
        return None
    norms = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    unit = gram / norms / norms[:, None]
    kept, root = inverse_root(unit, np.full(len(gram), 1e-9))
    if squares(root.T).max(initial=0) > MAX_INFLATION:
        return None
    factor = np.zeros(gram.shape)
    factor[:, : len(kept)] = unit[:, kept] @ root.T
    aliased = np.setdiff1d(np.arange(len(gram)), kept)
    relations = np.eye(len(gram))[aliased]
    relations[:, kept] = -factor[aliased, : len(kept)] @ root
    misses = rows.sum(partial(_misses, columns, relations / norms))
    # A column of tiny values has a zero square, and must not pass for one of zeros.
    is_exact = (misses <= _EXACT * (diagonal[aliased] > 0)).all()
    return factor * norms[:, None] if is_exact else None


def inverse_root(gram: Floats, floors: Floats) -> tuple[Ints, Floats]:
    """The columns that earlier ones do not span, and the inverse of their Cholesky factor."""
    alive = np.flatnonzero(gram.diagonal() > floors)
    if not len(alive):
        return alive, np.zeros((0, 0))
    if len(alive) < len(floors):
        kept, root = inverse_root(gram[np.ix_(alive, alive)], floors[alive])
        return alive[kept], root
    if len(floors) <= _DIRECT and (lower := _cholesky_above(gram, floors)) is not None:
        return alive, invert_lower(lower)
    half = len(floors) // 2
    first, top = inverse_root(gram[:half, :half], floors[:half])
    lower = gram[half:, first] @ top.T
    second, bottom = inverse_root(gram[half:, half:] - lower @ lower.T, floors[half:])
    root = np.zeros((len(first) + len(second),) * 2)
    root[: len(first), : len(first)], root[len(first) :, len(first) :] = top, bottom
    root[len(first) :, : len(first)] = -bottom @ (lower[second] @ top)
    return np.concatenate([first, half + second]), root


def invert_lower(lower: Floats) -> Floats:
    """The inverse of a lower-triangular matrix, by halves.

    SciPy has a routine, but on its own BLAS, whose threads fight NumPy's for the cores.
    """
    half = len(lower) // 2
    if half < 32:
        return np.linalg.inv(lower.T).T  # upper-triangular, so LAPACK swaps no rows
    inverse = np.zeros_like(lower)
    top = inverse[:half, :half] = invert_lower(lower[:half, :half])
    bottom = inverse[half:, half:] = invert_lower(lower[half:, half:])
    inverse[half:, :half] = -bottom @ (lower[half:, :half] @ top)
    return inverse


def triangular_factor(matrix: Floats) -> Floats:
    """The R of a Householder QR."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _cholesky_above(gram: Floats, floors: Floats) -> Floats | None:
    try:
        lower = np.linalg.cholesky(gram)
    except np.linalg.LinAlgError:
        return None
    return lower if len(floors) == 1 or (lower.diagonal() ** 2 > floors).all() else None


def _misses(columns: Measure, relations: Floats, block: Block) -> Floats:
    """Each relation's sum of squares, which is zero only if all its values are."""
    left = relations @ columns(block)
    return squares(left) + 1e-300 * left.any(axis=1)


def _triangle(block: Block) -> Floats:
    return triangular_factor(block.whitened().T)


def merge_triangles(a: Floats, b: Floats) -> Floats:
    return triangular_factor(np.vstack([a, b]))
