"""Moderated t and F tests, from each gene's estimates and the prior on variances."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.blocks import map_genes
from modstat.data.runner import light_block_rows
from modstat.errors import ModstatError, check_choice
from modstat.numerics import tails
from modstat.numerics.priors.variance import Prior, log_odds
from modstat.results.comparison import Comparison
from modstat.results.status import Status


def shared_df(df: Floats) -> Floats | float:
    """One number if all genes have the same, which makes every later step quicker."""
    return df if np.ptp(df) else float(df[0])


def of_genes(values: Floats | float, genes: Ints) -> Floats | float:
    """Some genes' entries of a quantity that may be one number for all."""
    return values[genes] if isinstance(values, np.ndarray) and values.ndim else values


@dataclass(frozen=True, eq=False)
class Moderation:
    """The variance that each gene is tested against, and its degrees of freedom."""

    variances: Floats
    df: Floats | float
    prior: Prior | None

    @classmethod
    def of(cls, variances: Floats, df: Floats | float, prior: Prior | None) -> "Moderation":
        """Posterior variances on d + d₀ df, capped at the df of all genes that inform the prior.

        `variances` are as given to `fit_prior`. Without a prior, each gene keeps its own.
        """
        if prior is None:
            return cls(variances, df, None)
        informs = variances > 0
        pooled_df = (
            np.where(informs, df, 0).sum() if np.ndim(df) else df * np.count_nonzero(informs)
        )
        total_df = np.minimum(np.add(df, prior.df), np.maximum(pooled_df, df))
        return cls(prior.posterior(variances, df), total_df, prior)

    def take(self, genes: Ints) -> "Moderation":
        """The genes at these positions."""
        if (prior := self.prior) is not None:
            df, variance = of_genes(prior.df, genes), of_genes(prior.variance, genes)
            prior = replace(prior, df=df, variance=variance)
        return Moderation(self.variances[genes], of_genes(self.df, genes), prior)


def check_effect_size(name: str, size: float) -> None:
    if not isinstance(size, Real) or not 0 <= float(size) < np.inf:
        raise ModstatError(
            f"{name}={size!r} must be 0 or more, on the scale of the effect: "
            "np.log2(1.5) asks for a 1.5-fold change."
        )


def check_test_options(alternative: str, threshold: float) -> None:
    check_choice("alternative", alternative, tails.ALTERNATIVES)
    check_effect_size("threshold", threshold)


def t_name(kind: str, threshold: float) -> str:
    return f"{kind} t against {threshold:g}" if threshold else f"{kind} t"


def t_p_values(t: Floats, df: Floats | float, alternative: str) -> Floats:
    """`tails.t_p_value`, on threads if the genes are many."""
    tail = partial(tails.t_p_value, alternative=alternative)
    return map_genes(tail, t, df, block_genes=light_block_rows(1))


def threshold_p_value(
    near: Floats, far: Floats, df: Floats | float, *, alternative: str, log: bool = False
) -> Floats:
    """The upper tail beyond the nearer end of the null interval, plus that beyond the farther."""
    tail = tails.t_log_p_value if log else tails.t_p_value
    if alternative != "two-sided":
        return tail(near, df, "greater")
    return (np.logaddexp if log else np.add)(tail(near, df, "greater"), tail(far, df, "greater"))


def t_comparison(
    name: str,
    effect: Floats,
    unscaled_se: Floats | float,
    moderation: Moderation,
    *,
    mean: Floats,
    status: Status,
    alternative: str = "two-sided",
    threshold: float = 0.0,
) -> Comparison:
    """t = effect/(u s̃); with a `threshold`, the TREAT test that the effect exceeds it."""
    check_test_options(alternative, threshold)
    df, prior = moderation.df, moderation.prior
    with np.errstate(all="ignore"):
        se = unscaled_se * np.sqrt(moderation.variances)
        t = effect / se
        shared: dict[str, Any] = {"name": name, "status": status, "mean": mean}
        shared.update(effect=effect, se=se, df=df)
        if not threshold:
            return Comparison.of_t(
                **shared,
                statistic=t,
                alternative=alternative,
                p_value=t_p_values(t, df, alternative),
                log_odds=prior and partial(log_odds, t, df, unscaled_se, prior, status.ok),
            )
        size = tails.oriented(t, alternative)
        near, far = size - threshold / se, size + threshold / se
        p_value = partial(threshold_p_value, alternative=alternative)
        return Comparison(
            **shared,
            kind="t",
            statistic=np.sign(t) * np.maximum(near, 0),
            p_value=map_genes(p_value, near, far, df),
            log_p_value=partial(p_value, near, far, df, log=True),
            interval=partial(tails.t_interval, effect, se, df, alternative),
        )


def f_comparison(
    name: str,
    explained: Floats,
    df_numerator: int,
    moderation: Moderation,
    *,
    mean: Floats,
    status: Status,
) -> Comparison:
    """F = explained/(k s̃²), `explained` being the sum of squares of k contrasts."""
    with np.errstate(all="ignore"):
        f = explained / (df_numerator * moderation.variances)
    return Comparison.of_f(
        name=name,
        status=status,
        mean=mean,
        statistic=f,
        df=moderation.df,
        df_numerator=df_numerator,
        p_value=map_genes(tails.f_p_value, f, df_numerator, moderation.df),
    )
