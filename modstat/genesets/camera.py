"""The competitive test: do a set's genes change more than the others?"""

from functools import partial
from numbers import Real
from typing import Literal

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.types import Labels
from modstat.errors import ModstatError, check_choice, check_flags
from modstat.genesets.members import GeneSets, Members
from modstat.genesets.residuals import gene_model, set_correlations
from modstat.genesets.result import (
    NO_BACKGROUND,
    SetComparison,
    SetResult,
    Tested,
    for_each_comparison,
)
from modstat.history import recorded
from modstat.numerics.ranks import average_ranks
from modstat.results.result import Result
from modstat.results.status import NO_VARIANCE, Status


def noise_share(variance: float, sizes: Ints, correlation: Floats) -> Floats:
    """The part of the variance of a set's mean z-score that is noise, and so holds ρ.

    z-scores of this `variance` are noise of variance 1, which is correlated, plus real effects.
    """
    inflation = 1 + (sizes - 1) * correlation
    return inflation / (inflation + max(variance - 1, 0))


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
    correlation: float | None, ranks: bool, is_additive: bool, tested: Tested
) -> list[SetComparison]:
    model, sets = gene_model(tested), tested.sets
    z, most_df = model.z, len(model.z) - 2.0
    df: Floats | float = np.inf if ranks else most_df
    if correlation is None:
        genes = model.has_residuals & sets.in_any_set()
        directions = model.directions(genes)
        found, df = (
            set_correlations(directions, sets.among(genes)),
            min(directions.shape[1], most_df),
        )
    else:
        found = np.full(len(sets.sizes), correlation)
    allowed = np.where(sets.sizes > 1, np.clip(found, 0, 1), 0)
    if is_additive and len(z) > 2:
        variance = float(z.var(ddof=1))
        df = np.minimum(df / noise_share(variance, sets.sizes, allowed) ** 2, most_df)
        allowed /= max(variance, 1)
    statistic = (_rank_statistic if ranks else _mean_statistic)(z, sets, allowed)
    reasons = {
        NO_BACKGROUND: (sets.sizes == len(z)) | (len(z) < 3),
        NO_VARIANCE: np.isnan(statistic),
    }
    return [
        SetComparison.of_sets(
            tested,
            sets,
            status=Status.first_of(len(statistic), reasons),
            statistic=statistic,
            df=df,
            extra={"correlation": found},
        )
    ]


@recorded("gene_sets")
def camera(
    result: Result,
    sets: GeneSets,
    *,
    by: Labels | None = None,
    min_size: int = 1,
    max_size: int | None = None,
    correlation: float | None = None,
    ranks: bool = False,
    method: Literal["additive", "limma"] = "additive",
) -> SetResult:
    """Test whether each set's genes are shifted up or down relative to all other genes.

    The genes' tests become z-scores, and those of a set's m genes are compared with the rest by a
    two-sample t test. A z-score is noise, of variance 1, plus a real effect. The noise of a set's
    genes has a mean correlation ρ, so if the G z-scores have a variance s² above 1, the difference
    has the variance [s² + (m − 1)ρ]/m + s²/(G − m), with Satterthwaite's degrees of freedom.

    Parameters
    ----------
    result
        One or more comparisons by `ms.moderated_t`, `ms.lm`, `ms.voom`, `ms.glm` or `test_each`.
    sets
        A mapping from each set's name to its gene ids, the path of a GMT file, or a table with a
        row per set and gene. Ids that the data lacks are ignored.
    by
        The names that the sets use, if not the gene ids: a column of the gene annotation, a
        Series or a sequence.
    min_size, max_size
        Sets with fewer or more tested genes get a status, and stay out of the adjustment.
    correlation
        By default ρ is estimated for each set from the residuals. A number gives limma's test,
        whose default of 0.01 calls too many sets wherever ρ is larger.
    ranks
        Use the rank-sum test, which a few extreme genes cannot sway.
    method
        ``"limma"`` multiplies all of s² by 1 + (m − 1)ρ, as limma does with an estimated ρ. That
        finds little when many genes change.

    Returns
    -------
    SetResult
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
    check_choice("method", method, ("additive", "limma"))
    test = partial(_test, correlation, ranks, method == "additive" and correlation is None)
    name = "camera on ranks" if ranks else "camera"
    return for_each_comparison(name, test, result, sets, by, min_size, max_size)
