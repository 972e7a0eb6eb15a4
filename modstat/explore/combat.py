"""ComBat: each batch's shift and spread, shrunk across genes (Johnson, Li and Rabinovic 2007)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats
from modstat.data.blocks import map_blocks, transform_blocks
from modstat.data.dataset import Dataset
from modstat.data.labels import Factor
from modstat.errors import ModstatError, listing
from modstat.numerics.rounding import is_rounding_noise

_FEWEST_GENES = 10
_MAX_STEPS, _SETTLED = 200, 1e-9


class Parts(NamedTuple):
    """A block by least squares. `kept` is what stays: the grand mean and the effects to keep."""

    kept: Floats
    batch: Floats
    residuals: Floats


class _Estimates(NamedTuple):
    """Each gene's SD; then genes × batches, in units of it."""

    sd: Floats
    sizes: Floats
    shifts: Floats
    squares: Floats


@dataclass(frozen=True, eq=False)
class _Batches:
    split: Callable[[Floats], Parts]
    factor: Factor

    def estimates(self, block: Floats) -> _Estimates:
        parts, seen = self.split(block), ~np.isnan(block)
        members = np.eye(len(self.factor.levels))[self.factor.codes]
        sizes, squares = seen @ members, np.square(np.nan_to_num(parts.residuals)) @ members
        variance = squares.sum(axis=1) / sizes.sum(axis=1)
        variance[is_rounding_noise(variance, np.fmax.reduce(np.abs(block), axis=1))] = np.nan
        sd = np.sqrt(variance)[:, None]
        shifts = np.where(seen, parts.batch, 0) @ members / sizes
        return _Estimates(sd, sizes, shifts / sd, squares / sd**2)

    def adjusted(self, block: Floats, shifts: Floats, spreads: Floats) -> Floats:
        parts, codes = self.split(block), self.factor.codes
        return parts.kept + (parts.batch + parts.residuals - shifts[:, codes]) / spreads[:, codes]


def _posterior(found: _Estimates, batches: Factor) -> tuple[Floats, Floats]:
    """Shifts are normal and variances inverse gamma, with the moments of all genes' estimates."""
    sizes, shifts = found.sizes, found.shifts
    variances = np.where(sizes > 1, found.squares / (sizes - 1), np.nan)
    if (poor := np.count_nonzero(variances > 0, axis=0) < _FEWEST_GENES).any():
        raise ModstatError(
            f"ComBat needs {_FEWEST_GENES} genes that vary in every batch, and the batches "
            f"{listing(np.array(batches.levels, dtype=object)[poor])} of {batches.name!r} have "
            'too few samples or genes for that. Drop them, or use method="linear".'
        )
    centre, spread = np.nanmean(shifts, axis=0), np.nanvar(shifts, axis=0, ddof=1)
    typical = np.nanmean(variances, axis=0)
    # The prior's shape less 1, kept finite where all genes have the same variance.
    firmness = 1 + typical**2 / (np.nanvar(variances, axis=0, ddof=1) + _SETTLED)
    variances = np.broadcast_to(typical, shifts.shape)
    for _ in range(_MAX_STEPS):
        shrunk = centre + (shifts - centre) * sizes * spread / (sizes * spread + variances)
        squares = found.squares + sizes * np.square(shifts - shrunk)
        before, variances = variances, (firmness * typical + squares / 2) / (firmness + sizes / 2)
        if np.nanmax(np.abs(variances / before - 1)) < _SETTLED:
            break
    return shrunk, variances


def combat(data: Dataset, batches: Factor, split: Callable[[Floats], Parts]) -> Dataset:
    """A gene without residual variance has its shifts removed in full."""
    work = _Batches(split, batches)
    with np.errstate(all="ignore"):
        found = map_blocks(work.estimates, data)
        shifts, variances = _posterior(found, batches)
    spreads = np.where(np.isnan(variances), np.inf, np.sqrt(variances))
    return transform_blocks(work.adjusted, data, np.nan_to_num(shifts * found.sd), spreads)
