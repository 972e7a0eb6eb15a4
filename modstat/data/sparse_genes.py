"""What tests need of each gene, read from a sparse matrix's nonzero entries alone."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.dataset import Dataset
from modstat.data.runner import BLOCK_CELLS
from modstat.data.sources.sparse import SparseRows, SparseSource
from modstat.data.threads import run_in_order
from modstat.jit import strict_kernel

# Sums by group of samples, read straight from a sparse matrix's entries.
#
# They cost in proportion to the entries, and need no reordered copy.


_TASK_ENTRIES = 1 << 22


@strict_kernel
def _add_samples(values: np.ndarray, genes: Ints, starts: Ints, lines: Ints, out: Floats) -> None:
    """Add the samples at `lines` to `out`, genes × powers."""
    for line in lines:
        for entry in range(np.uint64(starts[line]), np.uint64(starts[line + 1])):
            gene, value = np.uint64(genes[entry]), np.float64(values[entry])
            out[gene, 0] += value
            if out.shape[1] > 1:
                out[gene, 1] += value * value
                out[gene, 2] += 1


@strict_kernel
def _add_genes(
    values: np.ndarray, samples: Ints, starts: Ints, lines: Ints, codes: Ints, out: Floats
) -> None:
    """Add the genes at `lines` to `out`, lines × groups × powers."""
    for place, line in enumerate(lines):
        for entry in range(np.uint64(starts[line]), np.uint64(starts[line + 1])):
            group, value = codes[np.uint64(samples[entry])], np.float64(values[entry])
            if group >= 0:
                out[place, group, 0] += value
                if out.shape[2] > 1:
                    out[place, group, 1] += value * value
                    out[place, group, 2] += 1


def _tasks(starts: Ints, lines: Ints) -> list[Ints]:
    """`lines` in stretches with about the same number of entries."""
    entries = np.cumsum(starts[lines + 1] - starts[lines], dtype=np.int64)
    return np.split(lines, np.flatnonzero(np.diff(entries // _TASK_ENTRIES)) + 1)


def sparse_sums(data: Dataset, codes: Ints, n_groups: int, squares: bool = False) -> Floats | None:
    """Genes × groups × 1: the sums. With `squares` × 3: also the entries' squares and number.

    A sample whose code is -1 is left out, and a missing value makes its sums NaN. Entries that
    repeat a cell are squared apart. `None` unless the matrix is sparse, in memory and finite.
    """
    view, source = data.matrix, data.matrix.source
    if not isinstance(source, SparseSource) or source.largest() == np.inf:
        return None
    matrix = source.matrix.T if view.flipped else source.matrix
    stored, (n_genes, n_samples) = (matrix.data, matrix.indices, matrix.indptr), matrix.shape
    samples = np.arange(n_samples) if view.columns is None else view.columns
    n_powers = 3 if squares else 1
    if matrix.format == "csc":
        out = np.zeros((n_groups, n_genes, n_powers))
        order = np.argsort(codes, kind="stable")
        bounds = np.searchsorted(codes[order], np.arange(n_groups + 1))
        tasks = [
            (group, lines)
            for group, (first, stop) in enumerate(pairwise(bounds))
            for lines in _tasks(matrix.indptr, samples[order[first:stop]])
        ]

        def add(task: tuple[int, Ints]) -> Floats:
            part = np.zeros(out.shape[1:])
            _add_samples(*stored, task[1], part)
            return part

        def collect(task: tuple[int, Ints], part: Floats) -> None:
            out[task[0]] += part

        run_in_order(add, tasks, collect, label="Summing")
        return (out if view.rows is None else out[:, view.rows]).transpose(1, 0, 2)
    if view.columns is not None and len(np.unique(samples)) < len(samples):
        return None
    groups = np.full(n_samples, -1, dtype=np.int32)
    groups[samples] = codes
    parts: list[Floats] = []

    def add_genes(lines: Ints) -> Floats:
        part = np.zeros((len(lines), n_groups, n_powers))
        _add_genes(*stored, lines, groups, part)
        return part

    genes = _tasks(matrix.indptr, np.arange(n_genes) if view.rows is None else view.rows)
    run_in_order(add_genes, genes, lambda _, part: parts.append(part), label="Summing")
    return np.concatenate(parts)


# Each gene's nonzero values, read straight from a sparse matrix, at a cost in step with them.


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
