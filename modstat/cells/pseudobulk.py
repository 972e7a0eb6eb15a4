"""Summing cells into one profile per sample and cell type."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.cells.by_type import CellTypeResult, stack_cell_types
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.intake import as_dataset
from modstat.data.labels import Factor, complete_samples, sample_column
from modstat.data.scale import looks_logged
from modstat.errors import ModstatError, check_count, listing
from modstat.kernels.column_sums import sum_columns
from modstat.prepare.counts import refuse_logged
from modstat.results.result import Result

ALL_CELLS = "all cells"


@dataclass(frozen=True, eq=False, repr=False)
class Pseudobulk:
    """Summed counts for each cell type. ``bulk[cell_type]`` is its `Dataset` of genes × samples.

    Attributes
    ----------
    data : Dataset
        Every kept profile. Its sheet has the sample, the cell type, ``n_cells``, and each column
        that is constant within every sample.
    cell_types : tuple
        All cell types, including any whose profiles were all dropped.
    dropped : DataFrame
        The sample, cell type and ``n_cells`` of each profile that had too few cells.
    """

    data: Dataset
    cell_types: tuple[Any, ...]
    dropped: pd.DataFrame
    _types: Factor
    _sample_ids: pd.Index

    def __getitem__(self, cell_type: Any) -> Dataset:
        chosen = self._types.codes == self._types.find(cell_type)
        if not chosen.any():
            raise ModstatError(f"No sample has enough cells of {cell_type!r}. Lower min_cells.")
        part = self.data[:, chosen]
        return Dataset.assemble(
            part.matrix, part.genes, part.samples.set_axis(self._sample_ids[chosen])
        )

    def test_each(self, analyse: Callable[[Dataset], Result]) -> CellTypeResult:
        """Analyse every cell type, and stack the results in one table.

        Parameters
        ----------
        analyse
            Takes one cell type's `Dataset` and returns a `Result`; it may filter genes first. A
            cell type for which it raises a `ModstatError` is skipped, with that reason.
        """
        return stack_cell_types(self.cell_types, self.__getitem__, analyse, self.data.genes)

    def __repr__(self) -> str:
        n_genes, n_profiles = self.data.shape
        return (
            f"Pseudobulk: {n_genes:,} genes × {n_profiles:,} profiles\n"
            f"  cell types: {listing(self.cell_types)}\n"
            f"  columns: {listing(self.data.samples.columns)}\n"
            f"  dropped for too few cells: {len(self.dropped):,} profiles (see .dropped)"
        )


def _sums(block: Floats, columns: Ints, bounds: Ints) -> Floats:
    out = np.empty((len(block), len(bounds) - 1))
    sum_columns(block, columns, bounds, out)
    return out


def _constant_within(sheet: pd.DataFrame, samples: Factor) -> pd.DataFrame:
    """A row per sample, of the columns in which all its cells agree."""
    labelled = np.flatnonzero(samples.codes >= 0)
    codes = samples.codes[labelled]
    example = np.empty(len(samples.levels), dtype=np.intp)
    example[codes] = labelled
    is_constant = []
    for _, column in sheet.items():
        try:
            values = pd.factorize(column)[0]
        except TypeError:  # Cells that hold lists, which no model could use.
            values = np.arange(len(column))
        is_constant.append(np.array_equal(values[labelled], values[example][codes]))
    return sheet.iloc[example, np.flatnonzero(is_constant)]


def pseudobulk(
    data: Any,
    sample: Any,
    cell_type: Any = None,
    *,
    min_cells: int = 10,
    check_scale: bool = True,
    samples: pd.DataFrame | None = None,
    layer: str | None = None,
    missing_samples: str = "error",
) -> Pseudobulk:
    """Sum the counts of each sample's cells, by cell type.

    Cells of one sample are not independent, so a test between conditions that counts them as
    replicates finds far too much. The sums can be analysed as bulk RNA-seq.

    Parameters
    ----------
    data
        Raw counts: an AnnData, or any other matrix of genes × cells.
    sample
        Each cell's biological sample, as a column name or one label per cell. A donor measured
        under two conditions is two samples.
    cell_type
        Each cell's type, given likewise. Without it, all cells are one type.
    min_cells
        A profile of fewer cells is dropped, and listed in ``.dropped``.
    check_scale
        Refuse values that are plainly logged.

    References
    ----------
    Squair et al. (2021), Nature Communications 12:5692.

    Examples
    --------
    >>> counts = [[1, 2, 3, 4, 5], [0, 1, 0, 1, 9]]
    >>> bulk = ms.pseudobulk(counts, list("aabbb"), list("TTTTB"), min_cells=2)
    >>> bulk["T"].to_frame()
         a    b
    0  3.0  7.0
    1  1.0  1.0
    """
    check_count("min_cells", min_cells)
    cells = as_dataset(data, samples, layer, missing_samples)
    if cell_type is None:
        cell_type = pd.Categorical.from_codes(np.zeros(cells.shape[1], dtype=np.int8), [ALL_CELLS])
    labels = sample_column(cells, sample, "sample"), sample_column(cells, cell_type, "cell_type")
    labelled = np.flatnonzero(complete_samples(labels, missing_samples))
    donors, types = map(Factor.of, labels)
    if len({donors.name, types.name, "n_cells"}) < 3:
        raise ModstatError(
            f"sample is named {donors.name!r} and cell_type {types.name!r}, but they and 'n_cells' "
            "each need a column of their own. Pass two different columns, or rename one."
        )
    if check_scale and looks_logged(cells):
        refuse_logged(cells)

    n_donors = len(donors.levels)
    profile_of_cell = types.codes[labelled] * n_donors + donors.codes[labelled]
    profiles, sizes = np.unique(profile_of_cell, return_counts=True)
    kept = sizes >= min_cells
    if not kept.any():
        raise ModstatError(
            f"No sample has {min_cells} cells of one type; the most is {sizes.max(initial=0)}. "
            "Check that `sample` names samples and not cells, or lower min_cells."
        )
    columns = labelled[np.argsort(profile_of_cell, kind="stable")][np.repeat(kept, sizes)]
    bounds = np.cumsum([0, *sizes[kept]], dtype=np.uint64)
    sums = map_blocks(partial(_sums, columns=columns.astype(np.uint64), bounds=bounds), cells)

    type_codes, donor_codes = np.divmod(profiles, n_donors)
    identity = pd.DataFrame(
        {
            donors.name: pd.Categorical.from_codes(donor_codes, donors.levels),
            types.name: pd.Categorical.from_codes(type_codes, types.levels),
            "n_cells": sizes,
        }
    )
    covariates = _constant_within(cells.samples, donors).iloc[donor_codes].reset_index(drop=True)
    sheet = identity.join(covariates.drop(columns=identity.columns, errors="ignore"))[kept]
    sample_ids = pd.Index([str(donors.levels[code]) for code in donor_codes[kept]])
    sheet.index = sample_ids + " / " + sheet[types.name].astype(str).to_numpy()
    return Pseudobulk(
        data=Dataset(sums, sheet, cells.genes),
        cell_types=types.levels,
        dropped=identity[~kept].reset_index(drop=True),
        _types=Factor(types.name, types.levels, type_codes[kept]),
        _sample_ids=sample_ids,
    )
