"""Reading a response with its weights, offsets and trials, as `Cells`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from modstat.arrays import Floats
from modstat.data.dataset import Dataset
from modstat.generalised.cells import Cells, log_or_zero
from modstat.models.arguments import Spread, split
from modstat.models.observations import Observations


def observe(
    data: Dataset, weights: Spread | None, offset: Spread | None, trials: Spread | None
) -> Observations:
    """Observations whose `map` calls `summarise(cells, *per_gene)`."""
    per_sample, per_cell = zip(*map(split, (weights, offset, trials)), strict=True)
    read: Any = partial(_read, per_sample)
    return Observations(data, read, (None, *per_cell))


def with_dispersions(observations: Observations, dispersions: Floats) -> Observations:
    return replace(observations, alongside=(dispersions, *observations.alongside[1:]))


def _read(
    per_sample: tuple[Floats | None, ...],
    block: Floats,
    dispersions: Floats | None,
    *per_cell: Floats | None,
) -> tuple[Cells]:
    def laid_out(row: Floats | None, matrix: Floats | None, default: float) -> Floats:
        if matrix is not None:
            return np.array(matrix.T, order="C")
        return (np.full(block.shape[1], default) if row is None else row)[:, None]

    weights, offset, trials = map(laid_out, per_sample, per_cell, (1.0, 0.0, 1.0))
    cells = _cells(np.array(block.T, order="C"), weights, offset, trials)
    return (cells if dispersions is None else cells._replace(dispersion=np.array(dispersions)),)


def _cells(y: Floats, weights: Floats, offset: Floats, trials: Floats) -> Cells:
    weights = np.broadcast_to(weights * trials, y.shape).copy()
    if (trials != 1).any():
        y /= trials
    if (missing := np.isnan(y) | (weights == 0)).any():
        y[missing] = weights[missing] = 0
        offset, trials = np.nan_to_num(offset), np.where(trials > 0, trials, 1)
    zero = np.zeros(y.shape[1])
    return Cells(y, log_or_zero(y), weights, offset, trials, zero, zero)
