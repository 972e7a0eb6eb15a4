"""Offsets, weights and trials: numbers given per sample or per cell."""

from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.intake import cell_values
from modstat.data.labels import sample_numbers
from modstat.errors import ModstatError, listing

# One number per sample, or a matrix like the data.
SampleOrCell: TypeAlias = Floats | Dataset


class Limits(NamedTuple):
    """The range of an argument, and how to say so."""

    low: float
    high: float
    rule: str
    remedy: str


AMOUNT = Limits(0, np.inf, "0 or more, and not all 0", "Give 0 to leave a value out.")


def split(values: SampleOrCell | None) -> tuple[Floats | None, Dataset | None]:
    """As (per sample, per cell)."""
    return (None, values) if isinstance(values, Dataset) else (values, None)


def is_matrix(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return any(np.ndim(row) for row in given[:1])
    return len(getattr(given, "shape", ())) > 1


def _outside(limits: Limits, values: Floats) -> Mask:
    return ~((values >= limits.low) & (values <= limits.high))


def _wrong_genes(limits: Limits, block: Floats, values: Floats) -> Mask:
    return np.asarray((_outside(limits, values) & ~np.isnan(block)).any(axis=1))


def per_sample_or_cell(
    whole: Dataset, given: Any, name: str, kept: Ints | None, limits: Limits
) -> SampleOrCell | None:
    """Align `given` with the data, and keep the samples of the design. A number serves all."""
    if given is None:
        return None
    data = whole.view(samples=kept)
    values: SampleOrCell
    if is_matrix(given):
        values = cell_values(whole, given, name).view(samples=kept)
        kind, wrong = "genes", map_blocks(partial(_wrong_genes, limits), data, values)
    else:
        if not isinstance(given, str) and np.isscalar(given):
            given = [given] * whole.shape[1]
        values = np.array(sample_numbers(whole, given, name))[slice(None) if kept is None else kept]
        kind, wrong = "samples", _outside(limits, values) | (limits is AMOUNT and not values.any())
    if wrong.any():
        raise ModstatError(
            f"{name} must be {limits.rule}, but is missing or otherwise for the {kind} "
            f"{listing(getattr(data, kind).index[wrong])}. {limits.remedy}"
        )
    return values
