"""`voom`: the linear model on log counts, weighted by their mean–variance trend."""

from dataclasses import dataclass, fields, replace
from functools import partial
from numbers import Real
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.scale import preview
from modstat.data.threads import single_threaded_blas
from modstat.data.types import CellNumbers, Data, DesignLike, MissingSamples, Selector, Sheet
from modstat.design.design import Design
from modstat.design.hypothesis import Hypothesis
from modstat.errors import ModstatError
from modstat.history import recorded
from modstat.kernels.linear import inverse_fourth_powers, per_million
from modstat.linear.fit import LinearFit
from modstat.linear.lm import Correlation, SampleWeights, estimate_noise, fit_linear
from modstat.linear.mixed import MixedFit
from modstat.linear.noise import Noise
from modstat.linear.projection import ResponseBlock
from modstat.models.arguments import SampleOrCell, split
from modstat.models.checked import PooledTest
from modstat.models.hidden import HiddenCount
from modstat.models.intake import model_input
from modstat.models.moderated import Moderation
from modstat.models.observations import Block, Observations
from modstat.models.offsets import is_estimated
from modstat.numerics.lowess import adaptive_span, lowess_curve
from modstat.results.comparison import LOG2_FOLD_CHANGE

# Offsets of fewer reads than this are taken as relative sizes.
_SMALLEST_LIBRARY = 1000
_FEWEST_GENES = 10
_LOOKUP_STEPS = 2048


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class VoomFit(LinearFit):
    """The fit of `voom`: a `LinearFit` of log₂ counts per million.

    Attributes
    ----------
    mean_variance : DataFrame
        Per gene, the mean ``log_count``, the root of the residual SD (``root_sd``) and the
        ``trend`` at that count; NaN for genes that take no part in the trend.
    """

    mean_variance: pd.DataFrame

    def take(self, genes: Ints) -> Self:
        return replace(super().take(genes), mean_variance=self.mean_variance.take(genes))

    def _refitted(self, hypothesis: Hypothesis, test: PooledTest) -> PooledTest:
        """With the weights of a fit that lacks the effect.

        Few samples that are high by chance would otherwise gain weight for it, and seem surer.
        """
        first, directions = self.observations.parameters, np.linalg.qr(hypothesis.vectors)[0]
        assert first is not None
        null = replace(self.observations, parameters=first - first @ directions @ directions.T)
        fit = fit_linear(null, self.design, self.noise, moderate=False)
        moderation = Moderation.of(fit.variances, fit.residual_df, self.prior)
        (test,) = replace(fit, moderation=moderation).pooled_tests([hypothesis])
        return replace(test, covariate=self.mean)

    def weights(self) -> pd.DataFrame:
        """Genes × samples: each cell's precision, before `sample_weights`."""
        values = self.observations.map(attrgetter("weights"))
        return pd.DataFrame(values, self.genes.index, self.design.samples, copy=False)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MixedVoomFit(VoomFit, MixedFit):
    """The fit of `voom` with random terms."""


@recorded("fit")
@single_threaded_blas
def voom(
    counts: Data,
    design: DesignLike,
    offset: CellNumbers | None = "tmm",
    *,
    weights: CellNumbers | None = None,
    sample_weights: SampleWeights = False,
    correlation: Correlation = None,
    span: float | None = None,
    robust: bool = False,
    moderate: bool = True,
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
    check_scale: bool = True,
    hidden: HiddenCount = None,
    controls: Selector | None = None,
) -> VoomFit:
    """Fit `lm` to log₂ counts per million, weighting each by its predicted precision.

    The response is log₂(10⁶ (y + ½)/(L + 1)) for a library of effective size L. A lowess curve h
    gives the root of a gene's residual SD by its mean log count, and a cell's weight is h⁻⁴ at
    its fitted log count. Sample weights and a consensus correlation take turns with
    the curve, twice. Drop low genes first, with `filter_by_expr`.

    Parameters
    ----------
    counts
        Genes × samples.
    design
        A formula, which may have random terms, or a matrix of samples × coefficients.
    offset
        As in `glm`. With `None` the response is log₂(y + ½).
    weights, sample_weights, correlation, robust, moderate
        As in `lm`.
    span
        The share of the genes in each lowess window. The default is 0.3 + 0.7(50/G)^⅓ for G genes.
    samples, layer, missing_samples, check_scale
        As in `glm`.
    hidden, controls
        As in `lm`.

    References
    ----------
    Law et al. (2014), Genome Biology 15:R29. Liu et al. (2015), Nucleic Acids Research 43:e97.

    Examples
    --------
    >>> fit = ms.voom(ms.datasets.geuvadis(), "~ sex")
    >>> int((fit.compare("sex", "Male", "Female").table["adj_p_value"] < 0.05).sum())
    35
    """
    if span is not None and not (isinstance(span, Real) and 0 < float(span) <= 1):
        raise ModstatError(f"span={span!r} must be above 0 and at most 1, or None.")
    given = model_input(
        counts,
        design,
        "counts",
        samples=samples,
        layer=layer,
        missing_samples=missing_samples,
        check_scale=check_scale,
        hidden=hidden,
        controls=controls,
        offset=offset,
        weights=weights,
    )
    plan, span = given.design, span or adaptive_span(given.data.shape[0], 50)
    per_sample, per_cell = split(given.weights)
    log_cpm = _LogCpm(float(is_estimated(offset) or _is_in_reads(given.offsets)))
    plain = Observations(
        given.data, log_cpm.unweighted, per_cell, given.offsets, weighted=per_cell is not None
    )
    noise = Noise(np.ones(len(plan.samples)) if per_sample is None else per_sample)
    for _ in range(2 if sample_weights is not False or correlation is not None else 1):
        weighted, points = _weighted(plain, log_cpm, plan, noise, span)
        noise = estimate_noise(weighted, plan, per_sample, sample_weights, correlation)
    # Counting noise falls with the mean and the subjects' does not: their ratio has a trend.
    trend = moderate is True and bool(plan.random) and correlation is None
    fit = fit_linear(
        weighted, plan, noise, trend=trend, robust=robust, moderate=moderate, notes=given.notes
    )
    parts = {field.name: getattr(fit, field.name) for field in fields(fit)}
    parts.update(title="voom", unit=LOG2_FOLD_CHANGE, mean_variance=points)
    return MixedVoomFit(**parts) if isinstance(fit, MixedFit) else VoomFit(**parts)


def _is_in_reads(offsets: SampleOrCell | None) -> bool:
    if offsets is None:
        return False
    values = preview(offsets) if isinstance(offsets, Dataset) else offsets
    return bool(np.mean(values > np.log(_SMALLEST_LIBRARY)) > 0.5)


class Curve(NamedTuple):
    """√(residual SD) by log₂ count, as the arguments of `inverse_fourth_powers`."""

    x: Floats
    y: Floats
    slopes: Floats
    first: Ints

    @classmethod
    def through(cls, log_counts: Floats, root_sds: Floats, span: float) -> "Curve":
        """Too few genes show no trend, and give equal weights."""
        x, y = np.zeros(1), np.ones(1)
        if len(log_counts) >= _FEWEST_GENES:
            x, y = lowess_curve(log_counts, root_sds, span)
            # A local line can dip to zero, where no gene is.
            y = np.maximum(y, root_sds.min() / 2)
        first = np.searchsorted(x, np.linspace(x[0], x[-1], _LOOKUP_STEPS + 1), side="right") - 1
        return cls(x, y, np.append(np.diff(y) / np.diff(x), 0), np.append(first, len(x) - 1))

    def weights(self, log_counts: Floats) -> Floats:
        """In the place of `log_counts`."""
        inverse_fourth_powers(*self, log_counts.reshape(-1))
        return log_counts


@dataclass(frozen=True, eq=False)
class _LogCpm:
    """Takes counts to log₂(10⁶ (y + ½)/(L + 1)), with L from per-sample or per-cell offsets."""

    # The 1 of L + 1, or 0 for offsets that are not in reads.
    added: float

    def log_millions(self, offsets: Floats | None) -> Floats | float:
        return 0.0 if offsets is None else np.log2((np.exp(offsets) + self.added) / 1e6)

    def mean_log_millions(self, cell_offsets: Floats) -> Floats:
        return np.ma.masked_invalid(self.log_millions(cell_offsets)).mean(axis=1).filled(np.nan)

    def unweighted(self, block: Block) -> ResponseBlock:
        values = block.values + 0.5
        np.log2(values, out=values)
        log_millions = self.log_millions(block.offsets) + np.zeros((1, values.shape[1]))
        per_million(block.values, log_millions, values)
        return ResponseBlock(values, block.weights)

    def weighted(self, curve: Curve, q: Floats, block: Block) -> ResponseBlock:
        """The block's parameters are the coordinates of a first fit."""
        assert block.parameters is not None
        fitted = block.parameters @ q.T
        fitted += self.log_millions(block.offsets)
        weights = curve.weights(fitted)
        values, given = self.unweighted(block)
        return ResponseBlock(values, weights if given is None else weights * given)


def _weighted(
    plain: Observations[ResponseBlock], log_cpm: _LogCpm, design: Design, noise: Noise, span: float
) -> tuple[Observations[ResponseBlock], pd.DataFrame]:
    """The observations with the weights of a first fit, and the points of its trend."""
    fixed = design if noise.subjects else replace(design, random=())
    first = fit_linear(plain, fixed, noise, moderate=False)
    if isinstance(plain.offsets, Dataset):
        log_counts = first.mean + map_blocks(log_cpm.mean_log_millions, plain.offsets)
    else:
        log_counts = first.mean + np.mean(log_cpm.log_millions(plain.offsets))
    root_sds = np.sqrt(np.sqrt(np.where(first.variances > 0, first.variances, np.nan)))
    used = root_sds > 0
    curve = Curve.through(log_counts[used], root_sds[used], span)
    trend = np.where(used, 1 / np.sqrt(np.sqrt(curve.weights(log_counts.copy()))), np.nan)
    points = {"log_count": log_counts, "root_sd": root_sds, "trend": trend}
    weighted = replace(
        plain,
        prepare=partial(log_cpm.weighted, curve, design.basis.q),
        parameters=first.effects(np.eye(design.basis.rank)),
        weighted=True,
    )
    return weighted, pd.DataFrame(points, plain.data.genes.index)
