"""Counts per million, plain and logged."""

from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from modstat.arrays import Floats
from modstat.data.blocks import transform_blocks
from modstat.data.dataset import Dataset
from modstat.data.intake import as_dataset, in_kind
from modstat.errors import ModstatError, check_choice
from modstat.prepare.counts import MILLION, check_none_empty, survey_counts
from modstat.prepare.factors import METHODS, scaling_factors


def _sizes(data: Dataset, normalise: str | None, check_scale: bool) -> Floats:
    if normalise is not None:
        check_choice("normalise", normalise, METHODS)
    libraries = survey_counts(data, check_scale)
    if data.shape[0] == 1:
        raise ModstatError("One gene cannot be its own library. Pass the whole count matrix.")
    check_none_empty(data, libraries)
    if normalise is None:
        return libraries.totals
    remedy = "Pass the whole count matrix, or normalise=None to divide by these genes' totals."
    return libraries.totals * scaling_factors(data, libraries, normalise, remedy)


def _per_million(block: Floats, sizes: Floats) -> Floats:
    return block * (MILLION / sizes)


def _log_per_million(block: Floats, sizes: Floats, added: Floats) -> Floats:
    values = block + added
    values *= MILLION / (sizes + 2 * added)
    return np.log2(values, out=values)


def cpm(
    counts: Any,
    normalise: str | None = "tmm",
    *,
    layer: str | None = None,
    check_scale: bool = True,
) -> Any:
    """Counts per million: 10⁶ y/L, where L is the sample's effective library size.

    Parameters
    ----------
    counts
        Genes × samples. An array or DataFrame comes back as one, anything else as a `Dataset`.
    normalise
        A method of `norm_factors`, or `None` for plain totals, so that each sample sums to 10⁶.
    layer, check_scale
        As in `norm_factors`.

    Examples
    --------
    >>> ms.cpm(np.array([[1, 30], [3, 10]]), normalise=None)
    array([[250000., 750000.],
           [750000., 250000.]])
    """
    data = as_dataset(counts, None, layer)
    scale = partial(_per_million, sizes=_sizes(data, normalise, check_scale))
    return in_kind(counts, transform_blocks(scale, data), is_per_million=True)


def log_cpm(
    counts: Any,
    normalise: str | None = "tmm",
    *,
    prior_count: float = 2.0,
    layer: str | None = None,
    check_scale: bool = True,
) -> Any:
    """log₂ counts per million, for plots, clustering and PCA.

    The value is log₂(10⁶ (y + c)/(L + 2c)), as in edgeR. L is the sample's effective library size
    and c is `prior_count` × L/mean(L), so a zero gets the same value in every sample.

    Parameters
    ----------
    counts, normalise, layer, check_scale
        As in `cpm`.
    prior_count
        Larger values damp the noise of low counts more.

    References
    ----------
    Chen, Lun and Smyth (2016), F1000Research 5:1438.

    Examples
    --------
    >>> ms.log_cpm(ms.datasets.geuvadis()).values[0, :3].round(2)
    array([5.26, 5.38, 5.07])
    """
    if not isinstance(prior_count, Real) or not 0 < prior_count < np.inf:
        raise ModstatError(f"prior_count={prior_count!r} must be above 0, as zero has no log.")
    data = as_dataset(counts, None, layer)
    sizes = _sizes(data, normalise, check_scale)
    scale = partial(_log_per_million, sizes=sizes, added=prior_count * sizes / sizes.mean())
    return in_kind(counts, transform_blocks(scale, data), is_log2=True)
