"""The kinds of storage that a matrix can come in, behind one way to read them."""

import sys
from typing import Any

import numpy as np
import pandas as pd

from modstat.data.sources.base import Source, check_numeric_matrix
from modstat.data.sources.dense import array_source, frame_source
from modstat.data.sources.on_disk import BackedSparseSource, ChunkedSource, DaskSource
from modstat.data.sources.sparse import SparseSource

_KINDS: tuple[tuple[str, tuple[str, ...], Any], ...] = (
    ("numpy", ("memmap",), ChunkedSource),
    ("scipy.sparse", ("sparray", "spmatrix"), SparseSource),
    ("dask.array", ("Array",), DaskSource),
    ("zarr", ("Array",), ChunkedSource),
    ("h5py", ("Dataset",), ChunkedSource),
    ("anndata.abc", ("CSRDataset", "CSCDataset"), BackedSparseSource),
)


def as_source(values: Any) -> Source:
    """Wrap `values` without copying it. A vector is one row."""
    if isinstance(values, pd.DataFrame):
        return frame_source(values)
    if type(values) is not np.ndarray:
        for module, names, kind in _KINDS:
            # A value cannot come from a library that nobody has imported.
            classes = tuple(getattr(sys.modules.get(module), name, ()) for name in names)
            if isinstance(values, classes):
                check_numeric_matrix(values)
                return kind(values)
    return array_source(values)
