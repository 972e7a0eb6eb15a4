"""Each gene's score under the true labels, and why some genes have none."""

from functools import partial
from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats, Mask
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.numerics.rounding import is_rounding_noise
from modstat.permutation.response import Response
from modstat.permutation.scores import Centred
from modstat.results import status


class Observed(NamedTuple):
    r: Floats
    s: Floats
    effect: Floats
    mean: Floats
    df: Floats
    is_constant: Mask
    # Paired samples that are not constant may still differ by nothing.
    is_zero: Mask
    # Genes × groups: the group's mean less the gene's, NaN where the group is absent.
    contrasts: Floats


def _summarise(response: Response, block: Floats) -> Observed:
    score = response.score
    weights = score.weights(response.scheme.codes[None])
    r, s = score.parts(block, weights, None)
    x = Centred.of(block)
    units = Centred.of(score.units(block)) if response.kind == "paired" else x
    size = np.abs(x.mean) + np.sqrt(x.squares / x.n)
    if response.kind in ("one-class", "paired"):
        s[:, is_rounding_noise(units.squares / units.n, size)] = 0
    members = np.empty((block.shape[1], 0))
    if response.groups:
        members = np.eye(len(response.groups.levels))[response.groups.codes]
    sizes = members.sum(axis=0) if x.seen is None else x.seen.T @ members
    return Observed(
        r=r[0],
        s=s[0],
        effect=score.effects(block, weights, None, r)[0],
        mean=x.mean,
        df=units.n - score.n_parameters,
        is_constant=is_rounding_noise(x.squares / x.n, size),
        is_zero=is_rounding_noise(units.squares / units.n + np.square(units.mean), size),
        contrasts=x.values.T @ members / sizes,
    )


def observe(data: Dataset, response: Response) -> Observed:
    return map_blocks(partial(_summarise, response), data)


def reasons(observed: Observed, response: Response) -> dict[str, Mask]:
    """Why genes cannot be scored, whatever s₀ is."""
    levels = response.groups.levels if response.groups else ()
    is_undefined = ~np.isfinite(observed.r + observed.s)
    return {
        status.ALL_MISSING: np.isnan(observed.mean),
        **{
            status.absent_in(level): np.isnan(contrast)
            for level, contrast in zip(levels, observed.contrasts.T, strict=True)
        },
        status.TOO_FEW: (observed.df < 1) | (is_undefined & ~observed.is_constant),
        status.CONSTANT: observed.is_constant,
        status.NO_VARIANCE: observed.is_zero,
    }
