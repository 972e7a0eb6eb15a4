"""Normalisation factors: how far each library's total misleads about its typical gene."""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.data.blocks import map_blocks, map_samples
from modstat.data.dataset import Dataset
from modstat.data.intake import as_dataset
from modstat.data.runner import light_block_rows, spans
from modstat.data.types import Data
from modstat.errors import ModstatError, check_choice, listing
from modstat.kernels.prepare import shares_and_ratios, trimmed_log_ratios
from modstat.numerics.ranks import row_medians, row_quantiles
from modstat.prepare.counts import MIN_GENES, Libraries, survey_counts

Normalisation: TypeAlias = Literal["tmm", "upper_quartile", "median_ratio"]
_CACHED_CELLS = 1 << 15
# With fewer, one sort of many samples costs less than the calls for each.
_SELECTED_GENES = 2000
# TMM's share cut at each end, by ratio and by abundance.
_TRIMS = np.array([[0.3], [0.05]])


def _upper_quartile(rows: Floats, silent: Ints) -> Floats:
    return row_quantiles(rows, 0.75, silent)


def _upper_quartiles(data: Dataset, libraries: Libraries) -> Floats:
    return map_samples(_upper_quartile, data, libraries.silent) / libraries.totals


def _root_totals(rows: Floats) -> Floats:
    return np.nansum(np.sqrt(rows), axis=1)


def _reference_sample(data: Dataset, libraries: Libraries) -> int:
    quartiles = _upper_quartiles(data, libraries)
    if np.median(quartiles) == 0:
        return int(np.argmax(map_samples(_root_totals, data)))
    return int(np.argmin(np.abs(quartiles - quartiles.mean())))


def _split_at(rows: Floats, ranks: Ints) -> Floats:
    """A copy with the values of each row's two `ranks` at their places: half the work of a sort."""
    if rows.shape[-1] < _SELECTED_GENES:
        return np.sort(rows)
    split = rows.copy()
    for row, (first, last) in zip(
        split.reshape(-1, rows.shape[-1]), ranks.reshape(-1, 2).tolist(), strict=True
    ):
        # One at a time, as NumPy vectorises only that.
        row.partition(last)
        if first < last:
            row[:last].partition(first)
    return split


def _log_tmm(
    rows: Floats, totals: Floats, reference: Floats, log_reference: Floats, variance: Floats
) -> Floats:
    """A few samples at a time, whose ratios and abundances then stay in cache."""
    out = np.empty(len(rows))
    for part in spans(len(rows), max(1, _CACHED_CELLS // rows.shape[1])):
        logs = np.empty((2, *rows[part].shape))
        used = np.empty(logs.shape[1], np.int64)
        shares_and_ratios(rows[part], totals[part], reference, logs, used)
        np.log2(logs, out=logs)
        logs[1] += log_reference
        cut = (_TRIMS * used).astype(np.int64)
        ranks = np.stack([cut, used - 1 - cut], axis=-1)
        split = _split_at(logs, ranks)
        trimmed_log_ratios(rows[part], totals[part], variance, logs, ranks, split, out[part])
    return out


def _tmm(data: Dataset, libraries: Libraries) -> Floats:
    chosen = _reference_sample(data, libraries)
    counts = map_samples(np.array, data.view(samples=np.array([chosen])))[0]
    shares = counts / libraries.totals[chosen]
    with np.errstate(divide="ignore"):
        against_reference = partial(
            _log_tmm,
            reference=shares,
            log_reference=np.log2(np.where(shares > 0, shares, 1)),
            variance=(1 - shares) / counts,
        )
    return np.exp2(map_samples(against_reference, data, libraries.totals))


def _geometric_means(block: Floats) -> Floats:
    return np.exp(np.einsum("gn->g", np.log(block)) / block.shape[1])


def _median_ratio(rows: Floats, genes: Ints, typical: Floats) -> Floats:
    return row_medians(rows.take(genes, axis=1) / typical)


def _median_ratios(data: Dataset, libraries: Libraries) -> Floats:
    typical = map_blocks(_geometric_means, data, block_genes=light_block_rows(data.shape[1]))
    if not (genes := np.flatnonzero(typical > 0)).size:
        raise ModstatError(
            'The median ratio needs genes with a count in every sample, and none has. Use "tmm".'
        )
    medians = map_samples(partial(_median_ratio, genes=genes, typical=typical[genes]), data)
    return medians / libraries.totals


METHODS: dict[str, Callable[[Dataset, Libraries], Floats]] = {
    "tmm": _tmm,
    "upper_quartile": _upper_quartiles,
    "median_ratio": _median_ratios,
}


def scaling_factors(data: Dataset, libraries: Libraries, method: str, remedy: str) -> Floats:
    """The factors of `method`, with geometric mean 1. `remedy` is for too few genes."""
    if libraries.expressed_genes < MIN_GENES:
        raise ModstatError(
            f"Library sizes cannot be estimated from {libraries.expressed_genes} genes with "
            f"counts: it takes at least {MIN_GENES}. {remedy}"
        )
    factors = METHODS[method](data, libraries)
    if (zero := factors == 0).any():
        raise ModstatError(
            f"The upper quartile is zero in the samples {listing(data.samples.index[zero])}. "
            'Drop low genes with ms.filter_by_expr, or use "tmm".'
        )
    return factors / np.exp(np.log(factors).mean())


def norm_factors(
    counts: Data,
    method: Normalisation = "tmm",
    *,
    layer: str | None = None,
    check_scale: bool = True,
) -> pd.DataFrame:
    """Library sizes, corrected for the few genes that take a different share of each library.

    Parameters
    ----------
    counts
        Genes × samples, not logged.
    method
        ``"tmm"``: the precision-weighted mean of the log ratios to a reference sample, without
        the outer 30% by ratio and 5% by abundance at each end. ``"upper_quartile"``: the 75th
        percentile of the counts. ``"median_ratio"``: the median ratio to each gene's geometric
        mean. Genes that are zero throughout take no part.
    layer
        The AnnData layer to use.
    check_scale
        Whether to refuse values that look logged.

    Returns
    -------
    DataFrame
        Per sample, its ``total``, the ``factor`` (with geometric mean 1), and their product,
        the effective library ``size``. ``np.log(size)`` is an ``offset=`` for `glm` and `voom`.

    References
    ----------
    Robinson and Oshlack (2010), Genome Biology 11:R25. Bullard et al. (2010), BMC Bioinformatics
    11:94. Anders and Huber (2010), Genome Biology 11:R106.

    Examples
    --------
    >>> ms.norm_factors(ms.datasets.geuvadis())["factor"].head(3).round(3).tolist()
    [1.004, 0.987, 1.004]
    """
    check_choice("method", method, METHODS)
    data = as_dataset(counts, None, layer)
    libraries = survey_counts(data, check_scale)
    factors = scaling_factors(data, libraries, method, "Pass the whole count matrix.")
    columns = {"total": libraries.totals, "factor": factors, "size": libraries.totals * factors}
    return pd.DataFrame(columns, data.samples.index)
