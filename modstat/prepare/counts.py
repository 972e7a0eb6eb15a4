"""Checking that a matrix holds counts, and totalling its samples, in one pass."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from modstat.arrays import Floats, Ints
from modstat.data.blocks import map_blocks, sum_blocks, transform_blocks
from modstat.data.dataset import Dataset
from modstat.data.runner import light_block_rows
from modstat.data.scale import LOG_CEILING, MANY_GENES, STRIP_SAMPLES, preview
from modstat.errors import ModstatError, listing
from modstat.kernels.prepare import survey

# With fewer, a library's size says too much about each gene in it.
MIN_GENES = 20
MILLION = 1e6
# What filters leave of a million: the fewest genes, the least share, and the most by which samples
# then differ. One drops weak genes; the other also whole classes, such as the mitochondrial.
_FILTERS = ((1, 0.85, 2.0), (1000, 0.4, 1.6))
# Values rounded to one decimal exceed this share.
_FRACTIONS = 0.85
# Of the mean. The variance of counts is at least all of it.
_SUB_POISSON = 0.3
_ESTIMATED = "If they are estimated counts, pass check_scale=False."


class Libraries(NamedTuple):
    """Each sample's total, and its cells in genes that are zero throughout."""

    totals: Floats
    silent: Ints
    expressed_genes: int
    positive_cells: int
    negative_cells: int
    fractional_cells: int
    # Those that no logarithm reaches.
    large_cells: int


def _survey(block: Floats) -> Libraries:
    totals, silent = np.zeros(block.shape[1]), np.zeros(block.shape[1], np.int64)
    return Libraries(totals, silent, *survey(block, LOG_CEILING, totals, silent))


def _negatives(block: Floats, axis: int) -> Ints:
    return (block < 0).sum(axis=axis)


def _moments(block: Floats) -> tuple[Floats, Floats]:
    observed = np.count_nonzero(block == block, axis=1)
    means = np.nansum(block, axis=1) / observed
    return means, np.nansum(np.square(block - means[:, None]), axis=1) / (observed - 1)


def refuse_logged(data: Dataset) -> None:
    """For small fractions. A few genes may be this low, but then vary as Poisson counts do."""
    means, variances = map_blocks(_moments, data)
    if data.shape[0] >= MANY_GENES or np.nansum(variances) < _SUB_POISSON * np.nansum(means):
        raise ModstatError(
            f"The values look logged: most are fractions, and none is above {LOG_CEILING}. Pass "
            f"raw counts, or use ms.lm for log-scale data. {_ESTIMATED}"
        )


def _are_scaled_counts(rows: Floats) -> bool:
    """Whether each sample's values are multiples of their smallest gap, which differs by sample."""
    units = []
    for values in rows.T[:STRIP_SAMPLES]:
        lowest = np.unique(values[values > 0])[:MIN_GENES]
        if len(lowest) < MIN_GENES:
            return False
        unit = np.diff(lowest).min()
        # A smaller unit than that of a billion reads is only the last decimal that was written.
        if unit > 0.0011 and np.allclose(lowest / unit, np.round(lowest / unit), 0, 0.05):
            units.append(unit)
    # A preview may lack two neighbouring counts in some samples.
    return (
        2 * len(units) > len(rows.T[:STRIP_SAMPLES])
        and len(set(np.round(units, 6))) == len(units) > 1
    )


def _favour_whole_numbers(rows: Floats) -> bool:
    """Quantifiers leave many counts whole. Mere rounding ends as many values in .3 as in .0."""
    endings = np.round(rows[rows > 0] % 1, 6)
    return bool(np.count_nonzero(endings == 0) > 3 * np.count_nonzero(endings == 0.3) + 10)


def _vary_too_little(data: Dataset) -> bool:
    """Whether three times too many genes fail a χ² test at 1% of a variance of counts."""
    means, variances = map_blocks(_moments, data)
    df, varying = data.shape[1] - 1, variances > 0
    failing = variances[varying] < _SUB_POISSON * means[varying] * chdtri(df, 0.99) / df
    return bool(failing.sum() > 0.03 * len(failing) + 10)


def _is_per_million(data: Dataset, libraries: Libraries) -> str | None:
    """The evidence that fractions are CPM, TPM or FPKM, and not estimated counts."""
    if data.record.is_per_million:
        return "they come from ms.cpm"
    shares = libraries.totals / MILLION
    if (abs(shares - 1) < 0.001).all():
        return "every sample adds up to a million"
    if libraries.fractional_cells < _FRACTIONS * libraries.positive_cells or not shares.all():
        return None
    if data.shape[1] < 2 or _favour_whole_numbers(rows := preview(data)):
        return None
    # Normalisation factors multiply to 1, and a filter takes a like share from every sample.
    typical, spread = np.exp(np.log(shares).mean()), shares.max() / shares.min()
    for least_genes, least_share, most_spread in _FILTERS:
        if data.shape[0] >= least_genes and least_share < typical < 1.001 and spread < most_spread:
            return f"nearly all are fractions, and each sample has about {typical:.0%} of a million"
    if typical < 1.001 and _are_scaled_counts(rows):
        return "each sample is whole numbers times a factor of its own"
    return "the low ones vary far less than counts can" if _vary_too_little(data) else None


def _check_scale(data: Dataset, libraries: Libraries) -> None:
    totals = libraries.totals
    # Counts rarefied to one depth have the totals of shares, but are whole.
    if not libraries.fractional_cells:
        return
    whole = 1 if totals[0] < 10 else 100
    if data.shape[0] > 1 and (abs(totals / whole - 1) < 0.01).all():
        raise ModstatError(
            f"Every sample adds up to {whole}, so these are shares and not counts. Pass the "
            'counts, or else use ms.glm with family="quasibinomial" on proportions from 0 to 1.'
        )
    if not libraries.large_cells and 2 * libraries.fractional_cells >= libraries.positive_cells:
        refuse_logged(data)
    if evidence := _is_per_million(data, libraries):
        raise ModstatError(
            f"The values look like CPM or TPM: {evidence}. A count's size is what tells its "
            "precision, so pass the counts, or else use ms.lm on ms.log2(data, pseudocount=1) "
            f"with trend=True. {_ESTIMATED}"
        )


def survey_counts(data: Dataset, check_scale: bool = True) -> Libraries:
    """Total the samples. Refuse negative, logged or per-million values, and empty samples."""
    libraries = sum_blocks(_survey, data, block_genes=light_block_rows(data.shape[1]))
    if libraries.negative_cells:
        genes = data.genes.index[map_blocks(partial(_negatives, axis=1), data) > 0]
        samples = data.samples.index[sum_blocks(partial(_negatives, axis=0), data) > 0]
        raise ModstatError(
            f"Counts cannot be negative, but the genes {listing(genes)} are, in the samples "
            f"{listing(samples)}. Pass raw counts, or use "
            "ms.lm for logged or corrected values."
        )
    if check_scale:
        _check_scale(data, libraries)
    if data.shape[0] >= MIN_GENES:
        check_none_empty(data, libraries)
    return libraries


def check_none_empty(data: Dataset, libraries: Libraries) -> None:
    if (empty := libraries.totals == 0).any():
        raise ModstatError(
            f"The samples {listing(data.samples.index[empty])} have no counts at all. Drop them, "
            "as with data[:, keep]."
        )


# Genes whose length differs between samples, as their isoforms shift.
#
# A count grows with the gene's length, so each cell's library size is scaled by that length over
# the gene's geometric mean length. Soneson, Love and Robinson (2015), F1000Research 4:1521.


def _log_relative(lengths: Floats) -> Floats:
    """A length of 0, as RSEM gives a gene shorter than the reads, counts as the typical one."""
    known = lengths > 0
    logs = np.log(lengths, where=known, out=np.zeros(lengths.shape))
    typical = logs.sum(axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
    return (logs - typical) * known


def _lengths(data: Dataset) -> Dataset:
    assert data.length_matrix is not None
    return Dataset.assemble(data.length_matrix, data.genes, data.samples)


def _corrected(counts: Floats, lengths: Floats) -> Floats:
    return counts * np.exp(-_log_relative(lengths))


def at_typical_lengths(data: Dataset) -> Dataset:
    """The counts that each gene would have at its typical length: library sizes come from them."""
    return transform_blocks(_corrected, data, _lengths(data))


def _offsets(lengths: Floats, log_sizes: Floats) -> Floats:
    return _log_relative(lengths) + log_sizes


def length_offsets(data: Dataset, log_sizes: Floats) -> Dataset:
    """The natural log of each cell's library size."""
    return transform_blocks(partial(_offsets, log_sizes=log_sizes), _lengths(data))
