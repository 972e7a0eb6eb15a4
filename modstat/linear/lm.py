"""The linear model of every gene."""

from typing import Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats
from modstat.data.intake import as_dataset
from modstat.data.labels import gene_numbers
from modstat.data.scale import check_logged
from modstat.design.design import build_design
from modstat.design.sparse_basis import with_separate_columns_first
from modstat.linear.fitting import estimate_noise, fit_linear
from modstat.linear.linear_fit import LinearFit
from modstat.models.arguments import AMOUNT, per_sample_or_cell, split
from modstat.models.observations import Observations


def _with_cell_weights(block: Floats, weights: Floats) -> tuple[Floats, Floats]:
    return block, weights


def lm(
    data: Any,
    design: Any,
    samples: pd.DataFrame | None = None,
    weights: Any = None,
    trend: Any = False,
    robust: bool = False,
    moderate: bool = True,
    *,
    sample_weights: bool = False,
    correlation: float | None = None,
    estimator: str = "auto",
    check_scale: bool = True,
    missing_samples: str = "error",
    layer: str | None = None,
) -> LinearFit:
    """Fit a linear model to each gene, and moderate the variances across genes.

    Each gene's y = Xβ + ε is fitted on the samples it was observed in. A contrast c is tested by
    t = cᵀβ/(s̃ √(cᵀ(XᵀWX)⁻¹c)) on d + d₀ degrees of freedom, where s̃² = (d₀s₀² + d s²)/(d₀ + d)
    and the prior (d₀, s₀²) is estimated from all genes.

    Parameters
    ----------
    data
        Log-scale values, genes × samples, or a single response vector. It is not copied.
    design
        A formula over the sample sheet, such as ``"~ treatment * time + (1 | patient)"``, or a
        matrix of samples × coefficients. Formulas run as Python, so use only your own.
    samples
        The sample sheet, if `data` has none, or further columns for it.
    weights
        Inverse variances, up to a factor: one per sample, or a genes × samples matrix.
    trend
        Let s₀² follow each gene's mean (`True`), or one number per gene, such as the log of its
        peptide count (a sequence, a Series, or the name of an annotation column).
    robust
        Keep genes with outlying variances from distorting the prior, and shrink them less.
    moderate
        `False` gives ordinary least squares.
    sample_weights
        Estimate a quality weight for each sample from all genes, on top of any `weights`.
    correlation
        That within the subjects of ``(1 | subject)``. By default it is the trimmed mean of the
        genes' REML estimates, on Fisher's z scale.
    estimator
        Of the prior: ``"moments"``, ``"likelihood"``, or ``"auto"``, which takes the likelihood
        if the genes' df differ.
    check_scale
        Refuse values that are plainly not logged.
    missing_samples
        ``"drop"`` leaves out samples that lack a value for the design.
    layer
        The layer of an AnnData.

    Returns
    -------
    LinearFit
        Ask it with `compare`, `interaction`, `test` or `contrast`.

    References
    ----------
    Smyth (2004), Statistical Applications in Genetics and Molecular Biology 3:3. Smyth, Michaud
    and Scott (2005), Bioinformatics 21:2067. Ritchie et al. (2006), BMC Bioinformatics 7:261.
    McCarthy and Smyth (2009), Bioinformatics 25:765.

    Examples
    --------
    >>> fit = ms.lm(ms.datasets.golub(), "~ group")
    >>> result = fit.compare("group", "AML", "ALL")
    >>> result.top(1)[["effect", "statistic"]].round(2).to_dict("index")
    {'M27891_at': {'effect': 2.89, 'statistic': 10.77}}
    """
    whole = as_dataset(data, samples, layer)
    built = with_separate_columns_first(build_design(whole, design, missing_samples))
    built.check_residual_df()
    data = whole.view(samples=built.kept)
    if check_scale:
        check_logged(data)
    per_sample, per_cell = split(per_sample_or_cell(whole, weights, "weights", built.kept, AMOUNT))
    observations = Observations(data)
    if per_cell is not None:
        observations = Observations(data, _with_cell_weights, (per_cell,), weighted=True)
    is_switch = trend is None or isinstance(trend, bool | np.bool_)
    trend = bool(trend) if is_switch else gene_numbers(data, trend, "trend")
    noise = estimate_noise(observations, built, per_sample, sample_weights, correlation)
    return fit_linear(
        observations,
        built,
        noise,
        trend=trend,
        robust=robust,
        moderate=moderate,
        estimator=estimator,
    )
