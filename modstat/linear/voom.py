"""`voom`: the linear model on log counts, weighted by their mean–variance trend."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, cast

import numpy as np
import pandas as pd

from modstat.arrays import Floats
from modstat.data.blocks import map_blocks
from modstat.data.dataset import Dataset
from modstat.data.intake import as_dataset
from modstat.data.scale import preview
from modstat.design.design import Design, build_design
from modstat.design.sparse_basis import with_separate_columns_first
from modstat.errors import ModstatError
from modstat.linear.curve import Curve
from modstat.linear.fitting import estimate_noise, fit_linear
from modstat.linear.linear_fit import LinearFit
from modstat.linear.noise import Noise
from modstat.linear.voom_weights import Scale
from modstat.models.arguments import AMOUNT, Spread, per_sample_or_cell, split
from modstat.models.observations import Observations
from modstat.models.offsets import count_offsets, is_estimated
from modstat.numerics.lowess import adaptive_span

# Offsets of fewer reads than this are taken as relative sizes.
_SMALLEST_LIBRARY = 1000


def _weights(response: Floats, weights: Floats) -> Floats:
    return weights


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

    def weights(self) -> pd.DataFrame:
        """Genes × samples: each cell's precision, before `sample_weights`."""
        values = self.observations.map(_weights)
        return pd.DataFrame(values, self.genes.index, self.design.samples, copy=False)


def voom(
    counts: Any,
    design: Any,
    offset: Any = "tmm",
    *,
    weights: Any = None,
    sample_weights: bool = False,
    correlation: float | None = None,
    span: float | None = None,
    robust: bool = False,
    moderate: bool = True,
    samples: pd.DataFrame | None = None,
    layer: str | None = None,
    missing_samples: str = "error",
    check_scale: bool = True,
) -> VoomFit:
    """Fit `lm` to log₂ counts per million, weighting each by its predicted precision.

    The response is log₂(10⁶ (y + ½)/(L + 1)) for a library of effective size L. A lowess curve h
    gives the root of a gene's residual SD by its mean log count, and a cell's weight is h⁻⁴ at
    its fitted log count. Sample weights and the correlation of ``(1 | subject)`` take turns with
    the curve, twice. Drop low genes first, with `filter_by_expr`.

    Parameters
    ----------
    counts
        Genes × samples.
    design
        A formula, which may have ``(1 | subject)``, or a matrix of samples × coefficients.
    offset
        As in `glm`. With `None` the response is log₂(y + ½).
    weights, sample_weights, correlation, robust, moderate
        As in `lm`.
    span
        The share of the genes in each lowess window. The default is 0.3 + 0.7(50/G)^⅓ for G genes.
    samples, layer, missing_samples, check_scale
        As in `glm`.

    References
    ----------
    Law et al. (2014), Genome Biology 15:R29. Liu et al. (2015), Nucleic Acids Research 43:e97.

    Examples
    --------
    >>> fit = ms.voom(ms.datasets.geuvadis(), "~ sex")
    >>> int((fit.compare("sex", "Male", "Female").table["adj_p_value"] < 0.05).sum())
    35
    """
    whole = as_dataset(counts, samples, layer)
    plan = with_separate_columns_first(build_design(whole, design, missing_samples))
    plan.check_residual_df()
    if span is None:
        span = adaptive_span(whole.shape[0], 50)
    elif not isinstance(span, Real) or not 0 < float(span) <= 1:
        raise ModstatError(f"span={span!r} must be above 0 and at most 1, or None.")
    offsets, note = count_offsets(counts, whole, offset, plan, check_scale)
    per_sample, per_cell = split(per_sample_or_cell(whole, weights, "weights", plan.kept, AMOUNT))
    scale = Scale(split(offsets)[0], float(is_estimated(offset) or _is_in_reads(offsets)))
    alongside = (split(offsets)[1], per_cell)
    plain = Observations(
        whole.view(samples=plan.kept), scale.unweighted, alongside, weighted=per_cell is not None
    )
    noise = Noise(np.ones(len(plan.samples)) if per_sample is None else per_sample)
    for _ in range(2 if sample_weights is True or plan.blocks else 1):
        weighted, points = _weighted(plain, scale, plan, noise, span)
        noise = estimate_noise(weighted, plan, per_sample, sample_weights, correlation)
    options: dict[str, Any] = {"title": "voom", "kind": VoomFit, "mean_variance": points}
    fit = fit_linear(weighted, plan, noise, robust=robust, moderate=moderate, **options)
    return cast(VoomFit, replace(fit, notes=(note, *fit.notes)))


def _is_in_reads(offsets: Spread | None) -> bool:
    if offsets is None:
        return False
    values = preview(offsets) if isinstance(offsets, Dataset) else offsets
    return bool(np.mean(values > np.log(_SMALLEST_LIBRARY)) > 0.5)


def _mean_log_millions(scale: Scale, cell_offsets: Floats) -> Floats:
    values = np.ma.masked_invalid(scale.log_millions(cell_offsets))
    return values.mean(axis=1).filled(np.nan)


def _weighted(
    plain: Observations, scale: Scale, design: Design, noise: Noise, span: float
) -> tuple[Observations, pd.DataFrame]:
    """The observations with the weights of a first fit, and the points of its trend."""
    first = fit_linear(plain, design, noise, moderate=False)
    if isinstance(cell_offsets := plain.alongside[0], Dataset):
        log_counts = first.mean + map_blocks(partial(_mean_log_millions, scale), cell_offsets)
    else:
        log_counts = first.mean + np.mean(scale.log_millions(None))
    variances = np.asarray(first.variances)
    root_sds = np.sqrt(np.sqrt(np.where(variances > 0, variances, np.nan)))
    used = root_sds > 0
    curve = Curve.through(log_counts[used], root_sds[used], span)
    trend = np.where(used, curve.weights(log_counts.copy()) ** -0.25, np.nan)
    points = {"log_count": log_counts, "root_sd": root_sds, "trend": trend}
    weighted = Observations(
        plain.data,
        partial(scale.weighted, curve, design.basis.q),
        (*plain.alongside, first._effects(np.eye(design.basis.rank))),
        weighted=True,
    )
    return weighted, pd.DataFrame(points, plain.data.genes.index)
