"""Choosing the genes that have enough counts to be tested."""

from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints, Mask
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.intake import as_dataset
from modstat.data.labels import Factor, complete_samples, sample_column
from modstat.design.basis import span
from modstat.design.design import build_design
from modstat.errors import ModstatError
from modstat.kernels.count_sums import reaches
from modstat.prepare.counts import check_none_empty, light_block_genes, survey_counts

# Of a group's samples beyond this many, only a share need to reach the count.
_LARGE_GROUP, _SHARE_BEYOND = 10, 0.7
_ROUNDING = 1e-9


def _smallest_group(data: Dataset, design: Any, missing_samples: str) -> tuple[float, Ints | None]:
    """The size of the smallest group, or its like in a design, and the samples in use."""
    if design is None:
        return data.shape[1], None
    is_labels = design in data.samples.columns if isinstance(design, str) else np.ndim(design) == 1
    if is_labels:
        column = sample_column(data, design, "design", missing_samples)
        kept = np.flatnonzero(complete_samples([column], missing_samples))
        return Factor.of(column).sizes.min(initial=len(kept)), kept
    built = build_design(data, design, missing_samples)
    basis = span(np.column_stack([built.matrix, np.ones(len(built.matrix))]))
    return 1 / np.square(basis).sum(axis=1).max(), built.kept


def _passes(block: Floats, cutoffs: Floats, n_samples: float, min_total: float) -> Mask:
    out = np.empty(len(block), dtype=bool)
    reaches(block, cutoffs, n_samples - _ROUNDING, min_total - _ROUNDING, out)
    return out


def filter_by_expr(
    counts: Any,
    design: Any = None,
    *,
    min_count: float = 10,
    min_total: float = 15,
    samples: pd.DataFrame | None = None,
    layer: str | None = None,
    missing_samples: str = "error",
    check_scale: bool = True,
) -> pd.Series:
    """Which genes have enough counts to be worth testing: a mask, for ``counts[mask]``.

    A gene stays if it reaches `min_count`, scaled to each library's share of the median one, in
    as many samples as the smallest group has, and `min_total` over all. For a design that number
    N is 1/(largest leverage); above 10 it becomes 10 + 0.7(N − 10). Which samples reach the
    count plays no part, so the filter leaves p-values valid.

    Parameters
    ----------
    counts
        Genes × samples.
    design
        The model's formula or design matrix, or group labels. `None` is one group.
    min_count, min_total
        In reads.
    samples, layer, missing_samples, check_scale
        As in `glm`.

    References
    ----------
    Chen, Lun and Smyth (2016), F1000Research 5:1438.

    Examples
    --------
    >>> counts = ms.datasets.geuvadis()
    >>> counts[ms.filter_by_expr(counts, "~ sex", min_count=100)].shape
    (9480, 85)
    """
    for name, value in (("min_count", min_count), ("min_total", min_total)):
        if not isinstance(value, Real) or not 0 <= value < np.inf:
            raise ModstatError(f"{name}={value!r} must be a number of reads, 0 or more.")
    data = as_dataset(counts, samples, layer, missing_samples)
    size, kept = _smallest_group(data, design, missing_samples)
    data = data.view(samples=kept)
    libraries = survey_counts(data, check_scale)
    check_none_empty(data, libraries)
    passes = partial(
        _passes,
        cutoffs=min_count * (libraries.totals / np.median(libraries.totals)) * (1 - 1e-14),
        n_samples=min(size, _LARGE_GROUP + _SHARE_BEYOND * (size - _LARGE_GROUP)),
        min_total=min_total,
    )
    keep = map_blocks(passes, data, block_genes=light_block_genes(data))
    return pd.Series(keep, data.genes.index, name="keep", copy=False)
