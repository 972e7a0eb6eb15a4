"""Finding each set's genes in the data."""

import re
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints, Mask
from modstat.data.runner import default_block_rows
from modstat.data.types import Shaped, Sheet
from modstat.errors import ModstatError, listing
from modstat.io.read import read_gmt

# Each set's name and its ids; a GMT file; or a table with a row per set and gene.
GeneSets: TypeAlias = Mapping[Any, Collection[Hashable] | Shaped] | str | PathLike[str] | Sheet

# As msigdbr, decoupler and clusterProfiler name them.
_SET_COLUMNS = ("gs_name", "geneset", "gene_set", "source", "term", "set", "pathway")
_GENE_COLUMNS = (
    *("target", "gene", "gene_symbol", "genesymbol", "symbol"),
    *("entrez_gene", "ncbi_gene", "ensembl_gene"),
)
# GEO's and MaxQuant's ways to give one row several names.
_SEPARATOR = re.compile(r"\s*(?:///|;)\s*")
# Mouse and human symbols agree by accident in about 0.5% of genes, such as C3 and F5.
_LEAST_SHARE_MATCHED = 0.02


@dataclass(frozen=True, eq=False)
class Members:
    """A sparse matrix of ones, sets × genes."""

    matrix: Any

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.matrix.indptr).astype(np.int64)

    def among(self, genes: Mask | Ints) -> "Members":
        """The same sets over only these genes."""
        return self if genes.dtype == bool and genes.all() else Members(self.matrix[:, genes])

    def emptied(self, sets: Mask) -> "Members":
        """With no genes in these sets."""
        if not sets.any():
            return self
        matrix = self.matrix.copy()
        matrix.data[np.repeat(sets, self.sizes)] = 0
        matrix.eliminate_zeros()
        return Members(matrix)

    def in_any_set(self) -> Mask:
        found = np.zeros(self.matrix.shape[1], dtype=bool)
        found[self.matrix.indices] = True
        return found

    def means(self, per_gene: Floats) -> Floats:
        """Each set's mean of a vector, or of the rows of a matrix."""
        return ((self.matrix @ per_gene).T / self.sizes).T

    def by_size(self, least: int = 1, cells_per_gene: int = 1) -> Iterator[tuple[Ints, Ints]]:
        """Batches of sets that have one size, with their genes as sets × genes."""
        order = np.argsort(self.sizes, kind="stable")
        sizes, starts = np.unique(self.sizes[order], return_index=True)
        for size, sets in zip(sizes.tolist(), np.split(order, starts[1:]), strict=True):
            step = default_block_rows(max(size, 1) * cells_per_gene)
            for start in range(0, len(sets) if size >= least else 0, step):
                batch = sets[start : start + step]
                yield batch, self.matrix.indices[self.matrix.indptr[batch, None] + np.arange(size)]

    def listed(self, names: pd.Index, reverse: Mask | bool = False) -> np.ndarray:
        """Each set's names as one text, in the order of the genes or in its `reverse`."""
        matrix = self.matrix.sorted_indices()
        texts = ids_as_text(names)[matrix.indices].tolist()
        steps = np.broadcast_to(np.where(reverse, -1, 1), len(self.sizes)).tolist()
        spans = zip(pairwise(matrix.indptr.tolist()), steps, strict=True)
        return np.array([", ".join(texts[a:b][::step]) for (a, b), step in spans], dtype=object)


def ids_as_text(ids: Any) -> np.ndarray:
    """Entrez ids are often numbers on one side and text on the other."""
    ids = np.asarray(ids, dtype=object)
    if (kind := pd.api.types.infer_dtype(ids, skipna=False)) in ("string", "integer"):
        return ids if kind == "string" else np.fromiter(map(str, ids), object, len(ids))
    codes, distinct = pd.factorize(ids)
    texts = [str(int(id_) if isinstance(id_, float) and id_ % 1 == 0 else id_) for id_ in distinct]
    return np.array([*texts, ""], dtype=object)[codes]


def _parts(names: np.ndarray) -> tuple[Ints, np.ndarray]:
    """The parts of the names that are several, each with its name's position."""
    texts = names.tolist()
    whole = "\n".join(texts)
    if ";" not in whole and "///" not in whole:
        return np.empty(0, np.int64), names[:0]
    several = [place for place, text in enumerate(texts) if ";" in text or "///" in text]
    parts = [list(filter(None, _SEPARATOR.split(texts[place]))) for place in several]
    return np.repeat(several, list(map(len, parts))), np.array([*chain(*parts)], dtype=object)


def _from_table(table: pd.DataFrame, names: np.ndarray) -> Mapping[Any, Any]:
    columns = {str(column).lower(): column for column in table.columns}
    sets = [columns[name] for name in _SET_COLUMNS if name in columns][:1]
    genes = [columns[name] for name in _GENE_COLUMNS if name in columns]
    if table.shape[1] == 2:
        sets = sets or [column for column in table.columns if column not in genes][:1]
        genes = [column for column in table.columns if column not in sets]
    if not (sets and genes):
        raise ModstatError(
            f"The table of sets has the columns {listing(table.columns)}. Keep just two, with a "
            "row per member: the set's name, and then the gene."
        )
    if "weight" in columns and (pd.to_numeric(table[columns["weight"]], "coerce") < 0).any():
        raise ModstatError(
            "The table of sets has negative weights, and a set's induced and repressed genes would "
            'cancel. Test them apart, as table[table["weight"] > 0] and so on.'
        )
    known = pd.Index(names, dtype=object)
    best = max(genes, key=lambda column: known.isin(ids_as_text(table[column].unique())).sum())
    ids = table[best].to_numpy(dtype=object)
    rows = table.groupby(sets[0], sort=False, observed=True).indices
    return {name: ids[positions] for name, positions in rows.items()}


def as_mapping(sets: Any, names: pd.Index | pd.Series) -> Mapping[Any, Any]:
    """`names` are the data's, and decide between a table's kinds of id."""
    if isinstance(sets, str | PathLike):
        sets = read_gmt(sets)
    elif hasattr(sets, "columns"):
        sets = _from_table(
            sets.to_pandas() if hasattr(sets, "to_pandas") else sets, ids_as_text(names)
        )
    elif isinstance(sets, pd.Series) and sets.index.is_unique:
        sets = sets.to_dict()
    if not isinstance(sets, Mapping) or not sets:
        raise ModstatError(
            'sets must map each set\'s name to its gene ids, as {"apoptosis": ["TP53", "BAX"]}, '
            "or be the path of a GMT file, or a table with a row per set and gene."
        )
    for name, ids in sets.items():
        if isinstance(ids, str | bytes) or not isinstance(ids, Collection):
            raise ModstatError(f"The set {name!r} is {ids!r}. Give it as a list of gene ids.")
    return sets


def naming_column(sets: Mapping[Any, Any], genes: pd.DataFrame) -> Any:
    """The annotation column that holds the most of the sets' ids, or None if the gene ids do."""
    listed = ids_as_text(np.fromiter(set(chain.from_iterable(sets.values())), object))
    # Lengths and positions would pass for Entrez ids.
    columns = [
        name
        for name, kind in genes.dtypes.items()
        if kind.kind == "O" or re.search("(?i)entrez|gene.?id", str(name))
    ]

    def matched(column: Any) -> int:
        names = genes.index if column is None else genes[column]
        return int(pd.Index(ids_as_text(names.unique()), dtype=object).isin(listed).sum())

    return max([None, *columns], key=matched)


def _ones(rows: Ints, columns: Ints, shape: tuple[int, int]) -> Any:
    from scipy import sparse

    starts = np.r_[0, np.cumsum(np.bincount(rows, minlength=shape[0]))]
    columns = columns[np.argsort(rows, kind="stable")]
    return sparse.csr_array((np.ones(len(rows)), columns, starts), shape=shape)


@dataclass(frozen=True, eq=False)
class Matches:
    """Which names each set lists, and which rows of the data bear each name."""

    # Sets × names.
    listed: Any
    # A link for each row and each of its names.
    rows: Ints
    names: Ints
    is_shared: Mask
    n_rows: int

    @cached_property
    def members(self) -> Members:
        """Over every row."""
        return self._through(slice(None))

    def _through(self, links: Ints | slice) -> Members:
        """Sets × rows. A row counts once, however many of its names a set lists."""
        shape = (self.listed.shape[1], self.n_rows)
        matrix = self.listed @ _ones(self.names[links], self.rows[links], shape)
        matrix.data[:] = 1
        # Sums over a set then round alike in whatever order its ids came.
        # A counting sort, several times as fast as `sort_indices`.
        matrix = matrix.tocsc().tocsr()
        return Members(matrix)

    def one_row_per_gene(self, tested: Mask, priority: Floats) -> tuple[Mask, Members]:
        """The rows that stand for a gene, and the sets over them.

        Of a gene's tested rows, that is one which bears no other name, of the highest priority.
        """
        links = np.flatnonzero(tested[self.rows])
        links = links[np.lexsort((-priority[self.rows[links]], self.is_shared[links]))]
        links = links[np.unique(self.names[links], return_index=True)[1]]
        chosen = np.zeros(self.n_rows, dtype=bool)
        chosen[self.rows[links]] = True
        return chosen, self._through(links).among(chosen)


def match(sets: Mapping[Any, Any], names: pd.Series | pd.Index, option: str = "by") -> Matches:
    """Look up the sets' ids among the rows' names, of which ``A///B`` and ``A;B`` are two.

    `option` is the argument with which the user can choose other names.
    """
    sizes = list(map(len, sets.values()))
    owners = np.repeat(np.arange(len(sets)), sizes)
    listed = np.fromiter(chain.from_iterable(sets.values()), object, len(owners))
    if len(listed) and pd.api.types.infer_dtype(listed) == "boolean":
        raise ModstatError("The sets hold True and False. List the ids of each set's genes.")
    listed, texts = ids_as_text(listed), ids_as_text(names)
    named = np.flatnonzero(texts != "")
    shared, parts = _parts(texts)
    rows = np.r_[named, shared]
    codes, known = pd.factorize(np.r_[texts[named], parts])
    known = pd.Index(known, dtype=object)
    found = known.get_indexer(pd.Index(listed, dtype=object))
    absent = np.flatnonzero(found < 0)
    within, parts = _parts(listed[absent])
    if len(parts):
        owners = np.r_[owners, owners[absent[within]]]
        found = np.r_[found, known.get_indexer(pd.Index(parts, dtype=object))]
    owners, found = owners[found >= 0], found[found >= 0]
    is_listed = np.bincount(found, minlength=len(known)) > 0
    _check_enough_match(int(is_listed.sum()), listed, known, option)
    is_shared = np.isin(rows, shared)
    # "A///B" is a name of its own only if a set lists it so.
    kept = is_listed[codes] | ~is_shared | (np.arange(len(rows)) >= len(named))
    by_name = _ones(owners, found, (len(sets), len(known)))
    return Matches(by_name, rows[kept], codes[kept], is_shared[kept], len(texts))


def _check_enough_match(count: int, listed: np.ndarray, known: pd.Index, option: str) -> None:
    least = count / _LEAST_SHARE_MATCHED
    if count and (len(known) <= least or len(pd.unique(listed)) <= least):
        return
    raise ModstatError(
        f"{f'Only {count}' if count else 'None'} of the sets' genes "
        f"{'is' if count < 2 else 'are'} in the data: the sets list {listing(listed[:3])}, and the "
        f"data has {listing(known[:3])}. Use sets of the same species and kind of id, or say with "
        f"{option}= which annotation column holds such names."
    )
