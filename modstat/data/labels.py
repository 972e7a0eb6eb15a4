"""Per-sample arguments: groups, pairs and covariates."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints, Mask
from modstat.data.align import as_pandas, join
from modstat.data.dataset import DROP_REMEDY, Dataset
from modstat.data.ids import Axis, is_positional
from modstat.errors import ModstatError, check_choice, listing


def _blanks_as_missing(column: pd.Series) -> pd.Series:
    """A sheet read with keep_default_na=False has empty text in its empty cells."""
    labels = getattr(column.dtype, "categories", column)
    if labels.dtype.kind in "OU" and "" in set(labels.tolist()):
        return column.mask(column.isin([""]))
    return column


def _column(
    data: Dataset, given: Any, argument: str, kind: Axis, missing_samples: str | None = None
) -> pd.Series:
    table, others = (data.samples, data.genes) if kind == "sample" else (data.genes, data.samples)
    given = as_pandas(given)
    where = "sample sheet" if kind == "sample" else "gene annotation"
    if isinstance(given, str):
        if given not in table.columns:
            known = listing(table.columns, 20)
            raise ModstatError(
                f"{argument}={given!r} is not a column of the {where}. "
                + (
                    f"Its columns are {known}."
                    if known
                    else "The data has none: pass the "
                    f"values themselves, or use ms.Dataset(values, {kind}s=table)."
                )
            )
        if table[given].ndim > 1:
            raise ModstatError(f"The {where} has several columns {given!r}. Rename them.")
        return _blanks_as_missing(table[given])
    try:
        column = pd.Series(given) if pd.api.types.is_list_like(given) else None
    except (TypeError, ValueError):
        column = None
    if column is None:
        raise ModstatError(
            f"{argument} must be a sequence with one value per {kind}, a Series indexed by {kind} "
            f"id, or the name of a column of the {where}, not a {type(given).__name__}."
        )
    name = column.name or argument
    is_in_step = len(column) == len(table) and is_positional(column.index)
    if not (is_in_step or column.index.equals(table.index)):
        rows, kept, notes = join(
            column.to_frame(name),
            table.index,
            others.index,
            argument,
            kind,
            absent=DROP_REMEDY if missing_samples else "",
            drop=missing_samples == "drop",
            in_columns=False,
        )
        data.note(*notes)
        column = rows.iloc[:, 0]
        if kept is not None:  # Whole numbers stay whole beside the gaps.
            column = column.convert_dtypes(convert_string=False).reindex(table.index)
    return _blanks_as_missing(pd.Series(column.array, table.index, name=name))


def _numbers(column: pd.Series, argument: str, kind: str) -> pd.Series:
    plain = column if column.dtype.kind in "fiub" else column.astype(object)
    numbers = pd.to_numeric(plain, errors="coerce").astype(np.float64)
    if (wrong := (column.notna() & ~np.isfinite(numbers)).to_numpy()).any():
        raise ModstatError(
            f"{argument} must be finite numbers, but the {kind}s {listing(column.index[wrong])} "
            f"have {listing(column[wrong].unique())}. Correct them, or mark them as missing."
        )
    return numbers


def sample_column(
    data: Dataset, given: Any, argument: str, missing_samples: str | None = None
) -> pd.Series:
    """One value per sample, from a sheet column's name, a Series (by id) or a sequence.

    With `missing_samples="drop"`, the samples that a Series lacks have a missing value.
    """
    return _column(data, given, argument, "sample", missing_samples)


def gene_column(data: Dataset, given: Any, argument: str) -> pd.Series:
    """One value per gene, from an annotation column's name, a Series (by id) or a sequence."""
    return _column(data, given, argument, "gene")


def sample_numbers(
    data: Dataset, given: Any, argument: str, missing_samples: str | None = None
) -> pd.Series:
    """`sample_column` for an argument that must be finite numbers, or missing."""
    return _numbers(sample_column(data, given, argument, missing_samples), argument, "sample")


def gene_numbers(data: Dataset, given: Any, argument: str) -> Floats:
    """`gene_column` for an argument that must be finite numbers, or missing."""
    return _numbers(gene_column(data, given, argument), argument, "gene").to_numpy()


def complete_samples(columns: Iterable[pd.Series], missing_samples: str) -> Mask:
    """Which samples have a value in every column. Others are an error unless to be dropped."""
    check_choice("missing_samples", missing_samples, ("error", "drop"))
    gaps = []
    for column in columns:
        gaps.append(column.isna().to_numpy())
        if gaps[-1].any() and missing_samples == "error":
            raise ModstatError(
                f"The samples {listing(column.index[gaps[-1]])} have no value for "
                f'{column.name!r}. Fill it in, or pass missing_samples="drop" to leave them out.'
            )
    return ~np.logical_or.reduce(gaps)


def _level_order(level: Any) -> tuple[int, Any, str]:
    if isinstance(level, Real | timedelta):
        return (-1 if isinstance(level, timedelta) else 0, level, "")
    return (1, str(level).casefold(), str(level))


def _check_distinct(levels: Iterable[Hashable], name: Hashable) -> None:
    """Refuse levels that read alike, since picking one would leave out the other's samples."""
    seen: dict[str, Hashable] = {}
    for level in levels:
        if (first := seen.setdefault(str(level).strip(), level)) is not level:
            raise ModstatError(
                f"The levels {first!r} and {level!r} of {name!r} differ only in outer spaces or "
                "in type. Make them one, as with .astype(str).str.strip()."
            )


@dataclass(frozen=True, eq=False)
class Factor:
    """Labels as positions in `levels`; -1 marks a sample that is left out."""

    name: str
    levels: tuple[Hashable, ...]
    codes: Ints

    @classmethod
    def of(cls, column: pd.Series) -> "Factor":
        """Used levels only: in category order, or else sorted without regard to case."""
        codes, found = pd.factorize(column)
        levels = found.tolist()
        if isinstance(column.dtype, pd.CategoricalDtype):
            ordered = sorted(levels, key=column.dtype.categories.get_loc)
        else:
            ordered = sorted(levels, key=_level_order)
        _check_distinct(ordered, column.name)
        return cls(str(column.name), tuple(levels), codes).keep(ordered)

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.levels))

    @property
    def sizes_by_level(self) -> dict[str, int]:
        return dict(zip(map(str, self.levels), self.sizes.tolist(), strict=True))

    def direction(self, operator: str = "-") -> str:
        """The name of a comparison of two levels, of which the reference is the first."""
        reference, level = self.levels
        return f"{level} {operator} {reference}"

    def take(self, samples: Ints) -> "Factor":
        return replace(self, codes=self.codes[samples])

    def find(self, level: Hashable) -> int:
        """The position of a level, which may be given as the text it prints as."""
        if isinstance(level, Hashable):
            if level in self.levels:
                return self.levels.index(level)
            for position, known in enumerate(self.levels):
                if str(known) in (str(level), f"{level} 00:00:00"):
                    return position
        raise ModstatError(
            f"{level!r} is not a level of {self.name!r}. Its levels are {listing(self.levels, 20)}."
        )

    def keep(self, levels: Iterable[Hashable]) -> "Factor":
        """Only these levels, in this order."""
        kept = tuple(levels)
        position = {level: code for code, level in enumerate(kept)}
        recode = np.array([position.get(level, -1) for level in self.levels] + [-1])
        return replace(self, levels=kept, codes=recode[self.codes])

    def two_levels(self, level: Hashable = None, reference: Hashable = None) -> "Factor":
        """The reference as code 0 and the level as code 1. Of two, the first is the reference."""
        picked = [None if given is None else self.find(given) for given in (reference, level)]
        if len(self.levels) < 2 or (None in picked and len(self.levels) > 2):
            raise ModstatError(
                f"This test compares two groups, but {self.name!r} has {len(self.levels)}: "
                f"{listing(self.levels, 20)}. "
                + ("Name two with level= and reference=." if self.levels[1:] else "Check it.")
            )
        first, second = picked
        if first is None:
            first = 0 if second is None else 1 - second
        if second is None:
            second = 1 - first
        if first == second:
            raise ModstatError(f"level and reference are both {level!r}. Name two groups.")
        return self.keep((self.levels[first], self.levels[second]))


def sample_factor(
    data: Dataset, given: Any, argument: str, missing_samples: str, among: Mask | None = None
) -> Factor:
    """Per-sample labels as a factor. Samples outside `among` are left out, and need no label."""
    column = sample_column(data, given, argument, missing_samples)
    complete_samples([column if among is None else column[among]], missing_samples)
    return Factor.of(column if among is None else column.where(among))


def paired_positions(
    data: Dataset, groups: Factor, given: Any, missing_samples: str
) -> tuple[Ints, Ints]:
    """The positions of each pair's reference sample and level sample, for two-level `groups`."""
    pairs = sample_factor(data, given, "pairs", missing_samples, among=groups.codes >= 0)
    used = np.flatnonzero((groups.codes >= 0) & (pairs.codes >= 0))
    cells = (groups.codes[used], pairs.codes[used])
    counts = np.zeros((2, len(pairs.levels)), dtype=np.intp)
    np.add.at(counts, cells, 1)
    if (crowded := np.flatnonzero((counts > 1).any(axis=0))).size:
        raise ModstatError(
            f"The pairs {listing(pairs.levels[i] for i in crowded)} have several samples in one "
            f"group of {groups.name!r}. Average them, or model the repeats with ms.lm."
        )
    members = counts.sum(axis=0)
    if (lone := np.flatnonzero(members == 1)).size and missing_samples != "drop":
        raise ModstatError(
            f"The pairs {listing(pairs.levels[i] for i in lone)} have a sample in only one of "
            f'{listing(groups.levels)}. Pass missing_samples="drop" to leave them out.'
        )
    positions = np.zeros_like(counts)
    positions[cells] = used
    if (whole := np.count_nonzero(members == 2)) < 2:
        raise ModstatError(
            f"A paired test needs at least 2 whole pairs, and {pairs.name!r} gives {whole}. "
            "Check that both samples of a pair have the same label."
        )
    return positions[0, members == 2], positions[1, members == 2]
