"""voom's mean–variance curve."""

from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.kernels.curve import inverse_fourth_powers
from modstat.numerics.lowess import lowess_curve

_FEWEST_GENES = 10
_LOOKUP_STEPS = 2048


class Curve(NamedTuple):
    """√(residual SD) by log₂ count, as the arguments of `inverse_fourth_powers`."""

    x: Floats
    y: Floats
    slopes: Floats
    first: Ints

    @classmethod
    def through(cls, log_counts: Floats, root_sds: Floats, span: float) -> "Curve":
        """Too few genes show no trend, and give equal weights."""
        x, y = np.zeros(1), np.ones(1)
        if len(log_counts) >= _FEWEST_GENES:
            x, y = lowess_curve(log_counts, root_sds, span)
            # A local line can dip to zero, where no gene is.
            y = np.maximum(y, root_sds.min() / 2)
        first = np.searchsorted(x, np.linspace(x[0], x[-1], _LOOKUP_STEPS + 1), side="right") - 1
        return cls(x, y, np.append(np.diff(y) / np.diff(x), 0), np.append(first, len(x) - 1))

    def weights(self, log_counts: Floats) -> Floats:
        """In the place of `log_counts`."""
        inverse_fourth_powers(*self, log_counts.reshape(-1))
        return log_counts
