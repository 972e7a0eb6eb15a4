"""Log counts per million, and the precision that the mean–variance trend gives each."""

from dataclasses import dataclass

import numpy as np

from modstat.arrays import Floats
from modstat.linear.curve import Curve


@dataclass(frozen=True, eq=False)
class Scale:
    """Takes counts to log₂(10⁶ (y + ½)/(L + 1)), with L from per-sample or per-cell offsets."""

    offsets: Floats | None
    # The 1 of L + 1, or 0 for offsets that are not in reads.
    added: float

    def log_millions(self, cell_offsets: Floats | None) -> Floats | float:
        offsets = self.offsets if cell_offsets is None else cell_offsets
        return 0.0 if offsets is None else np.log2((np.exp(offsets) + self.added) / 1e6)

    def log_cpm(self, counts: Floats, cell_offsets: Floats | None) -> Floats:
        values = np.log2(counts + 0.5)
        values -= self.log_millions(cell_offsets)
        # Equal counts, above all zeros, would differ by library size alone: keep them constant.
        genes = np.flatnonzero(~(np.abs(counts[:, 0] - counts[:, -1]) > 0))
        genes = genes[np.fmin.reduce(counts[genes], 1) == np.fmax.reduce(counts[genes], 1)]
        values[genes] = 0 * values[genes] + np.nanmean(values[genes], axis=1, keepdims=True)
        return values

    def unweighted(
        self, counts: Floats, cell_offsets: Floats | None, given: Floats | None
    ) -> tuple[Floats, Floats | None]:
        return self.log_cpm(counts, cell_offsets), given

    def weighted(
        self,
        curve: Curve,
        q: Floats,
        counts: Floats,
        cell_offsets: Floats | None,
        given: Floats | None,
        coordinates: Floats,
    ) -> tuple[Floats, Floats]:
        fitted = coordinates @ q.T
        fitted += self.log_millions(cell_offsets)
        weights = curve.weights(fitted)
        return self.log_cpm(counts, cell_offsets), weights if given is None else weights * given
