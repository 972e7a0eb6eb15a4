"""The consensus correlation between samples of one subject (Smyth et al. 2005)."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.runner import BLOCK_CELLS
from modstat.design.design import Design
from modstat.errors import ModstatError
from modstat.kernels.mixed import best_ratios, subject_sums, tridiagonalise
from modstat.linear.least_squares import shared_projection
from modstat.linear.noise import Noise, Subjects
from modstat.linear.projection import OwnProjection, ResponseBlock, SharedProjection, Solution
from modstat.models.observations import Observations

_TRIM = 0.15
_MARGIN = 0.01
# The correlations between which optima are looked for; those below 0 as shares of the lowest.
_BELOW_ZERO = np.array([1, 0.85, 0.5, 0])
_ABOVE_ZERO = (0.2, 0.5, 0.75, 0.9)
# How much more an operation costs in a gene's own small QR than in one product for all genes.
_OWN_COST = 20


@dataclass(frozen=True, eq=False)
class _SubjectRatios:
    """Finds each gene's ratio of the variance between subjects to that within them."""

    subjects: Subjects
    rank: int

    @cached_property
    def order(self) -> int:
        """Of a gene's own matrix T: the number of subjects, unless `_condensed` has far fewer."""
        n_subjects, condensed = len(self.subjects.sizes), self.subjects.largest * (self.rank + 1)
        return condensed if 3 * condensed <= n_subjects else n_subjects

    @property
    def shares_spectrum(self) -> bool:
        """Whether complete genes are quicker with one decomposition than with one each."""
        n_samples, n_subjects = len(self.subjects.members), len(self.subjects.sizes)
        return self.order == n_subjects or n_samples < _OWN_COST * self.order * (self.rank + 1)

    def _ratios(
        self,
        tridiagonal: Floats,
        spare: Floats,
        vectors: Floats,
        fit: Solution,
        sizes: Floats | Ints,
    ) -> Floats:
        n_samples, n_subjects = sizes.sum(axis=1), np.count_nonzero(sizes, axis=1)
        counts = (n_samples > self.rank + 2) & (n_subjects > 1) & (n_subjects < n_samples - 1)
        low = _MARGIN - 1 / (self.subjects.largest - 1)
        grid = np.array([*(low * _BELOW_ZERO if low < 0 else [low]), *_ABOVE_ZERO, 1 - _MARGIN])
        ratios, rss = np.empty(len(vectors)), np.where(counts, fit.rss, 0.0)
        grid /= 1 - grid
        best_ratios(tridiagonal, spare, vectors, rss, fit.df, grid, ratios)
        return ratios

    def spectrum(self, shared: SharedProjection) -> tuple[Floats, Floats]:
        """ZᵀMZ as a tridiagonal matrix, and Z in the same coordinates."""
        indicators = self.subjects.indicators()
        explained = shared.u.T @ indicators
        values, vectors = np.linalg.eigh(np.diag(self.subjects.sizes) - explained.T @ explained)
        return np.array([[values], [np.zeros_like(values)]]), indicators @ vectors

    def of_complete(
        self, shared: SharedProjection, spectrum: tuple[Floats, Floats], response: ResponseBlock
    ) -> tuple[Floats, np.ndarray]:
        residuals, fit = shared.residuals(response)
        sizes, none_spare = self.subjects.sizes[None], np.empty((1, 0))
        ratios = self._ratios(spectrum[0], none_spare, residuals @ spectrum[1], fit, sizes)
        return ratios, np.isnan(fit.mean)

    def _condensed(self, sums: Floats, sizes: Floats) -> tuple[Floats, Floats, Floats]:
        """Fewer subjects with the same likelihood: their sums, sizes, and the count left out.

        T is diag(sizes) less the cross products of the sums, so subjects of one size can be
        rotated among themselves. Doing that by QR leaves all but rank + 1 of them with zeros.
        """
        if self.order == sizes.shape[1]:
            return sums, sizes, np.empty((len(sums), 0))
        distinct = np.arange(1, self.subjects.largest + 1)
        of_size = [sizes == size for size in distinct]
        rotated = [np.linalg.qr(sums * chosen[:, :, None], mode="r") for chosen in of_size]
        spare = np.column_stack([chosen.sum(axis=1) for chosen in of_size]) - (self.rank + 1.0)
        return np.concatenate(rotated, axis=1), np.repeat(distinct, self.rank + 1), spare

    def of_own(self, own: OwnProjection, response: ResponseBlock) -> Floats:
        block = own(response)
        sizes = np.empty((len(response.values), len(self.subjects.sizes)))
        sums = np.empty((*sizes.shape, self.rank + 1))
        roots = np.sqrt(block.weights)
        subject_sums(roots, block.residuals, own.solver.q, *self.subjects, sums, sizes)
        sums, diagonal, spare = self._condensed(sums, sizes)
        explained = np.empty((len(sums), self.order, self.rank))
        for subject in range(self.order):
            explained[:, subject] = block.factor.whiten(sums[:, subject, :-1])
        matrices = explained @ np.negative(explained.transpose(0, 2, 1), order="C")
        matrices.reshape(len(sums), -1)[:, :: self.order + 1] += diagonal
        vectors, tridiagonal = sums[:, :, -1].copy(), np.empty((2, len(sums), self.order))
        tridiagonalise(matrices, vectors, *tridiagonal)
        return self._ratios(tridiagonal, spare, vectors, block.solution(), sizes)


def gene_correlations(
    observations: Observations[ResponseBlock],
    design: Design,
    sample_weights: Floats,
    subjects: Subjects,
) -> Floats:
    """Each gene's REML correlation; NaN where it has too little to go on."""
    ratios = np.full(observations.data.shape[0], np.nan)
    if subjects.largest < 2:
        return ratios
    reml = _SubjectRatios(subjects, design.basis.rank)
    noise, has_own = Noise(sample_weights), np.ones(len(ratios), dtype=bool)
    if reml.shares_spectrum and (shared := shared_projection(observations, design, noise)):
        ratios, has_own = observations.map(partial(reml.of_complete, shared, reml.spectrum(shared)))
        observations = observations.take(np.flatnonzero(has_own))
    if has_own.any():
        own = OwnProjection.of(design.basis, noise)
        cells = max(reml.order**2, len(subjects.sizes) * (reml.rank + 1))
        ratios[has_own] = observations.map(
            partial(reml.of_own, own),
            block_genes=min(own.solver.block_genes, max(8 * BLOCK_CELLS // cells, 1)),
            label="Correlation",
        )
    return ratios / (1 + ratios)


def consensus_correlation(
    observations: Observations[ResponseBlock],
    design: Design,
    sample_weights: Floats,
    subjects: Subjects,
) -> float:
    """tanh of the trimmed mean of the genes' atanh ρ."""
    correlations = gene_correlations(observations, design, sample_weights, subjects)
    ordered = np.sort(np.arctanh(correlations[~np.isnan(correlations)]))
    if not len(ordered):
        raise ModstatError(
            f"No gene has enough samples for the consensus correlation of {design.text!r}. Leave "
            "correlation= out, or give it a number."
        )
    cut = int(_TRIM * len(ordered))
    return float(np.tanh(ordered[cut : len(ordered) - cut].mean()))
