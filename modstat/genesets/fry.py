"""The self-contained test: do a set's genes change at all?"""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy import special

from modstat.arrays import Floats, Ints, Mask
from modstat.data.threads import run_in_order
from modstat.data.types import Labels
from modstat.errors import check_choice
from modstat.genesets.members import GeneSets, Members
from modstat.genesets.residuals import GeneModel, gene_model
from modstat.genesets.result import NO_GENES, SetComparison, SetResult, Tested, for_each_comparison
from modstat.history import recorded
from modstat.linear.fit import LinearFit
from modstat.numerics.priors.variance import Prior
from modstat.numerics.saddlepoint import beta_tail, saddlepoint_tail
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


def _of_genes(values: Any, rows: Ints) -> Floats:
    return values[rows] if np.ndim(values) else np.full(len(rows), values)


def _as_if_complete(tested: Floats, sd: Floats, own_df: Floats, df: int) -> tuple[Floats, Floats]:
    """The effect and SD with the same p-value and the same mean square, on the design's df."""
    tail = np.maximum(special.stdtr(own_df, -np.abs(tested) / sd), _SMALLEST_TAIL)
    t = np.copysign(special.stdtrit(df, tail), tested)
    mean_square = (tested**2 + own_df * sd**2) / (own_df + 1)
    sd = np.sqrt(mean_square * (df + 1) / (t * t + df))
    return t * sd, sd


def _effects(fit: LinearFit, genes: Ints, t: Floats, directions: Floats) -> Floats:
    """Genes × (the tested effect, then the residual ones), which have one law under the null."""
    n_genes, df = directions.shape
    tested = t * np.sqrt(fit.moderation.variances[genes])
    sd, own_df = np.sqrt(_of_genes(fit.variances, genes)), _of_genes(fit.residual_df, genes)
    if (gapped := own_df < df).any():
        tested[gapped], sd[gapped] = _as_if_complete(tested[gapped], sd[gapped], own_df[gapped], df)
    effects = np.empty((n_genes, df + 1))
    effects[:, 0] = tested
    np.multiply(directions, np.sqrt(df) * sd[:, None], out=effects[:, 1:])
    return effects


def _standard_deviations(fit: LinearFit, genes: Ints, effects: Floats) -> tuple[Floats, Floats]:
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


def _standardised(model: GeneModel, genes: Mask) -> tuple[Floats, Floats | float]:
    """The effects at unit variance, and the factor to a scale that no rotation changes."""
    directions, rows = model.directions(genes), model.rows[genes]
    if model.linear is None:
        return np.column_stack([model.z[genes], directions * np.sqrt(directions.shape[1])]), 1.0
    effects = _effects(model.linear, rows, model.scores[genes], directions)
    trimmed, whole = _standard_deviations(model.linear, rows, effects)
    effects /= trimmed
    return effects, trimmed / whole


def _mixed_p_values(effects: Floats, sets: Members, tail: str) -> Floats:
    """For changes in either direction, in sets of two genes or more.

    A random rotation makes a set's sum of squared effects Σ aᵢuᵢ², where a are the squared singular
    values of its effects and u is uniform on the sphere.
    """
    width = effects.shape[1]
    # A set with fewer genes than effects has zeros for the rest, which limma leaves out.
    spectra = np.full((len(sets.sizes), width), 0 if tail == "calibrated" else np.nan, float)

    def spectrum(batch: tuple[Ints, Ints]) -> Floats:
        stack = effects[batch[1]]
        products = stack @ stack.mT if stack.shape[1] < width else stack.mT @ stack
        return np.asarray(np.linalg.eigvalsh(products), np.float64)

    def store(batch: tuple[Ints, Ints], values: Floats) -> None:
        spectra[batch[0], -values.shape[1] :] = values

    run_in_order(spectrum, list(sets.by_size(2, width)), store, label="Gene sets")
    observed = sets.matrix @ np.square(effects[:, 0])
    return (saddlepoint_tail if tail == "calibrated" else beta_tail)(spectra, observed)


def _test(mixed: str, tested: Tested) -> list[SetComparison]:
    model = gene_model(tested)
    used = model.has_residuals & tested.sets.in_any_set()
    sets = tested.sets.among(used)
    effects, to_invariant = _standardised(model, used)
    means, df = sets.means(effects), effects.shape[1] - 1.0
    t = means[:, 0] / np.sqrt(np.square(means[:, 1:]).mean(axis=1))
    status = Status.first_of(len(t), {NO_GENES: sets.sizes == 0, NO_VARIANCE: ~np.isfinite(t)})
    part = SetComparison.of_sets(tested, sets, status=status, statistic=t, df=df)
    if mixed == "calibrated":
        effects *= to_invariant
    either_way = np.where(sets.sizes > 1, _mixed_p_values(effects, sets, mixed), part.p_value)
    return [replace(part, mixed_p_value=either_way)]


@recorded("gene_sets")
def fry(
    result: Result,
    sets: GeneSets,
    *,
    by: Labels | None = None,
    min_size: int = 1,
    max_size: int | None = None,
    mixed: Literal["calibrated", "limma"] = "calibrated",
) -> SetResult:
    """Test whether each set's genes change at all, whatever the other genes do.

    Each gene's data is rotated into its tested effect and d residual effects, and scaled by a
    moderated standard deviation. These are averaged over the set, and t is the first average
    over the root mean square of the others, on d degrees of freedom. That holds for any
    correlation between genes.

    Parameters
    ----------
    result, sets, by, min_size, max_size
        As for `camera`.
    mixed
        ``"limma"`` gives limma's approximation to the mixed p-value, which is too small for
        large sets in small experiments, and too large for small sets.

    Returns
    -------
    SetResult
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
    check_choice("mixed", mixed, ("calibrated", "limma"))
    return for_each_comparison("fry", partial(_test, mixed), result, sets, by, min_size, max_size)
