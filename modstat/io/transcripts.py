"""From transcripts to genes, as tximport does it (Soneson, Love and Robinson 2015)."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from modstat.arrays import Floats, Ints
from modstat.data.ids import as_text
from modstat.errors import ModstatError, listing, warn
from modstat.io.annotation import id_column, without_version
from modstat.io.names import name_key

# With fewer in the table, it belongs to another annotation than the one that was quantified.
LEAST_MATCHED = 0.5


class GeneLevel(NamedTuple):
    genes: pd.DataFrame
    counts: Floats
    lengths: Floats | None
    note: str


def _gene_column(table: pd.DataFrame, transcripts: int, source: str) -> int:
    """The column called like "gene id", or else the first beside the transcripts."""
    others = [i for i in range(table.shape[1]) if i != transcripts]
    if not others:
        raise ModstatError(f"{source} needs two columns, of transcripts and of their genes.")
    keys = {i: name_key(str(table.columns[i])) for i in others}
    named = [i for i in others if "gene" in keys[i] and "id" in keys[i]]
    named += [i for i in others if "gene" in keys[i]]
    return (named + others)[0]


def _genes_of(ids: pd.Index, table: pd.DataFrame, source: str) -> tuple[Ints, pd.DataFrame] | None:
    """Each transcript's position among the genes, or -1, and the genes in order of their ids."""
    column, ours, theirs = id_column(table, ids, source)
    if re.fullmatch("(ensembl)?gene(id)?", name_key(str(table.columns[column]))):
        return None
    gene = table.columns[_gene_column(table, column, source)]
    rows = table.drop(columns=table.columns[column]).set_axis(theirs)
    rows = rows[rows[gene].notna() & (rows[gene] != "")]
    owners = pd.Series(as_text(rows[gene]), rows.index, dtype=object)
    if not owners.index.is_unique:
        owners = owners[owners.index.isin(ours)]
        owners = owners[~pd.MultiIndex.from_arrays([owners.index, owners]).duplicated()]
        if len(shared := owners.index[owners.index.duplicated()].unique()):
            raise ModstatError(
                f"In {source}, the transcripts {listing(shared)} belong to several genes. Keep "
                "one row for each."
            )
    found = pa.array(owners.reindex(ours).to_numpy(), pa.string(), from_pandas=True)
    gene_ids = found.drop_null().unique().sort()
    codes = pc.index_in(found, gene_ids).fill_null(-1).to_numpy()
    genes = pd.DataFrame(
        index=pd.Index(gene_ids.to_pylist(), name=gene if isinstance(gene, str) else None)
    )
    if rows.shape[1] > 1:
        described = rows.drop(columns=gene).groupby(np.array(as_text(rows[gene])))
        genes = genes.join(described.first().loc[:, described.nunique().max() <= 1])
    return codes, genes


def _filled_lengths(lengths: Floats, otherwise: Floats) -> Floats:
    """Where a gene is not expressed, the geometric mean of its other lengths."""
    known = lengths > 0
    n_known = known.sum(axis=1)
    typical = np.exp(np.log(np.where(known, lengths, 1)).sum(axis=1) / np.maximum(n_known, 1))
    return np.where(known, lengths, np.where(n_known, typical, otherwise)[:, None])


def to_genes(
    ids: pd.Index, matrices: dict[str, Floats], table: pd.DataFrame, source: str
) -> GeneLevel | None:
    """Counts add up. A gene's length is its transcripts' mean, weighted by their abundance.

    `None` if the ids are genes already, as in RSEM's gene files.
    """
    if (owners := _genes_of(ids, table, source)) is None:
        return None
    codes, genes = owners
    found = codes >= 0
    note = f"Summed {found.sum():,} of {len(ids):,} transcripts into {len(genes):,} genes"
    if not found.all():
        counts = matrices["values"]
        problem = (
            f"{(~found).sum():,} of {len(ids):,} transcripts, with "
            f"{np.nansum(counts[~found]) / max(np.nansum(counts), 1):.1%} of the counts, have no "
            f"gene in {source}: {listing(without_version(ids[~found]), 4)}."
        )
        if found.mean() < LEAST_MATCHED:
            raise ModstatError(f"{problem} Use the annotation from which the index was built.")
        warn(f"{problem} They are left out.")
    order = np.flatnonzero(found)[np.argsort(codes[found], kind="stable")]
    starts = np.searchsorted(codes[order], np.arange(len(genes)))

    def by_gene(values: Floats) -> Floats:
        return np.add.reduceat(values[order], starts)

    if "lengths" not in matrices:
        return GeneLevel(genes, by_gene(matrices["values"]), None, note)
    lengths, abundance = matrices["lengths"], matrices["abundance"]
    totals = by_gene(abundance)
    weighted = by_gene(abundance * lengths) / np.where(totals > 0, totals, 1)
    plain = by_gene(lengths.mean(axis=1)) / by_gene(np.ones(len(ids)))
    filled = _filled_lengths(weighted, plain)
    return GeneLevel(genes, by_gene(matrices["values"]), filled, note)
