"""Principal components of the samples."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.data.align import join_positions
from modstat.data.blocks import map_blocks, map_samples, sum_blocks, sum_samples
from modstat.data.dataset import Dataset
from modstat.data.ids import is_positional
from modstat.data.intake import as_dataset
from modstat.data.scale import check_logged
from modstat.data.threads import single_threaded_blas
from modstat.data.types import Data, Sheet
from modstat.errors import ModstatError, check_count, check_flags, listing, warn
from modstat.kernels.groups import group_moments
from modstat.numerics.rounding import is_rounding_noise

# The products of this many take 800 MB.
MAX_SHORTER_SIDE = 10_000
# The work per cell is so light that smaller blocks would not repay starting threads.
_BLOCK_CELLS = 1 << 18
# With fewer rows to a block, adding up the products would cost more than forming them.
_MIN_BLOCK_ROWS = 1024
# From here on, iterating to full precision beats finding every eigenvector.
_LANCZOS_SIZE_PER_COMPONENT = 30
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
    _notes: tuple[str, ...] = ()

    def _same_genes(self, data: Dataset) -> Dataset:
        ids = data.genes.index
        if ids.equals(self._genes) or is_positional(ids) or is_positional(self._genes):
            wanted, rows = self._genes, self._used
        else:
            wanted, rows = self.loadings.index, None
        order, _ = join_positions(ids, wanted, pd.Index([]), "the new data", "gene")
        return data.view(order).view(rows)

    def project(self, data: Data, *, layer: str | None = None) -> pd.DataFrame:
        """The scores of new samples, centred and scaled as the original ones were.

        `data` is genes × samples, prepared in the same way, and is joined by gene id.
        """
        new = self._same_genes(as_dataset(data, layer=layer))
        scores = _scores_of(new, self._centre, self._scale, self.loadings.to_numpy())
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
            + "".join(f"\n  {note}" for note in self._notes)
        )


def _rows_per_block(width: int) -> int:
    return max(_BLOCK_CELLS // width, min(4 * width, _MIN_BLOCK_ROWS))


def _standardised(block: Floats, centre: Floats, scale: Floats | None) -> Floats:
    centred = block - centre
    return centred if scale is None else np.divide(centred, scale, out=centred)


def _products(block: Floats, centre: Floats, scale: Floats | None) -> Floats:
    values = _standardised(block, centre, scale)
    return values.T @ values


def _along(block: Floats, centre: Floats, scale: Floats | None, axes: Floats) -> Floats:
    return _standardised(block, centre, scale) @ axes


def _leading_eigenvectors(products: Floats, count: int) -> Floats:
    """At most `count`, largest first, without those that are only rounding."""
    size = len(products)
    with single_threaded_blas:
        if size < _LANCZOS_SIZE_PER_COMPONENT * max(count, 10):
            values, vectors = np.linalg.eigh(products)
        else:
            from scipy.sparse.linalg import eigsh

            start = np.random.default_rng(0).standard_normal(size)
            values, vectors = eigsh(products, count, which="LA", v0=start, ncv=2 * count + 20)
    real = values > values[-1] * max(size, 100) * np.finfo(np.float64).eps
    return np.ascontiguousarray(vectors[:, real][:, ::-1][:, :count])


def _scores_of(data: Dataset, centre: Floats, scale: Floats | None, loadings: Floats) -> Floats:
    """The samples' coordinates along `loadings`."""
    return map_samples(partial(_along, centre=centre, scale=scale, axes=loadings), data)


def _principal_axes(
    data: Dataset, centre: Floats, scale: Floats | None, count: int
) -> tuple[Floats, Floats]:
    """The scores (samples × components) and the loadings (genes × components)."""
    n_genes, n_samples = data.shape
    if min(data.shape) > MAX_SHORTER_SIDE:
        raise ModstatError(
            f"PCA takes at most {MAX_SHORTER_SIDE:,} genes or at most that many samples, but the "
            f"data has {n_genes:,} and {n_samples:,}. Pass top=2000 for the most variable genes."
        )
    if n_genes < n_samples:
        summarise = partial(_products, centre=centre, scale=scale)
        products = sum_samples(summarise, data, block_samples=_rows_per_block(n_genes))
        loadings = _leading_eigenvectors(products, count)
        return _scores_of(data, centre, scale, loadings), loadings
    per_gene = (centre[:, None], None if scale is None else scale[:, None])
    rows = _rows_per_block(n_samples)
    products = sum_blocks(_products, data, *per_gene, block_genes=rows)
    directions = _leading_eigenvectors(products, count)
    loadings = map_blocks(partial(_along, axes=directions), data, *per_gene, block_genes=rows)
    lengths = np.sqrt(np.einsum("gk,gk->k", loadings, loadings))
    loadings /= lengths
    return directions * lengths, loadings


def _moments(block: Floats) -> tuple[Floats, Floats]:
    """Each gene's mean and variance; NaN if it has a missing value."""
    n_genes, n_samples = block.shape
    (counts, offsets, squares), origins = np.empty((3, 1, n_genes)), np.empty(n_genes)
    # The index types of the group tests, so that one compiled kernel serves both.
    columns, bounds = np.arange(n_samples, dtype=np.uint64), np.array([0, n_samples], np.uint64)
    codes = np.zeros(n_samples, dtype=np.intp)
    group_moments(block, codes, columns, bounds, 0.0, counts, origins, offsets, squares)
    offsets[counts < n_samples] = squares[counts < n_samples] = np.nan
    return (origins + offsets)[0], squares[0] / (n_samples - 1)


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
    data: Data,
    components: int | None = 10,
    *,
    top: int | None = None,
    scale: bool = False,
    check_scale: bool = True,
    samples: Sheet | None = None,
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
    scores, loadings = _principal_axes(chosen, means[used], divisors, count)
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
        _notes=data.record.notes,
    )
