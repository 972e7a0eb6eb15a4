"""Checking the response of a binomial model."""

from functools import partial
from typing import Any

import numpy as np

from modstat.arrays import Floats
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.errors import ModstatError, listing
from modstat.models.arguments import Spread


def _inspect(block: Floats, cell_trials: Floats | None, trials: Floats) -> tuple[Any, ...]:
    trials = trials if cell_trials is None else cell_trials
    between = (block > 0) & (block < 1)
    return (
        ((block < 0) | (block > trials)).any(axis=1),
        between.any(axis=1),
        (block > 1).any(axis=1),
        np.broadcast_to(trials > 1, block.shape).any(axis=1),
    )


def check_proportions(data: Dataset, trials: Spread | None, family: str) -> tuple[bool, bool]:
    """Refuse what cannot be successes. Say whether the response is 0/1, and whether counted."""
    per_cell = trials if isinstance(trials, Dataset) else None
    per_sample = trials if isinstance(trials, np.ndarray) else np.ones(data.shape[1])
    found = map_blocks(partial(_inspect, trials=per_sample), data, per_cell)
    outside, fractional, several, repeated = found
    if outside.any():
        limit, remedy = ("1", "For counts of successes, pass trials=.")
        if trials is not None:
            limit, remedy = ("their trials", "trials= counts successes and failures together.")
        raise ModstatError(
            f"The genes {listing(data.genes.index[outside])} have values that are not between 0 "
            f"and {limit}. {remedy}"
        )
    is_share = bool(fractional.any() and not several.any())
    if is_share and (family == "binomial" or repeated.any()):
        raise ModstatError(
            f"The genes {listing(data.genes.index[fractional])} hold proportions. Pass the counts "
            'of successes with trials=, or else use family="quasibinomial" without trials.'
        )
    return not (is_share or repeated.any()), not is_share
