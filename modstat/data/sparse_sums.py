"""Sums by group of samples, read straight from a sparse matrix's entries.

They cost in proportion to the entries, and need no reordered copy.
"""

from itertools import pairwise

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.dataset import Dataset
from modstat.data.sources.sparse import SparseSource
from modstat.data.threads import run_in_order
from modstat.jit import strict_kernel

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
