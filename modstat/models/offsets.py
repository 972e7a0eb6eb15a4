"""The offsets of a model: estimated library sizes, or the user's own."""

from dataclasses import replace
from typing import Any

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.dataset import Dataset
from modstat.data.scale import LOG_CEILING
from modstat.design.design import Design
from modstat.errors import ModstatError, listing
from modstat.models.arguments import Limits, SampleOrCell, is_matrix, per_sample_or_cell
from modstat.models.depth_bias import depth_bias
from modstat.prepare.counts import Libraries, check_none_empty, survey_counts
from modstat.prepare.factors import METHODS, scaling_factors
from modstat.prepare.lengths import at_typical_lengths, length_offsets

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
