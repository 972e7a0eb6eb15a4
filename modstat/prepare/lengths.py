"""Genes whose length differs between samples, as their isoforms shift.

A count grows with the gene's length, so each cell's library size is scaled by that length over
the gene's geometric mean length. Soneson, Love and Robinson (2015), F1000Research 4:1521.
"""

from functools import partial

import numpy as np

from modstat.arrays import Floats
from modstat.data.blocks import transform_blocks
from modstat.data.dataset import Dataset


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
