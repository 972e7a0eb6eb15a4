"""Long tables, which have a row for each gene and sample."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from modstat.arrays import Ints
from modstat.data.dataset import Dataset
from modstat.errors import ModstatError
from modstat.io.columns import sample_values
from modstat.io.genes import annotation_column
from modstat.io.numbers import table_numbers
from modstat.io.table import Table

MOST_CELLS = 500_000_000
PROBED_ROWS = 2_000


def _codes(table: Table, column: int) -> tuple[Ints, pd.Index]:
    """Each row's label as a number, and the labels in order of appearance."""
    cells = table.trimmed(column)
    labels = cells.unique()
    if (row := pc.index(cells, "").as_py()) >= 0:
        raise ModstatError(f"{table.place(row, column)} is empty. Fill it in, or delete the row.")
    codes = pc.index_in(cells, labels).to_numpy().astype(np.intp)
    return codes, pd.Index(labels.to_numpy(zero_copy_only=False), name=table.names[column])


def _follows(cells: pa.ChunkedArray, first_rows: Ints) -> bool:
    """Whether every cell equals the one in the first row of its gene, or sample."""
    for rows in (first_rows[:PROBED_ROWS], first_rows):
        text = pc.utf8_trim_whitespace(cells[: len(rows)].cast(pa.string()).fill_null(""))
        if not pc.all(pc.equal(text, text.take(rows))).as_py():
            return False
    return True


def _description(table: Table, columns: list[int], codes: Ints, ids: pd.Index) -> pd.DataFrame:
    """Those of the `columns` that have one value for each of the `ids`."""
    firsts = np.unique(codes, return_index=True)[1]
    first_rows = firsts[codes]
    kept = [i for i in columns if table.names[i] and _follows(table.columns[i], first_rows)]
    rows = table.select(first_rows == np.arange(len(table)))
    return pd.DataFrame({table.names[i]: annotation_column(rows, i) for i in kept}, ids)


def pivot(table: Table, gene: int, sample: int, value: int, decimal: str | None) -> Dataset:
    """The matrix, with the columns that describe its genes or its samples.

    A pair may have several rows if they agree, as a protein has one for each of its peptides.
    """
    if not len(table):
        raise ModstatError(f"{table.source} has a header but no genes. Export it again.")
    (rows, gene_ids), (columns, sample_ids) = _codes(table, gene), _codes(table, sample)
    if len(gene_ids) * len(sample_ids) > MOST_CELLS:
        raise ModstatError(
            f"{table.source} would make {len(gene_ids):,} genes × {len(sample_ids):,} samples, "
            f"past the limit of {MOST_CELLS:,} cells. Check long=(gene, sample, value)."
        )
    values = sample_values(table, value, table_numbers(table, [value], decimal)[value])
    seen = ~np.isnan(values)
    matrix = np.full((len(gene_ids), len(sample_ids)), np.nan)
    matrix[rows[seen], columns[seen]] = values[seen]
    if (differs := seen & (matrix[rows, columns] != values)).any():
        row = int(np.argmax(differs))
        raise ModstatError(
            f"{table.place(row, value)}: {gene_ids[rows[row]]!r} has several different values in "
            f"{sample_ids[columns[row]]!r}. In long=(gene, sample, value), name the column of "
            "the feature that is measured, such as the peptide, or keep one row for each pair."
        )
    others = [i for i in range(len(table.names)) if i not in (gene, sample, value)]
    samples = _description(table, others, columns, sample_ids)
    others = [i for i in others if table.names[i] not in samples]
    genes = _description(table, others, rows, gene_ids)
    return Dataset(pd.DataFrame(matrix, gene_ids, sample_ids, copy=False), samples, genes)
