"""The self-contained test: do a set's genes change at all?"""

from functools import partial
from typing import Any

import numpy as np
from scipy import special

from modstat.arrays import Floats, Mask
from modstat.design.hypothesis import Hypothesis
from modstat.errors import check_choice
from modstat.genesets.directions import residual_directions
from modstat.genesets.members import Members
from modstat.genesets.mixed import TAILS, mixed_p_values
from modstat.genesets.result import NO_GENES, SetComparison, for_each_comparison
from modstat.linear.fit import LinearFit
from modstat.numerics import tails
from modstat.numerics.priors.variance import Prior
from modstat.results.comparison import Comparison
from modstat.results.result import Result
from modstat.results.status import NO_VARIANCE, Status

# The share of the residual df that a variance without the largest effect is worth.
_TRIMMED_DF = 0.92
_QUADRATURE_POINTS = 128
_SMALLEST_TAIL = 1e-100


def _expected_maximum(count: int) -> float:
    """Of `count` independent χ²₁ variables."""
    nodes, weights = special.roots_legendre(_QUADRATURE_POINTS)
    levels = (nodes + 1) / 2
    return count * (weights / 2) @ (levels ** (count - 1) * 2 * special.erfinv(levels) ** 2)


def _of_genes(values: Any, genes: Mask) -> Floats:
    return np.broadcast_to(values, genes.shape)[genes]


def _as_if_complete(tested: Floats, sd: Floats, own_df: Floats, df: int) -> tuple[Floats, Floats]:
    """The effect and SD with the same p-value and the same mean square, on the design's df."""
    tail = np.maximum(special.stdtr(own_df, -np.abs(tested) / sd), _SMALLEST_TAIL)
    t = np.copysign(special.stdtrit(df, tail), tested)
    mean_square = (tested**2 + own_df * sd**2) / (own_df + 1)
    sd = np.sqrt(mean_square * (df + 1) / (t * t + df))
    return t * sd, sd


def _effects(fit: LinearFit, hypothesis: Hypothesis, part: Comparison, genes: Mask) -> Floats:
    """Genes × (the tested effect, then the residual ones), which have one law under the null."""
    assert part.effect is not None and part.se is not None
    directions = residual_directions(fit, hypothesis, np.flatnonzero(genes))
    n_genes, df = directions.shape
    tested = (part.effect / part.se * np.sqrt(fit.moderation.variances))[genes]
    sd, own_df = np.sqrt(_of_genes(fit.variances, genes)), _of_genes(fit.residual_df, genes)
    if (gapped := own_df < df).any():
        tested[gapped], sd[gapped] = _as_if_complete(tested[gapped], sd[gapped], own_df[gapped], df)
    effects = np.empty((n_genes, df + 1))
    effects[:, 0] = tested
    np.multiply(directions, np.sqrt(df) * sd[:, None], out=effects[:, 1:])
    return effects


def _standard_deviations(fit: LinearFit, genes: Mask, effects: Floats) -> tuple[Floats, Floats]:
    """Moderated, from all effects but the largest, and from all.

    The first keeps a real change out of the variance. The second is the same after any rotation.
    """
    count, df = effects.shape[1], _of_genes(fit.residual_df, genes)
    squares = np.einsum("gk,gk->g", effects, effects)
    largest = np.maximum(effects.max(axis=1), -effects.min(axis=1)) ** 2
    trimmed, whole = (squares - largest) / (count - _expected_maximum(count)), squares / count
    if fit.prior is not None:
        prior = Prior(_of_genes(fit.prior.df, genes), _of_genes(fit.prior.variance, genes))
        trimmed, whole = prior.posterior(trimmed, _TRIMMED_DF * df), prior.posterior(whole, df + 1)
    return np.sqrt(np.where(trimmed > 0, trimmed, whole))[:, None], np.sqrt(whole)[:, None]


def _test(
    mixed: str, fit: LinearFit, hypothesis: Hypothesis, part: Comparison, members: Members
) -> SetComparison:
    used = part.status.ok & (fit.estimates.rss > 0) & members.in_any_set()
    sets = members.among(used)
    effects = _effects(fit, hypothesis, part, used)
    trimmed, whole = _standard_deviations(fit, used, effects)
    effects /= trimmed
    means, df = sets.means(effects), effects.shape[1] - 1.0
    t = means[:, 0] / np.sqrt(np.square(means[:, 1:]).mean(axis=1))
    p = tails.t_p_value(t, df)
    if mixed == "calibrated":
        effects *= trimmed / whole
    return SetComparison.of(
        part,
        sets,
        used,
        status=Status.first_of(len(t), {NO_GENES: sets.sizes == 0, NO_VARIANCE: ~np.isfinite(t)}),
        statistic=t,
        df=df,
        p_value=p,
        mixed_p_value=np.where(sets.sizes > 1, mixed_p_values(effects, sets, mixed), p),
    )


def fry(result: Result, sets: Any, *, by: Any = None, mixed: str = "calibrated") -> Result:
    """Test whether each set's genes change at all, whatever the other genes do.

    Each gene's data is rotated into its tested effect and d residual effects, and scaled by a
    moderated standard deviation. These are averaged over the set, and t is the first average
    over the root mean square of the others, on d degrees of freedom. That holds for any
    correlation between genes.

    Parameters
    ----------
    result, sets, by
        As for `camera`.
    mixed
        ``"limma"`` gives limma's approximation to the mixed p-value, which is too small for
        large sets in small experiments, and too large for small sets.

    Returns
    -------
    Result
        A row per set. ``p_value`` is for a change in one ``direction``; ``mixed_p_value`` is for
        changes either way, which would cancel in the average.

    References
    ----------
    Wu et al. (2010), Bioinformatics 26:2176, of whose rotation test this is the limit.

    Examples
    --------
    >>> result = ms.lm(ms.datasets.golub(), "~ group").compare("group")
    >>> sets = {"granules": ["M27783_s_at", "M84526_at", "M96326_rna1_at", "M19507_at"]}
    >>> bool(ms.fry(result, sets).table.loc["granules", "p_value"] < 1e-6)
    True
    """
    check_choice("mixed", mixed, TAILS)
    return for_each_comparison("fry", partial(_test, mixed), result, sets, by)
