"""One result for all cell types."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.data.dataset import Dataset
from modstat.errors import ModstatError, listing
from modstat.history import recorded
from modstat.models.decide import Adjustment, Mode, calls
from modstat.results.comparison import Comparison
from modstat.results.result import Result
from modstat.results.status import Status

# Follows each gene through the user's filter, which ids cannot do where they repeat.
_POSITION = "pseudobulk_position"
_NOT_ANALYSED = "filtered out"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CellTypeResult(Result):
    """A `Result` with a ``cell_type`` column, whose p-values are adjusted within each cell type.

    Attributes
    ----------
    results : dict
        Each analysed cell type's own result, with its own genes and its fit. ``result["B cells"]``
        gives the same.
    skipped : dict
        Why each cell type was not analysed. Its rows in the table say the same in ``status``.
    """

    results: Mapping[Hashable, Result]
    skipped: Mapping[Hashable, str]
    cell_type_of: Mapping[str, Hashable]
    # Where each cell type's genes stand among all.
    positions: Mapping[Hashable, Ints]

    def _label_columns(self) -> dict[str, Sequence[Hashable]]:
        cell_types = [self.cell_type_of[name] for name in self.comparisons]
        return {"cell_type": cell_types, "comparison": self.comparisons}

    def __getitem__(self, comparison: str | int) -> Result:  # type: ignore[override]
        """A cell type's own result; or one comparison, by name or position, among all genes."""
        for cell_type in (*self.results, *self.skipped):
            if isinstance(comparison, str) and comparison == str(cell_type):
                if cell_type in self.skipped:
                    raise ModstatError(f"{comparison!r} was skipped. {self.skipped[cell_type]}")
                return self.results[cell_type]
        if isinstance(comparison, str) and comparison not in self.comparisons:
            raise ModstatError(
                f"{comparison!r} is not one of the cell types {listing(self.results, 20)}, nor one "
                f"of the comparisons {listing(self.comparisons)}. For columns or genes, use .table."
            )
        one = super().__getitem__(comparison)
        cell_type = self.cell_type_of[name := one.comparisons[0]]
        if cell_type not in self.results:
            return replace(one, results={})
        own = self.results[cell_type][name.removeprefix(f"{cell_type}: ")]
        return replace(one, results={cell_type: own})

    @recorded("result")
    def shrink(self, threshold: float = 0.0, *, empirical_null: bool = True) -> Self:
        """`Result.shrink` of each cell type's own result."""
        if not self.results:
            return super().shrink(threshold, empirical_null=empirical_null)
        results = {}
        for cell_type, own in self.results.items():
            try:
                results[cell_type] = own.shrink(threshold, empirical_null=empirical_null)
            except ModstatError as error:
                raise ModstatError(
                    f"In {cell_type!r}: {error} To skip the cell types that cannot be shrunk, call "
                    "shrink in the function that test_each runs."
                ) from error
        parts = _stacked(results, self.positions, self.skipped, len(self.genes))
        kept = tuple(part for _, part in parts if part.name in self.comparisons)
        notes = (f"{cell_type}: {own.notes[-1]}" for cell_type, own in results.items())
        return replace(self, parts=kept, results=results, notes=(*self.notes, *notes))

    def on_off(self) -> pd.DataFrame:
        raise ModstatError("Ask each cell type by itself, as result[cell_type].on_off().")

    def decide(
        self,
        method: Mode = "separate",
        level: float = 0.05,
        adjust: Adjustment = "bh",
        min_effect: float = 0.0,
    ) -> pd.DataFrame:
        """Call each gene up (1), down (-1) or neither (0) in each comparison; NA if untested.

        The arguments are those of a model's ``decide``. ``"global"`` adjusts across the cell
        types too. For the methods that start from an F test, use ``result[cell_type].decide``.
        """
        return calls(self, method, level, adjust, min_effect)


def _spread(values: Any, positions: Ints, n_genes: int) -> Floats:
    """Per-gene `values` (on the last axis) among all genes, with NaN for the others."""
    everywhere = np.full((*np.shape(values)[:-1], n_genes), np.nan)
    everywhere[..., positions] = values
    return everywhere


def _spread_call(compute: Callable[..., Any], positions: Ints, n_genes: int, *options: Any) -> Any:
    return _spread(compute(*options), positions, n_genes)


def _among_all_genes(part: Comparison, name: str, positions: Ints, n_genes: int) -> Comparison:
    spread = partial(_spread, positions=positions, n_genes=n_genes)
    changes: dict[str, Any] = {}
    for field in ("mean", "statistic", "p_value", "effect", "se", "df", "adj_p_value"):
        if (values := getattr(part, field)) is not None:
            changes[field] = spread(values)
    for field in ("log_p_value", "interval", "log_odds"):
        if compute := getattr(part, field):
            changes[field] = partial(_spread_call, compute, positions, n_genes)
    codes = np.full(n_genes, len(part.status.labels))
    codes[positions] = part.status.codes
    status = Status.of_codes(codes, (*part.status.labels, _NOT_ANALYSED))
    extra = {column: spread(values) for column, values in part.extra.items()}
    return replace(part, name=name, status=status, extra=extra, observed=None, **changes)


def _skipped(like: Comparison, name: str, reason: str) -> Comparison:
    """Blank rows with the columns of `like`, whose own numbers the status hides."""
    n_genes = len(like.mean)
    status = Status.first_of(n_genes, {f"skipped: {reason}": np.ones(n_genes, dtype=bool)})
    return replace(like, name=name, status=status, mean=np.full(n_genes, np.nan))


def _analysed(data: Dataset, analyse: Callable[[Dataset], Result]) -> tuple[Result, Ints]:
    data.genes[_POSITION] = np.arange(len(data.genes))
    result = analyse(data)
    positions = result.genes.get(_POSITION) if isinstance(result, Result) else None
    if positions is None or positions.dtype.kind != "i" or not positions.is_unique:
        raise TypeError(
            "analyse must return the Result of a test, such as fit.compare(...), on the Dataset "
            "that it was given or a subset of it. Merge or rename genes before ms.pseudobulk."
        )
    # These tables are the analysis's own copies.
    for holder in (result, result.data, getattr(result, "source", None)):
        if holder is not None and _POSITION in holder.genes:
            del holder.genes[_POSITION]
    return result, positions.to_numpy()


def _stacked(
    results: Mapping[Hashable, Result],
    positions: Mapping[Hashable, Ints],
    skipped: Mapping[Hashable, str],
    n_genes: int,
) -> list[tuple[Hashable, Comparison]]:
    """Each comparison among all genes, with its cell type."""
    parts = [
        (kind, _among_all_genes(part, f"{kind}: {part.name}", positions[kind], n_genes))
        for kind, result in results.items()
        for part in result.parts
    ]
    # The first sentence is the cause; the remedy stays in `skipped`.
    return parts + [
        (kind, _skipped(parts[0][1], f"{kind}: skipped", reason.split(". ")[0]))
        for kind, reason in skipped.items()
    ]


def _added(
    results: Mapping[Hashable, Result], positions: Mapping[Hashable, Ints], n_genes: int
) -> dict[str, pd.Series]:
    """The columns that the analysis assigned, by row of the stacked table."""
    pieces: dict[str, list[pd.Series]] = {}
    first = 0
    for kind, result in results.items():
        starts = n_genes * np.arange(first, first := first + len(result.parts))
        for name, cells in result.added.items():
            rows = np.add.outer(starts, positions[kind]).ravel()
            pieces.setdefault(name, []).append(cells.set_axis(rows))
    return {name: pd.concat(own) for name, own in pieces.items()}


def stack_cell_types(
    cell_types: Iterable[Hashable],
    data_of: Callable[[Hashable], Dataset],
    analyse: Callable[[Dataset], Result],
    genes: pd.DataFrame,
) -> CellTypeResult:
    results, positions, skipped = {}, {}, {}
    for cell_type in cell_types:
        try:
            results[cell_type], positions[cell_type] = _analysed(data_of(cell_type), analyse)
        except ModstatError as error:
            skipped[cell_type] = str(error)
    if not results:
        cell_type, reason = next(iter(skipped.items()))
        raise ModstatError(f"No cell type could be analysed. For {cell_type!r}: {reason}")
    *_, result = results.values()
    parts = _stacked(results, positions, skipped, len(genes))
    added, rows = _added(results, positions, len(genes)), pd.RangeIndex(len(parts) * len(genes))
    return CellTypeResult(
        method=result.method,
        parts=tuple(part for _, part in parts),
        genes=genes,
        n_samples=sum(own.n_samples for own in results.values()),
        # What holds for every cell type.
        notes=tuple(n for n in result.notes if all(n in own.notes for own in results.values())),
        added={name: cells.reindex(rows) for name, cells in added.items()},
        results=results,
        skipped=skipped,
        cell_type_of={part.name: cell_type for cell_type, part in parts},
        positions=positions,
    )
