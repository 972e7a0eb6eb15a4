"""A pass over a Dask array: slabs are summarised where they lie, and only summaries come back."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from modstat.data.matrix import Matrix
from modstat.data.runner import LARGEST_SLAB_BYTES, Part, Pass, slab_of, spans
from modstat.data.sources import as_source
from modstat.data.sources.base import StoredSource, positions
from modstat.data.sources.on_disk import DaskSource
from modstat.data.threads import as_worker


def is_on_dask(part: Part) -> bool:
    return isinstance(part, Matrix) and isinstance(part.source, DaskSource)


def _array(matrix: Matrix) -> Any:
    assert isinstance(matrix.source, DaskSource)
    array = matrix.source.subset(*matrix.in_source())
    return array.T if matrix.flipped else array


def _slab_heights(array: Any) -> tuple[int, ...]:
    """The array's own chunks of rows, split where one across all columns would be too large."""
    tallest = max(1, LARGEST_SLAB_BYTES // (array.shape[1] * array.dtype.itemsize))
    return tuple(
        span.stop - span.start
        for height in array.chunks[0]
        if height
        for span in spans(height, tallest)
    )


def _slab_arguments(part: Part, heights: tuple[int, ...], slabs: Sequence[slice]) -> list[Any]:
    """What each slab's task receives of `part`: its own rows, and no more."""
    from dask import delayed

    if isinstance(part, Matrix) and is_on_dask(part):
        return list(_array(part).rechunk((heights, -1)).to_delayed().ravel())
    if isinstance(part, Matrix) and isinstance(part.source, StoredSource):
        pieces: list[Part] = [part.select(positions(span, part.shape[0])) for span in slabs]
    else:
        pieces = [slab_of(part, span) for span in slabs]
    return [delayed(piece, traverse=False) for piece in pieces]


class _SlabTask:
    """A plain callable: Dask would take a dataclass apart."""

    def __init__(self, work: Pass, on_dask: Sequence[bool]) -> None:
        self.work, self.on_dask = work, on_dask

    def __call__(self, first_row: int, *pieces: Any) -> Any:
        parts = [
            Matrix(as_source(piece)) if is_chunk else piece
            for piece, is_chunk in zip(pieces, self.on_dask, strict=True)
        ]
        # The scheduler decides how many tasks run, so each keeps to one thread.
        with as_worker():
            return self.work.over(parts, first_row)


def _tasks(work: Pass, parts: Sequence[Part]) -> Iterator[tuple[slice, Any]]:
    from dask import delayed

    leading = next(part for part in parts if isinstance(part, Matrix) and is_on_dask(part))
    heights = _slab_heights(_array(leading))
    slabs = [slice(*edges) for edges in pairwise(accumulate(heights, initial=0))]
    task = delayed(_SlabTask(work, [is_on_dask(part) for part in parts]), pure=False)
    arguments = [_slab_arguments(part, heights, slabs) for part in parts]
    for span, *pieces in zip(slabs, *arguments, strict=True):
        yield span, task(span.start, *pieces)


def run_on_dask(work: Pass, parts: Sequence[Part]) -> Any:
    import dask

    slabs, tasks = zip(*_tasks(work, parts), strict=True)
    collect = work.collector(slabs[-1].stop)
    for span, summary in zip(slabs, dask.compute(*tasks), strict=True):
        collect(span, summary)
    return collect.result


def derive_on_dask(work: Pass, parts: Sequence[Part], n_columns: int) -> DaskSource:
    """The Dask array whose rows are the pass's output, not yet computed."""
    import dask.array

    meta = np.empty((0, 0))
    slabs = [
        dask.array.from_delayed(task, (span.stop - span.start, n_columns), meta=meta)
        for span, task in _tasks(work, parts)
    ]
    return DaskSource(dask.array.concatenate(slabs))
