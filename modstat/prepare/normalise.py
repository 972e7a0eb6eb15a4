"""Making samples comparable."""

import math
from functools import partial
from numbers import Real
from typing import overload

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.blocks import (
    map_blocks,
    map_samples,
    sum_samples,
    transform_blocks,
    transform_samples,
)
from modstat.data.dataset import Dataset
from modstat.data.intake import Prepared, as_dataset, in_kind
from modstat.data.matrix import as_block
from modstat.data.scale import check_logged
from modstat.data.types import Data, Pandas, Selector, Unlabelled
from modstat.errors import ModstatError, check_flags, listing
from modstat.history import recorded
from modstat.kernels.prepare import add_quantiles, assign_quantiles
from modstat.numerics.lowess import lowess
from modstat.numerics.ranks import LAST, row_medians, sorted_with_order
from modstat.prepare.counts import MIN_GENES

# With a smaller share of complete genes, the best observed stand in.
_SHARED = 0.1
_FEWEST_IN_SPAN = 10
# As in limma.
_LOESS_CYCLES = 3
# Chance moves none of several hundred samples' medians by this many standard errors.
_DRAGGED = 4
_CONCENTRATION_STEPS = 20
# For speed, a large matrix is first checked on a part with at least this many genes and cells.
_SCREENED_GENES, _SCREENED_CELLS = 1_000, 100_000


def _many_genes(given: Data, layer: str | None) -> Dataset:
    data = as_dataset(given, layer=layer)
    if data.shape[0] == 1:
        raise ModstatError(
            "Normalising one gene would make it the same in every sample. Normalise the whole "
            "genes × samples matrix, and pick the gene afterwards."
        )
    return data


def _observed_counts(block: Floats) -> Ints:
    if not np.isnan(block.min(initial=0)):
        return np.full(len(block), block.shape[1])
    return np.count_nonzero(block == block, axis=1)


def _shared_genes(data: Dataset) -> Ints:
    """The genes on which samples can be compared: those that all have, or else the best observed.

    Weak signals go missing first, so the observed values of a weak sample lie too high.
    """
    counts = map_blocks(_observed_counts, data)
    if not len(seen := np.sort(counts[counts > 0])[::-1]):
        return np.arange(len(counts))
    wanted = math.ceil(_SHARED * len(seen))
    if seen[wanted - 1] < data.shape[1]:
        wanted = min(max(wanted, MIN_GENES), len(seen))
    return np.flatnonzero(counts >= seen[wanted - 1])


def _medians_and_counts(block: Floats) -> tuple[Floats, Ints]:
    return row_medians(block), _observed_counts(block)


def _shifted(block: Floats, shifts: Floats) -> Floats:
    return block + shifts


def _levelled(given: Data, data: Dataset, levels: Floats) -> Prepared:
    """The data with each sample shifted from its level to the mean level."""
    known = levels[~np.isnan(levels)]
    shifts = (known.mean() if known.size else 0) - levels
    # A sample with none of the genes compared would lose all its values.
    lost = np.flatnonzero(np.isnan(levels))
    if len(lost) and (some := map_samples(_observed_counts, data.view(samples=lost)) > 0).any():
        raise ModstatError(
            f"The samples {listing(data.samples.index[lost[some]])} have no value for any of the "
            "genes on which the samples are compared. Drop them, or name other controls."
        )
    return in_kind(given, transform_blocks(partial(_shifted, shifts=shifts), data))


@overload
def median_normalise(
    data: Unlabelled, *, shared: bool = True, check_scale: bool = True, layer: str | None = None
) -> Floats: ...
@overload
def median_normalise(
    data: Pandas, *, shared: bool = True, check_scale: bool = True, layer: str | None = None
) -> Pandas: ...
@overload
def median_normalise(
    data: Data, *, shared: bool = True, check_scale: bool = True, layer: str | None = None
) -> Dataset: ...
@recorded("data")
def median_normalise(
    data: Data, *, shared: bool = True, check_scale: bool = True, layer: str | None = None
) -> Prepared:
    """Shift each sample of logged values so that all have the same median.

    y becomes y − mⱼ + m̄, where mⱼ is sample j's median over the genes that the samples share, and
    m̄ the mean of those medians. On the unlogged scale, each sample is multiplied by one factor.

    Parameters
    ----------
    data
        Logged values, genes × samples. The result is of the same kind; an AnnData gives a
        Dataset.
    shared
        `False` takes each sample's median over all its observed values, as limma does. That is
        biased where weak signals go missing.
    check_scale
        Refuse values that are plainly unlogged, where a shift would not correct a factor.

    References
    ----------
    Smyth and Speed (2003), Methods 31:265.

    Examples
    --------
    >>> ms.median_normalise([[1, 3], [2, 4], [6, 5]])
    array([[2., 2.],
           [3., 3.],
           [7., 4.]])
    """
    dataset = _many_genes(data, layer)
    if check_scale:
        check_logged(dataset)
    check_flags(shared=shared)
    medians, counts = map_samples(_medians_and_counts, dataset)
    if shared and counts.min() < dataset.shape[0]:
        medians = map_samples(row_medians, dataset.view(_shared_genes(dataset)))
    return _levelled(data, dataset, medians)


def _gene_means(block: Floats) -> Floats:
    means = block.sum(axis=1) / block.shape[1]
    if len(gapped := np.flatnonzero(np.isnan(means))):
        some = block[gapped]
        means[gapped] = np.nansum(some, axis=1) / _observed_counts(some)
    return means


def _median_differences(block: Floats, means: Floats) -> Floats:
    return row_medians(block - means)


def _ratio_levels(data: Dataset, means: Floats) -> Floats:
    return map_samples(partial(_median_differences, means=means), data)


def _spreads(block: Floats, levels: Floats) -> Floats:
    """Each gene's variance about the samples' levels. A gene at a floor has none."""
    residuals = block - levels
    if np.isnan(residuals.sum()):
        spreads = _gene_means(np.square(residuals - _gene_means(residuals)[:, None]))
    else:
        residuals -= residuals.mean(axis=1, keepdims=True)
        spreads = np.vecdot(residuals, residuals) / block.shape[1]
    tied = np.flatnonzero(~(np.abs(block[:, 0] - block[:, -1]) > 0))
    spreads[tied[np.fmin.reduce(block[tied], 1) == np.fmax.reduce(block[tied], 1)]] = np.nan
    return spreads


def _steady_levels(data: Dataset, means: Floats, levels: Floats) -> Floats | None:
    """The levels of the half of the genes that vary least, if changed genes have dragged `levels`.

    The half and its levels are found in turn, as in the concentration steps of Rousseeuw and Van
    Driessen (1999), Technometrics 41:212.
    """
    stride = min(data.shape[0] // _SCREENED_GENES, math.prod(data.shape) // _SCREENED_CELLS)
    if stride > 2:
        some, their_means = data.view(np.arange(0, data.shape[0], stride)), means[::stride]
        if _steady_levels(some, their_means, _ratio_levels(some, their_means)) is None:
            return None
    found = None
    for _ in range(_CONCENTRATION_STEPS):
        spreads = map_blocks(partial(_spreads, levels=levels), data)
        if len(known := spreads[spreads == spreads]) < MIN_GENES:
            break
        typical = np.median(known)
        steady = np.flatnonzero(spreads <= typical)
        moves = _ratio_levels(data.view(steady), means[steady]) - levels
        moves = np.nan_to_num(moves - np.nanmean(moves))
        error_of_median = np.sqrt(np.pi / 2 * typical / len(known))
        is_dragged = np.abs(moves).max() > _DRAGGED * error_of_median + 1e-9
        if is_dragged or found is not None:
            found = levels = levels + moves
        if not is_dragged:
            break
    return found


@overload
def ratio_normalise(
    data: Unlabelled,
    controls: Selector | None = None,
    *,
    check_scale: bool = True,
    layer: str | None = None,
) -> Floats: ...
@overload
def ratio_normalise(
    data: Pandas,
    controls: Selector | None = None,
    *,
    check_scale: bool = True,
    layer: str | None = None,
) -> Pandas: ...
@overload
def ratio_normalise(
    data: Data,
    controls: Selector | None = None,
    *,
    check_scale: bool = True,
    layer: str | None = None,
) -> Dataset: ...
@recorded("data")
def ratio_normalise(
    data: Data,
    controls: Selector | None = None,
    *,
    check_scale: bool = True,
    layer: str | None = None,
) -> Prepared:
    """Shift each sample of logged values so that its typical gene is unchanged: median of ratios.

    Sample j's level is the median of yᵢⱼ − ȳᵢ over the genes that the samples share, where ȳᵢ is
    gene i's mean. Each gene is compared with itself, so a few changed genes hardly move it. This
    is the step to choose for proteomics.

    Many genes that change in one direction do drag a median. So it is checked against that of the
    half of the genes that vary least across the samples. If a sample's two medians differ by over
    four standard errors, that half sets the levels, and the summary says so.

    Parameters
    ----------
    data
        Logged values, genes × samples. The result is of the same kind; an AnnData gives a
        Dataset.
    controls
        Genes that are known not to change, such as spike-ins, as a mask, ids or positions. The
        levels are then their medians, unchecked: ``slice(None)`` gives those of all genes.
    check_scale
        Refuse values that are plainly unlogged.

    References
    ----------
    Dieterle et al. (2006), Analytical Chemistry 78:4281. Anders and Huber (2010), Genome Biology
    11:R106.

    Examples
    --------
    >>> ms.ratio_normalise([[1, 3], [5, 7], [2, 9]])
    array([[2., 2.],
           [6., 6.],
           [3., 8.]])
    """
    dataset = _many_genes(data, layer)
    if check_scale:
        check_logged(dataset)
    compared = dataset if controls is None else dataset.view(dataset.gene_positions(controls))
    if not compared.shape[0]:
        raise ModstatError("controls picks no gene. Name some, or leave it out to use all genes.")
    if len(genes := _shared_genes(compared)) < compared.shape[0]:
        compared = compared.view(genes)
    means = map_blocks(_gene_means, compared)
    levels = _ratio_levels(compared, means)
    if controls is not None or (steady := _steady_levels(compared, means, levels)) is None:
        return _levelled(data, dataset, levels)
    normalised = _levelled(data, dataset, steady)
    if isinstance(normalised, Dataset):
        normalised.note("Normalised on the half of the genes that vary least")
    return normalised


def _without_trends(block: Floats, means: Floats, order: Ints, span: float) -> Floats:
    """`order` sorts the means, which spares each sample's curve a sort and a search."""
    out = block.copy()
    for values in out:
        if len(seen := order[(values == values)[order]]) > 1:
            x, y = means[seen], values[seen]
            values[seen] = y - lowess(x, y - x, span)
    return out


@overload
def loess_normalise(
    data: Unlabelled,
    *,
    span: float = 0.7,
    check_scale: bool = True,
    layer: str | None = None,
) -> Floats: ...
@overload
def loess_normalise(
    data: Pandas,
    *,
    span: float = 0.7,
    check_scale: bool = True,
    layer: str | None = None,
) -> Pandas: ...
@overload
def loess_normalise(
    data: Data,
    *,
    span: float = 0.7,
    check_scale: bool = True,
    layer: str | None = None,
) -> Dataset: ...
@recorded("data")
def loess_normalise(
    data: Data,
    *,
    span: float = 0.7,
    check_scale: bool = True,
    layer: str | None = None,
) -> Prepared:
    """Remove from each sample a bias that depends on intensity: cyclic loess.

    With A each gene's mean, a robust lowess curve of y − A against A is subtracted from each
    sample, and this is repeated. It is limma's ``normalizeCyclicLoess(method="fast")``.

    Parameters
    ----------
    data
        Logged values, genes × samples. The result is of the same kind; an AnnData gives a
        Dataset.
    span
        The share of the genes that each point of a curve rests on.
    check_scale
        Refuse values that are plainly unlogged.

    References
    ----------
    Ballman et al. (2004), Bioinformatics 20:2778.

    Examples
    --------
    >>> ms.loess_normalise(ms.datasets.golub()).shape
    (3051, 38)
    """
    if not isinstance(span, Real) or not 0 < span <= 1:
        raise ModstatError(f"span={span!r} must be above 0 and at most 1.")
    normalised = dataset = as_dataset(data, layer=layer)
    if span * dataset.shape[0] < _FEWEST_IN_SPAN:
        raise ModstatError(
            f"A curve through {span:g} of {dataset.shape[0]} genes would follow each gene, and "
            "remove its changes. Normalise the whole matrix, or use ms.ratio_normalise."
        )
    if check_scale:
        check_logged(dataset)
    for _ in range(_LOESS_CYCLES):
        means = map_blocks(_gene_means, normalised)
        flatten = partial(_without_trends, means=means, order=np.argsort(means), span=span)
        normalised = transform_samples(flatten, normalised)
    return in_kind(data, normalised)


def _missing_last(block: Floats) -> tuple[Floats, Ints]:
    """The largest float for NaN, which slows NumPy's ordering, and each row's count."""
    missing = np.isnan(block)
    if not missing.any():
        return block, np.full(len(block), block.shape[1])
    filled = as_block(np.where(missing, LAST, block))
    return filled, block.shape[1] - np.count_nonzero(missing, axis=1)


def _quantile_sums(block: Floats) -> tuple[Floats, Ints]:
    """Of the quantile functions; and the numbers of samples and of cells that have values."""
    values, counts = _missing_last(block)
    total = np.zeros(block.shape[1])
    add_quantiles(np.sort(values, axis=1), counts, total)
    return total, np.array([np.count_nonzero(counts), counts.sum()])


def _with_quantiles(block: Floats, target: Floats) -> Floats:
    values, counts = _missing_last(block)
    out = np.empty(block.shape)
    assign_quantiles(*sorted_with_order(values), counts, target, out)
    return out


def _like_shared_genes(block: Floats, genes: Ints, target: Floats) -> Floats:
    """Normalise the shared `genes`, and move each other value as its neighbours among them."""
    before = as_block(block.take(genes, axis=1))
    after, out = _with_quantiles(before, target), block.copy()
    for values, old, new in zip(out, before, after, strict=True):
        if len(seen := np.flatnonzero(old == old)):
            old, new = np.sort(old[seen]), np.sort(new[seen])
            if np.nanmin(values) > 0 < new[0]:  # Unlogged values stay positive.
                old, new = np.append(0, old), np.append(0, new)
            values += np.interp(values, old, new - old)
    out[:, genes] = after
    return out


@overload
def quantile_normalise(
    data: Unlabelled, *, shared: bool = True, layer: str | None = None
) -> Floats: ...
@overload
def quantile_normalise(
    data: Pandas, *, shared: bool = True, layer: str | None = None
) -> Pandas: ...
@overload
def quantile_normalise(data: Data, *, shared: bool = True, layer: str | None = None) -> Dataset: ...
@recorded("data")
def quantile_normalise(data: Data, *, shared: bool = True, layer: str | None = None) -> Prepared:
    """Give every sample the same distribution, keeping the order of its genes.

    The target is the mean, over samples, of their quantile functions. Of a sample's K observed
    values, that of rank r becomes the target at (r − 1)/(K − 1). Ties take their mean rank, and
    missing values stay missing. It assumes that most genes do not change.

    With gaps, this is done on the genes that the samples share. Any other value moves as the
    shared values around it do.

    Parameters
    ----------
    data
        Genes × samples, logged or not. The result is of the same kind; an AnnData gives a
        Dataset.
    shared
        `False` ranks all of each sample's observed values, as limma does. That is biased where
        weak signals go missing.

    References
    ----------
    Bolstad et al. (2003), Bioinformatics 19:185.

    Examples
    --------
    >>> ms.quantile_normalise([[1, 30], [2, 10], [3, 20]])
    array([[ 5.5, 16.5],
           [11. ,  5.5],
           [16.5, 11. ]])
    """
    dataset = _many_genes(data, layer)
    check_flags(shared=shared)
    total, (n_samples, n_cells) = sum_samples(_quantile_sums, dataset)
    transform = partial(_with_quantiles, target=total / max(n_samples, 1))
    has_gaps = n_cells < n_samples * dataset.shape[0]
    if shared and has_gaps and 1 < len(genes := _shared_genes(dataset)) < dataset.shape[0]:
        total, (n_samples, _) = sum_samples(_quantile_sums, dataset.view(genes))
        transform = partial(_like_shared_genes, genes=genes, target=total / n_samples)
    return in_kind(data, transform_samples(transform, dataset))
