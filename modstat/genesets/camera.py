"""The competitive test: do a set's genes change more than the others?"""

from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from modstat.arrays import Floats, Mask
from modstat.design.hypothesis import Hypothesis
from modstat.errors import ModstatError, check_flags
from modstat.genesets.directions import residual_directions
from modstat.genesets.members import Members
from modstat.genesets.result import NO_GENES, SetComparison, for_each_comparison
from modstat.linear.fit import LinearFit
from modstat.numerics.ranks import average_ranks
from modstat.results.comparison import Comparison
from modstat.results.result import Result
from modstat.results.status import NO_VARIANCE, Status

NO_BACKGROUND = "too few other genes"


def _z_scores(t: Floats, df: Floats) -> Floats:
    """The normal deviates with t's tail probabilities, by Hill (1970), CACM 13:617."""
    a = df - 0.5
    b, y = 48 * a * a, a * np.log1p(t * t / df)
    correction = y + 3 - (((0.4 * y + 3.3) * y + 24) * y + 85.5) / (0.8 * y * y + 100 + b)
    return np.copysign(np.sqrt(y) * (1 + correction / b), t)


def _correlations(
    fit: LinearFit, hypothesis: Hypothesis, members: Members, tested: Mask
) -> tuple[Floats, int]:
    """Each set's mean correlation between the residuals of two genes, and its df."""
    genes = tested & (fit.estimates.rss > 0) & members.in_any_set()
    directions = residual_directions(fit, hypothesis, np.flatnonzero(genes))
    sets = members.among(genes)
    inflation = sets.sizes * np.square(sets.means(directions)).sum(axis=1)
    correlations = np.where(sets.sizes > 1, (inflation - 1) / (sets.sizes - 1), np.nan)
    return correlations, directions.shape[1]


def _mean_statistic(z: Floats, sets: Members, correlation: Floats) -> Floats:
    inside, total = sets.sizes, len(z)
    outside = total - inside
    centred = z - z.sum() / total
    difference = sets.means(centred) * total / outside
    variance = (centred @ centred - difference**2 * inside * outside / total) / (total - 2)
    inflation = 1 + (inside - 1) * correlation
    return difference / np.sqrt(variance * (inflation / inside + 1 / outside))


def _rank_statistic(z: Floats, sets: Members, correlation: Floats) -> Floats:
    inside, total = sets.sizes.astype(np.float64), len(z)
    outside = total - inside
    centred = average_ranks(z) - (total + 1) / 2
    excess = sets.matrix @ centred
    within = (outside - 1) * np.arcsin(correlation / 2) + np.arcsin((correlation + 1) / 2)
    variance = inside * outside * (1 / 4 + (outside - 1) / 12 + (inside - 1) * within / (2 * np.pi))
    # Ties narrow the spread of the ranks.
    variance *= 12 * (centred @ centred) / (total**3 - total)
    return np.sign(excess) * np.maximum(np.abs(excess) - 0.5, 0) / np.sqrt(variance)


def _test(
    correlation: float | None,
    ranks: bool,
    fit: LinearFit,
    hypothesis: Hypothesis,
    part: Comparison,
    members: Members,
) -> SetComparison:
    assert part.effect is not None and part.se is not None and part.df is not None
    tested = part.status.ok
    z = _z_scores(part.effect / part.se, np.asarray(part.df))[tested]
    sets = members.among(tested)
    df = np.inf if ranks else len(z) - 2.0
    if correlation is None:
        correlations, residual_df = _correlations(fit, hypothesis, members, tested)
        df = min(residual_df, len(z) - 2.0)
    else:
        correlations = np.full(len(sets.sizes), correlation)
    allowed = np.where(sets.sizes > 1, np.clip(correlations, 0, 1), 0)
    statistic = (_rank_statistic if ranks else _mean_statistic)(z, sets, allowed)
    reasons = {
        NO_GENES: sets.sizes == 0,
        NO_BACKGROUND: (sets.sizes == len(z)) | (len(z) < 3),
        NO_VARIANCE: np.isnan(statistic),
    }
    return SetComparison.of(
        part,
        sets,
        tested,
        status=Status.first_of(len(statistic), reasons),
        statistic=statistic,
        df=df,
        extra={"correlation": correlations},
    )


def camera(
    result: Result,
    sets: Any,
    *,
    by: Any = None,
    correlation: float | None = None,
    ranks: bool = False,
) -> Result:
    """Test whether each set's genes are shifted up or down relative to all other genes.

    The moderated t statistics become z-scores, and those of a set's m genes are compared with
    the rest by a two-sample t test. Genes of a set rise and fall together, so the variance of
    their mean is inflated by 1 + (m − 1)ρ, where ρ is their mean correlation.

    Parameters
    ----------
    result
        One or more comparisons of a fit by `ms.lm` or `ms.voom`.
    sets
        A mapping from each set's name to its gene ids. Ids that the data lacks are ignored.
    by
        The names that the sets use, if not the gene ids: a column of the gene annotation, a
        Series or a sequence.
    correlation
        By default ρ is estimated for each set from the residuals. limma's default is 0.01 for
        all sets, which calls more, and too many wherever ρ is larger.
    ranks
        Use the rank-sum test, which a few extreme genes cannot sway.

    Returns
    -------
    Result
        A row per set, with ``n_genes``, ``direction`` and ``correlation`` among its columns.

    References
    ----------
    Wu and Smyth (2012), Nucleic Acids Research 40:e133.

    Examples
    --------
    >>> result = ms.lm(ms.datasets.golub(), "~ group").compare("group")
    >>> sets = {"granules": ["M27783_s_at", "M84526_at", "M96326_rna1_at", "M19507_at"]}
    >>> ms.camera(result, sets).table[["n_genes", "direction"]]
              n_genes direction
    set
    granules        4        up
    """
    check_flags(ranks=ranks)
    if correlation is not None and not (
        isinstance(correlation, Real) and 0 <= float(correlation) < 1
    ):
        raise ModstatError(
            f"correlation={correlation!r} must be from 0 up to 1, or None to estimate it."
        )
    method = "camera on ranks" if ranks else "camera"
    return for_each_comparison(method, partial(_test, correlation, ranks), result, sets, by)
