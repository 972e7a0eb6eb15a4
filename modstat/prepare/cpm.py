"""Counts per million, plain and logged."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import overload

import numpy as np

from modstat.arrays import Floats
from modstat.data.blocks import transform_blocks
from modstat.data.dataset import Dataset
from modstat.data.intake import Prepared, as_dataset, in_kind
from modstat.data.types import Data, Pandas, Unlabelled
from modstat.errors import ModstatError, check_choice
from modstat.history import recorded
from modstat.prepare.counts import (
    MILLION,
    at_typical_lengths,
    check_none_empty,
    length_offsets,
    survey_counts,
)
from modstat.prepare.norm_factors import METHODS, Normalisation, scaling_factors


def _sizes(data: Dataset, normalise: Normalisation | None, check_scale: bool) -> Floats:
    if normalise is not None:
        check_choice("normalise", normalise, METHODS)
    libraries = survey_counts(data, check_scale)
    if data.shape[0] == 1:
        raise ModstatError("One gene cannot be its own library. Pass the whole count matrix.")
    check_none_empty(data, libraries)
    if normalise is None:
        return libraries.totals
    if data.length_matrix is not None:
        return _sizes(at_typical_lengths(data), normalise, check_scale=False)
    remedy = "Pass the whole count matrix, or normalise=None to divide by these genes' totals."
    return libraries.totals * scaling_factors(data, libraries, normalise, remedy)


def _per_million(block: Floats, sizes: Floats) -> Floats:
    return block * (MILLION / sizes)


def _log_per_million(block: Floats, sizes: Floats, prior_count: float) -> Floats:
    added = prior_count * sizes / sizes.mean(axis=-1, keepdims=True)
    values = block + added
    values *= MILLION / (sizes + 2 * added)
    return np.log2(values, out=values)


def _by_cell(scale: Callable[..., Floats], block: Floats, offsets: Floats) -> Floats:
    return scale(block, np.exp(offsets))


def _scaled(
    scale: Callable[..., Floats], data: Dataset, normalise: Normalisation | None, check_scale: bool
) -> Dataset:
    """`scale(block, sizes)`, with a library size per sample or, given gene lengths, per cell."""
    sizes = _sizes(data, normalise, check_scale)
    if normalise is None or data.length_matrix is None:
        return transform_blocks(partial(scale, sizes=sizes), data)
    return transform_blocks(partial(_by_cell, scale), data, length_offsets(data, np.log(sizes)))


@overload
def cpm(
    counts: Unlabelled,
    normalise: Normalisation | None = "tmm",
    *,
    layer: str | None = None,
    check_scale: bool = True,
) -> Floats: ...
@overload
def cpm(
    counts: Pandas,
    normalise: Normalisation | None = "tmm",
    *,
    layer: str | None = None,
    check_scale: bool = True,
) -> Pandas: ...
@overload
def cpm(
    counts: Data,
    normalise: Normalisation | None = "tmm",
    *,
    layer: str | None = None,
    check_scale: bool = True,
) -> Dataset: ...
@recorded("data")
def cpm(
    counts: Data,
    normalise: Normalisation | None = "tmm",
    *,
    layer: str | None = None,
    check_scale: bool = True,
) -> Prepared:
    """Counts per million: 10⁶ y/L, where L is the sample's effective library size.

    Parameters
    ----------
    counts
        Genes × samples. An array or DataFrame comes back as one, anything else as a `Dataset`.
    normalise
        A method of `norm_factors`, or `None` for plain totals, so that each sample sums to 10⁶.
        A method also corrects for the gene lengths of a `Dataset` that has them.
    layer, check_scale
        As in `norm_factors`.

    Examples
    --------
    >>> ms.cpm(np.array([[1, 30], [3, 10]]), normalise=None)
    array([[250000., 750000.],
           [750000., 250000.]])
    """
    data = as_dataset(counts, None, layer)
    return in_kind(counts, _scaled(_per_million, data, normalise, check_scale), is_per_million=True)


@overload
def log_cpm(
    counts: Unlabelled,
    normalise: Normalisation | None = "tmm",
    *,
    prior_count: float = 2.0,
    layer: str | None = None,
    check_scale: bool = True,
) -> Floats: ...
@overload
def log_cpm(
    counts: Pandas,
    normalise: Normalisation | None = "tmm",
    *,
    prior_count: float = 2.0,
    layer: str | None = None,
    check_scale: bool = True,
) -> Pandas: ...
@overload
def log_cpm(
    counts: Data,
    normalise: Normalisation | None = "tmm",
    *,
    prior_count: float = 2.0,
    layer: str | None = None,
    check_scale: bool = True,
) -> Dataset: ...
@recorded("data")
def log_cpm(
    counts: Data,
    normalise: Normalisation | None = "tmm",
    *,
    prior_count: float = 2.0,
    layer: str | None = None,
    check_scale: bool = True,
) -> Prepared:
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
    scale = partial(_log_per_million, prior_count=prior_count)
    return in_kind(counts, _scaled(scale, data, normalise, check_scale), is_log2=True)
