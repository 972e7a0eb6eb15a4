"""Summing cells into one profile per sample and cell type."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from modstat.cells.by_type import CellTypeResult, stack_cell_types
from modstat.data.dataset import Dataset
from modstat.data.intake import as_dataset
from modstat.data.labels import Factor, sample_factor
from modstat.data.scale import looks_logged
from modstat.data.types import Data, Labels, MissingSamples, Sheet
from modstat.errors import ModstatError, check_count, listing
from modstat.history import Step, recorded
from modstat.prepare.combine import constant_within, sum_by_group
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
    cell_types: tuple[Hashable, ...]
    dropped: pd.DataFrame
    _types: Factor
    _sample_ids: pd.Index
    # The calls that led to it.
    history: tuple[Step, ...] = ()

    @recorded("data")
    def __getitem__(self, cell_type: Hashable) -> Dataset:
        chosen = self._types.codes == self._types.find(cell_type)
        if not chosen.any():
            raise ModstatError(f"No sample has enough cells of {cell_type!r}. Lower min_cells.")
        part = self.data[:, chosen]
        return Dataset.assemble(
            part.matrix, part.genes, part.samples.set_axis(self._sample_ids[chosen]), part.record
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


def _samples_of_cells(cells: Dataset, given: Labels, missing_samples: MissingSamples) -> Factor:
    """From one label per cell, or from each combination of several sheet columns."""
    is_names = isinstance(given, list | tuple) and 0 < len(given) < cells.shape[1]
    if not (is_names and isinstance(given, Sequence) and given[0] in cells.samples.columns):
        return sample_factor(cells, given, "sample", missing_samples)
    factors = [sample_factor(cells, name, "sample", missing_samples) for name in given]
    codes = np.zeros(cells.shape[1], dtype=np.intp)
    labelled = np.logical_and.reduce([factor.codes >= 0 for factor in factors])
    for factor in factors:
        pairs = codes[labelled] * len(factor.levels) + factor.codes[labelled]
        _, firsts, codes[labelled] = np.unique(pairs, return_index=True, return_inverse=True)
    examples = np.flatnonzero(labelled)[firsts]
    parts = [tuple(str(f.levels[f.codes[cell]]) for f in factors) for cell in examples]
    ids = tuple(map("_".join, parts))
    if len(set(ids)) < len(ids):  # a_b with c, and a with b_c.
        ids = tuple(map(str, parts))
    return Factor("_".join(map(str, given)), ids, np.where(labelled, codes, -1))


@recorded("summed")
def pseudobulk(
    data: Data,
    sample: Labels,
    cell_type: Labels | None = None,
    *,
    min_cells: int = 10,
    check_scale: bool = True,
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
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
        under two conditions is two samples: give several columns, as ``["donor", "condition"]``.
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
    donors = _samples_of_cells(cells, sample, missing_samples)
    types = sample_factor(cells, cell_type, "cell_type", missing_samples)
    labelled = np.flatnonzero((donors.codes >= 0) & (types.codes >= 0))
    if len({donors.name, types.name, "n_cells"}) < 3:
        raise ModstatError(
            f"sample is named {donors.name!r} and cell_type {types.name!r}, but they and 'n_cells' "
            "each need a column of their own. Pass two different columns, or rename one."
        )
    if check_scale and looks_logged(cells):
        refuse_logged(cells)

    n_donors = len(donors.levels)
    profile_of_cell = types.codes[labelled] * n_donors + donors.codes[labelled]
    profiles, places, sizes = np.unique(profile_of_cell, return_inverse=True, return_counts=True)
    kept = sizes >= min_cells
    if not kept.any():
        raise ModstatError(
            f"No sample has {min_cells} cells of one type; the most is {sizes.max(initial=0)}. "
            "Check that `sample` names samples and not cells, or lower min_cells."
        )
    codes = np.full(cells.shape[1], -1)
    codes[labelled] = np.where(kept, np.cumsum(kept) - 1, -1)[places]
    sums = sum_by_group(cells, codes, int(kept.sum()))

    type_codes, donor_codes = np.divmod(profiles, n_donors)
    identity = pd.DataFrame(
        {
            donors.name: pd.Categorical.from_codes(donor_codes, donors.levels),
            types.name: pd.Categorical.from_codes(type_codes, types.levels),
            "n_cells": sizes,
        }
    )
    covariates = constant_within(cells.samples, donors).iloc[donor_codes].reset_index(drop=True)
    sheet = identity.join(covariates.drop(columns=identity.columns, errors="ignore"))[kept]
    sample_ids = pd.Index([str(donors.levels[code]) for code in donor_codes[kept]])
    sheet.index = sample_ids + " / " + sheet[types.name].astype(str).to_numpy()
    summed = Dataset(sums, sheet, cells.genes)
    summed.record = cells.record
    return Pseudobulk(
        data=summed,
        cell_types=types.levels,
        dropped=identity[~kept].reset_index(drop=True),
        _types=Factor(types.name, types.levels, type_codes[kept]),
        _sample_ids=sample_ids,
    )
