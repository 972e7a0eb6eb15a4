"""In how many samples of each group a gene was seen, for data with gaps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.labels import Factor

# A test of more groups than this gets no column for each.
MAX_GROUPS = 50


@dataclass(frozen=True, eq=False)
class Observed:
    """Of two groups, the reference comes first."""

    groups: tuple[str, ...]
    sizes: tuple[int, ...]
    # For each group, a count per gene.
    counts: tuple[Ints, ...]

    def columns(self) -> dict[str, Ints]:
        """Two groups are named by their role, so that stacked comparisons share two columns."""
        counts = [count.astype(np.int64) for count in self.counts]
        if len(counts) == 2:
            return {"n_level": counts[1], "n_reference": counts[0]}
        return {f"n_{group}": count for group, count in zip(self.groups, counts, strict=True)}

    def on_off(self) -> Ints:
        """1 for a gene in every sample of the level and none of the reference; -1 the reverse."""
        if len(self.counts) != 2:
            return np.zeros(len(self.counts[0]), dtype=np.int8)
        reference, level = self.counts
        rises = (level == self.sizes[1]) & (reference == 0)
        return rises.astype(np.int8) - ((reference == self.sizes[0]) & (level == 0))


def _count(members: np.ndarray, block: Floats) -> Ints:
    return (~np.isnan(block) @ members).astype(np.int32)


def count_observed(data: Dataset, compared: Sequence[Factor | None]) -> list[Observed | None]:
    """For the groups of each comparison, in one pass. All are None if these have no gap."""
    # Comparisons share groups, such as their reference, and each is counted once.
    places: dict[bytes, int] = {}
    columns: list[list[int]] = []
    for groups in compared:
        is_counted = groups is not None and 1 < len(groups.levels) <= MAX_GROUPS
        masks = groups.codes == np.c_[: len(groups.levels)] if groups and is_counted else ()
        columns.append([places.setdefault(mask.tobytes(), len(places)) for mask in masks])
    if not places:
        return [None] * len(compared)
    members = np.column_stack([np.frombuffer(mask, dtype=bool) for mask in places])
    counts = map_blocks(partial(_count, members.astype(np.float32)), data).T
    has_gaps = (counts.min(axis=1) < members.sum(axis=0)).any()
    return [
        Observed(
            tuple(map(str, groups.levels)),
            tuple(groups.sizes.tolist()),
            tuple(counts[column] for column in own),
        )
        if groups and own and has_gaps
        else None
        for groups, own in zip(compared, columns, strict=True)
    ]
