"""The result of SAM, which answers for any threshold without permuting again."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from modstat.arrays import Floats, Ints, Mask
from modstat.errors import ModstatError, check_proportion, warn
from modstat.numerics import tails
from modstat.permutation.fdr import (
    DeltaTable,
    Thresholds,
    assess_sample_size,
    local_rates,
    miss_rates,
)
from modstat.permutation.null import Pool
from modstat.results.comparison import Comparison
from modstat.results.display import HIT_LEVEL
from modstat.results.result import Result
from modstat.results.status import NO_VARIANCE

_MIN_GENES_TO_PLAN = 20


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranking:
    """The tested genes in order of score, and what the relabellings say of each."""

    n_genes: int
    # The table's row of each tested gene, in ascending order of score.
    rows: Ints
    thresholds: Thresholds
    pi0: float
    fdr: DeltaTable
    pool: Pool
    # A few relabellings × tested genes, in the table's order.
    permuted: np.ndarray
    family_wise: Floats
    min_effect: float
    is_exhaustive: bool
    resolution: float
    share_repeated: float

    def in_table_order(self, ranked: Floats | Mask) -> Floats:
        """NaN for the genes that have no test."""
        values = np.full(self.n_genes, np.nan)
        values[self.rows] = ranked
        return values


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SamResult(Result):
    """A `Result` whose ``statistic`` is SAM's d and whose ``adj_p_value`` is the q-value.

    Attributes
    ----------
    kind, estimator : str
        The kind of response, and the estimator of the FDR.
    null : str
        ``"permutations"`` or ``"rotations"``.
    s0, s0_percentile : float
        The constant in d = r/(s + s₀), and the percentage of genes whose s is below it.
    n_permutations : int
        The number of relabellings used.
    numerator, sd : ndarray
        Each gene's r and s.
    """

    kind: str
    estimator: str
    null: Literal["permutations", "rotations"]
    s0: float
    s0_percentile: float
    n_permutations: int
    numerator: Floats
    sd: Floats
    ranking: Ranking

    @property
    def pi0(self) -> float:
        """The estimated share of unchanged genes: 1 unless the relabellings rule that out."""
        return self.ranking.pi0

    def delta_table(self, deltas: Sequence[float] | Literal["exact"] | None = None) -> pd.DataFrame:
        """The genes called, the false calls, the FDR and the cuts on d, for each delta.

        Parameters
        ----------
        deltas
            By default 50 from 0 to the largest gap. ``"exact"`` gives every delta at which the
            list changes. Deltas that call the same genes have the same FDR.
        """
        table = self.ranking.fdr.table
        if self.estimator == "samr":
            if deltas is not None:
                raise ModstatError(
                    'estimator="samr" knows its own 50 deltas only. Leave deltas= out, or use '
                    "the default estimator."
                )
            return table.copy()
        if isinstance(deltas, str) and deltas == "exact":
            return table.copy()
        thresholds = self.ranking.thresholds
        if deltas is None:
            wanted = table["delta"].iloc[-1] * np.square(np.linspace(0, 1, 50))
        else:
            wanted = _numbers("deltas", deltas)
        rows = np.searchsorted(table["delta"].to_numpy() + thresholds.slack, wanted, side="right")
        nothing = {"called": 0, "falsely_called": 0, "cut_low": -np.inf, "cut_up": np.inf}
        chosen = table.reindex(rows).fillna(nothing).reset_index(drop=True)
        return chosen.astype({"called": np.int64}).assign(delta=wanted)

    def _is_called(self, delta: float | None, fdr: float | None) -> Mask:
        """In ascending order of score."""
        if delta is not None:
            if fdr is not None:
                raise ModstatError("Give either delta= or fdr=, not both.")
            if not isinstance(delta, Real) or not 0 <= delta < math.inf:
                raise ModstatError(f"delta={delta!r} must be a number from 0.")
            return self.ranking.thresholds.is_called(delta)
        fdr = HIT_LEVEL if fdr is None else fdr
        check_proportion("fdr", fdr)
        return self.ranking.fdr.q_values <= fdr

    def is_called(self, delta: float | None = None, fdr: float | None = None) -> pd.Series:
        """Whether each gene of the table is in the list that `call` gives."""
        called = self.ranking.in_table_order(self._is_called(delta, fdr)) == 1
        return pd.Series(called, self.genes.index, name="called")

    def call(self, delta: float | None = None, fdr: float | None = None) -> pd.DataFrame:
        """The table's rows for the genes called at `delta` or at `fdr`, strongest first.

        With neither, the FDR is 0.05. An empty list comes with a warning if there are too few
        relabellings to reach `fdr`.
        """
        called = self._is_called(delta, fdr)
        ranking = self.ranking
        if delta is None and not called.any() and (why := self._out_of_reach(fdr or HIT_LEVEL)):
            warn(why)
        keys = -np.abs(ranking.thresholds.scores[called]), ranking.fdr.q_values[called]
        return self.annotated(ranking.rows[called][np.lexsort(keys)])

    def threshold(self, delta: float | None = None, fdr: float | None = None) -> pd.Series:
        """The ``delta``, ``called``, ``cut_low`` and ``cut_up`` of the list that `call` gives.

        For an `fdr`, delta is the largest that calls the whole list, or NaN if it is empty.
        """
        called, thresholds = self._is_called(delta, fdr), self.ranking.thresholds
        scores = thresholds.scores[called]
        if delta is None:
            delta = max(thresholds.reach[called].min(), 0) if called.any() else np.nan
        return pd.Series(
            {
                "delta": delta,
                "called": len(scores),
                "cut_low": scores[scores < 0].max(initial=-np.inf),
                "cut_up": scores[scores > 0].min(initial=np.inf),
            }
        )

    def local_fdr(self) -> pd.Series:
        """The estimated probability that a gene with this score is unchanged.

        It is π₀ times the ratio of permuted to observed scores nearby, fitted by isotonic
        regression so that it never rises away from zero.

        See Strimmer (2008), BMC Bioinformatics 9:303.
        """
        rates = local_rates(self.ranking.thresholds.scores, self.ranking.pool, self.pi0)
        return pd.Series(self.ranking.in_table_order(rates), self.genes.index, name="local_fdr")

    def family_wise(self) -> pd.Series:
        """P-values that hold the chance of any false call, however the genes correlate.

        Going down the genes by |d|, each takes the share of relabellings in which it or a weaker
        gene scores as high, or the p-value of the gene before if that is larger. This is the
        step-down maxT of Westfall and Young (1993), Resampling-Based Multiple Testing. None is
        below 1/`n_permutations`, and `min_fold_change` plays no part.

        Examples
        --------
        >>> result = ms.sam(ms.datasets.golub(), "group")
        >>> int((result.family_wise() <= 0.05).sum())
        116
        """
        values = self.ranking.in_table_order(self.ranking.family_wise)
        return pd.Series(values, self.genes.index, name="family_wise")

    def miss_rate(self, delta: float | None = None, fdr: float | None = None) -> pd.DataFrame:
        """The estimated share of changed genes in each slice of the scores between the cuts.

        See Taylor, Tibshirani and Efron (2005), Biostatistics 6:111.
        """
        cuts, thresholds = self.threshold(delta, fdr), self.ranking.thresholds
        scores = thresholds.scores
        uncalled = scores[(scores > cuts["cut_low"]) & (scores < cuts["cut_up"])]
        if not len(uncalled):
            raise ModstatError("Every gene is called, so none is missed. Use a larger delta.")
        is_signed = self.kind != "multiclass"
        return miss_rates(uncalled, self.ranking.pool, self.pi0, thresholds.slack, is_signed)

    def sample_size(self, effect: float, factors: Sequence[float] = (1, 2, 3, 5)) -> pd.DataFrame:
        """The error rates to expect with `factors` times as many samples.

        For each number of ``changed`` genes, effect·√factor/(s + s₀) is added to that many in 20
        sets of permuted scores, and as many are called. The ``fdr`` is then also 1 − power, and
        ``fnr`` is the share of changed genes among those not called. Both are medians, beside
        their 10th and 90th percentiles.

        Parameters
        ----------
        effect
            The change to detect, on the scale of the table's ``effect``.
        """
        ranking = self.ranking
        if self.parts[0].se is None:
            raise self.lacks("sample-size assessment, which needs the standard score of an effect")
        if not isinstance(effect, Real) or not 0 < abs(effect) < math.inf:
            raise ModstatError(f"effect={effect!r} must be a number other than 0.")
        if len(ranking.rows) < _MIN_GENES_TO_PLAN or not len(ranking.permuted):
            raise ModstatError(
                f"Assessing a sample size needs {_MIN_GENES_TO_PLAN} tested genes and a "
                "relabelling other than the true one. Run sam on more genes or permutations."
            )
        shifts = effect / (self.sd[self.parts[0].status.ok] + self.s0)
        return assess_sample_size(
            ranking.permuted, shifts, _numbers("factors", factors), self.n_samples
        )

    @property
    def has_significance_curve(self) -> bool:
        """Whether `t_test` and `significance_curve` apply: not to ranks, classes or survival."""
        return self.residual_df is not None and not self.parts[0].is_shrunken

    def _residual_df(self) -> Floats:
        if self.residual_df is None:
            raise self.lacks("ordinary t statistic, and so no significance curve")
        return np.asarray(self.residual_df)

    def t_test(self) -> Result:
        """The ordinary t test of the same effects, without s₀: the y axis of a volcano plot."""
        df, part = self._residual_df(), self.parts[0]
        t = self.numerator / np.where(self.sd > 0, self.sd, np.nan)
        test = Comparison.of_t(
            name=part.name,
            status=part.status.also(NO_VARIANCE, self.sd == 0),
            mean=part.mean,
            effect=self.numerator,
            se=self.sd,
            statistic=t,
            df=df,
            p_value=tails.t_p_value(t, df),
        )
        return Result(
            method="t test",
            parts=(test,),
            genes=self.genes,
            n_samples=self.n_samples,
            group_sizes=self.group_sizes,
        )

    def significance_curve(
        self, effects: ArrayLike, delta: float | None = None, fdr: float | None = None
    ) -> Floats:
        """The −log₁₀ p-value in `t_test` above which a gene with each effect is called.

        A gene is at the cut c when its standard error is effect/c − s₀. The curve is NaN where no
        gene can be called. It holds for the genes with the most values; others may cross it.
        """
        df = self._residual_df()[self.ranking.rows].max()
        effects, cuts = np.asarray(effects, dtype=np.float64), self.threshold(delta, fdr)
        se = effects / np.where(effects < 0, cuts["cut_low"], cuts["cut_up"]) - self.s0
        is_callable = (se > 0) & (np.abs(effects) >= self.ranking.min_effect)
        t = np.atleast_1d(effects / np.where(is_callable, se, np.nan))
        return -tails.t_log_p_value(t, df).reshape(effects.shape) / np.log(10)

    def _out_of_reach(self, fdr: float) -> str | None:
        ranking = self.ranking
        if self.estimator == "samr":
            return None
        count, remedy = self.n_permutations, "add samples"
        limit = f"which cannot resolve an FDR below about {100 * ranking.resolution:.3g}%"
        if ranking.resolution > fdr and ranking.is_exhaustive:
            cause = f"The design has only {count:,} distinct labellings, {limit}"
        elif ranking.resolution > fdr:
            cause, remedy = (
                f"Only {count:,} relabellings were used, {limit}",
                "use more permutations",
            )
        elif min(ranking.share_repeated, ranking.fdr.q_values.min()) > fdr:
            cause = (
                f"The strongest genes keep their scores in {100 * ranking.share_repeated:.3g}% of "
                "the relabellings, as happens with gaps, ties or few events"
            )
        else:
            return None
        return f"{cause}. Accept a higher FDR, {remedy}, or use a model such as ms.lm."

    def _summary(self) -> Iterable[tuple[str, Any]]:
        yield from super()._summary()
        drawn = "rotations" if self.null == "rotations" else "relabellings"
        which = "all " if self.ranking.is_exhaustive else ""
        yield "s0", f"{self.s0:.4g} (percentile {self.s0_percentile:.3g})"
        yield (
            "FDR",
            (
                f"{self.estimator}, from {which}{self.n_permutations:,} {drawn}; "
                f"pi0 = {self.pi0:.3g}"
            ),
        )
        if (lowest := self.ranking.fdr.q_values.min()) > HIT_LEVEL:
            yield "Note", f"No list has an FDR below {100 * lowest:.3g}%."
        if why := self._out_of_reach(HIT_LEVEL):
            yield "Note", why


def _numbers(name: str, given: Any) -> Floats:
    try:
        numbers = np.array(given, dtype=np.float64, ndmin=1)
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if numbers.ndim > 1 or not numbers.size or not (np.isfinite(numbers) & (numbers >= 0)).all():
        raise ModstatError(f"{name}={given!r} must be a sequence of numbers, none negative.")
    return numbers
