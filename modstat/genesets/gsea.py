"""Gene set enrichment analysis, against rotated residuals or against random sets."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from modstat.arrays import Floats, Ints
from modstat.data.labels import gene_column
from modstat.data.threads import run_in_order
from modstat.data.types import Labels, Shaped
from modstat.errors import ModstatError, check_count, listing
from modstat.genesets.camera import noise_share
from modstat.genesets.members import GeneSets, Members, ids_as_text
from modstat.genesets.residuals import GeneModel, gene_model, set_correlations
from modstat.genesets.result import (
    NO_BACKGROUND,
    SetComparison,
    SetResult,
    Tested,
    annotated_genes,
    for_each_comparison,
)
from modstat.genesets.running_sum import RankedScores, against_random_sets
from modstat.history import recorded
from modstat.numerics import tails
from modstat.results.comparison import Comparison
from modstat.results.result import Result
from modstat.results.status import Status

MIN_ROTATIONS, MAX_ROTATIONS = 100, 100_000
# Genes × rotations that one thread ranks at a time.
_BATCH_CELLS = 1 << 20

_ROTATED = "The null rotates the residuals, and so keeps the correlation between genes"
_PERMUTED = (
    "The null permutes genes, which assumes that they are independent. Those of a pathway are "
    "not, so these p-values are too small. With the data, pass the result of a fit"
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Enrichment(SetComparison):
    """With what a plot of the running sum needs."""

    ranking: RankedScores
    # Sets × places in the ranking.
    members: Members


def _observed(ranking: RankedScores, sets: Members) -> tuple[Floats, Members]:
    """Each set's enrichment score, and its leading edge."""
    scores, edge = np.full(len(sets.sizes), np.nan), sets.matrix.copy()
    for batch, places in sets.by_size():
        scores[batch], peaks = ranking.enrichment(places)
        steps = -ranking.scores[places]
        peak = np.take_along_axis(steps, peaks[:, None], axis=1)
        cells = edge.indptr[batch, None] + np.arange(places.shape[1])
        edge.data[cells] = np.where(scores[batch, None] > 0, steps <= peak, steps >= peak)
    edge.eliminate_zeros()
    return scores, Members(edge)


def _shifts(ranking: RankedScores, scores: Floats) -> Floats:
    return np.where(scores > 0, ranking.shifts(scores), ranking.mirrored.shifts(-scores))


@dataclass(frozen=True, eq=False)
class _RotatedRankings:
    """Rankings of the genes by a random combination of their residuals, plus real effects."""

    ranking: RankedScores
    # Places × residual df, of unit variance, and the SD of the independent part at each place.
    residuals: np.ndarray
    independent: np.ndarray
    batches: list[tuple[Ints, Ints]]
    is_up: np.ndarray
    seed: int

    def __call__(self, rotations: range) -> Floats:
        """Over the scores of each set's own sign: the count, Σ|score|, and Σy and Σy²."""
        rng = np.random.default_rng([self.seed, rotations.start])
        n_genes = len(self.residuals)
        turns = rng.standard_normal((len(rotations), self.residuals.shape[1]), np.float32)
        turns /= np.linalg.norm(turns, axis=1, keepdims=True)
        keys = turns @ self.residuals.T
        keys += self.independent * rng.standard_normal(keys.shape, np.float32)
        places = np.empty(keys.shape, np.int32)
        np.put_along_axis(places, keys.argsort(axis=1), np.arange(n_genes, dtype=np.int32), axis=1)
        scores = np.zeros((len(rotations), len(self.is_up)))
        for sets, genes in self.batches:
            drawn = places.take(genes, axis=1).reshape(-1, genes.shape[1])
            drawn.sort(axis=1)
            scores[:, sets] = self.ranking.enrichment(drawn)[0].reshape(len(rotations), -1)
        y, has_sign = _shifts(self.ranking, scores), (scores > 0) == self.is_up
        return np.stack([has_sign, np.abs(scores), y, y * y]).sum(axis=1, where=has_sign)


def _real_variance(z: Floats, directions: Floats) -> float:
    """How far the z-scores' variance exceeds what 95% of rotations give.

    Where one factor drives many genes, noise alone is wide whenever that goes with the groups.
    """
    spectrum = np.linalg.eigvalsh(np.atleast_2d(np.cov(directions.T)))
    squares = np.square(np.random.default_rng(0).standard_normal((1000, len(spectrum))))
    of_noise = squares @ spectrum / squares.mean(axis=1)
    return max(z.var(ddof=1) - np.quantile(of_noise, 0.95), 0)


def _against_rotations(
    model: GeneModel,
    order: Ints,
    ranking: RankedScores,
    sets: Members,
    scores: Floats,
    rotations: int,
    seed: int,
) -> tuple[Floats, Floats, Floats]:
    """ln p, the mean null |score|, and the mean correlation of each set.

    What a set's genes share moves its score in proportion to one coordinate u of the rotation, on
    top of what any set reaches: as a shift y, the score is close to a + b|u|√d, on d residual df.
    The rotations' mean and variance give a and b. As b is then an estimate on d df, the observed
    (y − a)/b is referred to Student's t. Real effects, which dilute the noise and need no
    estimate, add to d as they do in camera.
    """
    found = model.directions(model.has_residuals)
    df, n_genes = found.shape[1], len(order)
    directions = np.zeros((n_genes, df))
    directions[model.has_residuals] = found
    directions, has_residuals = directions[order], model.has_residuals[order]
    correlation = set_correlations(directions[has_residuals], sets.among(has_residuals))
    real = _real_variance(model.z, directions)
    step = int(np.clip(_BATCH_CELLS // n_genes, 1, 100))
    rotate = _RotatedRankings(
        ranking,
        (directions * np.sqrt(df)).astype(np.float32),
        np.sqrt(real + ~has_residuals).astype(np.float32),
        list(sets.by_size(cells_per_gene=step // 8 + 1)),
        scores > 0,
        seed,
    )
    sums = np.zeros((4, len(scores)))

    def add(_: range, part: Floats) -> None:
        sums[:] += part

    run_in_order(
        rotate,
        [range(start, min(start + step, rotations)) for start in range(0, rotations, step)],
        add,
        label="Rotations",
    )
    count, (typical, mean, square) = sums[0], sums[1:] / sums[0]
    share = noise_share(1 + real, sets.sizes, np.nan_to_num(correlation).clip(0, 1))
    # The rotations are a sample too.
    d = 1 / (share**2 / df + 1 / count)
    # The mean of |u|√d on the sphere.
    along = np.sqrt(d / np.pi) * np.exp(special.gammaln(d / 2) - special.gammaln((d + 1) / 2))
    slope = np.sqrt(np.maximum(square - mean**2, 0) / (1 - along**2))
    t = np.maximum((_shifts(ranking, scores) - mean) / slope + along, 0)
    log_p = tails.t_log_p_value(t, d)
    return log_p, typical, correlation


def _test(rotations: int, seed: int, tested: Tested) -> list[SetComparison]:
    """Without `rotations`, the comparison's statistic is all there is."""
    model = gene_model(tested) if rotations else None
    gene_scores = model.scores if model else tested.part.statistic[tested.rows]
    order = np.argsort(-gene_scores, kind="stable")
    if (np.diff(gene_scores[order]) == 0).any():
        order = np.lexsort((ids_as_text(tested.names).astype(str), -gene_scores))
    ranking, is_all = RankedScores(gene_scores[order]), tested.sets.sizes == len(order)
    sets = Members(tested.sets.emptied(is_all).among(order).matrix.sorted_indices())
    scores, edge = _observed(ranking, sets)
    log_p, typical = against_random_sets(ranking, scores, sets.sizes)
    extra = {"enrichment_score": scores}
    if model and sets.sizes.any():
        rotated, rotated_typical, extra["correlation"] = _against_rotations(
            model, order, ranking, sets, scores, rotations, seed
        )
        # Genes count as no better than independent, as camera takes a negative ρ for 0.
        log_p, typical = np.fmax(log_p, rotated), np.fmax(typical, rotated_typical)
    return [
        Enrichment(
            name=tested.part.name,
            kind="score",
            status=Status.first_of(len(scores), {NO_BACKGROUND: is_all}),
            n_genes=tested.sets.sizes,
            direction=np.where(scores > 0, 1, -1),
            mean=tested.set_means(),
            statistic=scores / typical,
            p_value=np.maximum(np.exp(log_p), np.finfo(float).tiny),
            log_p_value=partial(np.array, log_p),
            extra=extra,
            trailing={"leading_edge": edge.listed(tested.names[order], reverse=scores <= 0)},
            ranking=ranking,
            members=sets,
        )
    ]


def _scored(ids: pd.Index, values: Floats, name: str) -> Result:
    status = Status.first_of(len(values), {"no score": np.isnan(values)})
    # No score is preferred where a gene stands in several names.
    blank = np.zeros(len(values))
    part = Comparison(
        name=name, kind="score", status=status, mean=blank, statistic=values, p_value=blank
    )
    return Result(method="", parts=(part,), genes=pd.DataFrame(index=ids), n_samples=0)


def _ranking_as_result(scores: object, by: Labels | None) -> Result:
    """With a row per name, in an order that the input's does not affect."""
    if isinstance(scores, pd.DataFrame) and scores.shape[1] == 1:
        scores = scores.iloc[:, 0]
    if isinstance(scores, Mapping):
        scores = pd.Series(scores)
    if not isinstance(scores, pd.Series):
        raise ModstatError(
            "ms.gsea takes the result of a comparison, or a Series of numbers by gene id, such as "
            f'table.set_index("gene")["score"], not a {type(scores).__name__}.'
        )
    numbers = pd.to_numeric(scores, errors="coerce")
    if (is_other := (numbers.isna() | (numbers.dtype.kind == "b")) & scores.notna()).any():
        raise ModstatError(
            f"ms.gsea takes a Series of numbers, and this holds {listing(scores[is_other], 3)}. "
            "Correct those, or for a list of hits use ms.over_representation."
        )
    values = numbers.to_numpy(np.float64, na_value=np.nan)
    if np.isinf(values).any():
        raise ModstatError(
            f"The scores of {listing(scores.index[np.isinf(values)])} are infinite, as the log of "
            "a p-value of 0 is. Rank by the test statistic, or cap them."
        )
    ids = scores.index
    if by is not None:
        ids = gene_column(annotated_genes(_scored(ids, values, "")), by, "by")
    means = pd.Series(values).groupby(ids_as_text(ids)).mean()
    if means.nunique() < 2:
        raise ModstatError("The scores are all equal or missing, so they rank no gene.")
    return _scored(means.index, means.to_numpy(), str(scores.name or "scores"))


@recorded("gene_sets")
def gsea(
    result: Result | Shaped | Mapping[Hashable, float],
    sets: GeneSets,
    *,
    by: Labels | None = None,
    min_size: int = 1,
    max_size: int | None = None,
    rotations: int = 1000,
    seed: int = 0,
) -> SetResult:
    """Test whether each set's genes gather at the top or the bottom of the ranking.

    Going down the genes by their t statistics, a running sum rises at each member in proportion
    to |t|, and falls by a fixed step at each other gene. The enrichment score is its furthest
    point from 0. Tied genes make one step. The NES is the score over the mean of the null scores
    of the same sign, and the leading edge is the members that the sum has met by then.

    Parameters
    ----------
    result
        A comparison, as for `camera`: the null then ranks the genes by random rotations of their
        residuals, which keeps their correlation. Or a Series of scores by gene id: the null is
        then random sets, which assumes independent genes.
    sets, by, min_size, max_size
        As for `camera`. Of a gene's several rows, the one of highest mean stands for it; several
        scores are averaged.
    rotations, seed
        For a comparison. The p-values come from a t law that is fitted to the rotations, so
        they are not limited by their number.

    Returns
    -------
    SetResult
        A row per set. ``statistic`` is the NES, beside ``enrichment_score`` and ``leading_edge``.

    References
    ----------
    Subramanian et al. (2005), PNAS 102:15545. Langsrud (2005), Statistics and Computing 15:53.

    Examples
    --------
    >>> result = ms.lm(ms.datasets.golub(), "~ group").compare("group")
    >>> sets = {"granules": ["M27783_s_at", "M84526_at", "M96326_rna1_at", "M19507_at"]}
    >>> ms.gsea(result, sets).table[["direction", "enrichment_score"]].round(2)
             direction  enrichment_score
    set
    granules        up              0.99
    """
    check_count("rotations", rotations, least=MIN_ROTATIONS)
    check_count("seed", seed, least=0)
    if rotations > MAX_ROTATIONS:
        raise ModstatError(
            f"rotations={rotations:,} is past the limit of {MAX_ROTATIONS:,}. The default is "
            "enough for p-values of any size."
        )
    if not isinstance(result, Result):
        result, by, rotations = _ranking_as_result(result, by), None, 0
    return for_each_comparison(
        "GSEA" if rotations else "GSEA of scores",
        partial(_test, rotations, seed),
        result,
        sets,
        by,
        min_size,
        max_size,
        one_row_per_gene=True,
        notes=(_ROTATED if rotations else _PERMUTED,),
    )
