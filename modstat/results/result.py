"""The one kind of result that every test returns."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.errors import ModstatError, check_count, check_proportion, listing
from modstat.numerics.priors.variance import Prior
from modstat.results import display
from modstat.results.comparison import Comparison
from modstat.results.write import write_table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """A test of every gene, for one comparison or several.

    Attributes
    ----------
    table : DataFrame
        A row per gene, in input order. Several comparisons are stacked, with a ``comparison``
        column; ``result[name]`` picks one.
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

    @property
    def comparisons(self) -> tuple[str, ...]:
        """What was compared, with its direction."""
        return tuple(part.name for part in self.parts)

    @cached_property
    def table(self) -> pd.DataFrame:
        return self._build_table()

    @cached_property
    def _own_table(self) -> pd.DataFrame:
        """Apart from `table`, so that a user's edits to that change no other view."""
        return self._build_table()

    def _build_table(self) -> pd.DataFrame:
        frames = [
            pd.DataFrame(p.columns(), self.genes.index.view(), copy=False) for p in self.parts
        ]
        if len(frames) == 1:
            return self._labelled(frames[0])
        stacked = pd.concat([frame.drop(columns="status") for frame in frames])
        stacked["status"] = pd.api.types.union_categoricals([f["status"] for f in frames])
        return self._labelled(stacked)

    def _label_columns(self) -> dict[str, Sequence[Hashable]]:
        """The columns that tell stacked rows apart, with one label per comparison."""
        return {"comparison": self.comparisons} if len(self.parts) > 1 else {}

    def _labelled(self, frame: pd.DataFrame) -> pd.DataFrame:
        for place, (column, labels) in enumerate(self._label_columns().items()):
            codes, names = pd.factorize(pd.Index(labels))
            repeated = pd.Categorical.from_codes(np.repeat(codes, len(self.genes)), names)
            frame.insert(place, column, repeated)
        return frame

    def __getitem__(self, comparison: str | int) -> "Result":
        """One comparison, by name or position."""
        if isinstance(comparison, str) and comparison in self.comparisons:
            comparison = self.comparisons.index(comparison)
        if not isinstance(comparison, Integral):
            given = repr(comparison) if isinstance(comparison, str) else "That"
            raise ModstatError(
                f"{given} is not one of the comparisons {listing(self.comparisons, 20)}. "
                "For columns or genes, use .table."
            )
        return (
            self
            if len(self.parts) == 1 and not comparison
            else replace(self, parts=(self.parts[comparison],))
        )

    def _stacked(self, compute: Callable[[Comparison], Floats]) -> Floats:
        with np.errstate(all="ignore"):
            return np.concatenate([part.tested(compute(part)) for part in self.parts])

    def _lacks(self, what: str) -> ModstatError:
        return ModstatError(
            f"This result ({self.method}: {listing(self.comparisons)}) has no {what}."
        )

    def log_p_value(self) -> pd.Series:
        """Natural logs of the p-values, finite even where the p-value underflows to 0."""
        values = self._stacked(lambda p: p.log_p_value() if p.log_p_value else np.log(p.p_value))
        return pd.Series(values, self._own_table.index, name="log_p_value")

    def log_odds(self) -> pd.Series:
        """limma's B: the log odds that a gene is changed, if 1% of genes are."""

        def compute(part: Comparison) -> Floats:
            if part.log_odds is None:
                raise self._lacks("B statistic, which needs a moderated t test")
            return part.log_odds()

        return pd.Series(self._stacked(compute), self._own_table.index, name="log_odds")

    def interval(self, level: float = 0.95) -> pd.DataFrame:
        """Confidence intervals for the effect, as the columns ``low`` and ``high``."""
        check_proportion("level", level)
        bounds = []
        for part in self.parts:
            if part.interval is None:
                raise self._lacks("confidence interval. Use a t test of a single effect")
            with np.errstate(all="ignore"):
                bounds.append([part.tested(bound) for bound in part.interval(level)])
        low, high = np.concatenate(bounds, axis=1)
        return self._labelled(pd.DataFrame({"low": low, "high": high}, self._own_table.index))

    def strongest(self, n: int | None) -> Ints:
        """The positions in `table` of the rows of `top`."""
        table = self._own_table
        p_value = table["p_value"].to_numpy()
        # A rank statistic is not centred on 0, so its size would put all rises before any fall.
        size = "effect" if "effect" in table and "se" not in table else "statistic"
        keys = [-np.abs(table[size].to_numpy()), p_value]
        if (p_value == 0).any():
            keys.insert(1, self.log_p_value().to_numpy())
        if self.parts[0].adj_p_value is not None:
            keys.append(table["adj_p_value"].to_numpy())
        rows = np.flatnonzero(~np.isnan(keys[-1]))
        if n is not None and n < len(rows):
            leading = keys[-1][rows]
            rows = rows[leading <= np.partition(leading, n)[n]]
        return rows[np.lexsort([key[rows] for key in keys])][:n]

    def annotated(self, rows: Ints | None = None) -> pd.DataFrame:
        """The table, or its rows at these positions, with the gene annotation in front."""
        rows = np.arange(len(self._own_table)) if rows is None else rows
        table = self._own_table.take(rows)
        annotation = self.genes.take(rows % len(self.genes)).rename(
            columns=lambda name: f"gene_{name}" if name in table.columns else name
        )
        return pd.concat([annotation, table], axis=1) if annotation.shape[1] else table

    def top(self, n: int | None = 10) -> pd.DataFrame:
        """The `n` tested rows with the strongest evidence (`None`: all), with gene annotation.

        Where p-values underflow, their logarithms decide; other ties go to the larger statistic,
        or in a rank test to the larger effect.
        """
        if n is not None:
            check_count("n", n, least=0)
        return self.annotated(self.strongest(n))

    def write(self, path: str | PathLike[str]) -> None:
        """Save the table with the gene annotation, in input order.

        The name's ending picks the format: ``.csv``, ``.tsv`` or ``.txt`` (each also with
        ``.gz``), ``.xlsx`` or ``.parquet``. If writing fails, an earlier file stays as it was.

        Examples
        --------
        >>> ms.welch_t(ms.datasets.golub(), "group").write("golub.csv")
        >>> len(pd.read_csv("golub.csv"))
        3051
        """
        write_table(self.annotated(), path)

    def to_limma(self) -> pd.DataFrame:
        """The table under the column names of limma's topTable, in input order.

        A statistic that is neither t nor F keeps the name ``statistic``.
        """
        table = self._own_table
        names = {
            **{name: name for name in self._label_columns()},
            "effect": "logFC",
            "mean": "AveExpr",
            "statistic": "t" if "se" in table else "F" if "df_numerator" in table else "statistic",
            "p_value": "P.Value",
            "adj_p_value": "adj.P.Val",
        }
        frame = table[[name for name in names if name in table]].rename(columns=names)
        if all(part.log_odds for part in self.parts):
            frame["B"] = self.log_odds().to_numpy()
        return frame

    def _summary(self) -> Iterable[tuple[str, Any]]:
        sizes = ", ".join(f"{name}: {size}" for name, size in (self.group_sizes or {}).items())
        yield "Samples", f"{self.n_samples:,}" + (f" ({sizes})" if sizes else "")
        if self.prior is not None:
            yield "Prior", self.prior.describe()
        yield from display.counts(self._own_table, self.comparisons)
        yield from (("Note", note) for note in self.notes)

    def _title(self) -> str:
        what = self.comparisons[0] if len(self.parts) == 1 else f"{len(self.parts)} comparisons"
        return f"{self.method}: {what}"

    def _preview(self) -> pd.DataFrame:
        """A long annotation would push the statistics off the screen."""
        top, n_annotated = self.top(display.PREVIEW_ROWS), self.genes.shape[1]
        return top.iloc[:, np.r_[: min(n_annotated, 2), n_annotated : top.shape[1]]]

    def __repr__(self) -> str:
        return display.as_text(self._title(), self._summary(), self._preview())

    def _repr_html_(self) -> str:
        return display.as_html(self._title(), self._summary(), self._preview())
