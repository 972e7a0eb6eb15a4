"""The offsets of a model: estimated library sizes, or the user's own."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.runner import light_block_rows
from modstat.data.scale import LOG_CEILING
from modstat.design.design import Design
from modstat.errors import ModstatError, listing
from modstat.models.arguments import Limits, SampleOrCell, is_matrix, per_sample_or_cell
from modstat.prepare.counts import (
    MIN_GENES,
    Libraries,
    at_typical_lengths,
    check_none_empty,
    length_offsets,
    survey_counts,
)
from modstat.prepare.norm_factors import METHODS, scaling_factors

_ESTIMATED = (*METHODS, "total")
_LOGGED = Limits(-LOG_CEILING, LOG_CEILING, "a natural log", "Pass np.log of the sizes.")
_ANY = Limits(-np.inf, np.inf, "a number", "Fill it in.")
_ROUNDING = 1e-6
_REMEDY = (
    "Pass offset=np.log(sizes) with the sizes of the whole libraries (see ms.norm_factors), "
    'offset="total" if the rows make up each whole sample, as cell types do, or offset=None if '
    "the samples need no scaling."
)


def is_estimated(offset: Any) -> bool:
    return isinstance(offset, str) and offset in _ESTIMATED


def _library_sizes(data: Dataset, libraries: Libraries, method: str) -> Floats:
    if method != "total":
        return libraries.totals * scaling_factors(data, libraries, method, _REMEDY)
    if libraries.expressed_genes < 2:
        raise ModstatError(f"One gene cannot be its own library. {_REMEDY}")
    check_none_empty(data, libraries)
    return libraries.totals


def given_offsets(
    whole: Dataset, offset: Any, kept: Ints | None, logged: bool
) -> SampleOrCell | None:
    """The user's offsets for the `kept` samples; `None` if they are only named to be estimated."""
    if is_estimated(offset):
        return None
    if isinstance(offset, bool) or (
        isinstance(offset, str) and offset not in whole.samples.columns
    ):
        raise ModstatError(
            f"offset={offset!r} is not known. Use one of {listing(_ESTIMATED)}, None, a column of "
            "the sample sheet, or natural logs per sample or per cell."
        )
    return per_sample_or_cell(whole, offset, "offset", kept, _LOGGED if logged else _ANY)


def _check_not_factors(offsets: SampleOrCell) -> None:
    if isinstance(offsets, Dataset) or offsets.min() <= 0 or not np.ptp(offsets):
        return
    if abs(np.log(offsets).mean()) < _ROUNDING:
        raise ModstatError(
            "The offsets multiply to 1, as normalisation factors do. Pass np.log of the library "
            "sizes, which are total × factor."
        )


def count_offsets(
    original: Any, whole: Dataset, offset: Any, design: Design, check_scale: bool
) -> tuple[SampleOrCell | None, str]:
    """Check the counts. Give natural-log library sizes, and the summary's line about them."""
    data = whole.view(samples=design.kept)
    libraries = survey_counts(data, check_scale)
    if not (is_estimated(offset) and is_matrix(original)):  # A vector has no library.
        if (offsets := given_offsets(whole, offset, design.kept, logged=True)) is None:
            return None, "No offsets: the libraries count as equal in size"
        _check_not_factors(offsets)
        return offsets, "Offsets as given"
    if data.length_matrix is not None:
        corrected = at_typical_lengths(data)
        offsets, note = count_offsets(
            original, corrected, offset, replace(design, kept=None), False
        )
        assert isinstance(offsets, np.ndarray)
        return length_offsets(data, offsets), f"{note} and gene lengths"
    sizes = _library_sizes(data, libraries, offset)
    if offset == "tmm" and (bias := depth_bias(data, libraries, sizes)) is not None:
        note = "Offsets from library sizes (tmm, less its bias on sparse counts)"
        return np.log(sizes) - bias, note
    return np.log(sizes), f"Offsets from library sizes ({offset})"


# The pooling rule, which frees TMM of its bias on sparse counts.
#
# TMM leaves out a sample's zeros, so the shallower a library, the higher the counts that remain,
# and the larger its factor. Sums over samples have few zeros (Lun, Bach and Marioni 2016, Genome
# Biology 17:75). So the deeper half of the libraries is pooled, and the shallower half, and TMM
# between the two pools gives the true ratio of their sizes. What the samples' own factors miss of
# that ratio is the bias, which is shared out in proportion to log depth.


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
    pools, found = map_blocks(
        partial(_pooled, halves), data, block_genes=light_block_rows(data.shape[1])
    )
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
