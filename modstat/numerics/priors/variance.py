"""The scaled inverse-χ² prior on gene variances, and the posterior it gives."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from modstat.arrays import Floats, Mask
from modstat.numerics import tails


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
            has_df = np.greater(df, 0)
            own = variances if has_df.all() else np.where(has_df, variances, 0.0)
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


# The B statistic: the posterior log odds that a gene is changed (Smyth 2004, section 6.3).


CHANGED_SHARE = 0.01
# The standard deviation of true log fold changes is taken to lie between these.
_EFFECT_LIMITS = np.array([0.1, 4.0])
_NORMAL_DF = 1e6


def _on_largest_df(t: Floats, df: Floats) -> Floats:
    """|t| with the same tail probability on the largest df."""
    size = np.abs(t)
    fewer = df < df.max()
    tail = special.stdtr(df[fewer], -size[fewer])
    size[fewer] = -special.stdtrit(df.max(), np.maximum(tail, 1e-150))
    return size


def _effect_variance(t: Floats, df: Floats, unscaled_se: Floats, typical: float) -> float:
    """v₀, from how far the largest statistics exceed the quantiles expected of them."""
    count = int(np.ceil(CHANGED_SHARE / 2 * len(t)))
    share = max(CHANGED_SHARE, count / len(t))
    size = _on_largest_df(t, df)
    top = np.argpartition(-size, count - 1)[:count]
    top = top[np.argsort(-size[top])]
    p_value = tails.t_p_value(size[top], df.max())
    target = ((np.arange(count) + 0.5) / len(t) - (1 - share) * p_value) / share
    excess = np.square(size[top] / special.stdtrit(df.max(), target / 2)) - 1
    variances = np.where(target > p_value, np.square(unscaled_se[top]) * excess, 0.0)
    return float(np.clip(variances, *np.square(_EFFECT_LIMITS) / typical).mean())


def log_odds(
    t: Floats, df: Floats | float, unscaled_se: Floats | float, prior: Prior, tested: Mask
) -> Floats:
    """B of each moderated t. Only the `tested` genes inform the prior on effects."""
    if not tested.any():
        return np.full(len(t), np.nan)
    t, df, unscaled_se = np.broadcast_arrays(t, df, unscaled_se)
    typical = float(np.nanmedian(prior.variance))
    v0 = _effect_variance(t[tested], df[tested], unscaled_se[tested], typical)
    ratio, squared = 1 + v0 / np.square(unscaled_se), np.square(t)
    evidence = np.where(
        np.greater(prior.df, _NORMAL_DF),
        squared * (1 - 1 / ratio),
        (1 + df) * np.log((squared + df) / (squared / ratio + df)),
    )
    return special.logit(CHANGED_SHARE) + (evidence - np.log(ratio)) / 2
