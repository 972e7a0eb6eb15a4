"""Transformations of each value by itself."""

from collections.abc import Callable
from functools import partial
from typing import Literal, overload

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Mask
from modstat.data.blocks import transform_blocks
from modstat.data.dataset import Dataset
from modstat.data.intake import Prepared, as_dataset, in_kind
from modstat.data.scale import MANY_GENES, looks_logged, preview
from modstat.data.types import Data, Pandas, Unlabelled
from modstat.errors import ModstatError, check_choice, check_positive, listing
from modstat.history import recorded

_LOG2_REMEDY = (
    "which has no logarithm. Say what such values mean: pseudocount=1 for counts, floor=1 (or the "
    'detection limit) for intensities, or nonpositive="missing" where 0 means not measured.'
)


class _OutOfRangeError(Exception):
    """Carries the mask of the cells, and the rest of the sentence that names the first."""


def _refuse(cells: Mask, remedy: str) -> None:
    if cells.any():
        raise _OutOfRangeError(cells, remedy)


def _naming_cells(
    function: Callable[[Floats], Floats], samples: pd.Index, block: Floats, genes: np.ndarray
) -> Floats:
    try:
        return function(block)
    except _OutOfRangeError as error:
        cells, remedy = error.args
        row, column = np.argwhere(cells)[0]
        raise ModstatError(
            f"Gene {listing([genes[row]])} is {block[row, column]:g} in sample "
            f"{listing([samples[column]])}, {remedy}"
        ) from None


def _transformed(
    function: Callable[[Floats], Floats], given: Data, data: Dataset, is_log2: bool = False
) -> Prepared:
    named = partial(_naming_cells, function, data.samples.index)
    result = transform_blocks(named, data, data.genes.index.to_numpy())
    return in_kind(given, result, is_log2=is_log2, is_per_million=False)


def _log2(block: Floats, pseudocount: float, floor: float | None, nonpositive: str) -> Floats:
    values = (block if floor is None else np.maximum(block, floor)) + pseudocount
    if nonpositive == "missing":
        np.copyto(values, np.nan, where=values <= 0)
    else:
        _refuse(values <= 0, _LOG2_REMEDY)
    return np.log2(values, out=values)


def _is_plainly_logged(data: Dataset) -> bool:
    """Ratios and proportions are small fractions too, but lie around 1 or below."""
    if data.shape[0] < MANY_GENES or not looks_logged(data):
        return False
    values = preview(data)
    nonzero = values[np.abs(values) > 0]
    return bool(np.mean(nonzero < 0) > 0.25 or np.median(nonzero) > 2) if nonzero.size else False


@overload
def log2(
    data: Unlabelled,
    *,
    pseudocount: float = 0,
    floor: float | None = None,
    nonpositive: Literal["error", "missing"] = "error",
    check_scale: bool = True,
    layer: str | None = None,
) -> Floats: ...
@overload
def log2(
    data: Pandas,
    *,
    pseudocount: float = 0,
    floor: float | None = None,
    nonpositive: Literal["error", "missing"] = "error",
    check_scale: bool = True,
    layer: str | None = None,
) -> Pandas: ...
@overload
def log2(
    data: Data,
    *,
    pseudocount: float = 0,
    floor: float | None = None,
    nonpositive: Literal["error", "missing"] = "error",
    check_scale: bool = True,
    layer: str | None = None,
) -> Dataset: ...
@recorded("data")
def log2(
    data: Data,
    *,
    pseudocount: float = 0,
    floor: float | None = None,
    nonpositive: Literal["error", "missing"] = "error",
    check_scale: bool = True,
    layer: str | None = None,
) -> Prepared:
    """Take log₂(max(x, floor) + pseudocount) of each value. Missing values stay missing.

    A zero or negative value is an error until you say what it means, since the right treatment
    depends on how it was measured.

    Parameters
    ----------
    data
        Genes × samples. The result is of the same kind; an AnnData gives a Dataset.
    pseudocount
        Added to every value: for counts and TPM, usually 1.
    floor
        Smaller values are raised to it: for intensities with the background subtracted.
    nonpositive
        ``"missing"`` gives NaN for what is still zero or negative: for mass spectrometry, where
        0 stands for not detected.
    check_scale
        Refuse values that are plainly logged already.

    Examples
    --------
    >>> ms.log2([0, 1, 7], pseudocount=1)
    array([0., 1., 3.])
    >>> ms.log2([-3, 0, 8], floor=2)
    array([1., 1., 3.])
    >>> ms.log2([-3, 0, 8], nonpositive="missing")
    array([nan, nan,  3.])
    """
    check_choice("nonpositive", nonpositive, ("error", "missing"))
    if pseudocount != 0:
        check_positive("pseudocount", pseudocount)
    if floor not in (None, 0):
        check_positive("floor", floor)
    function = partial(_log2, pseudocount=pseudocount, floor=floor, nonpositive=nonpositive)
    dataset = as_dataset(data, layer=layer)
    if check_scale and (dataset.record.is_log2 or _is_plainly_logged(dataset)):
        raise ModstatError(
            "The values look logged already, and a second logarithm would shrink every effect. "
            "Use them as they are, or pass check_scale=False if they are not logs."
        )
    return _transformed(function, data, dataset, is_log2=True)


def _asinh(block: Floats, cofactor: float) -> Floats:
    scaled = block / cofactor
    return np.arcsinh(scaled, out=scaled)


@overload
def asinh(data: Unlabelled, cofactor: float = 1, *, layer: str | None = None) -> Floats: ...
@overload
def asinh(data: Pandas, cofactor: float = 1, *, layer: str | None = None) -> Pandas: ...
@overload
def asinh(data: Data, cofactor: float = 1, *, layer: str | None = None) -> Dataset: ...
@recorded("data")
def asinh(data: Data, cofactor: float = 1, *, layer: str | None = None) -> Prepared:
    """Take asinh(x / cofactor) of each value: linear near zero, and logarithmic far from it.

    Zeros and negative values need no special treatment. Far above the cofactor, a doubling adds
    ln 2, so effects are natural logs of fold changes.

    Parameters
    ----------
    data
        Genes × samples. The result is of the same kind; an AnnData gives a Dataset.
    cofactor
        The size of the noise around zero: by custom 5 in mass cytometry and 150 in flow.

    Examples
    --------
    >>> ms.asinh([-5, 0, 500], cofactor=5).round(3)
    array([-0.881,  0.   ,  5.298])
    """
    check_positive("cofactor", cofactor)
    return _transformed(partial(_asinh, cofactor=cofactor), data, as_dataset(data, layer=layer))


def _logit(block: Floats, base: float, clip: float | None) -> Floats:
    _refuse((block < 0) | (block > 1), "which is no proportion. Divide percentages by 100.")
    odds = 1 - block
    np.divide(block, odds, out=odds)
    if clip is None:
        _refuse((block == 0) | (block == 1), "whose logit is infinite. Pass clip=0.001, say.")
    else:
        np.clip(odds, clip / (1 - clip), (1 - clip) / clip, out=odds)
    np.log(odds, out=odds)
    return np.multiply(odds, 1 / np.log(base), out=odds)


@overload
def logit(
    data: Unlabelled, *, base: float = np.e, clip: float | None = None, layer: str | None = None
) -> Floats: ...
@overload
def logit(
    data: Pandas, *, base: float = np.e, clip: float | None = None, layer: str | None = None
) -> Pandas: ...
@overload
def logit(
    data: Data, *, base: float = np.e, clip: float | None = None, layer: str | None = None
) -> Dataset: ...
@recorded("data")
def logit(
    data: Data, *, base: float = np.e, clip: float | None = None, layer: str | None = None
) -> Prepared:
    """Take log(p / (1 − p)) of each proportion.

    Parameters
    ----------
    data
        Genes × samples, from 0 to 1. The result is of the same kind; an AnnData gives a Dataset.
    base
        The base of the logarithm. 2 turns methylation β-values into M-values.
    clip
        Proportions nearer than this to 0 or 1 are moved to that distance. Without it, 0 and 1
        are an error.

    References
    ----------
    Du et al. (2010), BMC Bioinformatics 11:587.

    Examples
    --------
    >>> ms.logit([0.2, 0.5, 1.0], base=2, clip=0.001).round(2)
    array([-2.  ,  0.  ,  9.96])
    """
    check_positive("base", base)
    if base <= 1:
        raise ModstatError(f"base={base!r} must be above 1, such as 2 for M-values.")
    if clip is not None:
        check_positive("clip", clip)
        if clip >= 0.5:
            raise ModstatError(f"clip={clip!r} must be below 0.5, such as 0.001.")
    return _transformed(partial(_logit, base=base, clip=clip), data, as_dataset(data, layer=layer))
