"""A result whose rows are gene sets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.data.labels import gene_column
from modstat.data.threads import single_threaded_blas
from modstat.design.hypothesis import Hypothesis
from modstat.errors import ModstatError
from modstat.genesets.members import Members, find_members
from modstat.linear.fit import LinearFit
from modstat.models.fit import ModelResult
from modstat.numerics import tails
from modstat.numerics.multiplicity import adjust_p_values
from modstat.results.comparison import Comparison
from modstat.results.result import Result

NO_GENES = "no tested gene"


@dataclass(frozen=True, eq=False, kw_only=True)
class SetComparison(Comparison):
    """One comparison's test of every set."""

    n_genes: Ints
    mixed_p_value: Floats | None = None

    @classmethod
    def of(cls, part: Comparison, sets: Members, genes: Any, **fields: Any) -> "SetComparison":
        """For a statistic that follows t. `sets` are over the `genes` of `part`."""
        t, df = fields["statistic"], fields["df"]
        if "p_value" not in fields:
            fields["p_value"] = tails.t_p_value(t, df)
        return cls(
            name=part.name,
            n_genes=sets.sizes,
            mean=sets.means(part.mean[genes]),
            log_p_value=partial(tails.t_log_p_value, t, df),
            **fields,
        )

    def columns(self) -> dict[str, Any]:
        codes = np.where(self.status.ok, self.statistic >= 0, -1)
        columns = {
            "n_genes": self.n_genes.astype(np.int64),
            "direction": pd.Categorical.from_codes(codes, ["down", "up"]),
            **super().columns(),
        }
        if self.mixed_p_value is not None:
            p = self.tested(self.mixed_p_value)
            status = columns.pop("status")
            columns.update(mixed_p_value=p, mixed_adj_p_value=adjust_p_values(p), status=status)
        return columns


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SetResult(Result):
    """A `Result` with a row per gene set."""

    def to_limma(self) -> pd.DataFrame:
        """The table under the column names of limma's camera and fry, in input order."""
        names = {
            "comparison": "comparison",
            "n_genes": "NGenes",
            "correlation": "Correlation",
            "direction": "Direction",
            "p_value": "PValue",
            "adj_p_value": "FDR",
            "mixed_p_value": "PValue.Mixed",
            "mixed_adj_p_value": "FDR.Mixed",
        }
        table = self._own_table.filter(names).rename(columns=names)
        return table.assign(Direction=table["Direction"].cat.rename_categories(str.capitalize))


def _linear_fit(result: Any) -> LinearFit:
    if not isinstance(result, ModelResult) or not isinstance(result.fit, LinearFit):
        given = getattr(result, "method", f"a {type(result).__name__}")
        raise ModstatError(
            f"Gene-set tests take a comparison of a fit by ms.lm or ms.voom, not {given}. "
            'Pass, say, ms.lm(data, "~ group").compare("group").'
        )
    if any(part.effect is None for part in result.parts):
        raise ModstatError(
            "A gene-set test needs a direction, and this is a joint test. Use fit.compare."
        )
    return result.fit


def for_each_comparison(
    method: str,
    test: Callable[[LinearFit, Hypothesis, Comparison, Members], SetComparison],
    result: Any,
    sets: Any,
    by: Any,
) -> SetResult:
    """Find the sets' genes once, and run `test` on each of the result's comparisons."""
    fit = _linear_fit(result)
    names = fit.genes.index if by is None else gene_column(fit.observations.data, by, "by")
    members = find_members(sets, names)
    with np.errstate(all="ignore"), single_threaded_blas:
        parts = [test(fit, result.hypotheses[part.name], part, members) for part in result.parts]
    return SetResult(
        method=method,
        parts=tuple(parts),
        genes=pd.DataFrame(index=pd.Index(list(sets), name="set", tupleize_cols=False)),
        n_samples=result.n_samples,
        group_sizes=result.group_sizes,
        notes=(f"{members.in_any_set().sum():,} of {len(names):,} genes are in a set",),
    )
