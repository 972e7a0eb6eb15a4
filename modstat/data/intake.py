"""The one door through which users' matrices enter a method."""

from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from modstat.arrays import Floats
from modstat.data.dataset import BATCH_FORMULA, Dataset, Record
from modstat.data.ids import check_unique_samples
from modstat.data.matrix import Matrix
from modstat.data.sources import as_source
from modstat.data.types import Sheet
from modstat.errors import ModstatError, listing

# What a step gives back: the kind of matrix that it was given.
Prepared: TypeAlias = Dataset | pd.DataFrame | pd.Series | Floats


def is_anndata(data: Any) -> bool:
    return all(hasattr(type(data), name) for name in ("obs", "var", "layers"))


def _from_anndata(data: Any, layer: str | None) -> Dataset:
    layers = [name for name in data.layers if name is not None]
    values = data.X if layer is None else data.layers[layer] if layer in layers else None
    if values is None:
        raise ModstatError(
            f"The AnnData has no {'X' if layer is None else f'layer {layer!r}'}. "
            f"Its layers, for layer=, are: {listing(layers) or 'none'}."
        )
    # The tables of a lazy AnnData are still on disk.
    obs, var = (t.to_memory() if hasattr(type(t), "to_memory") else t for t in (data.obs, data.var))
    record = Record(batch_formula=data.uns.get(BATCH_FORMULA) if layer is None else None)
    lengths = None
    if "length" in layers and layer != "length":
        lengths = Matrix(as_source(data.layers["length"]), flipped=True)
    return Dataset.assemble(Matrix(as_source(values), flipped=True), var, obs, record, lengths)


def as_dataset(
    data: Any,
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: str = "error",
) -> Dataset:
    """Check `data` and join `samples` to it, whose columns add to any sheet it has.

    The Dataset is the caller's own: results keep its tables, and later joins leave notes on it.
    """
    if is_anndata(data):
        data = _from_anndata(data, layer)
    elif layer is not None:
        raise ModstatError(f"layer={layer!r} needs an AnnData, not a {type(data).__name__}.")
    is_own = type(data) is np.ndarray and samples is None
    if not isinstance(data, Dataset):
        data = Dataset(data)
    data.check_in_step()
    data.matrix.source.notice_edits()
    check_unique_samples(data.samples.index, "the sample sheet")
    if samples is not None:
        data = data.with_sheet(samples, missing_samples)
    if 0 in data.shape:
        raise ModstatError(
            "The data has {} genes and {} samples. Check the filter that made it.".format(
                *data.shape
            )
        )
    return data if is_own else data.derive(data.matrix)


def cell_values(data: Dataset, values: Any, name: str) -> Dataset:
    """A second genes × samples matrix, such as weights, aligned with `data`."""
    try:
        cells = as_dataset(values)
    except ModstatError as error:
        raise ModstatError(f"{name} cannot be read as a matrix. {error}") from error
    return Dataset.assemble(cells.in_order_of(data, name), data.genes, data.samples)


def in_kind(original: Any, data: Dataset, **facts: Any) -> Prepared:
    """`data` as an array, Series or DataFrame if the user gave one, and else as a Dataset.

    `facts` are fields of its `Record`.
    """
    data = data.derive(data.matrix, replace(data.record, **facts))
    is_labelled = isinstance(original, Dataset) or hasattr(type(original), "to_pandas")
    if is_labelled or is_anndata(original) or not data.matrix.source.is_dense:
        return data
    values = data.matrix.take()
    if isinstance(original, pd.DataFrame):
        frame = pd.DataFrame(values, data.genes.index, data.samples.index, copy=False)
        if data.record.batch_formula:
            frame.attrs[BATCH_FORMULA] = data.record.batch_formula
        return frame
    if isinstance(original, pd.Series):
        return pd.Series(values[0], data.samples.index, name=original.name)
    return values[0] if np.ndim(original) == 1 else values
