"""Hidden factors: the sources of variation that the sample sheet does not record.

The model is y = Xβ + Wα + ε for each gene, with W = U + XA and U orthogonal to X. The residuals
show U and each gene's loadings α. The effects then show A, since most genes have no others than
Aα (RUV-4: Gagnon-Bartsch, Jacob and Speed 2013; Wang, Zhao, Hastie and Owen 2017).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.data.threads import single_threaded_blas
from modstat.data.types import Selector
from modstat.design.basis import span
from modstat.design.design import Design, Hidden
from modstat.design.questions import term_spaces
from modstat.errors import ModstatError
from modstat.models.observations import Block, Observations
from modstat.models.solver import Solver
from modstat.numerics.factor_analysis import (
    MAX_FACTORS,
    count_factors,
    held_out_excess,
    regress_on_loadings,
    slope_errors,
    widest_null,
)
from modstat.numerics.priors.estimators import fit_prior
from modstat.numerics.rounding import is_rounding_noise

HiddenCount: TypeAlias = int | Literal["auto"] | None

MAX_SAMPLES = 5_000
# The fewest genes, and control genes for each factor, that can place the factors.
_FEWEST_GENES, _CONTROLS_PER_FACTOR = 100, 10
# Residual df that must be left: one for a sample that is held out, and one for the noise.
_SPARE_DF = 2
# Below this typical count, the log of a count follows the library's size.
_LEAST_LOG_COUNT = np.log(5)
# Without gaps only the genes' weights change from round to round, and they settle at once.
_ROUNDS, _ROUNDS_WITH_GAPS, _SETTLED = 3, 30, 0.02
# With this R² on a term, a factor all but separates its groups: two are 4 SD apart.
_SEPARATING = 0.8


def _weighed_out(values: Floats, block: Block) -> Floats:
    return values if block.weights is None else np.where(block.weights > 0, values, np.nan)


def as_given(block: Block) -> Floats:
    values = block.values if block.offsets is None else block.values - block.offsets
    return _weighed_out(values, block)


def log_counts(block: Block) -> Floats:
    """In a library of typical size; NaN for genes whose counts are too low."""
    values = _weighed_out(np.log(block.values + 0.5), block)
    low = ~(np.nansum(values, axis=1) > _LEAST_LOG_COUNT * (~np.isnan(values)).sum(axis=1))
    if block.offsets is not None:
        offsets = np.nan_to_num(block.offsets)
        values -= offsets - offsets.mean(axis=-1, keepdims=True)
    values[low] = np.nan
    return values


def logits(block: Block) -> Floats:
    trials = 1 if block.trials is None else np.where(block.trials > 0, block.trials, np.nan)
    return as_given(
        block._replace(values=np.log((block.values + 0.5) / (trials - block.values + 0.5)))
    )


class _Genes(NamedTuple):
    # On the columns of the design, and then on the factors.
    coordinates: Floats
    variance: Floats
    df: Floats
    mean: Floats


@dataclass(frozen=True, eq=False)
class _FactorModel:
    """One round's factors, among samples that are each scaled to equal noise."""

    scales: Floats
    # Orthonormal columns: the design's, and the factors' in its residual space.
    fixed: Floats
    factors: Floats
    # The variance of each factor's loadings, in units of the noise.
    strengths: Floats
    # Hardly any gene has a mean of 0, so means are set aside, unless they are all there is to test.
    is_centred: bool

    @cached_property
    def both(self) -> Floats:
        return np.hstack([self.fixed, self.factors])

    @cached_property
    def solver(self) -> Solver:
        """Random loadings are a ridge, which is one more observation of 0 for each factor."""
        k, columns = self.factors.shape[1], self.both.copy()
        columns[:, columns.shape[1] - k :] *= np.sqrt(self.strengths / (1 + self.strengths))
        ridge = (
            np.eye(k, columns.shape[1], columns.shape[1] - k) / np.sqrt(1 + self.strengths)[:, None]
        )
        return Solver(np.vstack([columns, ridge]))

    def filled(self, values: Floats) -> tuple[Floats, Mask, Floats]:
        """The scaled values with each gap at its expectation; the gaps; each gene's mean."""
        gaps = np.isnan(values)
        if not (gapped := np.flatnonzero(gaps.any(axis=1))).size:
            means = values.mean(axis=1)
            return (values - self.is_centred * means[:, None]) * self.scales, gaps, means
        n_seen = values.shape[1] - gaps.sum(axis=1)
        means = np.nansum(values, axis=1) / n_seen
        values = np.where(gaps, 0, values - self.is_centred * means[:, None]) * self.scales
        # A gene that is mostly gaps says little, and slows the rounds down.
        means[scarce := 2 * n_seen < values.shape[1]] = np.nan
        gapped, padding = gapped[~scarce[gapped]], ((0, 0), (0, self.factors.shape[1]))
        for start in range(0, len(gapped), self.solver.block_genes):
            genes = gapped[start : start + self.solver.block_genes]
            seen = np.pad(~gaps[genes], padding, constant_values=True)
            lost = self.solver.lost_directions(seen)
            factor = self.solver.factorise(seen.astype(np.float64), lost)
            fitted = self.solver.fitted(
                self.solver.coordinates(factor, np.pad(values[genes], padding))
            )
            values[genes] += gaps[genes] * fitted[:, : values.shape[1]]
            means[genes[lost.any(axis=1)]] = np.nan
        return values, gaps, means

    def genes(self, values: Floats) -> _Genes:
        values, gaps, means = self.filled(values)
        coordinates = values @ self.both
        values -= coordinates @ self.both.T
        df = values.shape[1] - self.both.shape[1] - gaps.sum(axis=1, dtype=np.float64)
        variance = np.vecdot(values, values) / df
        variance[(df < 1) | np.isnan(means) | is_rounding_noise(variance, means)] = np.nan
        return _Genes(coordinates, variance, df, means)

    def products(self, values: Floats, root_precisions: Floats) -> tuple[Floats, Floats]:
        """The samples' weighted products, and how many of the genes each sample lacks."""
        values, gaps, _ = self.filled(values)
        values *= root_precisions[:, None]
        return values.T @ values, gaps[root_precisions > 0].sum(axis=0, dtype=np.float64)

    def gap_variances(self, shares: Floats) -> Floats:
        """What filling a share of each sample's cells takes from its mean square (EM's E step)."""
        leverages = np.square(self.solver.q[: len(shares)]).sum(axis=1)
        return shares / np.maximum(1 - leverages, np.finfo(np.float64).eps) * (shares > 0)


def _root_precisions(genes: _Genes) -> Floats:
    """1/s̃ for the genes that can be used, and otherwise 0."""
    if (count := np.count_nonzero(used := np.isfinite(genes.variance))) < _FEWEST_GENES:
        raise ModstatError(
            f"Hidden factors need {_FEWEST_GENES} genes that vary, have values in half the "
            f"samples and in every group, and if they are counts, typically 5 or more. There are "
            f"{count}. Use all genes, and drop the samples with most missing values."
        )
    variance, df = genes.variance[used], genes.df[used]
    prior = fit_prior(variance, df, genes.mean[used], estimator="moments")
    roots = np.zeros(len(used))
    roots[used] = prior.posterior(variance, df) ** -0.5
    return roots


def _typical(values: Observations[Floats], read: Callable[[Block], Floats]) -> Floats:
    """Per sample, the mean over the genes of something given per sample or per cell."""
    cells = replace(values, prepare=read)
    return cells.sum(_relative_sums) / values.data.shape[0]


def _relative_sums(cells: Floats) -> Floats:
    return np.nansum(cells / np.nanmean(cells, axis=1, keepdims=True), axis=0)


def _cell_weights(block: Block) -> Floats:
    weights = np.ones_like(block.values) if block.weights is None else block.weights
    return np.broadcast_to(np.where(weights > 0, weights, np.nan), block.values.shape)


def _inverse_sizes(block: Block) -> Floats:
    assert block.offsets is not None
    return np.broadcast_to(np.exp(-block.offsets), block.values.shape)


def _plain_model(design: Design, scales: Floats) -> _FactorModel:
    """Without factors. Random terms count as fixed, or subjects would pass for factors."""
    columns = [design.basis.q]
    for term in design.random:
        members = term.groups.codes[:, None] == np.arange(len(term.groups.levels))
        columns += [members * effect[:, None] for effect in term.values.T]
    fixed = span(np.hstack(columns) * scales[:, None])
    is_centred = design.basis.constant is not None and design.basis.rank > 1
    return _FactorModel(scales, fixed, fixed[:, :0], np.empty(0), is_centred)


def _sample_scales(values: Observations[Floats], design: Design) -> Floats:
    """1/SD of each sample's noise, as far as weights and the depth of a library tell it."""
    noise = np.ones(len(design.samples))
    if values.prepare is log_counts and values.offsets is not None:
        genes = values.map(_plain_model(design, noise).genes)
        roots = _root_precisions(genes)
        # The share of the noise that is Poisson's.
        share = np.minimum(np.exp(-genes.mean) * roots**2, 1)[roots > 0].mean()
        noise += share * (_typical(values, _inverse_sizes) - 1)
    if values.weights is not None:
        weights = _typical(values, _cell_weights)
        noise /= np.where(weights > 0, weights, 1)
    return noise**-0.5


def _check_size(k: int | None, df: int, design: Design) -> None:
    if (k or 1) + _SPARE_DF > df:
        raise ModstatError(
            f"{k or 'Finding'} hidden factors need{'' if k else 's'} {(k or 1) + _SPARE_DF} "
            f"residual degrees of freedom, and the design ({design.text}) leaves {df}"
            + (" within the groups of its random terms. " if design.random else ". ")
            + ("Ask for fewer factors." if df > _SPARE_DF else "Fit without, or add samples.")
        )


class _Residual(NamedTuple):
    """What the residuals show."""

    model: _FactorModel
    genes: _Genes
    root_precisions: Floats
    # Of the samples' mean products; the vectors are samples × eigenvalues.
    eigenvalues: Floats
    vectors: Floats
    gap_variances: Floats


def _residual_factors(
    values: Observations[Floats], model: _FactorModel, k: int | None
) -> _Residual:
    """Principal components, in turns with the genes' precisions and with filling the gaps."""
    free = np.linalg.qr(model.fixed, mode="complete")[0][:, model.fixed.shape[1] :]
    genes, before = values.map(model.genes), None
    roots = _root_precisions(genes)
    for done in range(1, _ROUNDS_WITH_GAPS + 1):
        n_genes = int(np.count_nonzero(roots))
        products, lacking = values.sum(model.products, roots)
        lost = model.gap_variances(lacking / n_genes)
        products = free.T @ (products / n_genes + np.diag(lost)) @ free
        eigenvalues, vectors = (part[..., ::-1] for part in np.linalg.eigh(products))
        count = count_factors(eigenvalues, n_genes) if k is None else k
        noise, had = eigenvalues[count:].mean(), model.factors.shape[1]
        strengths = np.maximum(eigenvalues[:count] / noise - 1, _SETTLED)
        model = replace(model, factors=free @ vectors[:, :count], strengths=strengths)
        if count or had:
            genes = values.map(model.genes)
            roots = _root_precisions(genes)
        settled = count == had == 0 or (done == _ROUNDS and not lacking.any())
        if before is not None and count == had:
            whitened = vectors / np.sqrt(np.maximum(eigenvalues, noise))
            change = np.linalg.eigvalsh(whitened.T @ (products - before) @ whitened)
            settled |= np.abs(change).max() < _SETTLED
        if settled:
            break
        before = products
    return _Residual(model, genes, roots, eigenvalues, free @ vectors, lost)


def _outside(columns: Floats) -> Floats:
    """Orthonormal columns that are orthogonal to these."""
    return np.linalg.qr(inside := span(columns), mode="complete")[0][:, inside.shape[1] :]


def _tested_spaces(design: Design, model: _FactorModel) -> list[Floats]:
    """Sets of contrasts in which a gene changes together, on the model's fixed columns.

    Each term has its own, since every gene may differ between patients while few respond to a
    drug. What belongs to no term makes one more.
    """
    to_model = np.linalg.pinv(model.fixed.T @ (design.basis.q * model.scales[:, None])).T
    spaces = [span(to_model @ vectors) for vectors in term_spaces(design)]
    constant = [model.fixed.T @ model.scales[:, None]] if model.is_centred else []
    rest = _outside(np.hstack([np.empty((len(to_model), 0)), *spaces, *constant]))
    return [*spaces, rest] if rest.size else spaces


class _Placed(NamedTuple):
    """What the effects show of some of the factors."""

    kept: Ints
    # For each tested space: A, contrasts × factors, and the variance of most genes' errors.
    slopes: tuple[Floats, ...]
    widths: Floats
    # Each gene's `slope_errors`.
    errors: Floats


def _place(found: _Residual, spaces: list[Floats], controls: Mask | None, kept: Ints) -> _Placed:
    model, roots = found.model, found.root_precisions
    k, p, used = len(kept), model.fixed.shape[1], roots > 0
    if (
        controls is not None
        and (count := (used := used & controls).sum()) < k * _CONTROLS_PER_FACTOR
    ):
        raise ModstatError(
            f"{k} hidden factors need {k * _CONTROLS_PER_FACTOR} control genes, and {count} of "
            "those given can be used. Give more, ask for fewer factors, or drop controls=."
        )
    scaled = np.nan_to_num(found.genes.coordinates) * roots[:, None]
    effects, loadings = scaled[used, :p], scaled[used][:, p + kept]
    # Filled gaps lack their noise.
    lacking = (model.both.T * found.gap_variances) @ model.factors[:, kept]
    noise, shared = np.eye(k) - lacking[p + kept], -lacking[:p]
    fits = [
        regress_on_loadings(effects @ space, loadings, noise, space.T @ shared, controls is None)
        for space in spaces
    ]
    slopes, widths = zip(*fits, strict=True)
    errors = slope_errors(scaled[:, p + kept], loadings, noise, controls is None)
    errors[roots == 0] = errors[roots > 0].mean()
    return _Placed(kept, slopes, np.maximum(widths, 1), errors)


def _without_responses(placed: _Placed, place: Callable[[Ints], _Placed]) -> _Placed:
    """Leave out each factor that is only how strongly a sample shows an effect of the design.

    Such a factor, a tumour's purity or a knock-down's depth, has the effects as its loadings, and
    would take them all. It all but separates the groups, and most genes do not need it: without
    it, the variance of their errors less than doubles. A batch that moves most genes stays.
    """
    shifts = np.max([np.square(slopes).sum(axis=0) for slopes in placed.slopes], axis=0)
    is_separating = shifts / (1 + shifts) > _SEPARATING
    for factor in placed.kept[is_separating][np.argsort(-shifts[is_separating])]:
        fewer = place(placed.kept[placed.kept != factor])
        if (fewer.widths < 2 * placed.widths).all():
            return _without_responses(fewer, place)
    return placed


def _find(
    values: Observations[Floats], design: Design, k: int | None, controls: Mask | None
) -> tuple[Design, int]:
    """The design with k hidden factors or as many as there are, and how many were responses."""
    if len(design.samples) > MAX_SAMPLES:
        raise ModstatError(
            f"Hidden factors take at most {MAX_SAMPLES:,} samples, and there are "
            f"{len(design.samples):,}. If they are cells, sum them with ms.pseudobulk first."
        )
    with single_threaded_blas, np.errstate(all="ignore"):
        _check_size(k, design.residual_df, design)
        model = _plain_model(design, _sample_scales(values, design))
        _check_size(k, len(model.fixed) - model.fixed.shape[1], design)
        found = _residual_factors(values, model, k)
        if not (count := found.model.factors.shape[1]):
            return design, 0
        spaces = _tested_spaces(design, model)
        place = partial(_place, found, spaces, controls)
        placed = place(np.arange(count))
        if k is None and controls is None:
            placed = _without_responses(placed, place)
        if not placed.kept.size:
            return design, count
        excess = held_out_excess(found.eigenvalues, found.vectors, count)
    slopes = np.linalg.pinv(np.hstack(spaces).T, 1e-9) @ np.vstack(placed.slopes)
    factors = (found.model.factors[:, placed.kept] + model.fixed @ slopes) / model.scales[:, None]
    if model.is_centred:
        factors -= factors.mean(axis=0)
    extremes = np.take_along_axis(factors, np.abs(factors).argmax(axis=0)[None], axis=0)
    factors *= np.sign(extremes) / factors.std(axis=0, ddof=1)
    contrasts = (span(model.fixed @ space * model.scales[:, None]) for space in spaces)
    hidden = Hidden(
        names=tuple(f"HF{number + 1}" for number in range(len(placed.kept))),
        excess=excess,
        widths=tuple(zip(contrasts, placed.widths, strict=True)),
        widest=widest_null(found.eigenvalues[count:], int(np.count_nonzero(found.root_precisions))),
        errors=placed.errors,
        has_means=not model.is_centred,
    )
    return design.with_hidden(factors, hidden), count - len(placed.kept)


def with_hidden_factors(
    cells: Observations[Floats], design: Design, count: HiddenCount, controls: Selector | None
) -> tuple[Design, tuple[str, ...]]:
    """The design for `hidden=` and `controls=`, and the summary's lines about them."""
    if count is None:
        if controls is not None:
            raise ModstatError('controls= places the hidden factors. Add hidden="auto".')
        return design, ()
    is_count = isinstance(count, Integral) and not isinstance(count, bool)
    is_auto = isinstance(count, str) and count == "auto"
    if not is_auto and not (is_count and 0 <= int(count) <= MAX_FACTORS):
        given = repr(count) if np.isscalar(count) else f"this {type(count).__name__}"
        raise ModstatError(
            f'The number of hidden factors is "auto" or 0 to {MAX_FACTORS}, not {given}.'
        )
    if count == 0:
        return design, ()
    chosen = None
    if controls is not None:
        chosen = np.isin(np.arange(cells.data.shape[0]), cells.data.gene_positions(controls))
    found, responses = _find(cells, design, None if is_auto else int(count), chosen)
    k = len(found.hidden.names) if found.hidden else 0
    left_out = (
        "A factor that all but separates the groups, and leaves most genes alone, was taken for "
        f"the effect's own strength. If it is a batch, use hidden={k + responses}.",
    ) * bool(responses)
    if not k:
        return design, ("No hidden factor was found", *left_out)
    placed = "all genes" if chosen is None else f"{chosen.sum():,} control genes"
    return found, (f"Hidden factors: {k}, placed by {placed}", *left_out)
