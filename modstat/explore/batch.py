"""Removing batch effects, for display."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, overload

import numpy as np
import pandas as pd

from modstat.arrays import Floats
from modstat.data.blocks import map_blocks, transform_blocks
from modstat.data.dataset import Dataset
from modstat.data.intake import Prepared, as_dataset, in_kind
from modstat.data.labels import Factor, complete_samples, sample_column, sample_numbers
from modstat.data.scale import check_logged
from modstat.data.threads import single_threaded_blas
from modstat.data.types import (
    Data,
    DesignLike,
    Labels,
    MissingSamples,
    Numbers,
    Pandas,
    Sheet,
    Unlabelled,
)
from modstat.design.basis import span, unit_columns
from modstat.design.design import build_design
from modstat.design.parsing import MAX_COLUMNS
from modstat.errors import ModstatError, check_choice, listing
from modstat.history import recorded
from modstat.models.solver import Solver
from modstat.numerics.rounding import is_rounding_noise

BatchMethod = Literal["linear", "combat"]

# Of vectors about 1 long: a length below this is rounding.
_LOST = 1e-7


class Split(NamedTuple):
    """A block by least squares. `kept` is what stays: the grand mean and the effects to keep."""

    kept: Floats
    batch: Floats
    residuals: Floats


@dataclass(frozen=True, eq=False)
class Nuisance:
    """y = Xβ + Zγ. Where a gene's samples leave γ open, the smallest γ is taken."""

    # Of X and Z together.
    solver: Solver
    unwanted: Floats
    # Samples × columns of Z: γ = y @ this, for a gene with no missing value.
    estimator: Floats

    @classmethod
    def of(cls, kept: Floats, unwanted: Floats) -> "Nuisance":
        """X has orthonormal columns that span a constant; both are samples × columns."""
        apart = unwanted - kept @ (kept.T @ unwanted)
        estimator = np.linalg.pinv(apart, 1e-9).T.astype(np.float64)
        return cls(Solver(span(np.hstack([kept, unwanted]))), unwanted, estimator)

    def _effects_with_gaps(self, genes: Floats) -> Floats:
        solver, observed = self.solver, ~np.isnan(genes)
        lost = solver.lost_directions(observed)
        factor = solver.factorise(observed.astype(np.float64), lost)
        to_effects = solver.q.T @ self.estimator
        centred = np.nan_to_num(genes - np.fmin.reduce(genes, axis=1, keepdims=True))
        effects = solver.coordinates(factor, centred) @ to_effects
        if (directions := np.flatnonzero(lost.any(axis=0))).size:
            # Moving along a lost direction, less its own fit, changes no observed cell.
            fits = [solver.coordinates(factor, observed * solver.q[:, j]) for j in directions]
            free = to_effects[directions] - np.stack(fits, axis=1) @ to_effects
            _, lengths, axes = np.linalg.svd(free, full_matrices=False)
            along = np.vecdot(axes, effects[:, None]) * (lengths > _LOST)
            effects -= np.einsum("ga,gae->ge", along, axes)
        return effects

    def _effects(self, block: Floats) -> Floats:
        effects = (block - block[:, :1]) @ self.estimator
        gapped = np.flatnonzero(np.isnan(effects).any(axis=1))
        for start in range(0, len(gapped), self.solver.block_genes):
            genes = gapped[start : start + self.solver.block_genes]
            effects[genes] = self._effects_with_gaps(block[genes])
        return effects

    def removed_from(self, block: Floats) -> Floats:
        shifts = self._effects(block) @ self.unwanted.T
        return np.subtract(block, shifts, out=shifts)

    def split(self, n_batch_columns: int, block: Floats) -> Split:
        """The first columns of Z are a batch's. The effects of the others are dropped."""
        solver, effects, observed = self.solver, self._effects(block), ~np.isnan(block)
        centred = np.nan_to_num(block - np.fmin.reduce(block, axis=1, keepdims=True))
        coordinates = centred @ solver.q
        gapped = np.flatnonzero(~observed.all(axis=1))
        for start in range(0, len(gapped), solver.block_genes):
            seen = observed[genes := gapped[start : start + solver.block_genes]]
            factor = solver.factorise(seen.astype(np.float64), solver.lost_directions(seen))
            coordinates[genes] = solver.coordinates(factor, centred[genes])
        residuals = np.where(observed, centred - solver.fitted(coordinates), np.nan)
        batch = effects[:, :n_batch_columns] @ self.unwanted[:, :n_batch_columns].T
        return Split(block - residuals - effects @ self.unwanted.T, batch, residuals)


def _columns(
    data: Dataset, given: Any, argument: str, read: Callable[..., pd.Series]
) -> list[pd.Series]:
    """One per-sample argument, or several: a list of column names, a DataFrame or a matrix."""
    if given is None:
        return []
    if isinstance(given, pd.DataFrame | np.ndarray) and given.ndim == 2:
        return [read(data, column, argument) for _, column in pd.DataFrame(given).items()]
    is_text = isinstance(given, list | tuple) and all(isinstance(name, str) for name in given)
    if (
        is_text
        and len(given) != data.shape[1]
        and not data.samples.columns.intersection(given).empty
    ):
        return [read(data, name, argument) for name in given]
    return [read(data, given, argument)]


def _indicators(labels: pd.Series) -> Floats:
    factor = Factor.of(labels)
    if len(factor.levels) > MAX_COLUMNS:
        raise ModstatError(
            f"{factor.name!r} has {len(factor.levels):,} levels, and the limit is "
            f"{MAX_COLUMNS:,}. If it is a quantity, pass it as covariates=."
        )
    return np.eye(len(factor.levels))[factor.codes]


def _sum_to_zero(labels: pd.Series) -> Floats:
    """Orthonormal contrasts treat all batches alike, also where a gene is absent from some."""
    from scipy.linalg import helmert

    indicators = _indicators(labels)
    return indicators @ helmert(indicators.shape[1]).T


def _centred(numbers: pd.Series) -> Floats:
    values = numbers.to_numpy()[:, None]
    return unit_columns(values - values.mean())[0] if np.ptp(values) else values[:, :0]


def _kept_columns(data: Dataset, keep: Any, missing_samples: MissingSamples) -> pd.DataFrame:
    """The design to protect, with NaN for the samples that it leaves out."""
    if keep is None:
        return pd.DataFrame(index=data.samples.index)
    if not isinstance(keep, str) and np.ndim(keep) == 1:
        labels = sample_column(data, keep, "keep", missing_samples)
        labels = labels[complete_samples([labels], missing_samples)]
        return pd.DataFrame(_indicators(labels), labels.index).reindex(data.samples.index)
    design = build_design(data, keep, missing_samples)
    if design.random:
        raise ModstatError(f"keep={keep!r} has a random term. Give only the effects to keep.")
    return design.to_frame().reindex(data.samples.index)


def _check_separable(kept: Floats, unwanted: Floats, names: list[Any]) -> None:
    rank = span(np.hstack([kept, unwanted])).shape[1]
    # The constant belongs to both sides.
    if rank < kept.shape[1] + span(np.c_[np.ones(len(kept)), unwanted]).shape[1] - 1:
        raise ModstatError(
            f"{listing(names)} and the effects to keep are confounded, so removing one would "
            "remove the other. Take the confounded term out of keep=, or leave the batch in."
        )
    if unwanted.size and rank == len(kept):
        raise ModstatError(
            f"{listing(names)} and the effects to keep fit every sample exactly, so no variation "
            "would be left. If one is a quantity, pass it as covariates=."
        )


@overload
def remove_batch(
    data: Unlabelled,
    batch: Labels | None = None,
    keep: DesignLike | Labels | None = None,
    *,
    covariates: Numbers | Sequence[str] | None = None,
    method: BatchMethod = "linear",
    check_scale: bool = True,
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
) -> Floats: ...
@overload
def remove_batch(
    data: Pandas,
    batch: Labels | None = None,
    keep: DesignLike | Labels | None = None,
    *,
    covariates: Numbers | Sequence[str] | None = None,
    method: BatchMethod = "linear",
    check_scale: bool = True,
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
) -> Pandas: ...
@overload
def remove_batch(
    data: Data,
    batch: Labels | None = None,
    keep: DesignLike | Labels | None = None,
    *,
    covariates: Numbers | Sequence[str] | None = None,
    method: BatchMethod = "linear",
    check_scale: bool = True,
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
) -> Dataset: ...
@recorded("data")
def remove_batch(
    data: Data,
    batch: Labels | None = None,
    keep: DesignLike | Labels | None = None,
    *,
    covariates: Numbers | Sequence[str] | None = None,
    method: BatchMethod = "linear",
    check_scale: bool = True,
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
) -> Prepared:
    """Subtract the effects of batches and covariates, for PCA, heat maps and clustering.

    Each gene is fitted as y = Xβ + Zγ over its observed samples, and Zγ is subtracted. X is
    `keep` and a constant; Z holds the batch effects, which sum to zero, and the centred
    covariates. Do not test the result, since its variances are too small: put the batch in the
    model, as ``ms.lm(data, "~ group + C(batch)")``.

    Parameters
    ----------
    data
        Logged values, genes × samples. The result is of the same kind; an AnnData gives a
        Dataset.
    batch, covariates
        Labels and quantities to remove: a sample-sheet column or a list of them, a Series, a
        DataFrame or a sequence.
    keep
        The effects of interest: a formula, a design matrix, or a label per sample. Without it,
        groups that are spread unevenly over the batches lose part of their difference.
    method
        ``"combat"`` takes one batch column, and also evens out the batches' spreads. It shrinks
        each gene's shifts and spreads towards those of all genes, which suits small batches.
    check_scale
        Refuse values that are plainly unlogged.
    missing_samples
        ``"drop"`` leaves out samples that lack one of these values.

    References
    ----------
    Ritchie et al. (2015), Nucleic Acids Research 43:e47. Nygaard, Rødland and Hovig (2016),
    Biostatistics 17:29. Johnson, Li and Rabinovic (2007), Biostatistics 8:118.

    Examples
    --------
    >>> ms.remove_batch([1, 3, 5, 7], batch=["a", "a", "b", "b"], keep=["x", "y", "x", "y"])
    array([3., 5., 3., 5.])
    """
    check_choice("method", method, ("linear", "combat"))
    dataset = as_dataset(data, samples, layer, missing_samples)
    labels = _columns(
        dataset, batch, "batch", partial(sample_column, missing_samples=missing_samples)
    )
    numbers = _columns(
        dataset, covariates, "covariates", partial(sample_numbers, missing_samples=missing_samples)
    )
    if not labels + numbers:
        raise ModstatError("There is nothing to remove. Give batch= or covariates=.")
    if method == "combat" and len(labels) != 1:
        raise ModstatError('ComBat takes one batch column. Join them, or use method="linear".')
    design = _kept_columns(dataset, keep, missing_samples)
    used = complete_samples(labels + numbers, missing_samples) & design.notna().to_numpy().all(1)
    if not used.all():
        dataset = as_dataset(dataset.view(samples=np.flatnonzero(used)))
    if check_scale:
        check_logged(dataset)
    with single_threaded_blas:
        kept = span(np.c_[np.ones(used.sum()), design.to_numpy()[used]])
        unwanted = np.hstack(
            [_sum_to_zero(column[used]) for column in labels]
            + [_centred(column[used]) for column in numbers]
        )
        _check_separable(kept, unwanted, [column.name for column in labels + numbers])
        if method == "combat":  # Its grand mean is over the samples, not over the batches.
            unwanted -= unwanted.mean(axis=0)
        nuisance = Nuisance.of(kept, unwanted)
    if method == "combat":
        batches = Factor.of(labels[0][used])
        corrected = combat(dataset, batches, partial(nuisance.split, len(batches.levels) - 1))
    else:
        corrected = transform_blocks(nuisance.removed_from, dataset)
    terms = [keep.strip(" ~") if isinstance(keep, str) else "group"]
    terms += [f"C({column.name})" for column in labels] + [str(column.name) for column in numbers]
    return in_kind(data, corrected, batch_formula="~ " + " + ".join(terms))


# ComBat: each batch's shift and spread, shrunk across genes (Johnson, Li and Rabinovic 2007).


_FEWEST_GENES = 10
_MAX_STEPS, _SETTLED = 200, 1e-9


class _BatchMoments(NamedTuple):
    """Each gene's SD; then genes × batches, in units of it."""

    sd: Floats
    sizes: Floats
    shifts: Floats
    squares: Floats


@dataclass(frozen=True, eq=False)
class _Batches:
    split: Callable[[Floats], Split]
    factor: Factor

    def estimates(self, block: Floats) -> _BatchMoments:
        parts, seen = self.split(block), ~np.isnan(block)
        members = np.eye(len(self.factor.levels))[self.factor.codes]
        sizes, squares = seen @ members, np.square(np.nan_to_num(parts.residuals)) @ members
        variance = squares.sum(axis=1) / sizes.sum(axis=1)
        variance[is_rounding_noise(variance, np.fmax.reduce(np.abs(block), axis=1))] = np.nan
        sd = np.sqrt(variance)[:, None]
        shifts = np.where(seen, parts.batch, 0) @ members / sizes
        return _BatchMoments(sd, sizes, shifts / sd, squares / sd**2)

    def adjusted(self, block: Floats, shifts: Floats, spreads: Floats) -> Floats:
        parts, codes = self.split(block), self.factor.codes
        return parts.kept + (parts.batch + parts.residuals - shifts[:, codes]) / spreads[:, codes]


def _posterior(found: _BatchMoments, batches: Factor) -> tuple[Floats, Floats]:
    """Shifts are normal and variances inverse gamma, with the moments of all genes' estimates."""
    sizes, shifts = found.sizes, found.shifts
    variances = np.where(sizes > 1, found.squares / (sizes - 1), np.nan)
    if (poor := np.count_nonzero(variances > 0, axis=0) < _FEWEST_GENES).any():
        raise ModstatError(
            f"ComBat needs {_FEWEST_GENES} genes that vary in every batch, and the batches "
            f"{listing(np.array(batches.levels, dtype=object)[poor])} of {batches.name!r} have "
            'too few samples or genes for that. Drop them, or use method="linear".'
        )
    centre, spread = np.nanmean(shifts, axis=0), np.nanvar(shifts, axis=0, ddof=1)
    typical = np.nanmean(variances, axis=0)
    # The prior's shape less 1, kept finite where all genes have the same variance.
    firmness = 1 + typical**2 / (np.nanvar(variances, axis=0, ddof=1) + _SETTLED)
    variances = np.broadcast_to(typical, shifts.shape)
    for _ in range(_MAX_STEPS):
        shrunk = centre + (shifts - centre) * sizes * spread / (sizes * spread + variances)
        squares = found.squares + sizes * np.square(shifts - shrunk)
        before, variances = variances, (firmness * typical + squares / 2) / (firmness + sizes / 2)
        if np.nanmax(np.abs(variances / before - 1)) < _SETTLED:
            break
    return shrunk, variances


def combat(data: Dataset, batches: Factor, split: Callable[[Floats], Split]) -> Dataset:
    """A gene without residual variance has its shifts removed in full."""
    work = _Batches(split, batches)
    with np.errstate(all="ignore"):
        found = map_blocks(work.estimates, data)
        shifts, variances = _posterior(found, batches)
    spreads = np.where(np.isnan(variances), np.inf, np.sqrt(variances))
    return transform_blocks(work.adjusted, data, np.nan_to_num(shifts * found.sd), spreads)
