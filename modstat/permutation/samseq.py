"""SAMseq: the ranks of counts, averaged over resamplings to one sequencing depth.

Its scores are sums of ranks, so the mean of the scores is the score of the mean ranks, and the
resampling is done once. See Li and Tibshirani (2013), Statistical Methods in Medical Research
22:519.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from modstat.arrays import Floats, Ints, Mask
from modstat.data.blocks import map_blocks, sum_blocks, transform_blocks
from modstat.data.dataset import Dataset
from modstat.data.runner import default_block_rows, spans
from modstat.errors import ModstatError, listing
from modstat.kernels.sam import resample
from modstat.permutation.scores import Batch, Fitted, Ranks, midranks, rank_variance
from modstat.prepare.counts import MIN_GENES, survey_counts

N_DRAWS = 20
_DEPTH_ROUNDS = 5
# One failed library must not cost the others their reads: no depth below this share of the
# typical one is aimed at.
LEAST_DEPTH = 0.25
# With so many trials a read, a binomial count is Poisson.
_POISSON_TRIALS = 1e9


def _misfits(shares: Floats, block: Floats) -> Floats:
    """Pearson's χ² against counts in these shares. NaN for a gene with gaps or no counts."""
    totals = np.einsum("gn->g", block)
    return np.einsum("gn,gn,n->g", block, block, 1 / shares) / totals - totals


def _totals(block: Floats, is_used: Mask) -> Floats:
    return np.einsum("gn->n", block[is_used])


def library_sizes(counts: Dataset, check_scale: bool) -> Floats:
    """Depths from the genes in the middle half by Poisson fit, scaled to the counts' total.

    See Li, Witten, Johnstone and Tibshirani (2012), Biostatistics 13:523. TMM leaves out a
    shallow sample's zeros, and the few percent that this biases it by are enough to move ranks.
    """
    sizes = totals = survey_counts(counts, check_scale).totals
    for _ in range(_DEPTH_ROUNDS):
        with np.errstate(invalid="ignore"):
            misfits = map_blocks(partial(_misfits, sizes / sizes.sum()), counts)
        if len(known := misfits[np.isfinite(misfits)]) < MIN_GENES:
            raise ModstatError(
                f"Depths cannot be estimated from {len(known)} genes with counts and no gaps: it "
                f"takes at least {MIN_GENES}. Pass the whole count matrix."
            )
        low, high = np.quantile(known, [0.25, 0.75])
        sizes = sum_blocks(_totals, counts, (misfits >= low) & (misfits <= high))
        if not sizes.all():
            raise ModstatError(
                f"The samples {listing(counts.samples.index[sizes == 0])} have no counts in the "
                "typical genes. Drop them, or drop low genes with ms.filter_by_expr."
            )
    return sizes * (totals.sum() / sizes.sum())


def _mean_ranks(
    trials: Floats, chances: Floats, levels: Floats, draws: Ints, block: Floats
) -> Floats:
    ranks, n = np.empty(block.shape), block.shape[1]
    for genes in spans(len(block), default_block_rows(4 * N_DRAWS * n)):
        drawn = np.empty((len(ranks[genes]), N_DRAWS, n))
        resample(block[genes], trials, chances, levels, draws, drawn)
        ranks[genes] = np.einsum("gdn->gn", midranks(drawn.reshape(-1, n)).reshape(drawn.shape))
    return ranks / N_DRAWS


def mean_ranks(counts: Dataset, sizes: Floats, seed: int | None, as_samr: bool) -> Dataset:
    """Each gene's ranks over the samples, averaged over resamplings of its reads.

    Reads are thinned to the least depth, which leaves an unchanged gene the same law in every
    sample. samr draws Poisson counts at the typical depth instead. That leaves shallow samples
    more zeros, and so lower ranks.
    """
    typical = np.exp(np.log(sizes).mean())
    shares = (typical if as_samr else max(sizes.min(), LEAST_DEPTH * typical)) / sizes
    trials = np.where(as_samr | (shares > 1), _POISSON_TRIALS, 1)
    # A sample takes one draw from each twentieth of its law, in a random order. All genes share
    # these, so no gene's result depends on its place in the matrix.
    rng, steps = np.random.default_rng(seed), np.tile(np.arange(N_DRAWS), (len(sizes), 1))
    levels = (steps + rng.random(steps.shape)) / N_DRAWS
    law = trials, shares / trials, np.array([levels, special.ndtri(levels)])
    ranks = partial(_mean_ranks, *law, rng.permuted(steps, axis=1))
    return transform_blocks(ranks, counts, keep=True)


def _log_cpm(sizes: Floats, block: Floats) -> Floats:
    return np.log2(1e6 * (block / sizes + 0.5 / sizes.mean()))


def logged(counts: Dataset, sizes: Floats) -> Dataset:
    """log₂ counts per million, for the effects. Half a count at the mean depth is added."""
    return transform_blocks(partial(_log_cpm, sizes), counts)


@dataclass(frozen=True, eq=False)
class MeanRanks(Ranks):
    """samr's scale for each `kind` of response. Nothing divides it, so s is 1.

    That is the centred rank sum of two classes or pairs, Spearman's correlation, or for survival
    Cox's score over its null spread.
    """

    kind: str

    def _factors(self, fit: Fitted) -> tuple[Floats, Floats]:
        n = fit.centred.n
        if self.kind in ("two-class", "paired"):
            # A gene with gaps gets the spread of a complete one, or it could never stand out.
            ranked = 1 + self.is_paired
            complete = np.full(len(n), len(self.q))
            widen = np.sqrt(rank_variance(ranked * complete) / rank_variance(ranked * n))
            return widen / self.to_effects[-1, -1] / ranked, np.ones(len(n))
        spread = rank_variance(n) * (n - 1 if self.kind == "quantitative" else 1)
        return 1 / np.sqrt(spread), np.ones(len(n))


class MeanKruskalWallis(Ranks):
    """The H of the mean ranks, plus what the resampling adds to H on average."""

    is_signed = False

    def _parts(self, fit: Fitted) -> tuple[Floats, Floats, list[Floats]]:
        n, variance = fit.centred.n, rank_variance(fit.centred.n)
        added = self.n_tested * (1 - fit.centred.squares / (variance * (n - 1)))
        return np.square(fit.along).sum(axis=1) / variance + added, np.ones(len(n)), [added]

    def scores(self, weights: Batch, s0: float, block: Floats, terms: Floats) -> Floats:
        along = self.project(weights, block, terms)
        return np.einsum("kbg,kbg->bg", along, along) / rank_variance(terms[:, 0]) + terms[:, 1]
