"""The rows of a matrix file: gene ids, their annotation, and the rows that are not genes."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from modstat.arrays import Floats, Mask
from modstat.data.dataset import Dataset
from modstat.errors import ModstatError, listing, warn
from modstat.io.columns import Roles
from modstat.io.formats import MARKS, PROTEIN_COLUMNS, position_of
from modstat.io.names import TOTALS, may_name_total, names_ids
from modstat.io.numbers import column_numbers, is_total, possible_thousands
from modstat.io.sheet import plain_numbers
from modstat.io.table import Table

_HTSEQ = ("no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique")
_STAR = ("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous")
TALLIES = (*_HTSEQ, *(f"__{name}" for name in _HTSEQ), *_STAR)

# Unlike "citric acid", which may merely have no values.
_NOTE = re.compile(r"[*†]|\w+: |(\S+ ){3}")
_MONTH = "(Jan|Feb|Mar|Mrz|Mär|Apr|May|Jun|Jul|Aug|Sep|Sept|Oct|Okt|Nov|Dec|Dez)"
# Not sep-1 or DEC1, which are genes.
_DATE = (
    rf"^(\d\d?(-|\. ?)(?i:{_MONTH})(-\d\d(\d\d)?)?|{_MONTH}[- ]\d\d"
    r"|(\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4}|\d\d?/\d\d?/\d\d)( 0?0:00(:00)?)?)$"
)


def _warn_of_dates(source: str, ids: pa.ChunkedArray) -> None:
    if dates := ids.filter(pc.match_substring_regex(ids, _DATE)).to_pylist():
        warn(
            f"The gene ids {listing(dates, 30)} in {source} look like dates, which Excel makes of "
            "symbols such as MARCH1 and SEPT2. They are kept as text. To get the symbols back, "
            "return to the file as it was before Excel opened it."
        )


def _is_footer(name: str, values: Floats, above: Floats) -> bool:
    if np.isnan(values).all() and _NOTE.match(name):
        return True
    return name.casefold() in TOTALS or (may_name_total(name) and is_total(values, above))


def _gene_rows(source: str, ids: pa.ChunkedArray, values: Floats) -> Mask:
    is_gene = ~pc.is_in(ids, pa.array(TALLIES)).to_numpy()
    last = len(ids) - 1
    while last and _is_footer(name := ids[last].as_py(), values[last], values[:last]):
        warn(f"At the end of {source}, the row {name!r} is left out: it is a total or a note.")
        is_gene[last] = False
        last -= 1
    return is_gene


def annotation_column(table: Table, column: int) -> np.ndarray:
    """Measures such as the length become numbers. Ids stay as typed, as in gene set files."""
    if pa.types.is_dictionary(table.columns[column].type):
        return table.columns[column].to_pandas().array
    if not names_ids(table.names[column]):
        parsed = column_numbers(table, column, ".")
        is_unclear = table.delimiter in ("\t", ";") and possible_thousands(
            table, {column: parsed}, "."
        )
        if not is_unclear and (numbers := plain_numbers(table.trimmed(column), parsed)) is not None:
            return numbers
    return table.text(column)


def gene_table(table: Table, roles: Roles, values: Floats) -> tuple[pd.DataFrame, Mask]:
    """The ids and annotation of every row, and which rows are genes."""
    index, is_gene = pd.RangeIndex(len(table)), np.ones(len(table), dtype=bool)
    if roles.ids is not None:
        ids = table.trimmed(roles.ids)
        _warn_of_dates(table.source, ids)
        index = pd.Index(ids.to_numpy(), name=table.names[roles.ids] or None)
        is_gene = _gene_rows(table.source, ids, values)
    genes = pd.DataFrame({i: annotation_column(table, i) for i in roles.annotation}, index)
    names = [table.names[i] or f"column_{i + 1}" for i in roles.annotation]
    return genes.set_axis(names, axis=1), is_gene


def as_matrix(table: Table, roles: Roles, sample_ids: pd.Index | None = None) -> Dataset:
    """The table's genes and samples. The samples' ids are their columns' names, unless given."""
    if not len(table):
        raise ModstatError(f"{table.source} has a header but no genes. Export it again.")
    values = np.array(list(roles.samples.values())).T
    genes, is_gene = gene_table(table, roles, values)
    if not is_gene.all():
        genes, values = genes[is_gene], values[is_gene]
    if sample_ids is None:
        sample_ids = pd.Index([table.names[column] for column in roles.samples])
    frame = pd.DataFrame(np.ascontiguousarray(values), genes.index, sample_ids, copy=False)
    return Dataset(frame, genes=genes)


def with_marks(data: Dataset, drop: bool = False) -> Dataset:
    """With a flag for each kind of row that is no finding, or without those rows."""
    genes, names = data.genes, list(map(str, data.genes.columns))
    protein = position_of(names, *PROTEIN_COLUMNS)
    proteins = (genes.index if protein is None else pd.Index(genes.iloc[:, protein])).astype(str)
    flags = {}
    for kind, (columns, prefix) in MARKS.items():
        column = position_of(names, *columns)
        flag = np.asarray(proteins.str.match(prefix or "(?!)"), dtype=bool)
        if column is not None:
            flag |= genes.iloc[:, column].astype(str).str.casefold().isin(("+", "true")).to_numpy()
        if prefix or column is not None:
            flags[kind] = flag
    marked = np.logical_or.reduce(list(flags.values()))
    if drop:
        kept = data[~marked]
        if marked.any():
            kept.note(f"Left out {marked.sum():,} decoys and contaminants")
        return kept
    return Dataset.assemble(data.matrix, genes.assign(**flags), data.samples, data.record)
