"""A matrix with its gene annotation and sample sheet."""

from collections.abc import Callable, Set
from dataclasses import dataclass, replace
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from modstat.arrays import Ints
from modstat.data.align import as_pandas, join, join_positions
from modstat.data.ids import Axis, as_text, check_unique_samples, is_positional, says_gene_ids
from modstat.data.matrix import Matrix
from modstat.data.sources import as_source
from modstat.data.sources.dense import holds_numbers
from modstat.data.sources.sparse import SparseSource
from modstat.data.types import Data, MissingSamples, Selector, Sheet
from modstat.errors import ModstatError, check_choice, listing
from modstat.history import Step, recorded

if TYPE_CHECKING:
    from anndata import AnnData

# The key of `Record.batch_formula` in a DataFrame's `attrs` and an AnnData's `uns`.
BATCH_FORMULA = "modstat_batch_formula"
DROP_REMEDY = 'Add them, or pass missing_samples="drop" to leave them out.'


@dataclass(frozen=True)
class Record:
    """What is known of how a Dataset came about. Subsets and transformations keep it."""

    # Lines for the summary of the Dataset, and of every fit and result made from it.
    notes: tuple[str, ...] = ()
    # The calls that made it.
    history: tuple[Step, ...] = ()
    is_log2: bool = False
    is_per_million: bool = False
    # The formula that would model what `remove_batch` took out.
    batch_formula: str | None = None


@dataclass
class Alarm:
    """A check that the block runner makes, once, if it meets a value of `limit` or more."""

    limit: float
    check: Callable[[], None]


class Dataset:
    """Values (genes × samples), aligned with a table for each axis.

    Parameters
    ----------
    values
        Genes × samples: an array, or a table of pandas, Polars, Arrow or xarray; also a sparse,
        memory-mapped, Zarr, HDF5 or Dask array. It is not copied and never modified.
    samples, genes
        The sample sheet and the gene annotation. Rows are joined to the matrix by id, or by
        position where either side has no ids. Extra rows are dropped.
    lengths
        Each gene's effective length in each sample, as transcript quantifiers give it. Count
        models combine it with the library sizes.
    missing_samples
        ``"drop"`` leaves out the samples that the sheet lacks.

    Attributes
    ----------
    values : ndarray
        Genes × samples. Each reading brings a sparse or stored matrix into memory, as a dense,
        read-only copy. `with_values` gives a Dataset other values.
    genes, samples : DataFrame
        Indexed by id, in the matrix's order. A table assigned to either is joined by id.

    Examples
    --------
    ``data[genes, samples]`` takes masks, ids, positions or slices:

    >>> data = ms.datasets.golub()
    >>> data[:100, data.samples["group"] == "AML"].shape
    (100, 11)
    """

    matrix: Matrix
    length_matrix: Matrix | None = None
    record = Record()
    alarm: Alarm | None = None
    _genes: pd.DataFrame
    _samples: pd.DataFrame
    # The ids in the matrix's order, to notice a table that was since sorted in place.
    _gene_ids: pd.Index
    _sample_ids: pd.Index

    def __init__(
        self,
        values: Data,
        samples: Sheet | None = None,
        genes: Sheet | None = None,
        *,
        lengths: Data | None = None,
        missing_samples: MissingSamples = "error",
    ) -> None:
        self.matrix, self._genes, self._samples = _labelled(values)
        self._gene_ids, self._sample_ids = self._genes.index, self._samples.index
        check_unique_samples(self._sample_ids, "the matrix")
        if isinstance(values, pd.DataFrame) and BATCH_FORMULA in values.attrs:
            self.record = Record(batch_formula=values.attrs[BATCH_FORMULA])
        if lengths is not None:
            self.length_matrix = Dataset(lengths).in_order_of(self, "the lengths")
        if genes is not None:
            table = self._joined(genes, self._gene_ids, self._sample_ids, "gene")
            self._genes = _with_columns(self._genes, table)
            self._gene_ids = table.index
        if samples is not None:
            self.__dict__ = self.with_sheet(samples, missing_samples).__dict__

    @classmethod
    def assemble(
        cls,
        matrix: Matrix,
        genes: pd.DataFrame,
        samples: pd.DataFrame,
        record: Record = record,
        lengths: Matrix | None = None,
    ) -> "Dataset":
        """Put together parts that are already aligned, without checking them again."""
        data = cls.__new__(cls)
        data.matrix, data._genes, data._samples = matrix, genes, samples
        data._gene_ids, data._sample_ids = genes.index, samples.index
        data.record, data.length_matrix = record, lengths
        return data

    def derive(self, matrix: Matrix, record: Record | None = None) -> "Dataset":
        """Copies of the tables, with `matrix` of the same shape, and perhaps a new record."""
        tables = self.genes.copy(), self.samples.copy()
        return Dataset.assemble(matrix, *tables, record or self.record, self.length_matrix)

    def note(self, *lines: str) -> None:
        """Add lines to the summary of this Dataset, and of what is made from it."""
        if lines:
            notes = tuple(dict.fromkeys((*self.record.notes, *lines)))
            self.record = replace(self.record, notes=notes)

    def with_sheet(self, samples: Sheet, missing_samples: str = "error") -> "Dataset":
        """The same values, with the columns of `samples` joined to the sheet."""
        check_choice("missing_samples", missing_samples, ("error", "drop"))
        ids, drop = self.samples.index, missing_samples == "drop"
        sheet, kept, notes = join(
            samples, ids, self.genes.index, "the sample sheet", absent=DROP_REMEDY, drop=drop
        )
        check_unique_samples(sheet.index, "the sample sheet")
        data = self.view(samples=kept)
        data._samples, data._sample_ids = _with_columns(data.samples, sheet), sheet.index
        data.note(*notes)
        return data

    def _joined(self, table: Sheet, ids: pd.Index, other_ids: pd.Index, axis: Axis) -> pd.DataFrame:
        name = "the sample sheet" if axis == "sample" else "the gene annotation"
        joined = join(table, ids, other_ids, name, axis)
        self.note(*joined.notes)
        return joined.table

    @property
    def history(self) -> tuple[Step, ...]:
        """The calls that made this Dataset, for the report."""
        return self.record.history

    @history.setter
    def history(self, steps: tuple[Step, ...]) -> None:
        self.record = replace(self.record, history=steps)

    @property
    def lengths(self) -> pd.DataFrame | None:
        """A copy of the genes' effective lengths in each sample, if the Dataset has them."""
        if self.length_matrix is None:
            return None
        return Dataset.assemble(self.length_matrix, self.genes, self.samples).to_frame()

    @property
    def genes(self) -> pd.DataFrame:
        return self._genes

    @genes.setter
    def genes(self, table: Sheet) -> None:
        ids = self._gene_ids if _has_moved(self._genes, self._gene_ids) else self._genes.index
        self._genes = self._joined(table, ids, self._sample_ids, "gene")
        self._gene_ids = self._genes.index

    @property
    def samples(self) -> pd.DataFrame:
        return self._samples

    @samples.setter
    def samples(self, table: Sheet) -> None:
        moved = _has_moved(self._samples, self._sample_ids)
        ids = self._sample_ids if moved else self._samples.index
        self._samples = self._joined(table, ids, self._gene_ids, "sample")
        self._sample_ids = self._samples.index

    def check_in_step(self) -> None:
        """Refuse tables whose rows were dropped or reordered in place."""
        for name, ids in (("genes", self._gene_ids), ("samples", self._sample_ids)):
            if _has_moved(getattr(self, name), ids):
                raise ModstatError(
                    f"The rows of the Dataset's .{name} were dropped or reordered in place, and no "
                    f"longer match its values. Assign the whole table to .{name}, which joins it "
                    "by id, and subset or reorder with data[genes, samples]."
                )

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of genes and samples."""
        return self.matrix.shape

    @property
    def values(self) -> np.ndarray:
        if self.matrix.is_one_array:
            return self.matrix.take()
        self.matrix.source.notice_edits()
        values = self.matrix.take().view()
        values.flags.writeable = False  # No method would see an edit to it.
        return values

    @values.setter
    def values(self, values: np.ndarray) -> None:
        # `data.values -= 1` ends by assigning the array that it has just edited.
        given = getattr(values, "__array_interface__", None)
        if not self.matrix.is_one_array or given != self.values.__array_interface__:
            raise ModstatError("A Dataset keeps its values. Use data = data.with_values(values).")

    @recorded("data")
    def annotate(self, table: str | PathLike[str] | Sheet) -> "Dataset":
        """A new Dataset, with the columns of `table` joined to ``.genes`` by gene id.

        `table` is a DataFrame, a table in a file, a GEO platform file or a GTF. The ids may be in
        any of its columns, as numbers or text, with or without Ensembl's or RefSeq's versions.
        Every gene is kept, and the summary says how many matched.

        Examples
        --------
        >>> import pandas as pd
        >>> data = ms.Dataset(pd.DataFrame({"a": [1, 2]}, ["7157", "4609"]))
        >>> symbols = pd.DataFrame({"entrez": [4609, 7157], "symbol": ["MYC", "TP53"]})
        >>> data.annotate(symbols).genes["symbol"].tolist()
        ['TP53', 'MYC']
        """
        from modstat.io.annotation import annotated

        return annotated(self, table)

    def to_frame(self) -> pd.DataFrame:
        """A copy of the values, labelled by gene and sample id."""
        self.check_in_step()
        return pd.DataFrame(self.values, self.genes.index, self.samples.index, copy=True)

    @recorded("data")
    def with_values(self, values: Data) -> "Dataset":
        """The same genes and samples with other values. A DataFrame is joined by id."""
        self.check_in_step()
        other = Dataset(values)
        if other.shape != self.shape:
            raise ModstatError(f"The new values have shape {other.shape}; give {self.shape}.")
        result = self.derive(self.matrix, replace(self.record, is_log2=False, is_per_million=False))
        result.matrix = other.in_order_of(result, "the new values")
        return result

    def in_order_of(self, other: "Dataset", name: str) -> Matrix:
        """The values of the genes and samples of `other`. Messages call this Dataset `name`."""
        genes, samples = other.genes.index, other.samples.index
        rows, gene_notes = join_positions(self.genes.index, genes, samples, name, "gene")
        columns, sample_notes = join_positions(self.samples.index, samples, genes, name)
        other.note(*gene_notes, *sample_notes)
        return self.matrix.select(rows, columns)

    def view(self, genes: Ints | None = None, samples: Ints | None = None) -> "Dataset":
        """The genes and samples at these positions, without copying their values."""
        part = Dataset.assemble(
            self.matrix.select(genes, samples),
            self.genes if genes is None else self.genes.take(genes),
            self.samples if samples is None else self.samples.take(samples),
            self.record,
            self.length_matrix and self.length_matrix.select(genes, samples),
        )
        part.alarm = self.alarm
        return part

    def gene_positions(self, genes: Selector) -> Ints:
        """The positions of the genes that ``data[genes]`` would take."""
        positions = _positions(genes, self.genes.index, self.samples.index, "gene")
        return np.arange(self.shape[0]) if positions is None else positions

    def to_anndata(self) -> "AnnData":
        """A copy as an AnnData of samples × genes, with any lengths as the layer ``length``.

        A sparse matrix stays sparse, and a stored one is loaded. Ids become text.

        Examples
        --------
        >>> ms.datasets.golub().to_anndata().shape
        (38, 3051)
        """
        self.check_in_step()
        self.matrix.source.notice_edits()
        values = self.matrix.load()
        if isinstance(values.source, SparseSource):
            stored = values.source.matrix
            x = (stored if values.flipped else stored.T).copy()
        else:
            x = np.array(values.take().T, order="C")
        layers = {"length": np.array(self.length_matrix.take().T)} if self.length_matrix else None
        obs, var = (t.set_axis(pd.Index(as_text(t.index))) for t in (self.samples, self.genes))
        uns = {BATCH_FORMULA: self.record.batch_formula} if self.record.batch_formula else None
        return import_anndata().AnnData(x, obs, var, uns, layers=layers)

    @recorded("data")
    def __getitem__(self, key: Selector | tuple[Selector, Selector]) -> "Dataset":
        if isinstance(key, tuple) and len(key) != 2:
            raise ModstatError("Subset a Dataset as data[genes] or data[genes, samples].")
        self.check_in_step()
        self.matrix.source.notice_edits()
        genes, samples = key if isinstance(key, tuple) else (key, slice(None))
        part = self.view(
            _positions(genes, self.genes.index, self.samples.index, "gene"),
            _positions(samples, self.samples.index, self.genes.index, "sample"),
        )
        check_unique_samples(part.samples.index, "the selection")
        source = part.matrix.source
        in_memory = source.is_dense or isinstance(source, SparseSource)
        return part.derive(part.matrix.load() if in_memory else part.matrix)

    def __repr__(self) -> str:
        lines = ["Dataset: {:,} genes × {:,} samples".format(*self.shape)]
        for name, table in (("genes", self.genes), ("samples", self.samples)):
            columns = f"; columns {listing(table.columns)}" if table.shape[1] else ""
            lines.append(f"  {name}: {listing(table.index[:3])}, …{columns}")
        return "\n".join([*lines, *(f"  {note}" for note in self.record.notes)])


def import_anndata() -> Any:
    try:
        import anndata
    except ImportError as error:
        raise ModstatError("This needs the anndata package: pip install anndata.") from error
    return anndata


def _from_xarray(array: Any) -> tuple[Matrix, pd.DataFrame, pd.DataFrame]:
    """The values stay where they are, which may be Dask. Coordinates become the tables."""
    matrix = Matrix(as_source(array.data))
    genes, samples = (
        pd.DataFrame(
            {k: c.values for k, c in array.coords.items() if c.dims == (dim,) and k != dim},
            array.indexes.get(dim, pd.RangeIndex(array.sizes[dim])),
        )
        for dim in array.dims
    )
    return matrix, genes, samples


def _bare_table(ids: pd.Index) -> pd.DataFrame:
    """As ``pd.DataFrame(index=ids)``, in an eighth of the time."""
    return pd.DataFrame(np.empty((len(ids), 0)), ids, pd.RangeIndex(0))


def _labelled(values: Any) -> tuple[Matrix, pd.DataFrame, pd.DataFrame]:
    """The numbers, and a table for each axis under whatever ids they came with."""
    if hasattr(type(values), "coords") and getattr(values, "ndim", 0) == 2:
        return _from_xarray(values)
    given, values, genes = values, as_pandas(values), None
    if isinstance(values, pd.Series):
        values = values.to_frame().T
    elif values is not given and isinstance(values, pd.DataFrame):
        # Polars and Arrow have no index, so the ids are a column.
        labels = [
            k for k, column in values.items() if says_gene_ids(k) or not holds_numbers(column)
        ]
        genes, values = values[labels], values.drop(columns=labels)
        genes = genes.set_index(labels[0]) if labels and is_positional(genes.index) else genes
    matrix = values if isinstance(values, Matrix) else Matrix(as_source(values))
    ids = values.axes if isinstance(values, pd.DataFrame) else map(pd.RangeIndex, matrix.shape)
    gene_ids, sample_ids = ids
    genes = _bare_table(gene_ids) if genes is None else genes
    return matrix, genes, _bare_table(sample_ids)


def _with_columns(earlier: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    if not earlier.shape[1]:
        return table
    kept = earlier.drop(columns=table.columns, errors="ignore").set_axis(table.index)
    return pd.concat([kept, table], axis=1)


def _has_moved(table: pd.DataFrame, ids: pd.Index) -> bool:
    """Whether rows were dropped, added or reordered since they had `ids`. New ids are no move."""
    now = table.index
    return len(now) != len(ids) or (not now.equals(ids) and set(now) == set(ids))


def _positions(key: Any, ids: pd.Index, other_ids: pd.Index, kind: Axis) -> Ints | None:
    """Masks select, whole numbers are positions, and anything else is an id."""
    if isinstance(key, slice):
        if not all(end is None or isinstance(end, Integral) for end in (key.start, key.stop)):
            raise ModstatError(f"A slice takes positions. Pass {kind} ids as a list.")
        return None if key == slice(None) else np.arange(len(ids))[key]
    if isinstance(key, Set):
        key = sorted(key, key=str)
    key = as_pandas(key)
    chosen = pd.Series(key if pd.api.types.is_list_like(key) else [key]).infer_objects()
    if pd.api.types.infer_dtype(chosen) == "boolean":
        order, _ = join_positions(chosen.index, ids, other_ids, "the mask", kind)
        mask = chosen.to_numpy(dtype=bool, na_value=False)
        return np.flatnonzero(mask if order is None else mask[order])
    if pd.api.types.is_integer_dtype(chosen):
        if ids.dtype.kind in "iu" and not ids.equals(pd.RangeIndex(len(ids))):
            raise ModstatError(
                f"The {kind} ids are whole numbers, so {listing(chosen, 3)} could be ids or "
                f"positions. Pass a mask, such as data.{kind}s.index.isin(ids), or a slice."
            )
        if outside := chosen[~chosen.between(-len(ids), len(ids) - 1)].tolist():
            raise ModstatError(f"There are {len(ids):,} {kind}s, so none at {listing(outside)}.")
        return chosen.to_numpy(dtype=np.intp) % len(ids)
    if unknown := chosen[~chosen.isin(ids)].tolist():
        raise ModstatError(
            f"The {kind}s {listing(unknown)} are not in the data, whose ids are {listing(ids, 4)}."
        )
    return ids.get_indexer_for(chosen)
