"""Choosing the genes that have enough counts, or enough observed values, to be tested."""

from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints, Mask
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.intake import as_dataset
from modstat.data.labels import Factor, complete_samples, sample_column, sample_factor
from modstat.data.runner import light_block_rows
from modstat.data.types import Data, DesignLike, Labels, MissingSamples, Sheet
from modstat.design.basis import span
from modstat.design.design import build_design
from modstat.errors import ModstatError, check_choice, check_count
from modstat.history import recorded
from modstat.kernels.prepare import reaches
from modstat.prepare.counts import check_none_empty, survey_counts

# Of a group's samples beyond this many, only a share need to reach the count.
_LARGE_GROUP, _SHARE_BEYOND = 10, 0.7
_ROUNDING = 1e-9


def _smallest_group(
    data: Dataset, design: Any, missing_samples: MissingSamples
) -> tuple[float, Ints | None]:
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


@recorded("keep")
def filter_by_expr(
    counts: Data,
    design: DesignLike | Labels | None = None,
    *,
    min_count: float = 10,
    min_total: float = 15,
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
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
    keep = map_blocks(passes, data, block_genes=light_block_rows(data.shape[1]))
    return pd.Series(keep, data.genes.index, name="keep", copy=False)


def _observed(block: Floats, members: Floats) -> Floats:
    return (block == block) @ members


@recorded("keep")
def filter_by_observed(
    data: Data,
    groups: Labels | None = None,
    *,
    min_observed: int = 2,
    min_share: float = 0.5,
    in_groups: Literal["any", "all"] = "any",
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
) -> pd.Series:
    """Which genes were observed often enough to be worth keeping: a mask, for ``data[mask]``.

    Only the gaps count, not the values. Where 0 means "not detected", take
    ``ms.log2(data, nonpositive="missing")`` first.

    Parameters
    ----------
    data
        Genes × samples, with NaN for what was not observed.
    groups
        Each sample's group. `None` is one group.
    min_observed, min_share
        A gene passes in a group if it has this many of the group's values, and this share.
    in_groups
        Where it must pass. ``"any"`` keeps a protein that is seen in one group only; ``"all"``
        keeps only those that can be compared between all groups.

    Examples
    --------
    >>> values = [[20, 21, np.nan, np.nan], [20, np.nan, 22, np.nan]]
    >>> ms.filter_by_observed(values, list("aabb")).tolist()
    [True, False]
    """
    check_count("min_observed", min_observed, least=0)
    check_choice("in_groups", in_groups, ("any", "all"))
    if not isinstance(min_share, Real) or not 0 <= min_share <= 1:
        raise ModstatError(f"min_share={min_share!r} must be a share, from 0 to 1.")
    dataset = as_dataset(data, samples, layer, missing_samples)
    labels = np.zeros(dataset.shape[1]) if groups is None else groups
    factor = sample_factor(dataset, labels, "groups", missing_samples)
    members = np.equal.outer(factor.codes, np.arange(len(factor.levels))).astype(np.float64)
    needed = np.maximum(min_observed, min_share * factor.sizes - _ROUNDING)
    passes = map_blocks(partial(_observed, members=members), dataset) >= needed
    keep = passes.any(axis=1) if in_groups == "any" else passes.all(axis=1)
    return pd.Series(keep, dataset.genes.index, name="keep", copy=False)
