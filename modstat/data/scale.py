"""Whether the values are what a method takes them for: logged or not, and fit to be tested.

A refusal rests on the whole matrix, yet right data costs no pass of its own. Logged values stay
below `THOUSANDS`, which the block runner sees as it looks for infinities. Unlogged ones exceed
`LOG_CEILING` within a few genes, or are whole. Only data that fails this is summarised in full.
"""

from functools import partial

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.data.blocks import map_blocks, map_samples, sum_blocks
from modstat.data.dataset import Alarm, Dataset
from modstat.data.sources.sparse import SparseSource
from modstat.data.sparse_genes import sparse_sums
from modstat.errors import ModstatError, check_flags, listing

PREVIEW_CELLS = 8_000
PREVIEW_GENES = 100
STRIPS, STRIP_GENES, STRIP_SAMPLES = 4, 250, 32
# No logarithm of a measurement reaches this, nor differs so much from another.
LOG_CEILING = 50
THOUSANDS = 1000.0
# Fewer odd genes than this say nothing about the scale of the rest.
_ODD_GENES = 3
# This many genes would hold some large values.
MANY_GENES = 100
_MANY_CELLS = 100
# One repeat among more samples hardly moves a p-value.
_MOST_COMPARED = 1000
# Samples with fewer different values than this can agree by chance.
_DISTINCT = 10
# Samples differ in depth if some have this many times the others' total, and this share of the
# genes is higher in them. Half would be by chance, and real changes go both ways.
_DEEPER, _FOLLOWING = 1.2, 0.75

LOG_REMEDY = "Take ms.log2(data) for intensities, and for counts use ms.voom or ms.log_cpm."


def preview(data: Dataset, most_samples: int = STRIP_SAMPLES) -> Floats:
    """Evenly spaced genes, at next to no cost; of a sparse or stored matrix, `most_samples`."""
    n_genes, n_samples = data.shape
    if not data.matrix.source.is_dense:
        # Spaced rows would touch every chunk, so a few strips must do.
        starts = np.linspace(0, n_genes, STRIPS, endpoint=False, dtype=np.intp)
        genes = np.unique(np.minimum(starts[:, None] + np.arange(STRIP_GENES), n_genes - 1))
        samples = np.arange(min(n_samples, most_samples))
        return np.asarray(data.matrix.select(genes, samples).take(), dtype=np.float64)
    wanted = max(PREVIEW_GENES, PREVIEW_CELLS // n_samples)
    rows = data.matrix.take(slice(0, n_genes, max(1, n_genes // wanted)))
    return np.asarray(rows, dtype=np.float64)


def _means(values: Floats) -> Floats:
    return np.nansum(values, axis=1) / np.count_nonzero(values == values, axis=1)


def _extent(block: Floats) -> tuple[Floats, Floats, Floats, Ints]:
    """Each gene's smallest, mean and largest value, and its zeros."""
    zeros = np.count_nonzero(block == 0, axis=1)
    return np.fmin.reduce(block, axis=1), _means(block), np.fmax.reduce(block, axis=1), zeros


def _are_cells(data: Dataset, means: Floats, n_zeros: float) -> bool:
    """Single cells are many and mostly zero, and reach the thousands only here and there."""
    return bool(
        data.shape[1] >= _MANY_CELLS
        and 2 * n_zeros > data.shape[0] * data.shape[1]
        and np.count_nonzero(means >= THOUSANDS) < _ODD_GENES
    )


def _unlogged_error(evidence: str, remedy: str) -> ModstatError:
    return ModstatError(
        f"The values look unlogged: {evidence}. {remedy} Pass check_scale=False to analyse them "
        "as they are."
    )


def _refuse_unlogged(data: Dataset, remedy: str, allow_cells: bool) -> None:
    """Several genes run into the thousands and vary as no logs do, far above the other genes."""
    one_group = np.zeros(data.shape[1], dtype=np.intp)
    if allow_cells and (sums := sparse_sums(data, one_group, 1, squares=True)) is not None:
        totals, _, entries = sums[:, 0].T
        if _are_cells(data, totals / data.shape[1], (data.shape[1] - entries).sum()):
            return
    smallest, means, largest, zeros = map_blocks(_extent, data)
    is_large = largest >= THOUSANDS
    if not is_large.any() or (allow_cells and _are_cells(data, means, zeros.sum())):
        return
    if np.count_nonzero((largest - smallest > LOG_CEILING) & (means > 0)) < _ODD_GENES:
        return
    means = np.sort(means[~np.isnan(means)])
    low, middle = np.nanquantile(smallest, 0.01), np.median(means)
    high = max(np.sort(largest[largest > -np.inf])[-_ODD_GENES], np.nanquantile(largest, 0.99))
    if high - middle > 3 * (middle - low):
        raise _unlogged_error(
            f"the median gene's mean is {middle:,.4g} and they reach {np.nanmax(largest):,.0f}",
            remedy,
        )


def _deep_and_shallow(block: Floats, is_deep: Mask) -> tuple[Floats, Floats]:
    return _means(block[:, is_deep]), _means(block[:, ~is_deep])


def _refuse_unequal_depths(data: Dataset, rows: Floats, remedy: str) -> None:
    """Shallow counts look like scores or ranks, until their genes follow the samples' totals."""
    seen = rows[rows == rows]
    if (seen < 0).any() or (seen.max(initial=0) <= LOG_CEILING and (seen % 1).any()):
        return
    totals = sum_blocks(partial(np.nansum, axis=0), data)
    is_deep = totals > totals.mean()
    if totals.max() < _DEEPER * totals.min():
        return
    deep, shallow = map_blocks(partial(_deep_and_shallow, is_deep=is_deep), data)
    differ = np.abs(deep - shallow) > 0
    deep, shallow = deep[differ], shallow[differ]
    if len(deep) < MANY_GENES / 2 or deep.sum() < _DEEPER * shallow.sum():
        return
    if (share := np.mean(deep > shallow)) > _FOLLOWING:
        raise _unlogged_error(
            f"{share:.0%} of the genes are higher in the samples "
            f"{listing(data.samples.index[is_deep], 4)}, as if more was sequenced or loaded",
            remedy,
        )


def check_logged(data: Dataset, remedy: str = LOG_REMEDY, allow_cells: bool = False) -> None:
    """Refuse plainly unlogged values, at the latest in the next pass over `data` or a view of it.

    `data` must be the caller's own, as from `as_dataset`.
    """
    source, data.alarm = data.matrix.source, None
    if data.shape[0] < _ODD_GENES:
        return
    check = partial(_refuse_unlogged, data.view(), remedy, allow_cells)
    if not isinstance(source, SparseSource):
        data.alarm = Alarm(THOUSANDS, check)
    elif source.largest() >= THOUSANDS:
        check()


def _tally(block: Floats) -> Ints:
    nonzero = np.abs(block) > 0
    fractions = nonzero & (block != np.floor(block))
    return np.array(
        [np.count_nonzero(cells) for cells in (nonzero, fractions, block > LOG_CEILING)]
    )


def looks_logged(data: Dataset) -> bool:
    """Whether the nonzero values are mostly fractions, and none is above `LOG_CEILING`."""
    nonzero, fractions, large = _tally(preview(data))
    if large or (nonzero and not fractions):
        return False
    nonzero, fractions, large = sum_blocks(_tally, data)
    return not large and 2 * fractions > nonzero


def _checksums(samples: Floats) -> np.ndarray:
    """Of each row's bits. Odd multipliers make the order count, and lose nothing."""
    bits = np.ascontiguousarray(samples).view(np.uint64)
    return (bits ^ (bits >> np.uint64(40))) @ np.arange(1, 2 * bits.shape[1], 2, dtype=np.uint64)


def _repeated(keys: np.ndarray) -> Ints:
    """The positions of the keys that stand more than once, with equal keys side by side."""
    order = np.argsort(keys, kind="stable")
    same = keys[order[1:]] == keys[order[:-1]]
    return order[(np.append(same, False) | np.append(False, same))[: len(order)]]


def _signatures(samples: Floats) -> tuple[np.ndarray, Ints]:
    return _checksums(samples), np.count_nonzero(np.diff(np.sort(samples)) > 0, axis=1) + 1


def _refuse_copies(data: Dataset, rows: Floats) -> None:
    """Refuse a sample that stands twice. Only those that agree in `rows` are read in full."""
    if not len(suspects := _repeated(_checksums(rows.T))):
        return
    keys, n_distinct = map_samples(_signatures, data.view(samples=suspects))
    # If all agree, every gene is constant, and its status says so.
    if len(keys) == data.shape[1] and (keys == keys[0]).all():
        return
    suspects, keys = suspects[n_distinct >= _DISTINCT], keys[n_distinct >= _DISTINCT]
    if len(twins := _repeated(keys)):
        first, second = (listing([id_]) for id_ in data.samples.index[suspects[twins[:2]]])
        raise ModstatError(
            f"The samples {first} and {second} are identical in every gene, so a copy would count "
            "as a replicate. Correct the matrix, or drop one of them with data[:, keep]."
        )


def check_testable(
    data: Dataset,
    check_scale: bool,
    *,
    logged: bool = True,
    remedy: str = LOG_REMEDY,
    allow_cells: bool = False,
) -> None:
    """The checks of every test and fit. Unless `logged`, the caller checks the scale itself."""
    check_flags(check_scale=check_scale)
    n_genes, n_samples = data.shape
    if 2 < n_samples <= _MOST_COMPARED and n_genes >= _DISTINCT:
        _refuse_copies(data, rows := preview(data, n_samples))
        may_be_cells = allow_cells and n_samples >= _MANY_CELLS
        if check_scale and logged and n_genes >= MANY_GENES and not may_be_cells:
            _refuse_unequal_depths(data, rows, remedy)
    if check_scale and data.record.batch_formula:
        raise ModstatError(
            "These values come from ms.remove_batch, so their variances are too small and a test "
            "would find too much. Fit the uncorrected values with the batch in the model, as "
            f'ms.lm(data, "{data.record.batch_formula}"). check_scale=False goes ahead.'
        )
    if check_scale and logged:
        check_logged(data, remedy, allow_cells)
