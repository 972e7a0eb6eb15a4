"""The one kind of result that every test returns."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from modstat.arrays import Floats, Ints
from modstat.data.dataset import Dataset
from modstat.data.labels import Factor
from modstat.errors import ModstatError, check_count, check_flags, check_proportion, listing
from modstat.history import Step, recorded
from modstat.numerics.priors.variance import Prior
from modstat.results import display
from modstat.results.comparison import Comparison
from modstat.results.shrink import ResidualDirections, shrunken
from modstat.results.write import write_table, write_workbook

if TYPE_CHECKING:
    from anndata import AnnData


class Default:
    """Marks an argument that was left out, where None has a meaning."""

    def __repr__(self) -> str:
        return "..."


DEFAULT = Default()


def _joined(columns: Sequence[Any]) -> Any:
    if isinstance(columns[0], pd.Categorical):
        return pd.api.types.union_categoricals(columns)
    return np.concatenate(columns)


def _unpickled(name: str, genes: Ints) -> Floats:
    raise ModstatError(
        f"Shrinking {name!r} needs its residuals, which a pickle does not carry. Shrink before "
        "pickling, or take the genes as independent with empirical_null=False."
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """A test of every gene, for one comparison or several.

    Attributes
    ----------
    table : DataFrame
        A row per gene, in input order. Several comparisons are stacked, with a ``comparison``
        column; ``result[name]`` picks one. Each reading gives a new DataFrame, which is yours to
        edit; `assign` adds a column to the result itself.
    method : str
        The name of the test.
    prior : Prior or None
        d₀ and s₀² of a moderated test.
    variances, residual_df : ndarray or None
        Each gene's own s² and its degrees of freedom, before moderation.
    genes : DataFrame
        The gene annotation.

    Examples
    --------
    >>> result = ms.welch_t(ms.datasets.golub(), "group")
    >>> result.comparisons
    ('AML - ALL',)
    >>> result.top(3).index.tolist()
    ['X95735_at', 'M55150_at', 'L09209_s_at']
    """

    # What a row is, in messages and plots.
    row_name: ClassVar[str] = "gene"

    method: str
    parts: tuple[Comparison, ...]
    genes: pd.DataFrame
    n_samples: int
    # Samples per compared group, where the test has groups.
    group_sizes: Mapping[str, int] | None = None
    prior: Prior | None = None
    variances: Floats | None = None
    residual_df: Floats | float | None = None
    # Further lines for the summary.
    notes: tuple[str, ...] = ()
    # The values that were tested, not copied, and the groups of their samples, where the test has
    # groups. A pickle leaves both out.
    data: Dataset | None = None
    groups: Factor | None = None
    # From a comparison's name and some genes to their residuals as unit vectors, for `shrink`.
    directions: Callable[[str, Ints], Floats] | None = None
    # The user's own columns, each with an entry per row of the table.
    added: Mapping[str, pd.Series] = field(default_factory=dict)
    # The calls that led to it.
    history: tuple[Step, ...] = ()

    def __post_init__(self) -> None:
        if self.data is not None:
            notes = dict.fromkeys((*self.data.record.notes, *self.notes))
            object.__setattr__(self, "notes", tuple(notes))

    def __getstate__(self) -> dict[str, Any]:
        directions = _unpickled if self.directions else None
        return {**self.__dict__, "data": None, "groups": None, "directions": directions}

    @property
    def comparisons(self) -> tuple[str, ...]:
        """What was compared, with its direction."""
        return tuple(part.name for part in self.parts)

    @property
    def table(self) -> pd.DataFrame:
        columns = [part.columns() for part in self.parts]
        if len(columns) > 1:
            # A t test and an F test have different columns.
            names = dict.fromkeys(name for own in columns for name in own)
            blank = np.full(len(self.genes), np.nan)
            columns = [{n: _joined([own.get(n, blank) for own in columns]) for n in names}]
        added = {name: cells.array.copy() for name, cells in self.added.items()}
        return self._labelled(pd.DataFrame(columns[0] | added, self._index(), copy=False))

    def _index(self) -> pd.Index:
        ids = self.genes.index
        return ids.append([ids] * (len(self.parts) - 1)) if len(self.parts) > 1 else ids.view()

    def _label_columns(self) -> dict[str, Sequence[Hashable]]:
        """The columns that tell stacked rows apart, with one label per comparison."""
        return {"comparison": self.comparisons} if len(self.parts) > 1 else {}

    def _labelled(self, frame: pd.DataFrame) -> pd.DataFrame:
        for place, (column, labels) in enumerate(self._label_columns().items()):
            codes, names = pd.factorize(pd.Index(labels))
            repeated = pd.Categorical.from_codes(np.repeat(codes, len(self.genes)), names)
            frame.insert(place, column, repeated)
        return frame

    @recorded("result")
    def __getitem__(self, comparison: str | int) -> Self:
        """One comparison, by name or position."""
        if isinstance(comparison, str) and comparison in self.comparisons:
            comparison = self.comparisons.index(comparison)
        if not isinstance(comparison, Integral):
            given = repr(comparison) if isinstance(comparison, str) else "That"
            raise ModstatError(
                f"{given} is not one of the comparisons {listing(self.comparisons, 20)}. "
                "For columns or genes, use .table."
            )
        return self._of_parts([range(len(self.parts))[comparison]])

    def _of_parts(self, positions: Sequence[int]) -> Self:
        """The comparisons at these positions."""
        if list(positions) == list(range(len(self.parts))):
            return self
        parts, n_genes = tuple(self.parts[i] for i in positions), len(self.genes)
        tests = {part.test or self.method for part in parts}
        added = {
            name: cells.take(np.add.outer(np.multiply(positions, n_genes), range(n_genes)).ravel())
            for name, cells in self.added.items()
        }
        method = tests.pop() if len(tests) == 1 else self.method
        return replace(self, parts=parts, method=method, added=added)

    @recorded("result")
    def assign(self, **columns: ArrayLike | pd.Series) -> Self:
        """A result with these columns too, in `table`, `top`, `write` and the report.

        Each is one value, a Series by gene id, or a sequence in the order of the genes or of the
        table.

        Examples
        --------
        >>> result = ms.welch_t(ms.datasets.golub(), "group")
        >>> result.assign(size=result.table["effect"].abs()).top(1)["size"].round(2).tolist()
        [1.88]
        """
        own = replace(self, added={}).table
        if taken := [name for name in columns if name in own or name == "comparison"]:
            raise ModstatError(f"The result's own {listing(taken)} cannot change. Use a new name.")
        added = {name: self._by_row(name, cells) for name, cells in columns.items()}
        return replace(self, added={**self.added, **added})

    def _by_row(self, name: str, cells: Any) -> pd.Series:
        ids, index = self.genes.index, self._index()
        if isinstance(cells, Mapping):
            cells = pd.Series(cells)
        if isinstance(cells, pd.Series) and not (
            cells.index.equals(ids) or cells.index.equals(index)
        ):
            if not cells.index.is_unique or not cells.index.isin(ids).any():
                raise ModstatError(
                    f"{name} must have each id once, but has {listing(cells.index, 4)} for "
                    f"{listing(ids, 4)}. Index it by id, or keep the order of the table."
                )
            cells = cells.reindex(ids)
        if not pd.api.types.is_list_like(cells):
            cells = [cells] * len(ids)
        if np.ndim(cells) != 1 or len(cells) not in (len(ids), len(index)):
            raise ModstatError(
                f"{name} has the shape {np.shape(cells)}, and the table {len(index):,} rows. "
                "Give a value per row, or a Series by id."
            )
        return pd.Series(cells).take(np.arange(len(index)) % len(cells)).reset_index(drop=True)

    def _stacked(self, compute: Callable[[Comparison], Floats]) -> Floats:
        with np.errstate(all="ignore"):
            return np.concatenate([part.tested(compute(part)) for part in self.parts])

    def lacks(self, what: str) -> ModstatError:
        return ModstatError(
            f"This result ({self.method}: {listing(self.comparisons)}) has no {what}."
        )

    def log_p_value(self) -> pd.Series:
        """Natural logs of the p-values, finite even where the p-value underflows to 0."""
        return pd.Series(self._stacked(Comparison.log_p), self._index(), name="log_p_value")

    def log_odds(self) -> pd.Series:
        """limma's B: the log odds that a gene is changed, if 1% of genes are."""

        def compute(part: Comparison) -> Floats:
            if part.log_odds is None:
                raise self.lacks("B statistic, which needs a moderated t test")
            return part.log_odds()

        return pd.Series(self._stacked(compute), self._index(), name="log_odds")

    def interval(self, level: float = 0.95) -> pd.DataFrame:
        """Confidence intervals for the effect, as the columns ``low`` and ``high``."""
        check_proportion("level", level)
        bounds = []
        for part in self.parts:
            if part.interval is None:
                raise self.lacks("confidence interval. Use a t test of a single effect")
            with np.errstate(all="ignore"):
                bounds.append([part.tested(bound) for bound in part.interval(level)])
        low, high = np.concatenate(bounds, axis=1)
        return self._labelled(pd.DataFrame({"low": low, "high": high}, self._index()))

    @recorded("result")
    def shrink(self, threshold: float = 0.0, *, empirical_null: bool = True) -> Self:
        """This result with each effect pulled towards zero, the further the noisier it is.

        All genes together give a prior for the effects: a mixture of normals about zero, fitted
        by maximum likelihood. ``effect`` and ``se`` become the posterior mean and standard
        deviation, and `interval` the credible interval. ``lfsr`` is the chance that an effect is
        zero or of the other sign, and ``s_value`` the mean of that over the genes that are at
        least as sure. The p-values stay. It takes 100 tested genes.

        Parameters
        ----------
        threshold
            With this, ``lfsr`` is the chance that the effect does not exceed this size on its
            side: 1 asks for a doubling or halving in log₂ data.
        empirical_null
            For `moderated_t`, `lm`, `voom` and `glm`: first widen the standard errors to the
            spread of most genes' z-scores, as far as correlated genes can give that by chance.
            `False` takes the genes as independent, as ashr does.

        References
        ----------
        Stephens (2017), Biostatistics 18:275. Efron (2007), JASA 102:93.

        Examples
        --------
        >>> result = ms.moderated_t(ms.datasets.golub(), "group")
        >>> result.shrink().top(1)[["effect", "se", "lfsr"]].round(2).to_numpy().tolist()
        [[2.51, 0.35, 0.0]]
        """
        check_flags(empirical_null=empirical_null)
        residuals = None
        if empirical_null and self.directions and self.variances is not None:
            residuals = ResidualDirections(self.directions, self.variances > 0, self.n_samples)
        found = [
            shrunken(part, plain, threshold, self.residual_df, self.prior is not None, residuals)
            for part, plain in zip(self.parts, self._against_zero(), strict=True)
        ]
        parts, ratios = zip(*found, strict=True)
        beyond = f" beyond ±{threshold:g}" if threshold else ""
        sure = " + ".join(f"{np.less_equal(part.extra['s_value'], 0.05).sum():,}" for part in parts)
        note = f"The effects are shrunken; {sure} have a sign{beyond} at an s-value of 5%."
        if max(ratios) > 1:
            note += (
                " Correlated genes can spread the z-scores by chance, so the standard "
                "errors were first widened by "
                f"{', '.join(f'{ratio - 1:.1%}' for ratio in ratios)} (empirical null)."
            )
        return replace(self, parts=parts, notes=(*self.notes, note))

    def _against_zero(self) -> Sequence[Comparison]:
        """The tests that say most about each effect: two-sided, and without a threshold."""
        return self.parts

    def strongest(self, n: int | None, fdr: float | None = None) -> Ints:
        """The positions in `table` of the rows of `top`."""
        p_value = self._stacked(lambda part: part.p_value)
        adjusted = np.concatenate([part.adjusted for part in self.parts])
        keys = [-self._stacked(Comparison.size), p_value]
        if (p_value == 0).any():
            keys.insert(1, self._stacked(Comparison.log_p))
        if self.parts[0].adj_p_value is not None:
            keys.append(adjusted)
        rows = np.flatnonzero(~np.isnan(keys[-1]) if fdr is None else adjusted <= fdr)
        if n is not None and n < len(rows):
            leading = keys[-1][rows]
            rows = rows[leading <= np.partition(leading, n)[n]]
        return rows[np.lexsort([key[rows] for key in keys])][:n]

    def annotated(self, rows: Ints | None = None) -> pd.DataFrame:
        """The table, or its rows at these positions, with the gene annotation in front."""
        return self._with_annotation(self.table, rows)

    def _with_annotation(self, table: pd.DataFrame, rows: Ints | None = None) -> pd.DataFrame:
        table = table if rows is None else table.take(rows)
        if not self.genes.shape[1]:
            return table
        rows = np.arange(len(table)) if rows is None else rows
        annotation = self.genes.take(rows % len(self.genes)).rename(
            columns=lambda name: f"gene_{name}" if name in table.columns else name
        )
        return pd.concat([annotation, table], axis=1)

    def top(self, n: int | Default | None = DEFAULT, *, fdr: float | None = None) -> pd.DataFrame:
        """The tested rows with the strongest evidence, strongest first, with gene annotation.

        Where p-values underflow, their logarithms decide; other ties go to the larger statistic,
        or in a rank test to the larger effect.

        Parameters
        ----------
        n
            The most rows to give; `None` is all. The default is 10, or with `fdr`, all.
        fdr
            Give only the rows whose adjusted p-value is at most this.

        Examples
        --------
        >>> len(ms.welch_t(ms.datasets.golub(), "group").top(fdr=0.01))
        382
        """
        if isinstance(n, Default):
            n = 10 if fdr is None else None
        if n is not None:
            check_count("n", n, least=0)
        if fdr is not None:
            check_proportion("fdr", fdr)
        return self.annotated(self.strongest(n, fdr))

    def on_off(self) -> pd.DataFrame:
        """The genes seen in every sample of one compared group and in none of the other.

        They have no effect and no p-value, since their level where they were not seen is unknown.
        ``seen_in`` names the group, and the most abundant come first. With few samples, faint
        genes do this by chance.

        Examples
        --------
        >>> values = [[9.1, 9.3, 9.0, np.nan, np.nan, np.nan], [5.0, 5.2, 5.1, 5.3, np.nan, 5.0]]
        >>> ms.welch_t(values, list("aaabbb")).on_off()
          seen_in      mean  n_level  n_reference
        0       a  9.133333        0            3
        """
        if not any(part.observed or self.groups_of(i) for i, part in enumerate(self.parts)):
            raise ModstatError(
                "on_off needs a comparison of two groups, such as fit.compare('group'), which "
                f"{listing(self.comparisons)} is not."
            )
        n_genes, groups = len(self.genes), []
        for part in self.parts:
            sides = part.observed.on_off() if part.observed else np.zeros(n_genes, dtype=np.int8)
            # So that -1 picks the reference.
            labels = [None, *part.observed.groups[1::-1]] if part.observed else [None]
            groups.append(np.array(labels, dtype=object)[sides])
        table = self.table.assign(seen_in=np.concatenate(groups))
        columns = [*self._label_columns(), "seen_in", "mean", "n_level", "n_reference", *self.added]
        rows = np.flatnonzero(table["seen_in"].notna())
        rows = rows[np.lexsort([-table["mean"].to_numpy()[rows], rows // n_genes])]
        return self._with_annotation(table.reindex(columns=columns), rows)

    def groups_of(self, position: int) -> Factor | None:
        """The samples of one comparison, if it has groups: of two, the reference first."""
        return self.groups if self.groups and len(self.groups.levels) > 1 else None

    def to_frame(self) -> pd.DataFrame:
        """The table as `write` saves it: with the annotation, and the comparison in each row."""
        table = self.table
        if "comparison" not in table:
            table["comparison"] = pd.Categorical.from_codes(
                np.zeros(len(table), dtype=np.int8), self.comparisons
            )
        return self._with_annotation(table)

    def write(self, path: str | PathLike[str]) -> None:
        """Save the table with the gene annotation and the comparison's name, in input order.

        The name's ending picks the format: ``.csv``, ``.tsv`` or ``.txt`` (each also with
        ``.gz``), ``.xlsx`` or ``.parquet``. A workbook has a sheet for each comparison. If
        writing fails, an earlier file stays as it was.

        Examples
        --------
        >>> ms.welch_t(ms.datasets.golub(), "group").write("golub.csv")
        >>> len(pd.read_csv("golub.csv"))
        3051
        """
        if fspath(path).lower().endswith(".xlsx"):
            write_workbook(self.sheets(), path)
        else:
            write_table(self.to_frame(), path)

    def sheets(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """Each comparison's name, and its rows of `to_frame`."""
        for position, name in enumerate(self.comparisons):
            yield name, self[position].to_frame()

    def to_anndata(self) -> "AnnData":
        """An AnnData of the values that were tested, with the result beside its genes.

        The table's columns go to ``var``; of several comparisons, each to ``varm[name]``, with
        ``/`` written as ``|``. ``uns["modstat"]`` names the test and the comparisons. A result
        that keeps no values, as after a pickle, gives an AnnData of no samples.

        Examples
        --------
        >>> ms.welch_t(ms.datasets.golub(), "group").to_anndata().var["p_value"].idxmin()
        'X95735_at'
        """
        data, n_genes = self.data, len(self.genes)
        if data is None or not data.genes.index.equals(self.genes.index):
            data = Dataset(np.empty((n_genes, 0)))
        genes = self.genes if len(self.parts) > 1 else self.annotated()
        annotated = Dataset.assemble(data.matrix, genes, data.samples, lengths=data.length_matrix)
        cells = annotated.to_anndata()
        if len(self.parts) > 1:
            table = self.table
            for place, name in enumerate(self.comparisons):
                rows = table.iloc[place * n_genes : (place + 1) * n_genes]
                cells.varm[name.replace("/", "|")] = rows.set_axis(cells.var_names)
        cells.uns["modstat"] = {"method": self.method, "comparisons": list(self.comparisons)}
        return cells

    def to_limma(self) -> pd.DataFrame:
        """The table under the column names of limma's topTable, in input order.

        The annotation comes first. A statistic that is neither t nor F, such as SAM's d, keeps
        the name ``statistic``.
        """
        table, kinds = self.table, {part.kind for part in self.parts}
        names = {
            **{name: name for name in self._label_columns()},
            "effect": "logFC",
            "mean": "AveExpr",
            "statistic": kinds.pop() if kinds in ({"t"}, {"F"}) else "statistic",
            "p_value": "P.Value",
            "adj_p_value": "adj.P.Val",
            "lfsr": "lfsr",
            "s_value": "s_value",
        }
        frame = table[[name for name in names if name in table]].rename(columns=names)
        if all(part.log_odds for part in self.parts):
            frame["B"] = self.log_odds().to_numpy()
        return self._with_annotation(frame)

    def _summary(self) -> Iterable[tuple[str, Any]]:
        sizes = ", ".join(f"{name}: {size}" for name, size in (self.group_sizes or {}).items())
        yield "Samples", f"{self.n_samples:,}" + (f" ({sizes})" if sizes else "")
        if self.prior is not None:
            yield "Prior", self.prior.describe()
        yield from display.counts(self.parts, self.row_name)
        yield from (("Note", note) for note in self.notes)

    def _title(self) -> str:
        what = self.comparisons[0] if len(self.parts) == 1 else f"{len(self.parts)} comparisons"
        return f"{self.method}: {what}"

    def _preview(self) -> pd.DataFrame:
        """A long annotation would push the statistics off the screen."""
        top, n_annotated = self.top(display.PREVIEW_ROWS), self.genes.shape[1]
        return top.iloc[:, np.r_[: min(n_annotated, 2), n_annotated : top.shape[1]]]

    def __repr__(self) -> str:
        return display.as_summary(self._title(), self._summary(), self._preview())

    def _repr_html_(self) -> str:
        return display.as_html(self._title(), self._summary(), self._preview())
