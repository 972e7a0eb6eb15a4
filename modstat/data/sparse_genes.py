"""What tests need of each gene, read from a sparse matrix's nonzero entries alone."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.dataset import Dataset
from modstat.data.runner import BLOCK_CELLS, Joined, spans
from modstat.data.sources.sparse import SparseSource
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
#
# A thread takes a stripe of neighbouring genes at a time. In a matrix compressed by sample, a
# stripe is one stretch of each sample's sorted entries, so the matrix needs no reordered copy.


Part = TypeVar("Part")
# Genes share a block if their numbers of entries are within this factor.
_SIMILAR = 1.2
# A stripe has up to this many entries, but enough of each sample to repay the visit.
_STRIPE_ENTRIES, _ENTRIES_PER_SAMPLE, _FEWEST_STRIPES = 3_000_000, 16, 16
_SEARCHED_SAMPLES = 4096


class Entries(NamedTuple):
    """A row per gene: its first `widths` values, then padding, and their samples' groups."""

    values: Floats
    labels: Ints
    widths: Ints


@strict_kernel
def _find_stretches(genes: Ints, starts: Ints, samples: Ints, edges: Ints, out: Ints) -> None:
    """Fill `out`, edges × samples, with each sample's first entry at or past each gene."""
    for place, sample in enumerate(samples):
        entry, end = np.uint64(starts[sample]), np.uint64(starts[sample + 1])
        for edge in range(len(edges)):
            while entry < end and genes[entry] < edges[edge]:
                entry += np.uint64(1)
            out[edge, place] = entry


@strict_kernel
def _deal(
    stored: np.ndarray,
    across: Ints,
    lines: Ints,
    stretches: Ints,
    is_by_gene: bool,
    groups: Ints,
    cursors: Ints,
    values: Floats,
    labels: Ints,
) -> None:
    """Put each nonzero entry of the `lines` at its gene's cursor. -1 leaves a gene or group out."""
    for place, line in enumerate(lines):
        for entry in range(np.uint64(stretches[0, place]), np.uint64(stretches[1, place])):
            other = np.uint64(across[entry])
            gene, sample = (np.uint64(line), other) if is_by_gene else (other, np.uint64(line))
            cursor, group = cursors[gene], groups[sample]
            if cursor >= 0 and group >= 0 and stored[entry] != 0:
                values[np.uint64(cursor)], labels[np.uint64(cursor)] = stored[entry], group
                cursors[gene] += 1


def has_plain_entries(data: Dataset) -> bool:
    """Whether the matrix is sparse and in memory, and has no cell, gene or sample twice."""
    view = data.matrix
    if not isinstance(view.source, SparseSource) or not view.source.matrix.has_canonical_format:
        return False
    return all(p is None or len(np.unique(p)) == len(p) for p in (view.rows, view.columns))


def _blocks(genes: Ints, sizes: Ints) -> list[Ints]:
    """These genes, in blocks that need little padding."""
    classes = (np.log(sizes[genes]) / np.log(_SIMILAR)).astype(np.intp)
    order = np.argsort(classes, kind="stable")
    return [
        block
        for alike in np.split(genes[order], np.flatnonzero(np.diff(classes[order])) + 1)
        for block in np.array_split(alike, min(sizes[alike].sum() // BLOCK_CELLS + 1, len(alike)))
    ]


def _stretches(matrix: Any, samples: Ints, edges: Ints) -> Ints:
    def find(span: slice) -> Ints:
        found = np.empty((len(edges), len(samples[span])), np.int64)
        _find_stretches(matrix.indices, matrix.indptr, samples[span], edges, found)
        return found

    return Joined(len(samples), axis=-1).gather(find, spans(len(samples), _SEARCHED_SAMPLES))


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
    view, counted = data.matrix, sparse_sums(data, np.minimum(codes, 0), 1, squares=True)
    assert isinstance(view.source, SparseSource) and counted is not None
    matrix = view.source.matrix.T if view.flipped else view.source.matrix
    is_by_gene, groups = matrix.format == "csr", np.full(matrix.shape[1], -1, dtype=np.int32)
    groups[slice(None) if view.columns is None else view.columns] = codes
    rows = np.arange(matrix.shape[0]) if view.rows is None else view.rows.astype(np.intp)
    samples, sizes = np.flatnonzero(groups >= 0), np.maximum(counted[:, 0, 2], 1).astype(np.intp)
    most = min(max(sizes.sum() // _FEWEST_STRIPES, BLOCK_CELLS), _STRIPE_ENTRIES)
    order, most = np.argsort(rows), max(most, _ENTRIES_PER_SAMPLE * len(samples))
    stripes = np.split(order, np.flatnonzero(np.diff(np.cumsum(sizes[order]) // most)) + 1)
    if not is_by_gene:
        edges = np.append(rows[[genes[0] for genes in stripes]], rows.max() + 1)
        by_sample = _stretches(matrix, samples, edges)

    def read(stripe: int) -> list[tuple[Ints, Part]]:
        blocks = _blocks(stripes[stripe], sizes)
        genes, lengths = np.concatenate(blocks), [len(block) for block in blocks]
        room = np.repeat([sizes[block].max() for block in blocks], lengths)
        starts, cursors = np.cumsum(room) - room, np.full(matrix.shape[0], -1)
        cursors[lines := rows[genes]] = starts
        values, labels = np.full(room.sum(), padding), np.empty(room.sum(), np.int32)
        if is_by_gene:
            places = lines, matrix.indptr[np.array([lines, lines + 1])].astype(np.int64)
        else:
            places = samples, by_sample[stripe : stripe + 2]
        _deal(matrix.data, matrix.indices, *places, is_by_gene, groups, cursors, values, labels)
        widths, parts = cursors[lines] - starts, []
        for block, first in zip(blocks, np.cumsum(lengths) - lengths, strict=True):
            shape = len(block), room[first]
            cells = slice(starts[first], starts[first] + shape[0] * shape[1])
            own = widths[first : first + len(block)]
            entries = Entries(values[cells].reshape(shape), labels[cells].reshape(shape), own)
            parts.append((block, summarise(entries, block)))
        return parts

    def collect_all(_: int, parts: list[tuple[Ints, Part]]) -> None:
        for genes, part in parts:
            collect(genes, part)

    run_in_order(read, range(len(stripes)), collect_all, label="Genes")
