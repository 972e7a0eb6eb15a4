"""Allowing in a test, whichever it is, for the hidden factors being estimated."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from modstat.arrays import Floats
from modstat.design.basis import span
from modstat.design.design import Design
from modstat.design.hypothesis import Hypothesis
from modstat.errors import ModstatError
from modstat.numerics import tails
from modstat.results.comparison import Comparison

# From here on, the factors take as much of a comparison's information as they leave.
_CLOSE = 0.5


def _log_tail(part: Comparison, statistic: Floats, alternative: str) -> Floats:
    df = np.inf if part.df is None else part.df
    if part.effect is None:
        return tails.f_log_p_value(statistic, part.extra["df_numerator"], df)
    return tails.t_log_p_value(statistic, df, alternative)


def _widened(
    interval: Callable[[float], tuple[Floats, Floats]], effect: Floats, ratio: Floats, level: float
) -> tuple[Floats, Floats]:
    low, high = interval(level)
    return effect + (low - effect) * ratio, effect + (high - effect) * ratio


def allow_for_hidden(
    part: Comparison, hypothesis: Hypothesis, design: Design, alternative: str
) -> Comparison:
    """Raise the variance of a test that took the factors as known.

    The p-value grows as the tail of the statistic does, which is exact for t and F, and keeps
    whatever else the test has allowed for.
    """
    hidden, basis = design.hidden, design.basis
    if hidden is None:
        return part
    shares = np.square(weights := basis.q @ hypothesis.vectors).sum(axis=1)
    if not hidden.has_means and np.abs(weights.sum(axis=0)).max() > 1e-6 * np.sqrt(shares.sum()):
        raise ModstatError(
            f"{hypothesis.name!r} is about a mean, and hidden factors can only be placed for "
            "differences. Ask for a difference, or fit without hidden=."
        )
    inflation = max(shares @ hidden.excess / shares.sum(), 1) * (1 + hidden.errors)
    ratio = np.sqrt(inflation)
    statistic = part.statistic / (inflation if part.effect is None else ratio)
    change = _log_tail(part, statistic, alternative) - _log_tail(part, part.statistic, alternative)
    log_p = np.minimum(part.log_p() + np.nan_to_num(change), 0)
    interval = None
    if part.interval and part.effect is not None:
        interval = partial(_widened, part.interval, part.effect, ratio)
    return replace(
        part,
        statistic=statistic,
        se=None if part.se is None else part.se * ratio,
        p_value=np.exp(log_p),
        log_p_value=partial(np.copy, log_p),
        interval=interval,
        log_odds=None,
    )


def hidden_notes(design: Design, hypotheses: Sequence[Hypothesis]) -> tuple[str, ...]:
    """A real effect that resembles a factor is removed with it, which the user should hear of."""
    if design.hidden is None:
        return ()
    own = span(design.basis.q.T @ design.matrix[:, : len(design.own_columns)])
    shares = [
        1 - np.square(own.T @ h.vectors).sum() / np.square(h.vectors).sum() for h in hypotheses
    ]
    if (share := max(shares)) < _CLOSE:
        return ()
    return (
        f"The hidden factors go closely with {hypotheses[shares.index(share)].name!r} (R² = "
        f"{share:.2f}), and genes that differ as they do are not called. If the factors are part "
        "of the biology, give controls=, or fit without hidden=.",
    )
