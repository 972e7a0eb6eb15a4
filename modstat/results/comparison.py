"""The per-gene numbers of one comparison, before they get labels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from modstat.arrays import Floats
from modstat.numerics import tails
from modstat.numerics.multiplicity import adjust_p_values
from modstat.results.status import Observed, Status

# "d" is SAM's score, and "rank" a rank sum, which is not centred on 0.
Kind = Literal["t", "z", "F", "chi-square", "rank", "d", "score"]

LOG2_FOLD_CHANGE = "log₂ fold change"
LOG_ODDS_RATIO = "log odds ratio"


@dataclass(frozen=True, eq=False, kw_only=True)
class Comparison:
    """One question answered for every gene: the one source of tables, plots and files.

    The callables compute what is only wanted on request. They are `functools.partial` objects
    over module-level functions, so that a result can be pickled.
    """

    name: str
    status: Status
    mean: Floats
    statistic: Floats
    p_value: Floats
    kind: Kind
    effect: Floats | None = None
    # What the effect measures, such as LOG2_FOLD_CHANGE. None is the data's own, unknown unit.
    unit: str | None = None
    # Whether `effect` and `se` are a posterior's.
    is_shrunken: bool = False
    # Whether `p_value` is the two-sided test that the effect is 0.
    is_against_zero: bool = False
    se: Floats | None = None
    df: Floats | float | None = None
    # Benjamini–Hochberg unless the method has its own.
    adj_p_value: Floats | None = None
    # The method's own columns, placed after `df`.
    extra: Mapping[str, Floats | float] = field(default_factory=dict)
    # For data with gaps, where the comparison has groups.
    observed: Observed | None = None
    # Where the method picks a test for each comparison: its name, and why it was picked.
    test: str | None = None
    reason: str | None = None
    log_p_value: Callable[[], Floats] | None = None
    interval: Callable[[float], tuple[Floats, Floats]] | None = None
    log_odds: Callable[[], Floats] | None = None

    @classmethod
    def of_t(cls, *, alternative: str = "two-sided", **fields: Any) -> "Comparison":
        """A comparison whose statistic is effect/se and follows t on `df`."""
        effect, se, t, df = (fields[name] for name in ("effect", "se", "statistic", "df"))
        return cls(
            kind="t",
            is_against_zero=alternative == "two-sided",
            log_p_value=partial(tails.t_log_p_value, t, df, alternative),
            interval=partial(tails.t_interval, effect, se, df, alternative),
            **fields,
        )

    @classmethod
    def of_f(cls, *, df_numerator: Floats | float, **fields: Any) -> "Comparison":
        """A joint test whose statistic follows F on `df_numerator` and `df`."""
        return cls(
            kind="F",
            extra={"df_numerator": df_numerator},
            log_p_value=partial(
                tails.f_log_p_value, fields["statistic"], df_numerator, fields["df"]
            ),
            **fields,
        )

    @property
    def effect_label(self) -> str:
        """What an axis calls the effect."""
        if self.is_shrunken:
            return f"Shrunken {self.unit or 'effect'}"
        return self.unit or "Effect"

    def tested(self, values: Floats | float) -> Floats:
        """A copy of `values` with NaN for the genes that have no test."""
        if len(self.status.labels) == 1:
            return np.full(len(self.mean), values, dtype=np.float64)
        return np.where(self.status.ok, values, np.nan)

    @cached_property
    def adjusted(self) -> Floats:
        """The table's ``adj_p_value``, read-only."""
        if self.adj_p_value is None:
            values = adjust_p_values(self.tested(self.p_value))
        else:
            values = self.tested(self.adj_p_value)
        values.flags.writeable = False
        return values

    def log_p(self) -> Floats:
        """Natural logs of the p-values, finite even where the p-value underflows to 0."""
        with np.errstate(all="ignore"):
            return self.tested(self.log_p_value() if self.log_p_value else np.log(self.p_value))

    def size(self) -> Floats:
        """What breaks a tie in p. A rank sum would put all rises before any fall."""
        if self.kind == "rank" and self.effect is not None:
            return np.abs(self.tested(self.effect))
        return np.abs(self.tested(self.statistic))

    def columns(self) -> dict[str, Any]:
        """The table's columns, in order, as new arrays."""
        leading = {"effect": self.effect, "se": self.se}
        trailing = {"statistic": self.statistic, "df": self.df, **self.extra}
        return {
            **{name: self.tested(values) for name, values in leading.items() if values is not None},
            "mean": self.mean.copy(),
            **{
                name: self.tested(values) for name, values in trailing.items() if values is not None
            },
            "p_value": self.tested(self.p_value),
            "adj_p_value": self.adjusted.copy(),
            **(self.observed.columns() if self.observed else {}),
            "status": self.status.categorical(),
        }
