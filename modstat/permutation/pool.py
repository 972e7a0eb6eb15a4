"""How many of all the permuted scores lie beyond each observed score, and beyond its negative."""

from dataclasses import dataclass

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.kernels.sam_counts import tally

# Scores closer than this, relative to their size and to a typical one, count as equal.
ROUNDING = 1e-10
_SLOTS_PER_LEVEL = 4


@dataclass(frozen=True, eq=False)
class Levels:
    """Zero and the distinct sizes of the observed scores, each widened by its rounding slack."""

    scale: float
    lows: Floats
    highs: Floats
    index: Ints

    @classmethod
    def of(cls, observed: Floats) -> "Levels":
        sizes = np.sort(np.abs(np.append(observed, 0)))
        # Scores that are zero but for rounding say nothing of the scale.
        real = sizes[sizes > ROUNDING * sizes[-1]]
        scale = float(real[len(real) // 2]) if len(real) else 1.0
        slack = ROUNDING * (sizes + scale)
        is_apart = (sizes - slack)[1:] > (sizes + slack)[:-1]
        lows = (sizes - slack)[np.append(True, is_apart)]
        highs = (sizes + slack)[np.append(is_apart, True)]
        slots = _SLOTS_PER_LEVEL * len(lows)
        # Each slot starts from the last level that lies wholly in an earlier one.
        after = (lows[1:] / (lows[1:] + scale) * slots + 1.001).astype(np.intp)
        index = np.cumsum(np.bincount(after, minlength=slots + 1)[: slots + 1])
        return cls(scale, np.append(lows, np.inf), highs, index.astype(np.uint32))

    def slack(self, scores: Floats) -> Floats:
        return ROUNDING * (np.abs(np.where(np.isinf(scores), 0, scores)) + self.scale)

    def no_counts(self, dtype: type = np.int64) -> Ints:
        return np.zeros(4 * len(self.highs) - 1, dtype)

    def count(self, scores: Floats) -> Ints:
        cells = self.no_counts(np.int32)
        tally(scores, self.lows, self.highs, self.index, self.scale, cells)
        return cells


@dataclass(frozen=True, eq=False)
class Pool:
    """Counts over all relabellings. They are exact at ± any observed score, and at ±∞."""

    # The lower edge of each level, from the most negative.
    edges: Floats
    # Running totals over gap, level, gap, … level, gap.
    totals: Ints
    n_relabellings: int

    @classmethod
    def of(cls, levels: Levels, cells: Ints, n_relabellings: int) -> "Pool":
        edges = np.concatenate([-levels.highs[::-1], levels.lows[1:]])
        # The extra entries serve look-ups of +∞, and of −∞ at position −1.
        totals = np.cumsum(np.append(cells, 0))
        return cls(edges, np.append(totals, [0, 0]), n_relabellings)

    @property
    def size(self) -> int:
        return int(self.totals[-3])

    def cell(self, scores: Floats) -> Ints:
        """A position in `totals`, the same for scores that are equal up to rounding."""
        return 2 * (np.searchsorted(self.edges, scores, side="right") - 1)

    def below(self, scores: Floats) -> Ints:
        return self.totals[self.cell(scores)]

    def up_to(self, scores: Floats) -> Ints:
        return self.totals[self.cell(scores) + 1]

    def outside(self, low: Floats, up: Floats) -> Ints:
        """How many are at most `low`, plus how many are at least `up`."""
        return self.up_to(low) + self.size - self.below(up)

    def p_values(self, scores: Floats) -> Floats:
        """The share that is at least as far from zero, and never less than one score's."""
        return np.clip(self.outside(-np.abs(scores), np.abs(scores)), 1, self.size) / self.size

    def mean_within(self, low: Floats, up: Floats) -> Floats:
        """How many a relabelling has from `low` to `up`, both included."""
        return (self.up_to(up) - self.below(low)) / self.n_relabellings
