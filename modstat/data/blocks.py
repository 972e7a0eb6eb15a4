"""The block runner's face: every method reads its matrix through these functions.

A method gives a function from one block of genes to its summaries. The block is read-only,
C-order float64, with NaN for missing cells and no infinity. The function must be pure, since it
may run on any thread or in another process. Block edges never depend on the number of threads.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.data.cluster import derive_on_dask, is_on_dask, run_on_dask
from modstat.data.dataset import Dataset
from modstat.data.matrix import Matrix
from modstat.data.runner import (
    BLOCK_ROWS,
    InfiniteCellError,
    Joined,
    JoinedOnDisk,
    LargeValueError,
    Part,
    Pass,
    Summed,
    even_spans,
)
from modstat.data.sources import as_source
from modstat.data.sources.base import Selection, Source, StoredSource, positions
from modstat.data.sources.dense import ArraySource
from modstat.errors import ModstatError, listing

# An array, or a tuple (named or not) of arrays.
Summary = TypeVar("Summary")
# A Dataset is read in the same blocks, an array is sliced along its first axis, None stays None.
Alongside: TypeAlias = Dataset | np.ndarray | None


def _parts(data: Dataset, alongside: Sequence[Alongside], by_sample: bool) -> list[Part]:
    return [
        (part.matrix.transposed() if by_sample else part.matrix)
        if isinstance(part, Dataset)
        else part
        for part in (data, *alongside)
    ]


def _infinity_error(
    genes: pd.Index, samples: pd.Index, by_sample: bool, row: int, column: int, is_data: bool
) -> ModstatError:
    gene, sample = (column, row) if by_sample else (row, column)
    if not is_data:
        return ModstatError(
            f"The weight, offset or number of trials of gene {listing([genes[gene]])} is infinite "
            f"in sample {listing([samples[sample]])}, or 1e100 or more. Give a smaller number."
        )
    return ModstatError(
        f"Gene {listing([genes[gene]])} is infinite in sample {listing([samples[sample]])}, which "
        "usually comes from the log of zero, or is 1e100 or more in size. Take logs with ms.log2, "
        "set such cells to NaN, or use a larger unit."
    )


def _run(
    work: Pass,
    data: Dataset,
    alongside: Sequence[Alongside],
    by_sample: bool = False,
) -> Any:
    parts, alarm = _parts(data, alongside, by_sample), data.alarm
    watched = work if alarm is None else replace(work, limit=alarm.limit)
    try:
        return run_on_dask(watched, parts) if any(map(is_on_dask, parts)) else watched.over(parts)
    except InfiniteCellError as error:
        raise _infinity_error(
            data.genes.index, data.samples.index, by_sample, *error.args
        ) from None
    except LargeValueError:
        assert alarm is not None
    alarm.check()
    alarm.limit = np.inf
    return _run(work, data, alongside, by_sample)


def map_blocks(
    summarise: Callable[..., Summary],
    data: Dataset,
    *alongside: Alongside,
    block_genes: int | None = None,
    gene_axis: int = 0,
    label: str = "Genes",
) -> Summary:
    """Join `summarise(block, *alongside)` over all blocks, along `gene_axis` (0 or -1)."""
    return _run(
        Pass(summarise, partial(Joined, axis=gene_axis), block_genes, label), data, alongside
    )


def sum_blocks(
    summarise: Callable[..., Summary],
    data: Dataset,
    *alongside: Alongside,
    block_genes: int | None = None,
    label: str = "Genes",
) -> Summary:
    """Add up `summarise(block, *alongside)` over all blocks, in their order."""
    return _run(Pass(summarise, Summed, block_genes, label), data, alongside)


def map_samples(
    summarise: Callable[..., Summary],
    data: Dataset,
    *alongside: Alongside,
    block_samples: int | None = None,
    label: str = "Samples",
) -> Summary:
    """`map_blocks` over the transpose, for steps that need all of a sample's genes at once."""
    return _run(Pass(summarise, Joined, block_samples, label), data, alongside, by_sample=True)


def sum_samples(
    summarise: Callable[..., Summary],
    data: Dataset,
    *alongside: Alongside,
    block_samples: int | None = None,
    label: str = "Samples",
) -> Summary:
    """`sum_blocks` over the transpose."""
    return _run(Pass(summarise, Summed, block_samples, label), data, alongside, by_sample=True)


def _transform(
    transform: Callable[..., Floats],
    data: Dataset,
    alongside: Sequence[Alongside],
    by_sample: bool,
    keep: bool,
) -> Dataset:
    if data.alarm and data.alarm.limit < np.inf:  # The result may not be read until much later.
        sum_blocks(np.size, data)
    parts = _parts(data, alongside, by_sample)
    # It carries the labels, since it may be read through another Dataset.
    error = partial(_infinity_error, data.genes.index, data.samples.index, by_sample)
    work = Pass(transform, Joined, label="Transforming", infinity_error=error)
    source: Source
    if any(map(is_on_dask, parts)):
        source = derive_on_dask(work, parts, data.shape[0 if by_sample else 1])
    elif data.matrix.source.is_dense:
        source = as_source(work.over(parts))
    elif keep:
        source = as_source(work.over(parts, into=JoinedOnDisk(data.shape[by_sample])))
    else:
        source = DerivedSource(work, parts)
    return Dataset.assemble(
        Matrix(source, by_sample), data.genes.copy(), data.samples.copy(), data.record
    )


def transform_blocks(
    transform: Callable[..., Floats], data: Dataset, *alongside: Alongside, keep: bool = False
) -> Dataset:
    """The Dataset whose blocks are `transform(block, *alongside)`, which keeps the shape.

    Unless `data` is dense and in memory, the values are computed whenever they are read.
    `keep` writes those of a sparse or stored matrix to a temporary file instead.
    """
    return _transform(transform, data, alongside, by_sample=False, keep=keep)


def transform_samples(
    transform: Callable[..., Floats], data: Dataset, *alongside: Alongside
) -> Dataset:
    """`transform_blocks` over the transpose: each block is some samples × all genes.

    The values of a sparse or stored matrix go to a temporary file, or each slab of genes would
    compute every sample anew.
    """
    return _transform(transform, data, alongside, by_sample=True, keep=True)


def map_genes(
    function: Callable[..., Summary], *per_gene: Floats | float, block_genes: int = 2 * BLOCK_ROWS
) -> Summary:
    """Thread a costly function of per-gene arrays, such as a tail probability. Scalars pass."""
    length = max(len(part) for part in per_gene if isinstance(part, np.ndarray) and part.ndim)

    def task(span: slice) -> Summary:
        with np.errstate(all="ignore"):
            return function(*(np.asarray(p)[span] if np.ndim(p) else p for p in per_gene))

    return Joined(length).gather(task, even_spans(length, block_genes))


# A matrix that is computed from another whenever it is read.


def _rows_of(part: Part, rows: Ints) -> Part:
    if isinstance(part, Matrix):
        return part.select(rows)
    return None if part is None else part[rows]


class DerivedSource(StoredSource):
    """The output of a pass that keeps each block's shape. The first part is a matrix."""

    def __init__(self, work: Pass, parts: Sequence[Part]) -> None:
        assert isinstance(parts[0], Matrix)
        self.work, self.parts, self.parent = work, parts, parts[0]
        self.shape = self.parent.shape

    def chunk_length(self, axis: int) -> int:
        if axis == 1:  # Any column takes whole rows to compute.
            return self.shape[1]
        source = self.parent.source
        return source.chunk_length(self.parent.flipped) if isinstance(source, StoredSource) else 1

    def bytes_per_cell(self) -> float:
        source = self.parent.source
        return 8 + (source.bytes_per_cell() if isinstance(source, StoredSource) else 0)

    def notice_edits(self) -> None:
        self.parent.source.notice_edits()

    def load(self, rows: Selection, columns: Selection) -> Source:
        chosen, transform = positions(rows, self.shape[0]), self.work.summarise
        parts = [_rows_of(part, chosen) for part in self.parts]
        narrowed = replace(
            self.work,
            summarise=lambda *blocks: transform(*blocks)[:, columns],
            infinity_error=lambda row, *rest: self.work.infinity_error(chosen[row], *rest),
        )
        return ArraySource(narrowed.over(parts))
