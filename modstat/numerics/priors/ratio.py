"""The shape prior for two groups: θ is the log of the first one's variance over the second's."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats
from modstat.numerics.priors.moments import log_bias, log_spread, per_distinct
from modstat.numerics.priors.shape import FEWEST_GENES, Profile, ShapePrior, narrowest, shape_grid

# A sample with more leverage than this leaves has no residual to speak of.
LEAST_DF = 0.05
# How far the grid reaches from the typical θ: to SDs 20 times apart.
_REACH = 6.0
# Few genes get a flat prior, under which the grid has to hold the whole likelihood of each.
_FLAT_REACH = 14.0


class RatioMoments(NamedTuple):
    """The mean and variance of the genes' true θ, with their standard errors."""

    centre: float
    variance: float
    centre_se: float
    variance_se: float


class GroupSquares(NamedTuple):
    """Genes × 2: sums of squares, as independent χ² times the groups' variances, and their df."""

    squares: Floats
    df: Floats

    def _informative(self) -> "GroupSquares":
        usable = ((self.squares > 0) & (self.df > LEAST_DF)).all(axis=1)
        return GroupSquares(self.squares[usable], self.df[usable])

    def moments(self) -> RatioMoments | None:
        """From the log ratios, less their sampling variance. `None` if too few genes have one."""
        squares, df = self._informative()
        if len(df) < FEWEST_GENES:
            return None
        logs = [1, -1] @ (np.log(squares / df).T + [per_distinct(log_bias, part) for part in df.T])
        excess = np.square(logs - logs.mean()) - sum(per_distinct(log_spread, d) for d in df.T)
        root = np.sqrt(len(logs))
        return RatioMoments(logs.mean(), excess.mean(), logs.std() / root, excess.std() / root)

    def ratio_prior(self, grid: Floats) -> ShapePrior:
        """A prior that borrows only the ratio of the variances from other genes, not their size."""
        prior, found = ShapePrior.flat(grid), self.moments()
        if found is None:
            return prior
        spread = np.sqrt(max(found.variance, 0) + found.centre_se**2)
        return replace(prior, centre=np.array([found.centre]), spread=max(spread, narrowest(grid)))

    def profile(self, leaks: tuple[float, float] = (0, 0)) -> tuple[Floats, Profile]:
        """A grid, and the profile on it. A share `leaks` of each sum is the other group's noise."""
        squares, df = self._informative()
        logs = np.log(squares / df) @ [1, -1] if len(df) else np.zeros(1)
        if len(logs) < FEWEST_GENES:
            low, high = logs.min() - _FLAT_REACH, logs.max() + _FLAT_REACH
        else:
            low, high = np.median(logs) + np.array([-_REACH, _REACH])
        grid = shape_grid(low, high, *df.max(axis=0, initial=1))
        own = np.array([[1 - leaks[0]], [leaks[1]]])
        scales = own * np.exp(grid) + (1 - own)
        total_df = np.einsum("gk->g", self.df)
        return grid, Profile(self.squares @ (1 / scales), self.df @ np.log(scales), total_df)
