"""Each gene's nonzero values, read straight from a sparse matrix, at a cost in step with them."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.dataset import Dataset
from modstat.data.runner import BLOCK_CELLS
from modstat.data.sources.sparse import SparseRows, SparseSource
from modstat.data.threads import run_in_order
from modstat.jit import strict_kernel

Part = TypeVar("Part")
# Genes share a block if their numbers of entries are within this factor.
_SIMILAR = 1.2


class Entries(NamedTuple):
    """A row per gene: its first `widths` values, then padding, and their samples' groups."""

    values: Floats
    labels: Ints
    widths: Ints


@strict_kernel
def _gather(
    stored: np.ndarray,
    columns: Ints,
    row_starts: Ints,
    tile_width: int,
    rows: Ints,
    codes: Ints,
    padding: float,
    values: Floats,
    labels: Ints,
    widths: Ints,
) -> None:
    for tile in range(len(row_starts)):
        groups, starts = codes[tile * tile_width :], row_starts[tile]
        for place, row in enumerate(rows):
            width = np.uint64(widths[place])
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                value, group = stored[entry], groups[np.uint64(columns[entry])]
                values[place, width], labels[place, width] = value, group
                width += np.uint64((value != 0) & (group >= 0))
            widths[place] = width
    for place in range(len(rows)):
        for rest in range(widths[place], values.shape[1]):
            values[place, rest] = padding


def has_plain_entries(data: Dataset) -> bool:
    """Whether the matrix is sparse and in memory, and no cell or sample stands in it twice."""
    source, samples = data.matrix.source, data.matrix.columns
    if not isinstance(source, SparseSource) or not source.matrix.has_canonical_format:
        return False
    return samples is None or len(np.unique(samples)) == len(samples)


def read_entries(
    summarise: Callable[[Entries, Ints], Part],
    collect: Callable[[Ints, Part], None],
    data: Dataset,
    codes: Ints,
    padding: float,
) -> None:
    """`collect(genes, summarise(entries, genes))` for blocks of genes, in no useful order.

    The data must have plain entries, none of them missing. Samples with the code -1 are left out.
    """
    view = data.matrix.for_blocks()
    assert isinstance(view.source, SparseRows)
    layout, (n_rows, n_columns) = view.source.layout, view.source.shape
    groups = np.full(n_columns, -1, dtype=np.int32)
    groups[slice(None) if view.columns is None else view.columns] = codes
    rows = np.arange(n_rows) if view.rows is None else view.rows
    sizes = np.maximum(np.diff(layout[2].sum(axis=0))[rows], 1)
    classes = (np.log(sizes) / np.log(_SIMILAR)).astype(np.intp)
    order = np.argsort(classes, kind="stable")
    blocks = [
        genes
        for alike in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1)
        for genes in np.array_split(alike, min(sizes[alike].sum() // BLOCK_CELLS + 1, len(alike)))
    ]

    def task(genes: Ints) -> Part:
        shape = len(genes), sizes[genes].max()
        entries = Entries(np.empty(shape), np.empty(shape, np.int32), np.zeros(len(genes), np.intp))
        _gather(*layout, rows[genes], groups, padding, *entries)
        return summarise(entries, genes)

    run_in_order(task, blocks, collect, label="Genes")
