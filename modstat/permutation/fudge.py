"""The constant s₀ that keeps genes with a tiny standard error from the top of the list."""

import math
import re
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from modstat.arrays import Floats
from modstat.errors import ModstatError
from modstat.numerics.ranks import row_medians

MIN_GENES_TO_TUNE = 500
UNTUNED_QUANTILE = 0.05
# With a few samples s is mostly chance, and tuning picks too small an s₀ to tame it.
SMALL_DESIGN_QUANTILE = 0.5
_CANDIDATES = np.arange(21) / 20


@dataclass(frozen=True)
class FudgeRule:
    """A value, a quantile of the standard errors, or neither, to tune it."""

    value: float | None = None
    quantile: float | None = None

    @classmethod
    def read(cls, given: Any, automatic: float | None) -> "FudgeRule":
        if isinstance(given, str):
            if given == "auto":
                return cls(quantile=automatic)
            if (found := re.fullmatch(r"(\d+\.?\d*) ?%", given)) and float(found[1]) <= 100:
                return cls(quantile=float(found[1]) / 100)
        elif (
            isinstance(given, Real) and not isinstance(given, bool) and 0 <= float(given) < math.inf
        ):
            return cls(value=float(given))
        raise ModstatError(
            f's0={given!r} must be "auto", a number from 0, or a percentile of the standard '
            'errors such as "90%".'
        )

    def choose(self, r: Floats, s: Floats) -> float:
        if self.value is not None:
            return self.value
        if not (varies := s > 0).any():
            return 0.0
        quantile = self.quantile
        if quantile is None:
            quantile = _steadiest(r, s) if len(s) >= MIN_GENES_TO_TUNE else UNTUNED_QUANTILE
        return float(np.quantile(s[varies], quantile))


def _steadiest(r: Floats, s: Floats) -> float:
    """The quantile of s that makes the spread of the scores depend least on s."""
    order = np.argsort(s)
    r, s = r[order], s[order]
    edges = np.quantile(s, np.arange(101) / 100)
    candidates = np.append(0, edges[5::5])[:, None]
    # The first bin holds the minimum too, and so reaches the next distinct edge.
    ends = np.searchsorted(s, np.unique(edges)[1:], side="right")
    bounds = np.unique(np.append(np.searchsorted(s, 0, side="right"), ends))
    spreads = []
    for start, end in pairwise(bounds):
        scores = r[start:end] / (s[start:end] + candidates)
        spreads.append(row_medians(np.abs(scores - row_medians(scores)[:, None])))
    if len(spreads) < 2 or not np.any(spreads):
        return UNTUNED_QUANTILE
    with np.errstate(invalid="ignore"):
        return float(_CANDIDATES[np.nanargmin(np.std(spreads, axis=0) / np.mean(spreads, axis=0))])
