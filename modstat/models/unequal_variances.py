"""Two groups of samples with a variance each: whether pooling them does harm, and the remedy."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from modstat.arrays import Floats, Mask
from modstat.models.influence import Influence
from modstat.numerics.priors.shape import LEAST_DF, GroupSquares

# About where a list at FDR 5% ends when a tenth of the genes change.
LEVEL = 0.005
_STANDARD_ERRORS = 3
_TIED = 1e-14


class Harm(NamedTuple):
    """The pooled test rejects `inflation` times too often at `LEVEL`."""

    inflation: float
    # Whether it would still exceed 1 if the genes' evidence were off by 3 standard errors.
    is_certain: bool
    # The ratio of the SDs, one SD of its log either side of the typical gene's.
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class TwoVariances:
    """The `first` samples have e^θ times the variance of the `second`. Others tell nothing."""

    influence: Influence
    first: Mask
    second: Mask

    @cached_property
    def members(self) -> Floats:
        """Samples × the first, the second and the others."""
        return np.column_stack([self.first, self.second, ~(self.first | self.second)]).astype(float)

    @cached_property
    def df(self) -> Floats:
        return ((1 - self.influence.leverages) @ self.members)[:2]

    @cached_property
    def share(self) -> float:
        """The first group's, of the effects' variance."""
        return float(self.influence.shares @ self.first)

    def summarise(
        self, residuals: Floats, weights: Floats | None, df: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """A block's `GroupSquares`, and the first group's share of each effect's variance.

        They are exact for groups alone. With covariates they use the plain design's leverages.
        """
        observed = ~np.isnan(residuals) if weights is None else ~np.isnan(residuals) & (weights > 0)
        counted = observed.astype(np.float64)
        weights = counted if weights is None else np.where(observed, weights, 0)
        squares = (np.square(np.where(observed, residuals, 0)) * weights) @ self.members[:, :2]
        own = np.maximum(counted @ self.members - self.influence.leverages @ self.members, 0)
        own = own[:, :2] * np.nan_to_num(df / np.einsum("gk->g", own))[:, None]
        sides = np.column_stack([self.first, ~self.first]) * self.influence.shares[:, None]
        variances = np.square(sides.sum(axis=0)) / (weights @ sides)
        shares = variances[:, 0] / np.einsum("gk->g", variances)
        has_df = own > 1e-9
        # What rounding leaves of a tied group would pass for an extreme ratio.
        squares[squares < _TIED * squares[:, ::-1]] = 0
        return squares * has_df, own * has_df, np.nan_to_num(shares, nan=self.share)

    def _inflation(self, centre: float, variance: float) -> float:
        df = self.df.sum()
        nodes = np.linspace(-4, 4, 17)
        ratios, df_share = np.exp(centre + np.sqrt(max(variance, 0)) * nodes), self.df[0] / df
        true, pooled = (share * ratios + 1 - share for share in (self.share, df_share))
        rates = 2 * special.stdtr(df, special.stdtrit(df, LEVEL / 2) * np.sqrt(pooled / true))
        return float(np.average(rates, weights=np.exp(-nodes * nodes / 2)) / LEVEL)

    def harm(self, groups: GroupSquares) -> Harm:
        """Predicted from the mean and the spread of the genes' true log ratios."""
        # Satterthwaite's df of each sum, which exceed its share of the residual df.
        gains = 1 / (1 - np.array(self.leaks))
        if (found := GroupSquares(groups.squares * gains, groups.df * gains).moments()) is None:
            return Harm(1.0, False, 1.0, 1.0)
        least = self._inflation(
            found.centre - _STANDARD_ERRORS * found.centre_se,
            found.variance - _STANDARD_ERRORS * found.variance_se,
        )
        spread = np.sqrt(max(found.variance, 0))
        low, high = np.exp((found.centre + np.array([-spread, spread])) / 2)
        return Harm(self._inflation(found.centre, found.variance), least > 1, low, high)

    @cached_property
    def leaks(self) -> tuple[float, float]:
        """The share of each group's residual squares that covariates bring in from elsewhere."""

        def leak(members: Mask, df: float) -> float:
            rows = self.influence.basis[members]
            inner = rows.T @ rows
            return float(np.clip((np.trace(inner) - np.vdot(inner, inner)) / df, 0, 1 - LEAST_DF))

        return leak(self.first, self.df[0]), leak(self.second, self.df[1])
