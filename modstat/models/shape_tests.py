"""Moderated t and F tests, averaged over the posterior of the covariance's shape.

Arrays are genes × grid. The p-value and interval come from the whole mixture. The table's `se` and
`df` describe it: they are those of the one t law whose precision has the same mean and variance.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from modstat.arrays import Floats
from modstat.data.blocks import map_genes
from modstat.models.moderated import check_test_options
from modstat.numerics import tails
from modstat.numerics.priors.shape import ShapePosterior
from modstat.results.comparison import Comparison
from modstat.results.status import Status

# A value of θ is skipped if it cannot add this share to a gene's p-value.
_NEGLIGIBLE = 1e-5
_SMALLEST_EXACT = 1e-280

Tail = Callable[[Floats, Floats], Floats]


def _average(tail: Tail, statistics: Floats, weights: Floats, df: Floats) -> Floats:
    """Σ w·tail(statistic, df). Tails are the cost, so the likely θ go first to set the scale."""
    total, ceiling = np.zeros(len(df)), np.inf
    floor = np.full((len(df), 1), _NEGLIGIBLE)
    for _ in range(2):
        cells = np.flatnonzero((weights > floor) & (weights <= ceiling))
        genes = cells // weights.shape[1]
        terms = weights.take(cells) * tail(statistics.take(cells), df[genes])
        total += np.bincount(genes, terms, len(df))
        floor, ceiling = _NEGLIGIBLE * total[:, None], _NEGLIGIBLE
    return np.where(np.isnan(weights[:, 0]), np.nan, np.minimum(total, 1))


def _log_average(
    tail: Tail, log_tail: Tail, statistics: Floats, weights: Floats, df: Floats
) -> Floats:
    """The log of `_average`, finite where that underflows."""
    p = _average(tail, statistics, weights, df)
    log_p = np.log(p)
    if (far := p < _SMALLEST_EXACT).any():
        logs = log_tail(statistics[far], df[far, None]) + np.log(weights[far])
        log_p[far] = special.logsumexp(logs, axis=1)
    return log_p


_UPPER = partial(tails.t_p_value, alternative="greater")
_LOG_UPPER = partial(tails.t_log_p_value, alternative="greater")


def described(weights: Floats, precisions: Floats, df: Floats) -> tuple[Floats, Floats]:
    """The mean of a mixture of scaled χ², and Satterthwaite's df for it."""
    weighted = weights * precisions
    mean = np.einsum("gk->g", weighted)
    excess = np.maximum(np.einsum("gk,gk->g", weighted, precisions) / np.square(mean) - 1, 0)
    return mean, df / (1 + np.nan_to_num(excess) * (df / 2 + 1))


def _t_log_p_value(
    sizes: Floats, errors: Floats, weights: Floats, df: Floats, alternative: str, threshold: float
) -> Floats:
    """`sizes` are the effects, signed so that large values speak for the alternative."""
    near = _log_average(_UPPER, _LOG_UPPER, (sizes - threshold) / errors, weights, df)
    if alternative != "two-sided":
        return near
    if not threshold:
        return np.log(2) + np.minimum(near, np.log1p(-np.exp(near)))
    far = _log_average(_UPPER, _LOG_UPPER, (sizes + threshold) / errors, weights, df)
    return np.minimum(np.logaddexp(near, far), 0)


def _t_test(
    effects: Floats, errors: Floats, weights: Floats, df: Floats, alternative: str, threshold: float
) -> tuple[Floats, Floats, Floats, Floats]:
    """The effect, its standard error, their df and the log p-value."""
    effect = np.einsum("gk,gk->g", weights, effects)
    precision, described_df = described(weights, 1 / np.square(errors), df)
    if alternative == "two-sided":
        sizes = effects * np.copysign(1, effect)[:, None]
    else:
        sizes = tails.oriented(effects, alternative)
    log_p = _t_log_p_value(sizes, errors, weights, df, alternative, threshold)
    return effect, 1 / np.sqrt(precision), described_df, log_p


def _upper_bound(
    effects: Floats, errors: Floats, weights: Floats, df: Floats, *, tail: float
) -> Floats:
    """The effect with `tail` of the mixture above it, by Newton's method within a bracket."""
    distinct, position = np.unique(df, return_inverse=True)
    bounds = effects - errors * special.stdtrit(distinct, tail)[position, None]
    low, high = bounds.min(axis=1), bounds.max(axis=1)
    bound = np.einsum("gk,gk->g", weights, bounds)
    heights = (
        np.exp(-special.betaln(df / 2, 0.5))[:, None] / np.sqrt(df)[:, None] * weights / errors
    )
    genes = np.flatnonzero(high > low)
    for _ in range(60):
        if not len(genes):
            break
        here, own_df = bound[genes], df[genes, None]
        t = (here[:, None] - effects[genes]) / errors[genes]
        above = _average(_UPPER, t, weights[genes], df[genes])
        density = np.vecdot(heights[genes], (1 + t * t / own_df) ** (-(own_df + 1) / 2))
        low[genes] = np.where(above > tail, here, low[genes])
        high[genes] = np.where(above > tail, high[genes], here)
        miss = np.log(above / tail)
        there = here + miss * above / density
        inside = (there >= low[genes]) & (there <= high[genes])
        bound[genes] = np.where(inside, there, (low[genes] + high[genes]) / 2)
        genes = genes[np.abs(miss) > np.where(inside, 1e-3, 1e-6)]
    return bound


def _interval(
    effects: Floats, errors: Floats, weights: Floats, df: Floats, alternative: str, level: float
) -> tuple[Floats, Floats]:
    bound = partial(_upper_bound, tail=(1 - level) / tails.sides(alternative))
    unbounded = np.where(np.isnan(weights[:, 0] + effects[:, 0]), np.nan, np.inf)
    rest = errors, weights, df
    return (
        -(unbounded if alternative == "less" else map_genes(bound, -effects, *rest)),
        unbounded if alternative == "greater" else map_genes(bound, effects, *rest),
    )


def shape_t_comparison(
    name: str,
    effects: Floats,
    unscaled_variances: Floats,
    posterior: ShapePosterior,
    *,
    mean: Floats,
    status: Status,
    alternative: str = "two-sided",
    threshold: float = 0.0,
) -> Comparison:
    """The tail is Σ w P(T > t), with the moderated t at each θ. Arrays need only broadcast."""
    check_test_options(alternative, threshold)
    weights, variances, df = posterior
    with np.errstate(all="ignore"):
        errors = np.sqrt(unscaled_variances * variances)
        mixture = np.broadcast_to(effects, weights.shape), errors, weights, df
        test = partial(_t_test, alternative=alternative, threshold=threshold)
        effect, se, described_df, log_p = map_genes(test, *mixture)
        t = effect / se
        if threshold:
            t = np.sign(t) * np.maximum(tails.oriented(t, alternative) - threshold / se, 0)
    return Comparison(
        name=name,
        status=status,
        mean=mean,
        effect=effect,
        se=se,
        kind="t",
        is_against_zero=alternative == "two-sided" and not threshold,
        statistic=t,
        df=described_df,
        p_value=np.exp(log_p),
        log_p_value=log_p.copy,
        interval=partial(_interval, *mixture, alternative),
    )


def _f_tail(tail: Callable[..., Floats], df_numerator: int, f: Floats, df: Floats) -> Floats:
    return tail(f, df_numerator, df)


def shape_f_comparison(
    name: str,
    explained: Floats,
    df_numerator: int,
    posterior: ShapePosterior,
    *,
    mean: Floats,
    status: Status,
) -> Comparison:
    """The tail is Σ w P(F > f), `explained` being the contrasts' sum of squares at each θ."""
    weights, variances, df = posterior
    with np.errstate(all="ignore"):
        f = explained / (df_numerator * variances)
        statistic, described_df = described(weights, f, df)
    tail = partial(_f_tail, tails.f_p_value, df_numerator)
    log_tail = partial(_f_tail, tails.f_log_p_value, df_numerator)
    log_p = map_genes(partial(_log_average, tail, log_tail), f, weights, df)
    return Comparison(
        name=name,
        status=status,
        mean=mean,
        kind="F",
        statistic=statistic,
        df=described_df,
        extra={"df_numerator": df_numerator},
        p_value=np.exp(log_p),
        log_p_value=log_p.copy,
    )
