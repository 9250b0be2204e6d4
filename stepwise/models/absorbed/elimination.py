"""Solves the normal equations of sparse columns, which may be dependent.

Columns that share no row have a diagonal cross-product, and are eliminated at once. That is
repeated on the Schur complement while it pays. What is left, the core, is factorised densely or,
if it is large, solved by conjugate gradients.

A column is dependent if its squared distance from those eliminated before it is at most its
`floor`. It then gets a coefficient of zero, so an infinite floor leaves a column out.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Protocol, TypeAlias

import numpy as np
from scipy import sparse

from stepwise.arrays import Floats, Ints, Mask
from stepwise.data.reduction import inverse_root
from stepwise.errors import StepwiseError

Matrix: TypeAlias = "Floats | sparse.csr_array"

SMALL_CORE = 128  # not worth another round of elimination
DENSE_CORE = 1500  # past this, conjugate gradients beat a factorisation
MAX_INVERTED = 6000  # the largest core that is inverted for variances: 290 MB a copy
MAX_FILL = 20_000_000  # nonzeros in a Schur complement
CHUNK_CELLS = 2_000_000  # of a dense temporary
MAX_ITERATIONS = 20_000


class Solver(Protocol):
    """A generalised inverse G⁻ of a cross-product."""

    independent: Mask  # (columns,) a basis; G⁻ is zero in the other rows and columns
    has_variances: bool  # if not, the core is past `MAX_INVERTED`, and they are NaN

    def solve(self, right: Floats) -> Floats:
        """v G⁻ for each row v of `right`, which is (vectors, columns)."""

    def quadratic(self, vectors: sparse.csr_array) -> Floats:
        """v G⁻ v' for each row v: variances, or leverages."""

    def log_det(self) -> float:
        """Of the basis's cross-product."""


def factorise(gram: Matrix, floors: Floats, is_full_rank: bool) -> Solver:
    """`is_full_rank` vouches for the columns of finite floor, which can save finding the rank."""
    if len(floors) <= SMALL_CORE or isinstance(gram, np.ndarray):
        return Cholesky(gram, floors)
    diagonal = gram.diagonal()
    alive = diagonal > floors
    if not alive.all():
        gram = sparse.csr_array(gram * alive * alive[:, None])
        gram.eliminate_zeros()
    degrees = np.diff(gram.indptr)
    chosen = _sparsest_unlinked(gram, degrees)
    pivots, rest = np.flatnonzero(chosen), np.flatnonzero(~chosen)
    if len(pivots) > len(floors) / 16 and _fill(degrees[pivots] - 1, len(rest)) <= 2 * gram.nnz:
        others = gram[rest]
        parts = diagonal[pivots], others[:, pivots], others[:, rest]
        return Elimination(pivots, rest, *parts, floors, is_full_rank)
    if len(floors) <= DENSE_CORE:
        return Cholesky(gram, floors)
    inverted = partial(Cholesky, gram) if len(floors) <= MAX_INVERTED else None
    return ConjugateGradients(gram, floors, is_full_rank, inverted)


def eliminate(
    pivots: Ints,
    rest: Ints,
    diagonal: Floats,
    cross: Matrix,
    gram: Matrix,
    floors: Floats,
    is_full_rank: bool,
) -> Solver:
    """As `factorise`, beginning with these pivots unless their Schur complement is too full."""
    direct = partial(Elimination, pivots, rest, diagonal, cross, gram)
    if isinstance(cross, np.ndarray) or len(rest) <= DENSE_CORE:
        return direct(floors, is_full_rank)
    if _fill(np.bincount(cross.indices), len(rest)) <= min(8 * cross.nnz, MAX_FILL):
        return direct(floors, is_full_rank)
    whole = sparse.block_array(
        [[sparse.diags_array(diagonal), cross.T], [cross, gram]], format="csr"
    )
    order = np.argsort(np.concatenate([pivots, rest]))
    inverted = partial(direct, is_full_rank=True) if len(rest) <= MAX_INVERTED else None
    return ConjugateGradients(whole[order][:, order], floors, is_full_rank, inverted)


class Elimination:
    """The `pivots` have the cross-product `diagonal`, and `cross` with the `rest`."""

    def __init__(
        self,
        pivots: Ints,
        rest: Ints,
        diagonal: Floats,
        cross: Matrix,
        gram: Matrix,
        floors: Floats,
        is_full_rank: bool,
    ) -> None:
        self.pivots, self.rest, self.cross = pivots, rest, cross
        self.reciprocal = 1 / np.where(diagonal > floors[pivots], diagonal, np.inf)
        schur = gram - _weighted_square(cross, self.reciprocal)
        self.core = factorise(schur, floors[rest], is_full_rank)
        self.has_variances = self.core.has_variances
        self.independent = np.empty(len(floors), bool)
        self.independent[pivots] = self.reciprocal > 0
        self.independent[rest] = self.core.independent

    def solve(self, right: Floats) -> Floats:
        solution = np.empty(right.shape)
        own = right.take(self.pivots, axis=1) * self.reciprocal
        if len(self.rest):
            solution[:, self.rest] = rest = self.core.solve(
                right.take(self.rest, axis=1) - own @ self.cross.T
            )
            own -= rest @ self.cross * self.reciprocal
        solution[:, self.pivots] = own
        return solution

    def quadratic(self, vectors: sparse.csr_array) -> Floats:
        multipliers = sparse.csr_array(sparse.csr_array(self.cross.T) * self.reciprocal[:, None])
        own, rest = vectors[:, self.pivots], vectors[:, self.rest]
        forms = own.power(2) @ self.reciprocal
        for part in chunks(len(forms), min(len(self.rest), 200)):
            forms[part] += self.core.quadratic(rest[part] - own[part] @ multipliers)
        return forms

    def log_det(self) -> float:
        return self.core.log_det() - float(np.log(self.reciprocal[self.reciprocal > 0]).sum())


class Cholesky:
    has_variances = True

    def __init__(self, gram: Matrix, floors: Floats) -> None:
        whole = gram if isinstance(gram, np.ndarray) else gram.toarray()
        self.kept, self.root = inverse_root(whole, floors)
        self.independent = np.zeros(len(floors), bool)
        self.independent[self.kept] = True

    def solve(self, right: Floats) -> Floats:
        solution = np.zeros(right.shape)
        solution[:, self.kept] = right[:, self.kept] @ self.root.T @ self.root
        return solution

    def quadratic(self, vectors: sparse.csr_array) -> Floats:
        vectors, forms = vectors[:, self.kept], np.zeros(vectors.shape[0])
        transposed = np.ascontiguousarray(self.root.T)
        for part in chunks(len(forms), len(self.kept)):
            forms[part] = np.square(vectors[part] @ transposed).sum(axis=1)
        return forms

    def log_det(self) -> float:
        return -2 * float(np.log(self.root.diagonal()).sum())


class ConjugateGradients:
    """For a core that elimination cannot shrink: it is well connected, so iteration is quick."""

    def __init__(
        self,
        gram: sparse.csr_array,
        floors: Floats,
        is_full_rank: bool,
        inverted: Callable[[Floats], Solver] | None,
    ) -> None:
        """Variances need a direct solver, which `inverted` makes from floors, if one fits."""
        self.independent, self._inverted = gram.diagonal() > floors, inverted
        self.has_variances = inverted is not None
        self._restrict(gram)
        if not is_full_rank:
            self.independent[self.kept[self._dependent()]] = False
            self._restrict(gram)

    def solve(self, right: Floats) -> Floats:
        solution = np.zeros(right.shape)
        solution[:, self.kept] = self._iterate(right[:, self.kept] * self.scale) * self.scale
        return solution

    def quadratic(self, vectors: sparse.csr_array) -> Floats:
        if self._direct is None:
            return np.where(np.diff(vectors.indptr) > 0, np.nan, 0.0)
        return self._direct.quadratic(vectors)

    def log_det(self) -> float:
        return np.nan if self._direct is None else self._direct.log_det()

    @cached_property
    def _direct(self) -> Solver | None:
        floors = np.full(len(self.independent), np.inf)
        floors[self.kept] = 1e-15 / self.scale**2
        return None if self._inverted is None else self._inverted(floors)

    def _restrict(self, gram: sparse.csr_array) -> None:
        self.kept = np.flatnonzero(self.independent)
        gram = gram[self.kept][:, self.kept]
        self.scale = gram.diagonal() ** -0.5
        self.unit = sparse.csr_array(gram * self.scale * self.scale[:, None])

    def _iterate(self, right: Floats) -> Floats:
        from scipy.sparse.linalg import cg

        solution = np.empty(right.shape)
        for at, vector in enumerate(right):
            solution[at], failed = cg(self.unit, vector, rtol=1e-12, maxiter=MAX_ITERATIONS)
            if failed:
                raise StepwiseError(
                    f"The effects of {len(vector):,} crossed levels did not converge: too few "
                    "rows link the factors' levels. Merge rare levels, or leave a factor out."
                )
        return solution

    def _dependent(self) -> Ints:
        """Projects random vectors on the null space until they stop adding directions."""
        from scipy.linalg import qr

        random, null = np.random.default_rng(0), np.zeros((0, len(self.kept)))
        while True:
            probes = random.standard_normal((len(null) // 2 + 5, len(self.kept)))
            null = np.vstack([null, probes - self._iterate(probes @ self.unit)])
            nullity = np.linalg.matrix_rank(null, tol=1e-3)
            if nullity <= len(null) - 3:
                return np.asarray(qr(null, mode="r", pivoting=True)[1][:nullity])


def chunks(n_vectors: int, length: int) -> Iterator[slice]:
    size = CHUNK_CELLS // (length + 1) + 1
    return (slice(start, min(start + size, n_vectors)) for start in range(0, n_vectors, size))


def _fill(degrees: Ints, n_left: int) -> float:
    """The most nonzeros that eliminating columns of so many links can make."""
    return min(float(np.square(degrees, dtype=float).sum()), n_left**2)


def _weighted_square(cross: Matrix, weights: Floats) -> Matrix:
    if isinstance(cross, np.ndarray):
        scaled = cross * np.sqrt(weights)
        return scaled @ scaled.T
    scaled = cross.copy()
    scaled.data *= weights[scaled.indices]
    return scaled @ cross.T


def _sparsest_unlinked(gram: sparse.csr_array, degrees: Ints) -> Mask:
    """Columns with fewer links than all their neighbours, so that no two of them are linked."""
    # Ties are broken at random: in order, a chain would give up one column a round.
    priority = degrees + np.random.default_rng(0).random(len(degrees))
    linked, chosen = degrees > 0, degrees == 0
    least = np.minimum.reduceat(priority[gram.indices], gram.indptr[:-1][linked])
    chosen[linked] = priority[linked] <= least
    return chosen
