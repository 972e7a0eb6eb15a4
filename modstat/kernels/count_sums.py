"""One look at a block of counts. NaN cells count for nothing."""

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.jit import kernel


@kernel
def survey(
    block: Floats, ceiling: float, totals: Floats, silent: Ints
) -> tuple[int, int, int, int, int]:
    """Add to each sample's total, and to its cells in all-zero genes.

    Returns the numbers of genes with a count, and of cells that are positive, negative,
    fractions, and above `ceiling`.
    """
    expressed = positive = negative = fractions = large = 0
    for gene in range(len(block)):
        nonzero = 0
        for i in range(block.shape[1]):
            value = block[gene, i]
            totals[i] += value if value > 0 else 0.0
            negative += value < 0
            nonzero += value > 0
            fractions += value > np.floor(value)
            large += value > ceiling
        expressed += nonzero > 0
        positive += nonzero
        if not nonzero:
            for i in range(block.shape[1]):
                silent[i] += block[gene, i] == 0
    return expressed, positive, negative, fractions, large


@kernel
def reaches(block: Floats, cutoffs: Floats, n_samples: float, total: float, out: Mask) -> None:
    """Whether each gene reaches the cutoff of `n_samples` samples, and `total` over all."""
    for gene in range(len(block)):
        reached, seen = 0, 0.0
        for i in range(block.shape[1]):
            reached += block[gene, i] >= cutoffs[i]
            seen += block[gene, i] if block[gene, i] > 0 else 0.0
        out[gene] = reached >= n_samples and seen >= total
