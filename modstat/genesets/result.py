"""A result whose rows are gene sets, and the way to it that all set tests share."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.data.dataset import Dataset
from modstat.data.labels import gene_column
from modstat.data.threads import single_threaded_blas
from modstat.data.types import Labels
from modstat.errors import ModstatError, check_count
from modstat.genesets.members import GeneSets, Matches, Members, as_mapping, match
from modstat.numerics import tails
from modstat.numerics.multiplicity import adjust_p_values
from modstat.results.comparison import Comparison
from modstat.results.result import Result
from modstat.results.status import Status

NO_GENES = "no tested gene"
NO_BACKGROUND = "too few other genes"


@dataclass(frozen=True, eq=False, kw_only=True)
class SetComparison(Comparison):
    """One comparison's test of every set."""

    n_genes: Ints
    # 1 for up and -1 for down; 0 where the test has no direction.
    direction: Floats | int
    # Further columns, placed after the p-values.
    trailing: Mapping[str, np.ndarray] = field(default_factory=dict)
    mixed_p_value: Floats | None = None

    @classmethod
    def of_sets(cls, tested: "Tested", sets: Members, **fields: Any) -> "SetComparison":
        """For a statistic that follows t."""
        t, df = fields["statistic"], fields["df"]
        return cls(
            name=tested.part.name,
            kind="t",
            n_genes=sets.sizes,
            mean=tested.set_means(),
            direction=np.where(t >= 0, 1, -1),
            p_value=tails.t_p_value(t, df),
            log_p_value=partial(tails.t_log_p_value, t, df),
            **fields,
        )

    def columns(self) -> dict[str, Any]:
        ok = self.status.ok
        codes = np.where(ok & (self.direction != 0), np.greater(self.direction, 0), -1)
        columns = {
            "n_genes": self.n_genes.copy(),
            "direction": pd.Categorical.from_codes(codes, ["down", "up"]),
            **super().columns(),
        }
        status = columns.pop("status")
        if ok.any() and np.isnan(self.mean).all():
            del columns["mean"]
        if self.mixed_p_value is not None:
            p = self.tested(self.mixed_p_value)
            columns.update(mixed_p_value=p, mixed_adj_p_value=adjust_p_values(p))
        texts = {name: np.where(ok, values, "") for name, values in self.trailing.items()}
        return {**columns, **texts, "status": status}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SetResult(Result):
    """A `Result` with a row per gene set."""

    row_name = "set"

    # By comparison, where the genes' result was of several cell types.
    cell_types: Mapping[str, Hashable] = field(default_factory=dict)

    # Sets × the rows of the genes' result, as a sparse matrix. Cell types' rows differ.
    members: Any = None

    def _label_columns(self) -> dict[str, Sequence[Hashable]]:
        labels = super()._label_columns()
        if self.cell_types:
            return {"cell_type": [self.cell_types[name] for name in self.comparisons], **labels}
        return labels

    def _summary(self) -> Iterable[tuple[str, Any]]:
        return (line for line in super()._summary() if self.n_samples or line[0] != "Samples")

    def _preview(self) -> pd.DataFrame:
        return super()._preview().drop(columns=list(getattr(self.parts[0], "trailing", ())))

    def to_limma(self) -> pd.DataFrame:
        """The table under the column names of limma's camera and fry, in input order."""
        names = {
            **{name: name for name in self._label_columns()},
            "n_genes": "NGenes",
            "correlation": "Correlation",
            "direction": "Direction",
            "p_value": "PValue",
            "adj_p_value": "FDR",
            "mixed_p_value": "PValue.Mixed",
            "mixed_adj_p_value": "FDR.Mixed",
        }
        table = self.table.filter(names).rename(columns=names)
        return table.assign(Direction=table["Direction"].cat.rename_categories(str.capitalize))


@dataclass(frozen=True, eq=False)
class Tested:
    """One comparison, and the genes that take part in the test of its sets."""

    result: Result
    # Their positions in the result, and the names that the sets know them by.
    rows: Ints
    names: pd.Index
    # Over those genes.
    sets: Members

    @property
    def part(self) -> Comparison:
        return self.result.parts[0]

    def set_means(self) -> Floats:
        """NaN where there were no data, but only a ranking or a list."""
        means = self.sets.means(self.part.mean[self.rows])
        return means if self.result.n_samples else means * np.nan


def _outside_limits(sizes: Ints, min_size: int, max_size: int | None) -> dict[str, Any]:
    return {
        NO_GENES: sizes == 0,
        f"fewer than {min_size} genes": sizes < min_size,
        f"more than {max_size} genes": sizes > (max_size or np.inf),
    }


def _limited(part: SetComparison, sizes: Ints, reasons: dict[str, Any]) -> SetComparison:
    """With the status and the size of the sets that the test saw as empty."""
    outside, reasons = np.logical_or.reduce(list(reasons.values())), dict(reasons)
    for code, label in enumerate(part.status.labels[1:], start=1):
        reasons[label] = reasons.get(label, False) | (~outside & (part.status.codes == code))
    n_genes = np.where(outside, sizes, part.n_genes)
    return replace(part, n_genes=n_genes, status=Status.first_of(len(sizes), reasons))


def annotated_genes(result: Result) -> Dataset:
    """The data of a result or, where it has none, a blank with its genes, to look values up in."""
    if result.data is None:
        return Dataset(np.zeros((len(result.genes), 1)), genes=result.genes)
    return result.data


def _comparisons(
    result: Result, names: pd.Index, matches: Matches, one_row_per_gene: bool
) -> Iterator[Tested]:
    for position, part in enumerate(result.parts):
        if one_row_per_gene:
            chosen, members = matches.one_row_per_gene(part.status.ok, part.mean)
        else:
            chosen, members = part.status.ok, matches.members.among(part.status.ok)
        yield Tested(result[position], np.flatnonzero(chosen), names[chosen], members)


def for_each_comparison(
    method: str,
    test: Callable[[Tested], Sequence[SetComparison]],
    result: Result,
    sets: GeneSets,
    by: Labels | None,
    min_size: int,
    max_size: int | None,
    *,
    one_row_per_gene: bool = False,
    notes: tuple[str, ...] = (),
) -> SetResult:
    """Find the sets' genes, and run `test` on each of the result's comparisons."""
    check_count("min_size", min_size)
    if max_size is not None:
        check_count("max_size", max_size, least=min_size)
    if not isinstance(result, Result) or isinstance(result, SetResult):
        raise ModstatError(
            f"A gene-set test takes the result of a test of genes, not a {type(result).__name__}. "
            'Pass, say, ms.lm(data, "~ group").compare("group").'
        )
    parts, cell_types = [], {}
    listed: Mapping[Any, Any] = {}
    # A result of several cell types has one of its own for each.
    for cell_type, own in getattr(result, "results", {None: result}).items():
        names = pd.Index(
            own.genes.index if by is None else gene_column(annotated_genes(own), by, "by")
        )
        listed = listed or as_mapping(sets, names)
        matches = match(listed, names)
        for tested in _comparisons(own, names, matches, one_row_per_gene):
            sizes = tested.sets.sizes
            reasons = _outside_limits(sizes, min_size, max_size)
            within = tested.sets.emptied(np.logical_or.reduce(list(reasons.values())))
            with np.errstate(all="ignore"), single_threaded_blas:
                answers = test(replace(tested, sets=within))
            for answer in answers:
                if cell_type is not None:
                    answer = replace(answer, name=f"{cell_type}: {answer.name}")
                    cell_types[answer.name] = cell_type
                parts.append(_limited(answer, sizes, reasons))
    members = matches.members
    if not cell_types:
        notes = (f"{members.in_any_set().sum():,} of {len(names):,} genes are in a set", *notes)
    return SetResult(
        method=method,
        parts=tuple(parts),
        genes=pd.DataFrame(index=pd.Index(list(listed), name="set", tupleize_cols=False)),
        n_samples=result.n_samples,
        group_sizes=result.group_sizes,
        notes=(*(result.data.record.notes if result.data else ()), *notes),
        cell_types=cell_types,
        members=members.matrix if result.n_samples and not cell_types else None,
    )
