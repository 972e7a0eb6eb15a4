"""Least squares on every gene, keeping only what is small."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.blocks import map_genes
from modstat.data.runner import light_block_rows
from modstat.design.design import Design
from modstat.linear.noise import Noise
from modstat.linear.projection import OwnProjection, ResponseBlock, SharedProjection, Solution
from modstat.models.coverage import Coverage, found_among
from modstat.models.observations import Observations
from modstat.models.solver import Cholesky, packed_places

# Past 64 MB of factors, a question reads the data again.
MAX_KEPT_CELLS = 1 << 23
_LEAST_BLOCK_CELLS = 100_000

CovarianceFactor: TypeAlias = Cholesky | SharedProjection


def _ask_kept(
    ask: Callable[..., Any], n_diagonal: int, packed: Floats, *per_gene: Floats
) -> Floats:
    return ask(Cholesky(np.ascontiguousarray(packed.T), n_diagonal), *per_gene)


def _ask_afresh(
    ask: Callable[..., Any], own: OwnProjection, response: ResponseBlock, *per_gene: Floats
) -> Floats:
    return ask(own(response).factor, *per_gene)


def _variances(vectors: Floats, factor: CovarianceFactor) -> Floats:
    return factor.variances(vectors)


def _covariance(vectors: Floats, factor: CovarianceFactor) -> Floats:
    return factor.covariance(vectors)


def _wald(vectors: Floats, factor: CovarianceFactor, effects: Floats) -> Floats:
    return factor.wald(vectors, effects)


@dataclass(frozen=True, eq=False)
class Covariances:
    """Each gene's unscaled covariance. Answers have one row if all genes share it."""

    observations: Observations[ResponseBlock]
    shared: SharedProjection | None
    own: OwnProjection
    # The genes that do not share, and their factors (genes × triangle) if those were kept.
    genes: Ints
    packed: Floats | None

    def take(self, genes: Ints) -> "Covariances":
        """The genes at these positions."""
        found, rows = found_among(genes, self.genes)
        packed = None if self.packed is None else self.packed[rows]
        return replace(self, observations=self.observations.take(genes), genes=found, packed=packed)

    def _of_own(self, ask: Callable[..., Any], *per_gene: Any) -> Floats:
        if self.packed is not None:
            task = partial(_ask_kept, ask, self.own.noise.n_diagonal(self.own.solver))
            block_genes = light_block_rows(self.own.solver.packed_size)
            return map_genes(task, self.packed, *per_gene, block_genes=block_genes)
        observations = self.observations.take(self.genes) if self.shared else self.observations
        task = partial(_ask_afresh, ask, self.own)
        return observations.map(task, *per_gene, block_genes=self.own.solver.block_genes)

    def of_each(self, ask: Callable[..., Any], *per_gene: Floats) -> Any:
        """`ask(factor, *per_gene)`, over all genes."""
        if self.shared is None:
            return self._of_own(ask, *per_gene)
        answers = ask(self.shared, *per_gene)
        if len(self.genes):
            shape = (self.observations.data.shape[0], *answers.shape[1:])
            answers = np.broadcast_to(answers, shape).copy()
            answers[self.genes] = self._of_own(ask, *(part[self.genes] for part in per_gene))
        return answers

    def variances(self, vectors: Floats) -> Floats:
        """Genes × contrasts."""
        return self.of_each(partial(_variances, vectors))

    def covariance(self, vectors: Floats) -> Floats:
        """Genes × contrasts × contrasts."""
        return self.of_each(partial(_covariance, vectors))

    def wald(self, vectors: Floats, effects: Floats) -> Floats:
        """The sum of squares that independent contrasts explain together."""
        return self.of_each(partial(_wald, vectors), effects)


def _fit_own(own: OwnProjection, keep: bool, response: ResponseBlock) -> tuple[np.ndarray, ...]:
    """With genes along the last axis, as the factors have them."""
    block = own(response)
    patterns = np.zeros((len(block.rank), -(-block.weights.shape[1] // 8)), np.uint8)
    if (lacking := block.rank < own.solver.rank).any():
        patterns[lacking] = np.packbits(block.weights[lacking] > 0, axis=1)
    packed = block.factor.packed[: None if keep else 0]
    return (*(part.T for part in block.solution()), block.rank, patterns.T, packed)


def shared_projection(
    observations: Observations[ResponseBlock], design: Design, noise: Noise
) -> SharedProjection | None:
    """The projection of the complete genes; `None` if each gene needs its own."""
    if observations.weighted or not noise.sample_weights.all():
        return None
    return SharedProjection.of(design.basis, noise)


def least_squares(
    observations: Observations[ResponseBlock], design: Design, noise: Noise
) -> tuple[Solution, Covariances, Coverage]:
    """Fit the complete genes together, then each of the others by itself."""
    n_genes, rank = observations.data.shape[0], design.basis.rank
    shared = shared_projection(observations, design, noise)
    own = OwnProjection.of(design.basis, noise)
    genes = np.arange(n_genes)
    if shared:
        # The block and its centred copy share the cache.
        block_genes = light_block_rows(2 * len(design.samples))
        parts, observations = observations.map_and_seal(shared.fit, block_genes=block_genes)
        solution = Solution(*parts)
        if not len(genes := np.flatnonzero(np.isnan(solution.mean))):
            covariances = Covariances(observations, shared, own, genes, None)
            return solution, covariances, Coverage.full(design, n_genes)

    keep = len(genes) * len(packed_places(rank, noise.n_diagonal(own.solver))[0]) <= MAX_KEPT_CELLS
    task, block_genes = partial(_fit_own, own, keep), own.solver.block_genes
    # With few samples the calls would otherwise outlast the work between them.
    block_genes *= max(1, _LEAST_BLOCK_CELLS // (block_genes * len(design.samples)))
    if shared:
        summary = list(observations.take(genes).map(task, block_genes=block_genes, gene_axis=-1))
    else:
        summary, observations = observations.map_and_seal(
            task, block_genes=block_genes, gene_axis=-1
        )
    *parts, ranks, patterns, packed = (part.T for part in summary)
    if shared:
        for whole, part in zip(solution, parts, strict=True):
            whole[genes] = part
    else:
        solution = Solution(*parts)
    coverage = Coverage(design, n_genes, genes[ranks < rank], patterns[ranks < rank])
    covariances = Covariances(observations, shared, own, genes, packed if keep else None)
    return solution, covariances, coverage
