"""The bias of TMM on sparse counts, which matters where depth goes with the design.

TMM leaves out a sample's zeros, so the shallower a library, the higher the counts that remain, and
the larger its factor. The bias is close to linear in log depth, and thinning shows its slope.
"""

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.prepare.counts import Libraries, survey_counts
from modstat.prepare.factors import METHODS

_MOST_GENES, _MOST_SAMPLES = 3000, 40
_SPARSE = 0.1
# SDs along the design: those of two equal groups 1.5-fold apart in depth, and 0.1 in log₂ bias.
_LIKE_DEPTHS, _NEGLIGIBLE = np.log(1.5) / 2, 0.1 * np.log(2) / 2


def _spaced(length: int, most: int) -> Ints:
    return np.linspace(0, length - 1, min(length, most)).astype(np.intp)


def _slope(data: Dataset, totals: Floats) -> float:
    """How far a log factor rises as the log depth falls by 1, down to that of a shallow library."""
    samples = np.argsort(totals)[_spaced(len(totals), _MOST_SAMPLES)]
    some = data.view(_spaced(data.shape[0], _MOST_GENES), samples)
    counts = np.nan_to_num(map_blocks(np.array, some)).round().astype(np.int64)
    shares = np.minimum(np.quantile(totals, 0.25) / totals[samples], 1)
    thinned = np.random.default_rng(0).binomial(counts, shares)
    if (shares[usable := thinned.any(axis=0)] == 1).all():
        return 0.0
    both = Dataset(np.hstack([counts[:, usable], thinned[:, usable]]))
    before, after = np.log(METHODS["tmm"](both, survey_counts(both, False))).reshape(2, -1)
    return float((before - after).sum() / np.log(shares[usable]).sum())


def depth_bias(data: Dataset, libraries: Libraries, q: Floats) -> Floats | None:
    """The bias of each log factor; `None` unless it would move the effects of the basis `q`."""
    is_sparse = libraries.positive_cells < (1 - _SPARSE) * libraries.expressed_genes * len(q)
    depths = np.log(libraries.totals)
    depths -= depths.mean()
    if not is_sparse or (spread := np.std(q @ (depths @ q))) < _LIKE_DEPTHS:
        return None
    slope = _slope(data, libraries.totals)
    return -slope * depths if slope * spread > _NEGLIGIBLE else None
