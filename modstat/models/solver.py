"""Weighted least squares for a block of genes at once: the solver of lm, voom and IRLS.

Arguments and results have genes along the first axis. A missing cell has weight 0, and whatever
is multiplied by it must be finite.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.data.runner import BLOCK_CELLS
from modstat.kernels import linear as kernels

_MAX_PRODUCT_CELLS = 1 << 24
_FACTOR_CELLS = 1 << 19
_ESTIMABLE_TOLERANCE = 1e-6
_SAFE_LOG_DETERMINANT = -20
_UNTOUCHED = 1e-13
# A sparse product costs about this many times a dense one, per entry.
_SPARSE_COST = 16


@cache
def packed_places(size: int, n_diagonal: int = 0) -> tuple[Ints, Ints]:
    """The row and the column of each entry of a packed matrix."""
    lengths = np.where(np.arange(size) < n_diagonal, 1, np.arange(size) + 1)
    rows = np.repeat(np.arange(size), lengths)
    return rows, rows - (np.cumsum(lengths)[rows] - 1 - np.arange(len(rows)))


@dataclass(frozen=True, eq=False)
class Cholesky:
    """Each gene's A = LLᵀ. Where a gene has lost rank, A⁻¹ is a generalised inverse."""

    # Triangle × genes, as in `kernels.linear`.
    packed: Floats
    n_diagonal: int = 0

    @classmethod
    def of(cls, packed: Floats, lost: Mask | None = None, n_diagonal: int = 0) -> "Cholesky":
        """Factorise packed matrices (triangle × genes), in their place."""
        factor = cls(np.ascontiguousarray(packed), n_diagonal)
        if lost is None:
            lost = np.zeros((factor.size, packed.shape[1]), dtype=bool).T
        kernels.factorise(factor.packed, n_diagonal, np.ascontiguousarray(lost.T))
        return factor

    @property
    def size(self) -> int:
        return math.isqrt(2 * len(self.packed) + self.n_diagonal * (self.n_diagonal - 1))

    def _substituted(self, values: Floats, transposed: bool) -> Floats:
        work = np.empty((self.size, self.packed.shape[1]))
        work.T[:] = values
        kernels.substitute(self.packed, self.n_diagonal, work, transposed)
        return work.T

    def whiten(self, values: Floats) -> Floats:
        """L⁻¹b, for each gene's own b or one shared by all."""
        return self._substituted(values, transposed=False)

    def unwhiten(self, values: Floats) -> Floats:
        """L⁻ᵀb, which takes a whitened b to A⁻¹b."""
        return self._substituted(values, transposed=True)

    def solve(self, values: Floats) -> Floats:
        """A⁻¹b, for each gene's own b or one shared by all."""
        work = self.whiten(values).T
        kernels.substitute(self.packed, self.n_diagonal, work, True)
        return work.T

    def variances(self, vectors: Floats) -> Floats:
        """aᵀA⁻¹a for each column a of `vectors`: genes × columns."""
        return np.column_stack([np.square(self.whiten(a)).sum(axis=1) for a in vectors.T])

    def _packed_covariance(self, vectors: Floats) -> Floats:
        whitened = np.array([self.whiten(a).T for a in vectors.T])
        return np.concatenate(
            [np.einsum("jrg,rg->jg", whitened[: i + 1], row) for i, row in enumerate(whitened)]
        )

    def covariance(self, vectors: Floats) -> Floats:
        """VᵀA⁻¹V: genes × columns × columns."""
        rows, columns = packed_places(vectors.shape[1])
        full = np.empty((self.packed.shape[1], vectors.shape[1], vectors.shape[1]))
        full[:, rows, columns] = full[:, columns, rows] = self._packed_covariance(vectors).T
        return full

    def wald(self, vectors: Floats, effects: Floats) -> Floats:
        """eᵀ(VᵀA⁻¹V)⁻¹e, for independent columns V and each gene's effects e."""
        size, k = vectors.shape
        if k > 2 * (size - k + 1) and (self._reciprocals > 0).all():
            return self._least_squares_with(vectors, effects)
        covariance = Cholesky.of(self._packed_covariance(vectors))
        return np.square(covariance.whiten(effects)).sum(axis=1)

    def _least_squares_with(self, vectors: Floats, effects: Floats) -> Floats:
        """`wald` as the least |Lᵀγ|² with Vᵀγ = e, which is quick if V leaves few directions."""
        rows, columns = packed_places(self.size, self.n_diagonal)
        k, (basis, triangle) = vectors.shape[1], np.linalg.qr(vectors, mode="complete")
        # The directions that V leaves, and then one such γ.
        given = [*basis.T[k:, :, None], basis[:, :k] @ np.linalg.inv(triangle[:k].T) @ effects.T]
        reciprocals = self._reciprocals
        found = [part / reciprocals for part in given]
        for column in range(self.size - 1):
            below = np.flatnonzero((columns == column) & (rows > column))
            entries = self.packed[below]
            for part, product in zip(given, found, strict=True):
                product[column] += np.einsum("rg,rg->g", entries, part[rows[below]])
        for place, unit in enumerate(found[:-1], start=1):
            unit /= np.sqrt(np.einsum("rg,rg->g", unit, unit))
            for later in found[place:]:
                later -= unit * np.einsum("rg,rg->g", unit, later)
        return np.einsum("rg,rg->g", found[-1], found[-1])

    @property
    def _reciprocals(self) -> Floats:
        """Of L's diagonal, or 0 for a direction that a gene has lost."""
        return self.packed[np.equal(*packed_places(self.size, self.n_diagonal))]

    def log_determinant(self) -> Floats:
        """ln det A, over the directions that the gene has."""
        reciprocals = self._reciprocals
        return -2 * np.log(np.where(reciprocals > 0, reciprocals, 1.0)).sum(axis=0)


@dataclass(frozen=True, eq=False)
class Solver:
    """Minimises Σ w (y − Qγ)² for each gene, Q (samples × rank) having orthonormal columns.

    Leading columns of Q that share no sample cost next to nothing.
    """

    q: Floats

    @property
    def rank(self) -> int:
        return self.q.shape[1]

    @property
    def block_genes(self) -> int:
        """A block size, for `map_blocks`, at which the factors too stay small."""
        by_factors = max(_FACTOR_CELLS // (self.packed_size + 1), 4)
        return min(max(BLOCK_CELLS // len(self.q), 64), by_factors, 2040)

    @cached_property
    def n_separate(self) -> int:
        """How many of the first columns share no sample, if several do."""
        count = int(np.count_nonzero((self.q != 0).cumsum(axis=1).max(axis=0) <= 1))
        return count if count > 1 else 0

    @property
    def _places(self) -> tuple[Ints, Ints]:
        return packed_places(self.rank, self.n_separate)

    @property
    def packed_size(self) -> int:
        """How many numbers a gene's factor takes."""
        return len(self._places[0])

    @property
    def _is_sparse(self) -> bool:
        return self.n_separate > _SPARSE_COST * (self.rank - self.n_separate + 2)

    @cached_property
    def _columns(self) -> Any:
        """Qᵀ, dense or sparse."""
        if not self._is_sparse:
            return self.q.T
        from scipy import sparse

        return sparse.csr_array(self.q.T)

    @cached_property
    def _products(self) -> Any:
        """Entries of QᵀWQ × samples, dense or sparse; `None` if too large."""
        if self._is_sparse:
            from scipy import sparse

            first, others = self._columns[: self.n_separate], range(self.n_separate, self.rank)
            parts = [self._columns[: i + 1].multiply(self.q[:, i]) for i in others]
            return sparse.vstack([first.multiply(first), *parts], format="csr")
        if self.packed_size * len(self.q) > _MAX_PRODUCT_CELLS:
            return None
        rows, columns = self._places
        return np.ascontiguousarray((self.q[:, rows] * self.q[:, columns]).T)

    @cached_property
    def _both_triangles(self) -> Any:
        """`_products`, with each entry off the diagonal counted twice."""
        return self._products * (1.0 + np.not_equal(*self._places))[:, None]

    def without(self, vectors: Floats) -> "Solver":
        """For the model in which these contrasts are 0. Columns that they leave alone stay."""
        sizes = np.abs(vectors)
        touched = (sizes > _UNTOUCHED * sizes.max(axis=0)).any(axis=1)
        others = np.linalg.qr(vectors[touched], mode="complete")[0][:, vectors.shape[1] :]
        return Solver(np.hstack([self.q[:, ~touched], self.q[:, touched] @ others]))

    def normal_matrices(self, weights: Floats) -> Floats:
        """Each gene's QᵀWQ, packed: triangle × genes."""
        if self._products is not None:
            return self._products @ weights.T
        whole = (self.q.T * weights[:, None]) @ self.q
        return np.ascontiguousarray(whole[:, *self._places].T)

    @cached_property
    def _plain_leverages(self) -> Floats:
        return np.square(self.q).sum(axis=1)

    def _inspect(self, observed: Mask, vectors: Floats) -> tuple[Mask, Floats]:
        lost = np.zeros((self.rank, len(observed)), dtype=bool)
        unseen = np.zeros((len(observed), vectors.shape[1]))
        # Rank survives unless the missing samples' leverages add up to 1.
        at_risk = np.flatnonzero(~observed @ self._plain_leverages > 0.99)
        for start in range(0, len(at_risk), self.block_genes):
            genes = at_risk[start : start + self.block_genes]
            normal = self.normal_matrices(observed[genes].astype(np.float64))
            # No eigenvalue exceeds 1, so none is smaller than the determinant.
            factor = Cholesky.of(normal.copy(), None, self.n_separate)
            doubtful = ~(factor.log_determinant() > _SAFE_LOG_DETERMINANT)
            genes, normal = genes[doubtful], normal.compress(doubtful, axis=1)
            found, left = np.empty((self.rank, len(genes)), dtype=bool), unseen[genes]
            kernels.find_lost(normal, self.n_separate, np.array(vectors, order="C"), found, left)
            lost[:, genes], unseen[genes] = found, left
        return lost.T, unseen

    def lost_directions(self, observed: Mask) -> Mask:
        """Genes × rank: directions to leave out. It rests on the pattern alone, not the weights."""
        return self._inspect(observed, np.empty((self.rank, 0)))[0]

    def is_estimable(self, observed: Mask, vectors: Floats) -> Mask:
        """Genes × columns: whether the gene's observed samples determine that contrast of γ."""
        unseen = self._inspect(observed, vectors)[1]
        return unseen <= _ESTIMABLE_TOLERANCE**2 * np.square(vectors).sum(axis=0)

    def factorise(self, weights: Floats, lost: Mask | None = None) -> Cholesky:
        """Factorise QᵀWQ. If any weight is 0, pass `lost_directions(weights > 0)`."""
        return Cholesky.of(self.normal_matrices(weights), lost, self.n_separate)

    def coordinates(self, factor: Cholesky, weighted: Floats) -> Floats:
        """γ = (QᵀWQ)⁻¹Qᵀz, for z = w·y or a score."""
        return factor.solve((self._columns @ weighted.T).T)

    def fitted(self, coordinates: Floats) -> Floats:
        return np.ascontiguousarray(coordinates @ self._columns)

    def leverages(self, factor: Cholesky, weights: Floats) -> Floats:
        """The diagonal of each gene's hat matrix."""
        if self._products is None:
            return weights * factor.variances(self.q.T)
        inverse = np.zeros_like(factor.packed)
        kernels.invert(factor.packed, self.n_separate, self.rank, inverse)
        # In the layout of `weights`, which a GLM keeps by sample.
        if weights.flags.f_contiguous:
            return weights * (self._both_triangles.T @ inverse).T
        return weights * (inverse.T @ self._both_triangles)
