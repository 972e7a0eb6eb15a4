"""NumPy arrays and DataFrames."""

from typing import Any

import numpy as np
import pandas as pd

from modstat.data.sources.base import Selection, Source, check_numeric_matrix, positions
from modstat.data.sources.copying import gather_columns
from modstat.errors import ModstatError, listing

# Below this many cells, the quick transposition would not repay its compilation.
_LARGE = 1 << 20


def _bound(dtype: np.dtype) -> float:
    return np.inf if dtype.kind == "f" else 256.0**dtype.itemsize


class _ContiguousColumns(Source):
    """An array in Fortran order, as pandas keeps its values."""

    def __init__(self, array: np.ndarray) -> None:
        self.stored, self.shape, self.bound = array.T.view(), array.shape, _bound(array.dtype)
        self.stored.flags.writeable = False
        self.rows, self.columns = (np.arange(length, dtype=np.uint64) for length in self.shape)

    def take(self, rows: Selection, columns: Selection) -> np.ndarray:
        # NumPy's indexing checks the bounds, which the kernel cannot.
        chosen_rows, chosen_columns = self.rows[rows].copy(), self.columns[columns].copy()
        out = np.empty((len(chosen_rows), len(chosen_columns)))
        gather_columns(self.stored, chosen_columns, chosen_rows, out)
        return out


def _has_contiguous_columns(array: np.ndarray) -> bool:
    is_native = array.dtype.isnative and array.dtype.char in "fdbBhHiIlLqQ" and array.flags.aligned
    return type(array) is np.ndarray and is_native and array.flags.f_contiguous


class ArraySource(Source):
    """A NumPy array, masked or not."""

    is_dense = True

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.shape = array.shape
        self.bound = _bound(array.dtype)

    def take(self, rows: Selection, columns: Selection) -> np.ndarray:
        if (
            isinstance(rows, slice)
            and self.array.flags.c_contiguous
            and not isinstance(columns, slice)
        ):
            part = self.array[rows].take(columns, axis=1)
        elif isinstance(rows, slice) or isinstance(columns, slice):
            part = self.array[rows, columns]
        else:
            part = self.array[np.ix_(rows, columns)]
        if isinstance(part, np.ma.MaskedArray):
            return np.ma.filled(part.astype(np.float64), np.nan)
        return part

    def by_rows(self, flipped: bool) -> Source | None:
        array = self.array.T if flipped else self.array
        if array.size < _LARGE or array.shape[1] < 8 or not _has_contiguous_columns(array):
            return None
        return _ContiguousColumns(array)


class ColumnSource(Source):
    """A DataFrame that keeps each column apart, which `to_numpy` would copy whole."""

    is_dense = True

    def __init__(self, frame: pd.DataFrame) -> None:
        self.columns = [_column_values(column) for _, column in frame.items()]
        self.shape = frame.shape

    def take(self, rows: Selection, columns: Selection) -> np.ndarray:
        chosen = [self.columns[i][rows] for i in positions(columns, self.shape[1]).tolist()]
        return np.array(chosen).T if chosen else np.empty((len(positions(rows, self.shape[0])), 0))


def _column_values(column: pd.Series) -> np.ndarray:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        return column.to_numpy()
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def holds_numbers(column: pd.Series) -> bool:
    numeric = {"floating", "integer", "mixed-integer-float", "boolean", "decimal", "empty"}
    return column.dtype.kind in "fiub" or pd.api.types.infer_dtype(column, skipna=True) in numeric


def frame_source(frame: pd.DataFrame) -> Source:
    doubtful = [i for i, dtype in enumerate(frame.dtypes) if dtype.kind not in "fiub"]
    if text := [frame.columns[i] for i in doubtful if not holds_numbers(frame.iloc[:, i])]:
        raise ModstatError(
            f"The columns {listing(text)} do not hold numbers. Move gene ids to the index with "
            "set_index and drop other annotation, or load the file with ms.read."
        )
    if frame.empty or np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:1, 0].to_numpy()):
        values = frame.to_numpy()
        if values.dtype.kind in "fiub":
            return ArraySource(values)
    return ColumnSource(frame)


def array_source(values: Any) -> Source:
    if hasattr(type(values), "var_names"):
        raise ModstatError(
            "Methods take an AnnData as it is, and its .raw as .raw.to_adata(). For a Dataset, "
            "use ms.Dataset(adata.X.T, adata.obs, adata.var)."
        )
    try:
        array = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
        if array.dtype.kind == "O":
            array = np.where(pd.isna(array), np.nan, array).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ModstatError(
            f"The data ({type(values).__name__}) is not a rectangular table of numbers: {error}"
        ) from error
    if array.ndim == 1:
        array = array[None]
    check_numeric_matrix(array)
    return ArraySource(array)
