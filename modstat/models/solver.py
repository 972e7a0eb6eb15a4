"""Weighted least squares for a block of genes at once: the solver of lm, voom and IRLS.

Arguments and results have genes along the first axis. A missing cell has weight 0, and whatever
is multiplied by it must be finite.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.data.runner import BLOCK_CELLS
from modstat.kernels import cholesky

_MAX_PRODUCT_CELLS = 1 << 24
_FACTOR_CELLS = 1 << 19
_ESTIMABLE_TOLERANCE = 1e-6
_SAFE_LOG_DETERMINANT = -20
_UNTOUCHED = 1e-13


@cache
def _triangle(size: int) -> tuple[Ints, Ints]:
    rows, columns = np.tril_indices(size)
    return rows, columns


@dataclass(frozen=True, eq=False)
class Cholesky:
    """Each gene's A = LLᵀ. Where a gene has lost rank, A⁻¹ is a generalised inverse."""

    # Triangle × genes, as in `kernels.cholesky`.
    packed: Floats

    @classmethod
    def of(cls, packed: Floats, lost: Mask | None = None) -> "Cholesky":
        """Factorise packed matrices (triangle × genes), in their place."""
        factor = cls(np.ascontiguousarray(packed))
        if lost is None:
            lost = np.zeros((factor.size, packed.shape[1]), dtype=bool).T
        cholesky.factorise(factor.packed, factor._n_diagonal, np.ascontiguousarray(lost.T))
        return factor

    @property
    def size(self) -> int:
        return int(np.sqrt(2 * len(self.packed)))

    @cached_property
    def _n_diagonal(self) -> int:
        return cholesky.count_diagonal(self.packed, self.size)

    def whiten(self, values: Floats) -> Floats:
        """L⁻¹b, for each gene's own b or one shared by all."""
        work = np.empty((self.size, self.packed.shape[1]))
        work.T[:] = values
        cholesky.substitute(self.packed, self._n_diagonal, work, False)
        return work.T

    def solve(self, values: Floats) -> Floats:
        """A⁻¹b, for each gene's own b or one shared by all."""
        work = self.whiten(values)
        cholesky.substitute(self.packed, self._n_diagonal, work.T, True)
        return work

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
        rows, columns = _triangle(vectors.shape[1])
        full = np.empty((self.packed.shape[1], vectors.shape[1], vectors.shape[1]))
        full[:, rows, columns] = full[:, columns, rows] = self._packed_covariance(vectors).T
        return full

    def wald(self, vectors: Floats, effects: Floats) -> Floats:
        """eᵀ(VᵀA⁻¹V)⁻¹e, for independent columns V and each gene's effects e."""
        covariance = Cholesky.of(self._packed_covariance(vectors))
        return np.square(covariance.whiten(effects)).sum(axis=1)

    def log_determinant(self) -> Floats:
        """ln det A, over the directions that the gene has."""
        reciprocals = self.packed[np.arange(self.size) * (np.arange(self.size) + 3) // 2]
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
        by_factors = max(_FACTOR_CELLS // (self.rank * (self.rank + 1) // 2 + 1), 4)
        return min(max(BLOCK_CELLS // len(self.q), 64), by_factors, 2040)

    @cached_property
    def _n_separate(self) -> int:
        """How many of the first columns share no sample."""
        return int(np.count_nonzero((self.q != 0).cumsum(axis=1).max(axis=0) <= 1))

    @cached_property
    def _filled(self) -> Ints:
        """The places of the triangle where QᵀWQ may differ from 0."""
        rows, columns = _triangle(self.rank)
        return np.flatnonzero((rows == columns) | (rows >= self._n_separate))

    @cached_property
    def _products(self) -> Floats | None:
        if len(self._filled) * len(self.q) > _MAX_PRODUCT_CELLS:
            return None
        rows, columns = (part[self._filled] for part in _triangle(self.rank))
        return np.ascontiguousarray((self.q[:, rows] * self.q[:, columns]).T)

    def without(self, vectors: Floats) -> "Solver":
        """For the model in which these contrasts are 0. Columns that they leave alone stay."""
        sizes = np.abs(vectors)
        touched = (sizes > _UNTOUCHED * sizes.max(axis=0)).any(axis=1)
        others = np.linalg.qr(vectors[touched], mode="complete")[0][:, vectors.shape[1] :]
        return Solver(np.hstack([self.q[:, ~touched], self.q[:, touched] @ others]))

    def normal_matrices(self, weights: Floats) -> Floats:
        """Each gene's QᵀWQ, packed: triangle × genes."""
        rows, columns = _triangle(self.rank)
        if self._products is None:
            whole = (self.q.T * weights[:, None]) @ self.q
            return np.ascontiguousarray(whole[:, rows, columns].T)
        if len(self._filled) == len(rows):
            return self._products @ weights.T
        packed = np.zeros((len(rows), len(weights)))
        packed[self._filled] = self._products @ weights.T
        return packed

    def _inspect(self, observed: Mask, vectors: Floats) -> tuple[Mask, Floats]:
        lost = np.zeros((self.rank, len(observed)), dtype=bool)
        unseen = np.zeros((len(observed), vectors.shape[1]))
        # Rank survives unless the missing samples' leverages add up to 1.
        at_risk = np.flatnonzero(~observed @ np.square(self.q).sum(axis=1) > 0.99)
        for start in range(0, len(at_risk), self.block_genes):
            genes = at_risk[start : start + self.block_genes]
            normal = self.normal_matrices(observed[genes].astype(np.float64))
            # No eigenvalue exceeds 1, so none is smaller than the determinant.
            doubtful = ~(Cholesky.of(normal.copy()).log_determinant() > _SAFE_LOG_DETERMINANT)
            genes, normal = genes[doubtful], normal.compress(doubtful, axis=1)
            found, left = np.empty((self.rank, len(genes)), dtype=bool), unseen[genes]
            cholesky.find_lost(normal, np.array(vectors, order="C"), found, left)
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
        return Cholesky.of(self.normal_matrices(weights), lost)

    def coordinates(self, factor: Cholesky, weighted: Floats) -> Floats:
        """γ = (QᵀWQ)⁻¹Qᵀz, for z = w·y or a score."""
        return factor.solve((self.q.T @ weighted.T).T)

    def fitted(self, coordinates: Floats) -> Floats:
        return coordinates @ self.q.T

    def leverages(self, factor: Cholesky, weights: Floats) -> Floats:
        """The diagonal of each gene's hat matrix."""
        if self._products is None:
            return weights * factor.variances(self.q.T)
        inverse, n_diagonal = np.zeros_like(factor.packed), factor._n_diagonal
        cholesky.invert(factor.packed, min(n_diagonal, self._n_separate), self.rank, inverse)
        copies = np.where(np.equal(*_triangle(self.rank)), 1.0, 2.0)[self._filled, None]
        return weights * ((inverse[self._filled] * copies).T @ self._products)
