"""Filling missing cells from the nearest genes."""

from collections.abc import Iterator
from functools import partial
from numbers import Real
from typing import overload

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.intake import Prepared, as_dataset, in_kind
from modstat.data.matrix import Matrix
from modstat.data.sources import as_source
from modstat.data.threads import single_threaded_blas
from modstat.data.types import Data, Pandas, Unlabelled
from modstat.errors import ModstatError, check_count, listing, warn
from modstat.history import recorded
from modstat.kernels.prepare import borrow, keep_nearest

MAX_SAMPLE_MISSING = 0.8
# A tile of distances stays in a core's own cache.
_TARGETS, _DONORS = 256, 256
# More genes than this are split into halves of similar genes, as R's impute splits above 1,500.
SEARCHED_GENES = 5_000
_POWER_STEPS = 4


def _terms(centred: Floats) -> tuple[Floats, Floats, Floats]:
    """1, x and x², each 0 in missing cells."""
    seen = ~np.isnan(centred)
    values = np.where(seen, centred, 0)
    return seen.astype(np.float64), values, np.square(values)


def _filled(donors: Floats, terms: Floats, count: int, block: Floats, own: Ints) -> Floats:
    """The donors at `own`, filled. Σ(x − y)² over shared samples is a product with `terms`."""
    targets = donors[own]
    seen, values, squares = _terms(targets)
    factors = np.hstack([squares, -2 * values, seen])
    distances, nearest = np.full((len(own), count), np.inf), np.full((len(own), count), -1)
    for first in range(0, len(donors), _DONORS):
        tile = terms[first : first + _DONORS]
        shared = seen @ tile[:, : block.shape[1]].T
        keep_nearest(factors @ tile.T, shared, own, first, distances, nearest)
    borrow(donors, nearest, targets)
    return targets


def _similar_genes(centred: Floats, genes: Ints, most: int) -> Iterator[Ints]:
    """Halve `genes` along their first principal axis, until each part has at most `most`."""
    if len(genes) <= most:
        yield genes
        return
    # The axis needs only some of the genes. A gap counts as the gene's mean.
    values = centred[genes]
    values = np.where(np.isnan(values), np.nanmean(values, axis=1, keepdims=True), values)
    some = values[:: max(1, len(genes) // most)]
    some = some - some.mean(axis=0)
    axis = some[np.argmax(np.square(some).sum(axis=1))]
    for _ in range(_POWER_STEPS):
        axis = some @ axis @ some
        axis /= np.abs(axis).max() or 1
    for half in np.array_split(np.argsort(values @ axis, kind="stable"), 2):
        yield from _similar_genes(centred, genes[np.sort(half)], most)


@overload
def impute_knn(
    data: Unlabelled, neighbours: int = 10, *, max_missing: float = 0.5, layer: str | None = None
) -> Floats: ...
@overload
def impute_knn(
    data: Pandas, neighbours: int = 10, *, max_missing: float = 0.5, layer: str | None = None
) -> Pandas: ...
@overload
def impute_knn(
    data: Data, neighbours: int = 10, *, max_missing: float = 0.5, layer: str | None = None
) -> Dataset: ...
@recorded("data")
def impute_knn(
    data: Data, neighbours: int = 10, *, max_missing: float = 0.5, layer: str | None = None
) -> Prepared:
    """Fill each missing cell with the mean of the gene's nearest genes in that sample.

    Distance is the mean squared difference over the samples that two genes share. Where all the
    neighbours are missing too, the sample's mean is used. No test in modstat needs this step, and
    a test of imputed values takes them for measurements. The search is in memory, and exact up to
    5,000 genes. More are first split into parts of similar genes, so time grows in proportion.

    Parameters
    ----------
    data
        Genes × samples, on a log scale. The result is of the same kind; an AnnData gives a
        Dataset. A sample with over 80% of its cells missing is an error.
    neighbours
        How many genes lend their values.
    max_missing
        A gene with more than this share missing lends nothing and takes the samples' means, with
        a warning.

    References
    ----------
    Troyanskaya et al. (2001), Bioinformatics 17:520.

    Examples
    --------
    >>> ms.impute_knn([[1.0, 2.0, np.nan], [1.1, 2.1, 3.0], [9.0, 8.0, 7.0]], neighbours=1)[0]
    array([1., 2., 3.])
    """
    check_count("neighbours", neighbours)
    if not isinstance(max_missing, Real) or not 0 < max_missing <= 1:
        raise ModstatError(f"max_missing={max_missing!r} must be a share above 0, up to 1.")
    dataset = as_dataset(data, layer=layer)
    values = map_blocks(np.asarray, dataset)
    missing = np.isnan(values)
    is_donor = missing.mean(axis=1) <= max_missing
    if (is_bare := missing.mean(axis=0) > MAX_SAMPLE_MISSING).any():
        raise ModstatError(
            f"The samples {listing(dataset.samples.index[is_bare])} have over 80% of their cells "
            "missing. Drop them, or drop the genes that are mostly missing."
        )
    means = np.nanmean(values, axis=0)
    # Centring changes no distance, and keeps their expansion into squares accurate.
    centred, most = values - means, max(SEARCHED_GENES, 4 * neighbours)
    with single_threaded_blas:
        parts = list(_similar_genes(centred, np.flatnonzero(is_donor), most))
    for genes in parts:
        if len(own := np.flatnonzero(missing[genes].any(axis=1))):
            donors, rows = np.ascontiguousarray(centred[genes]), genes[own]
            fill = partial(_filled, donors, np.hstack(_terms(donors)), min(neighbours, len(genes)))
            filled = map_blocks(fill, Dataset(donors).view(own), own, block_genes=_TARGETS)
            values[rows] = np.where(missing[rows], filled + means, values[rows])
    np.copyto(values, means, where=np.isnan(values))
    if not is_donor.all():
        warn(
            f"The genes {listing(dataset.genes.index[~is_donor])} have over {max_missing:.0%} of "
            "their cells missing, and took the samples' means. Consider dropping them first."
        )
    return in_kind(data, dataset.derive(Matrix(as_source(values))))
