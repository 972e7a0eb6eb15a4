"""Calling each gene up, down or unchanged in several comparisons at once."""

from collections.abc import Callable
from typing import Literal, Protocol, TypeAlias, get_args

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Mask
from modstat.errors import ModstatError, check_choice, check_proportion
from modstat.models.moderated import check_effect_size
from modstat.numerics.multiplicity import adjust_p_values
from modstat.results.result import Result

Mode: TypeAlias = Literal["separate", "global", "hierarchical", "nestedF"]
Adjustment: TypeAlias = Literal["bh", "by", "holm", "bonferroni"]
MODES, ADJUSTMENTS = get_args(Mode), get_args(Adjustment)


class _HasCovariance(Protocol):
    def covariance(self, vectors: Floats) -> Floats: ...


def across(result: Result, column: str) -> Floats:
    """Genes × comparisons."""
    return np.column_stack([part.tested(getattr(part, column)) for part in result.parts])


def calls(
    result: Result,
    method: Mode,
    level: float,
    adjust: Adjustment,
    min_effect: float,
    in_stages: Callable[[Mode, float, Adjustment], Floats] | None = None,
) -> pd.DataFrame:
    """The table of `decide`. `in_stages` answers the methods that first select genes by F."""
    check_choice("method", method, MODES if in_stages else MODES[:2])
    check_choice("adjust", adjust, ADJUSTMENTS)
    check_proportion("level", level)
    check_effect_size("min_effect", min_effect)
    if any(part.effect is None for part in result.parts):
        raise ModstatError("A joint test has no direction. Use compare() or contrast().")
    p_value, effect = across(result, "p_value"), across(result, "effect")
    passes: np.ndarray
    if method == "separate":
        passes = np.column_stack([adjust_p_values(p, adjust) < level for p in p_value.T])
    elif method == "global" or in_stages is None:
        passes = adjust_p_values(p_value.ravel(), adjust).reshape(p_value.shape) < level
    else:
        passes = in_stages(method, level, adjust)
    signs = np.sign(effect) * (np.abs(effect) > min_effect) * passes
    return pd.DataFrame(signs, result.genes.index, list(result.comparisons)).astype("Int8")


def _critical_values(count: int, level: float, adjust: str) -> Floats:
    """What the smallest, the next smallest, … of `count` p-values is held against."""
    ranks = np.arange(1, count + 1)
    shares = {
        "bh": ranks / count,
        "by": ranks / count / np.sum(1 / ranks),
        "holm": 1 / ranks[::-1],
        "bonferroni": np.full(count, 1 / max(count, 1)),
    }
    return level * shares[adjust]


def select_genes(p_value: Floats, level: float, adjust: str) -> tuple[Mask, float]:
    """The genes whose joint test passes, and the unadjusted level that this amounts to."""
    selected = adjust_p_values(p_value, adjust) < level
    if not selected.any():
        return selected, 0.0
    critical = _critical_values(int(np.count_nonzero(~np.isnan(p_value))), level, adjust)
    return selected, float(critical[selected.sum() - 1])


def _in_order(keys: Floats, passes: Callable[[np.ndarray], Mask]) -> Mask:
    """Judge each row in order of its keys, and put the decisions back in place."""
    order = np.argsort(keys, axis=1, kind="stable")
    decisions = np.empty(keys.shape, dtype=bool)
    np.put_along_axis(decisions, order, passes(order), axis=1)
    return decisions


def within_genes(p_value: Floats, level: float, adjust: str) -> Mask:
    """Which of each gene's p-values pass, adjusted across its comparisons."""

    def passes(order: np.ndarray) -> Mask:
        below = np.take_along_axis(p_value, order, 1) < _critical_values(
            len(order.T), level, adjust
        )
        if adjust in ("bh", "by"):
            return np.logical_or.accumulate(below[:, ::-1], axis=1)[:, ::-1]
        return np.logical_and.accumulate(below, axis=1)

    return _in_order(p_value, passes)


def nested_f(
    vectors: Floats, rank: int, factor: _HasCovariance, t: Floats, critical: Floats
) -> Mask:
    """Going down by |t|: whether F exceeds `critical` with every larger |t| cut to this one.

    Genes whose `critical` is NaN are not looked at.
    """
    chosen = ~np.isnan(critical)
    covariance = factor.covariance(vectors)
    covariance = covariance[chosen] if len(covariance) == len(t) else covariance
    scale = np.sqrt(covariance.diagonal(axis1=1, axis2=2))
    values, directions = np.linalg.eigh(covariance / scale[:, None] / scale[:, :, None])
    whitener = directions[:, :, -rank:] / np.sqrt(rank * values[:, None, -rank:])
    t, calls = t[chosen], np.zeros(t.shape, dtype=bool)

    def passes(order: np.ndarray) -> Mask:
        ceilings = np.take_along_axis(np.abs(t), order, 1)[:, :, None]
        f = np.square(np.clip(t[:, None], -ceilings, ceilings) @ whitener).sum(axis=2)
        return np.logical_and.accumulate(f > critical[chosen, None], axis=1)

    calls[chosen] = _in_order(-np.abs(t), passes)
    return calls
