"""Reading a response with its weights, offsets and trials, as `Cells`."""

import numpy as np

from modstat.arrays import Floats
from modstat.generalised.cells import Cells, log_or_zero
from modstat.models.observations import Block


def as_cells(block: Block) -> Cells:
    """The block's parameters, once there are any, are its dispersions."""

    def laid_out(given: Floats | None, default: float) -> Floats:
        given = np.full(block.values.shape[1], default) if given is None else given
        return given[:, None] if given.ndim == 1 else np.array(given.T, order="C")

    cells = _cells(
        np.array(block.values.T, order="C"),
        laid_out(block.weights, 1.0),
        laid_out(block.offsets, 0.0),
        laid_out(block.trials, 1.0),
    )
    dispersions = block.parameters
    return cells if dispersions is None else cells._replace(dispersion=np.array(dispersions))


def _cells(y: Floats, weights: Floats, offset: Floats, trials: Floats) -> Cells:
    weights = np.broadcast_to(weights * trials, y.shape).copy()
    if (trials != 1).any():
        y /= trials
    if (missing := np.isnan(y) | (weights == 0)).any():
        y[missing] = weights[missing] = 0
        offset, trials = np.nan_to_num(offset), np.where(trials > 0, trials, 1)
    zero = np.zeros(y.shape[1])
    return Cells(y, log_or_zero(y), weights, offset, trials, zero, zero)
