"""The scaled inverse-χ² prior on gene variances, and the posterior it gives."""

from dataclasses import dataclass

import numpy as np

from modstat.arrays import Floats


@dataclass(frozen=True, eq=False)
class Prior:
    """What all genes together say about each one's variance.

    Attributes
    ----------
    df
        d₀, the degrees of freedom that the prior is worth; per gene for a robust fit.
    variance
        s₀², the variance that genes are shrunk towards; per gene with a trend.
    """

    df: Floats | float
    variance: Floats | float

    def posterior(self, variances: Floats, df: Floats | float) -> Floats:
        """(d₀s₀² + d s²)/(d₀ + d). A gene with no residual df takes s₀²."""
        with np.errstate(invalid="ignore", divide="ignore"):
            own_share = np.divide(df, np.add(df, self.df))
            own = np.where(np.greater(df, 0), variances, 0.0)
            shared = np.where(np.greater(self.df, 0), self.variance, 0.0)
            return own_share * own + (1 - own_share) * shared

    def describe(self) -> str:
        return f"d0 = {_extent(self.df)}, s0² = {_extent(self.variance)}"

    def __repr__(self) -> str:
        return f"Prior(df={_extent(self.df)}, variance={_extent(self.variance)})"


def _extent(values: Floats | float) -> str:
    known = np.asarray(values)[~np.isnan(values)]
    if not known.size:
        return "nan"
    low, high = known.min(), known.max()
    return f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}"
