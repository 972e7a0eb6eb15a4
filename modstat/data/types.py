"""Names for what users may pass, for the public signatures.

pandas, SciPy and anndata ship no types, and a union that names one of their classes accepts
anything. So their objects are described by what they offer, and a path passed as data is caught.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Literal, Protocol, TypeAlias, TypeVar

import numpy as np


class Shaped(Protocol):
    """An array or table of any library: NumPy, pandas, SciPy, Polars, Zarr, Dask, AnnData."""

    @property
    def shape(self) -> tuple[int | float, ...]: ...


class Sheet(Shaped, Protocol):
    """A pandas, Polars or Arrow table with a row per sample, or per gene."""

    @property
    def columns(self) -> object: ...


class _Indexed(Shaped, Protocol):
    @property
    def iloc(self) -> object: ...


# For the overloads of a preparation step, which gives back an array for the first, the same kind
# for a DataFrame or Series, and a Dataset for any other data.
Unlabelled: TypeAlias = np.ndarray | Sequence[float] | Sequence[Sequence[float]]
Pandas = TypeVar("Pandas", bound=_Indexed)
# Genes × samples, or one response. A Dataset is `Shaped` too.
Data: TypeAlias = Shaped | Sequence[float] | Sequence[Sequence[float]]
# A sheet column's name, a Series (joined by id), or a label per sample or gene.
Labels: TypeAlias = str | Shaped | Sequence[Hashable]
# A column's name, a Series (joined by id), or a number per sample or gene.
Numbers: TypeAlias = str | Shaped | Sequence[float]
# Weights, offsets and trials: one number, one per sample, or a matrix like the data.
CellNumbers: TypeAlias = float | Numbers | Data
# A formula, or a matrix of samples × coefficients.
DesignLike: TypeAlias = str | Shaped | Sequence[Sequence[float]]
# Samples to predict for: a sheet, its rows or columns by name, or more rows of a design matrix.
NewSamples: TypeAlias = Sheet | Data | Mapping[str, object] | Sequence[Mapping[str, object]]
# A mask, ids, positions or a slice.
Selector: TypeAlias = str | int | slice | Shaped | Collection[Hashable]

MissingSamples: TypeAlias = Literal["error", "drop"]
