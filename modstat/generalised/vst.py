"""Variance-stabilised counts, from the negative binomial's dispersion trend."""

from functools import partial
from typing import overload

import numpy as np

from modstat.arrays import Floats
from modstat.data.blocks import transform_blocks
from modstat.data.dataset import Dataset
from modstat.data.intake import Prepared, as_dataset, in_kind
from modstat.data.types import CellNumbers, Data, DesignLike, Pandas, Sheet, Unlabelled
from modstat.generalised.dispersion import abundance_of, dispersion_trend
from modstat.generalised.families import Cells
from modstat.history import recorded
from modstat.models.arguments import split
from modstat.models.intake import model_input
from modstat.models.observations import Observations
from modstat.models.solver import Solver

# The curve is tabulated in u = asinh √count, in which it is nearly straight at both ends.
_STEP = 1 / 256
_GRID = np.arange(24 / _STEP) * _STEP


def _curve(abundance: Floats, dispersion: Floats) -> Floats:
    """∫ dμ/√(μ + φμ²) on the grid, touching log₂ μ at the top of the trend."""
    means = np.square(np.sinh(_GRID))
    spread = 1 + np.interp(abundance_of(means), abundance, dispersion) * means
    slopes = 2 * np.cosh(_GRID) / np.sqrt(spread)
    curve = np.append(0, np.cumsum(slopes[1:] + slopes[:-1])) * _STEP / 2
    top = np.searchsorted(abundance_of(means), max(abundance[-1], 1))
    return (curve - curve[top]) * np.sqrt(spread[top] / means[top]) / np.log(2) + np.log2(
        means[top]
    )


def _stabilised(
    curve: Floats, offsets: Floats | None, block: Floats, cells: Floats | None
) -> Floats:
    """The offsets are per sample, per cell or neither."""
    if (offsets := offsets if cells is None else cells) is not None:
        block = block * np.exp(np.nanmean(offsets, axis=-1, keepdims=True) - offsets)
    places = np.arcsinh(np.sqrt(block)) / _STEP
    below = np.fmin(places, len(curve) - 2).astype(np.intp)
    return curve[below] + (places - below) * np.diff(curve)[below]


@overload
def vst(
    counts: Unlabelled,
    design: DesignLike | None = None,
    *,
    offset: CellNumbers | None = "tmm",
    samples: Sheet | None = None,
    layer: str | None = None,
    check_scale: bool = True,
) -> Floats: ...
@overload
def vst(
    counts: Pandas,
    design: DesignLike | None = None,
    *,
    offset: CellNumbers | None = "tmm",
    samples: Sheet | None = None,
    layer: str | None = None,
    check_scale: bool = True,
) -> Pandas: ...
@overload
def vst(
    counts: Data,
    design: DesignLike | None = None,
    *,
    offset: CellNumbers | None = "tmm",
    samples: Sheet | None = None,
    layer: str | None = None,
    check_scale: bool = True,
) -> Dataset: ...
@recorded("data")
def vst(
    counts: Data,
    design: DesignLike | None = None,
    *,
    offset: CellNumbers | None = "tmm",
    samples: Sheet | None = None,
    layer: str | None = None,
    check_scale: bool = True,
) -> Prepared:
    """Variance-stabilised counts, for PCA, clustering and heat maps.

    Each count is scaled to a library of typical size, and becomes ∫ dμ/√(μ + φ(μ)μ²), with the
    dispersion trend φ of `glm`. High counts come out as their log₂. Low ones are drawn together,
    so that their noise does not outweigh the rest. Test the counts themselves, and not these.

    Parameters
    ----------
    counts
        Genes × samples. An array or DataFrame comes back as one, anything else as a `Dataset`.
    design
        What the trend should not count as noise; by default nothing. Its effects stay in the
        values.
    offset, samples, layer, check_scale
        As in `glm`.

    References
    ----------
    Anders and Huber (2010), Genome Biology 11:R106.

    Examples
    --------
    >>> ms.vst(ms.datasets.geuvadis()).values[0, :3].round(1)
    array([9.2, 9.2, 9. ])
    """
    if design is None:
        design = np.ones(as_dataset(counts, samples, layer).shape[1])
    given = model_input(
        counts,
        design,
        "counts",
        samples=samples,
        layer=layer,
        missing_samples="error",
        check_scale=check_scale,
        offset=offset,
    )
    observations = Observations(given.data, Cells.of, offsets=given.offsets)
    curve = _curve(*dispersion_trend(Solver(given.design.basis.q), observations)[1])
    per_sample, per_cell = split(given.offsets)
    values = transform_blocks(partial(_stabilised, curve, per_sample), given.data, per_cell)
    return in_kind(counts, values, is_log2=True)
