"""Principal components of the samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.data.align import join_positions
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.ids import is_positional
from modstat.data.intake import as_dataset
from modstat.data.scale import check_logged
from modstat.errors import ModstatError, check_count, check_flags, listing, warn
from modstat.explore.axes import principal_axes, scores_of
from modstat.kernels.moments import group_moments
from modstat.numerics.rounding import is_rounding_noise

_COMPONENTS_SHOWN = 5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PCA:
    """Principal components, named PC1, PC2 and so on.

    Attributes
    ----------
    scores : DataFrame
        Samples × components.
    loadings : DataFrame
        The genes used × components. Each column has unit length.
    variance : Series
        The variance of each component's scores.
    variance_explained : Series
        That variance as a share of the total over the genes used.
    samples : DataFrame
        The sample sheet.
    """

    scores: pd.DataFrame
    loadings: pd.DataFrame
    variance: pd.Series
    variance_explained: pd.Series
    samples: pd.DataFrame
    _centre: Floats
    _scale: Floats | None
    # The ids of all genes given, and the positions of those used.
    _genes: pd.Index
    _used: Ints

    def _same_genes(self, data: Dataset) -> Dataset:
        ids = data.genes.index
        if ids.equals(self._genes) or is_positional(ids) or is_positional(self._genes):
            wanted, rows = self._genes, self._used
        else:
            wanted, rows = self.loadings.index, None
        order, _ = join_positions(ids, wanted, pd.Index([]), "the new data", "gene")
        return data.view(order).view(rows)

    def project(self, data: Any, *, layer: str | None = None) -> pd.DataFrame:
        """The scores of new samples, centred and scaled as the original ones were.

        `data` is genes × samples, prepared in the same way, and is joined by gene id.
        """
        new = self._same_genes(as_dataset(data, layer=layer))
        scores = scores_of(new, self._centre, self._scale, self.loadings.to_numpy())
        if (incomplete := np.isnan(scores[:, 0])).any():
            raise ModstatError(
                f"The samples {listing(new.samples.index[incomplete])} have missing values in "
                "genes that the PCA uses. Run ms.pca on the genes that they have, or drop them."
            )
        return pd.DataFrame(scores, new.samples.index, self.scores.columns)

    def reconstruct(self, components: int | None = None) -> pd.DataFrame:
        """The genes used × samples, as the first `components` give them (`None`: all kept)."""
        if components is not None:
            check_count("components", components, least=0)
            if components > len(self.variance):
                raise ModstatError(
                    f"components={components}, but this PCA has {len(self.variance)}. Ask for "
                    "fewer, or keep all there are with ms.pca(data, components=None)."
                )
        values = self.loadings.to_numpy()[:, :components] @ self.scores.to_numpy().T[:components]
        if self._scale is not None:
            values *= self._scale[:, None]
        values += self._centre[:, None]
        return pd.DataFrame(values, self.loadings.index, self.scores.index, copy=False)

    def __repr__(self) -> str:
        shares = self.variance_explained.iloc[:_COMPONENTS_SHOWN].items()
        return (
            f"PCA: {len(self.variance)} components of {len(self.scores):,} samples, from "
            f"{len(self._used):,} of {len(self._genes):,} genes\n  Variance explained: "
            + ", ".join(f"{name} {share:.1%}" for name, share in shares)
        )


def _moments(block: Floats) -> tuple[Floats, Floats]:
    """Each gene's mean and variance; NaN if it has a missing value."""
    n_genes, n_samples = block.shape
    out = np.empty((4, 1, n_genes))
    # The index types of the group tests, so that one compiled kernel serves both.
    columns, bounds = np.arange(n_samples, dtype=np.uint64), np.array([0, n_samples], np.uint64)
    group_moments(block, np.zeros(n_samples, dtype=np.intp), columns, bounds, out)
    out[1:, 0, out[0, 0] < n_samples] = np.nan
    _, origins, offsets, squares = out[:, 0]
    return origins + offsets, squares / (n_samples - 1)


def _usable_genes(means: Floats, variances: Floats, scale: bool, top: int | None) -> Ints:
    complete = ~np.isnan(means)
    varying = np.isfinite(variances) & ~is_rounding_noise(variances, means)
    if not varying.any():
        raise ModstatError(
            "PCA needs genes that vary and have no missing value, and there are none. Check that "
            "the data is genes × samples, and drop the samples with most missing values."
        )
    if complete.mean() < 0.5:
        warn(
            f"Only {complete.sum():,} of {len(means):,} genes have no missing value, and the PCA "
            "rests on those. To use more, drop the samples with most missing values."
        )
    used = np.flatnonzero(varying if scale else complete)
    if top is None:
        return used
    return np.sort(used[np.argsort(-variances[used], kind="stable")[:top]])


def pca(
    data: Any,
    components: int | None = 10,
    *,
    top: int | None = None,
    scale: bool = False,
    check_scale: bool = True,
    samples: pd.DataFrame | None = None,
    layer: str | None = None,
) -> PCA:
    """Find the directions in which the samples differ most.

    With each gene centred, Y = L Sᵀ: the loadings L are orthonormal, and the scores S are
    uncorrelated and of falling variance. Each component is signed so that its most extreme
    sample is positive. Genes with a missing value are left out.

    Parameters
    ----------
    data
        Logged values, genes × samples.
    components
        How many to keep, if the data has that many. `None` keeps all.
    top
        Use only this many genes, the most variable.
    scale
        Divide each gene by its standard deviation, leaving out constant genes.
    check_scale
        Refuse values that are plainly unlogged, where a few bright genes would decide it all.

    References
    ----------
    Jolliffe (2002), Principal Component Analysis, 2nd edition, Springer.

    Examples
    --------
    >>> ms.pca(ms.datasets.golub(), components=3)
    PCA: 3 components of 38 samples, from 3,051 of 3,051 genes
      Variance explained: PC1 16.5%, PC2 9.9%, PC3 8.5%
    """
    for name, count in (("components", components), ("top", top)):
        if count is not None:
            check_count(name, count)
    check_flags(scale=scale, check_scale=check_scale)
    data = as_dataset(data, samples, layer)
    n_genes, n_samples = data.shape
    if check_scale:
        check_logged(data)
    means, variances = map_blocks(_moments, data)
    used = _usable_genes(means, variances, scale, top)
    chosen = data if len(used) == n_genes else data.view(used)
    divisors = np.sqrt(variances[used]) if scale else None
    count = min(components or n_samples, n_samples - 1, len(used))
    scores, loadings = principal_axes(chosen, means[used], divisors, count)
    signs = np.sign(np.take_along_axis(scores, np.abs(scores).argmax(axis=0)[None], axis=0))
    loadings *= signs
    names = pd.Index([f"PC{number + 1}" for number in range(scores.shape[1])])
    variance = np.square(scores).sum(axis=0) / (n_samples - 1)
    total = len(used) if scale else variances[used].sum()
    return PCA(
        scores=pd.DataFrame(scores * signs, data.samples.index, names),
        loadings=pd.DataFrame(loadings, chosen.genes.index, names, copy=False),
        variance=pd.Series(variance, names, name="variance"),
        variance_explained=pd.Series(variance / total, names, name="variance_explained"),
        samples=data.samples,
        _centre=means[used],
        _scale=divisors,
        _genes=data.genes.index,
        _used=used,
    )
