"""Allowing in a test, whichever it is, for the hidden factors being estimated."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from modstat.arrays import Floats
from modstat.design.basis import span
from modstat.design.design import Design, Hidden
from modstat.design.hypothesis import Hypothesis
from modstat.errors import ModstatError
from modstat.numerics import tails
from modstat.results.comparison import Comparison

# From here on, the factors take as much of a comparison's information as they leave.
_CLOSE = 0.5
_RARE = 0.05
# A variance raised by this much is worth a line in the summary.
_NOTABLE = 1.25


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


def _null_variance(hidden: Hidden, weights: Floats) -> float:
    """Of the z-scores of a contrast of the samples: an empirical null (Efron 2004, JASA 99:96).

    It is what most genes show, and at least what held-out samples predict. A width beyond chance
    comes from real effects, and says the less about the null the further beyond it lies.
    """
    shares = np.square(weights).sum(axis=1)
    excess = max(shares @ hidden.excess / shares.sum(), 1)
    _, width = max(hidden.widths, key=lambda term: np.square(term[0].T @ weights).sum())
    return max(excess, min(width, (excess * hidden.widest) ** 2 / width))


def allow_for_hidden(
    part: Comparison, hypothesis: Hypothesis, design: Design, alternative: str
) -> Comparison:
    """Raise the variance of a test that took the factors as known, and as all that genes share.

    The p-value grows as the tail of the statistic does, which is exact for t and F, and keeps
    whatever else the test has allowed for.
    """
    hidden, basis = design.hidden, design.basis
    if hidden is None:
        return part
    weights = basis.q @ hypothesis.vectors
    if not hidden.has_means and np.abs(weights.sum(axis=0)).max() > 1e-6 * np.linalg.norm(weights):
        raise ModstatError(
            f"{hypothesis.name!r} is about a mean, and hidden factors can only be placed for "
            "differences. Ask for a difference, or fit without hidden=."
        )
    inflation = _null_variance(hidden, weights) * (1 + hidden.errors)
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
    close = []
    for hypothesis in hypotheses:
        vectors = hypothesis.vectors
        share = 1 - np.square(own.T @ vectors).sum() / np.square(vectors).sum()
        # For factors that have nothing to do with the design, R² follows a beta law.
        shapes = vectors.shape[1] / 2 * np.array([len(design.hidden.names), design.residual_df + 1])
        if share >= min(_CLOSE, special.betainccinv(*shapes, _RARE)):
            close.append(f"{hypothesis.name!r} (R² = {share:.2f})")
    notes = []
    raised = max(_null_variance(design.hidden, design.basis.q @ h.vectors) for h in hypotheses)
    if raised >= _NOTABLE:
        notes.append(f"What the factors miss raises the variances by up to {raised - 1:.0%}.")
    if not close:
        return tuple(notes)
    return (
        *notes,
        f"The hidden factors go with {', '.join(close[:3])}{' and more' * (len(close) > 3)}. Real "
        "effects that have their pattern are removed with them, and may be most: compare with a "
        "fit without hidden=. If the factors are part of the biology, use that, or give controls=.",
    )
