"""The pooling rule, which frees TMM of its bias on sparse counts.

TMM leaves out a sample's zeros, so the shallower a library, the higher the counts that remain, and
the larger its factor. Sums over samples have few zeros (Lun, Bach and Marioni 2016, Genome Biology
17:75). So the deeper half of the libraries is pooled, and the shallower half, and TMM between the
two pools gives the true ratio of their sizes. What the samples' own factors miss of that ratio is
the bias, which is shared out in proportion to log depth.
"""

from functools import partial

import numpy as np

from modstat.arrays import Floats
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.prepare.counts import MIN_GENES, Libraries, light_block_genes, survey_counts
from modstat.prepare.factors import METHODS

# Zeros bias TMM only as far as libraries differ in them. It is left as it is, and as edgeR's,
# unless the shallow half detects less than this share of what the deep half does.
_LIKE_DETECTION = 0.9
# A gene that expects this many counts in the shallow pool is hardly ever 0 there.
_WELL_COUNTED = 10


def _pooled(halves: Floats, block: Floats) -> tuple[Floats, Floats]:
    return block @ halves, (block != 0) @ (halves / halves.sum(axis=0))


def depth_bias(data: Dataset, libraries: Libraries, sizes: Floats) -> Floats | None:
    """The bias of the log of each TMM library size, or `None` if zeros do not follow depth."""
    totals = libraries.totals
    is_deep = totals > np.median(totals)
    missed = (1 - _LIKE_DETECTION) * np.mean(~is_deep)
    # With fewer zeros in all, the halves cannot differ that much.
    if libraries.positive_cells > (1 - missed) * libraries.expressed_genes * len(totals):
        return None
    if not is_deep.any():
        return None
    halves = np.column_stack([~is_deep, is_deep]).astype(np.float64)
    pools, found = map_blocks(partial(_pooled, halves), data, block_genes=light_block_genes(data))
    if found[:, 0].sum() >= _LIKE_DETECTION * found[:, 1].sum():
        return None
    # By the geometric mean, which favours neither pool.
    expected = np.sqrt(pools.prod(axis=1) * totals[~is_deep].sum() / totals[is_deep].sum())
    if len(pools := pools[expected >= _WELL_COUNTED]) < MIN_GENES:
        return None
    pooled = Dataset(pools)
    counted = survey_counts(pooled, check_scale=False)
    shallow, deep = np.log(sizes @ halves / (counted.totals * METHODS["tmm"](pooled, counted)))
    depths = np.log(totals) - np.log(totals).mean()
    low, high = (sizes * depths) @ halves / (sizes @ halves)
    return (deep - shallow) / (high - low) * depths
