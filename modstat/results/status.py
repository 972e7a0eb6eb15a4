"""Why a gene has no test, and in how many samples it was seen."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import compress

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints, Mask
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.labels import Factor

OK = "ok"
ALL_MISSING = "all missing"
CONSTANT = "constant"
TOO_FEW = "too few values"
NO_VARIANCE = "no residual variance"
NOT_CONVERGED = "not converged"
_MOST_NAMED = 3


def absent_in(*groups: Hashable) -> str:
    if len(groups) > _MOST_NAMED:
        return f"absent in {len(groups)} groups"
    return "absent in " + " and ".join(map(str, groups))


@lru_cache(maxsize=64)
def _dtype(labels: tuple[str, ...]) -> pd.CategoricalDtype:
    """pandas takes longer to check the labels than a small test takes to run."""
    return pd.CategoricalDtype(list(labels))


@dataclass(frozen=True, eq=False)
class Status:
    """Each gene's position in `labels`, whose first entry is "ok"."""

    codes: Ints
    labels: tuple[str, ...]

    @classmethod
    def first_of(cls, n_genes: int, reasons: Mapping[str, Mask]) -> "Status":
        """Give each gene the first reason that holds for it."""
        held = {label: mask for label, mask in reasons.items() if mask.any()}
        codes = np.zeros(n_genes, dtype=np.min_scalar_type(-len(held) - 1))
        for code, mask in reversed(list(enumerate(held.values(), start=1))):
            codes[mask] = code
        return cls.of_codes(codes, (OK, *held))

    @classmethod
    def of_codes(cls, codes: Ints, labels: Sequence[str]) -> "Status":
        """Keep "ok" and the labels that occur."""
        if not codes.any():
            return cls(np.zeros(len(codes), dtype=np.int8), (OK,))
        used = np.bincount(codes, minlength=len(labels)) > 0
        used[0] = True
        recode = (np.cumsum(used) - 1).astype(np.min_scalar_type(-len(labels)))
        return cls(recode[codes], tuple(compress(labels, used)))

    def also(self, reason: str, holds: Mask) -> "Status":
        """Give `reason` to those of the genes where it `holds` that were ok."""
        labels = tuple(dict.fromkeys([*self.labels, reason]))
        codes = np.where(self.ok & holds, labels.index(reason), self.codes.astype(np.intp))
        return self.of_codes(codes, labels)

    @property
    def ok(self) -> Mask:
        return self.codes == 0

    def categorical(self) -> pd.Categorical:
        return pd.Categorical.from_codes(
            self.codes.copy(), dtype=_dtype(self.labels), validate=False
        )


# In how many samples of each group a gene was seen, for data with gaps.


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


def name_absences(states: Status, data: Dataset, groups: Factor) -> Status:
    """Name every group that a gene is absent in, and keep "all missing" for those seen nowhere.

    A test notes only the first such group, and knows only its own samples.
    """
    vague = [ALL_MISSING] if groups.codes.min() < 0 else []
    vague += map(absent_in, groups.levels if len(groups.levels) > 2 else ())
    if not (found := [code for code, label in enumerate(states.labels) if label in vague]):
        return states
    genes = np.flatnonzero(np.isin(states.codes, found))
    members = groups.codes[:, None] == np.arange(-1, len(groups.levels))
    counts = map_blocks(partial(_count, members.astype(np.float32)), data.view(genes=genes))
    patterns, pattern_of = np.unique(counts == 0, axis=0, return_inverse=True)
    named = [
        ALL_MISSING if absent.all() else absent_in(*compress(groups.levels, absent[1:]))
        for absent in patterns
    ]
    places = {label: code for code, label in enumerate(dict.fromkeys([*states.labels, *named]))}
    codes = states.codes.astype(np.intp)
    codes[genes] = np.array([places[label] for label in named])[pattern_of.ravel()]
    return Status.of_codes(codes, tuple(places))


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
