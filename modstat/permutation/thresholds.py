"""SAM's rule for calling genes: the gap between observed and expected order statistics."""

from dataclasses import dataclass

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.permutation.pool import Levels


@dataclass(frozen=True, eq=False)
class Thresholds:
    """The tested genes in ascending order of score."""

    scores: Floats
    expected: Floats
    # The delta up to which a gene's rank is called, −∞ if by none.
    reach: Floats
    # Whether the gene passes the minimum fold change.
    is_large: Mask
    # Added to a reach before it is compared with a delta.
    slack: float

    @classmethod
    def of(
        cls,
        scores: Floats,
        expected: Floats,
        is_large: Mask,
        levels: Levels,
        is_signed: bool,
        estimator: str,
    ) -> "Thresholds":
        expected = np.where(np.abs(expected) <= levels.slack(expected), 0, expected)
        gaps = scores - expected
        may_rise, may_fall = expected > 0, (expected < 0) & is_signed
        if estimator == "calibrated" and is_signed:
            # By the sign of `expected` alone, half the genes at most could be called on one side.
            quarter = len(scores) // 4
            may_rise |= scores > max(expected[-1 - quarter], 0)
            may_fall |= scores < min(expected[quarter], 0)
        up = np.maximum.accumulate(np.where(may_rise, gaps, -np.inf))
        down = np.maximum.accumulate(np.where(may_fall, -gaps, -np.inf)[::-1])[::-1]
        if estimator == "samr":
            return cls(scores, expected, np.where(scores > 0, up, down), is_large, 0.0)
        # Equal scores are called together, wherever the sign of `expected` changes.
        slack = levels.slack(scores)
        up = up[np.searchsorted(scores, scores + slack, side="right") - 1]
        down = down[np.searchsorted(scores, scores - slack)]
        return cls(scores, expected, np.where(scores > 0, up, down), is_large, float(slack.max()))

    def is_called(self, delta: float) -> Mask:
        return (self.reach + self.slack > delta) & self.is_large

    def exact_grid(self) -> Floats:
        """Zero and each delta at which the calls change."""
        grid = np.unique(np.append(self.reach[self.is_large & (self.reach > 0)], 0))
        return grid[np.diff(grid, prepend=-np.inf) >= self.slack]

    def coarse_grid(self) -> Floats:
        """samr's 50 deltas."""
        return np.abs(self.scores - self.expected).max() * np.square(np.arange(50) / 49)

    def side(self, deltas: Floats, sign: int, filtered: bool = True) -> tuple[Ints, Floats]:
        """How many genes each delta calls on one side, and the score nearest zero among them."""
        members = np.flatnonzero(
            ((self.scores > 0) == (sign > 0)) & (self.is_large | ~np.bool_(filtered))
        )
        outwards = members[::sign]
        first = np.searchsorted(self.reach[outwards] + self.slack, deltas, side="right")
        return len(outwards) - first, np.append(self.scores[outwards], sign * np.inf)[first]
