"""A matrix that is computed from another whenever it is read."""

from collections.abc import Sequence
from dataclasses import replace

from modstat.arrays import Ints
from modstat.data.matrix import Matrix
from modstat.data.runner import Part, Pass
from modstat.data.sources.base import Selection, Source, StoredSource, positions
from modstat.data.sources.dense import ArraySource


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
