"""Shrinking variances that were estimated elsewhere."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modstat.data.dataset import Dataset
from modstat.data.labels import gene_numbers
from modstat.errors import ModstatError, check_choice, check_flags, listing
from modstat.numerics.priors.fit import ESTIMATORS, fit_prior
from modstat.numerics.priors.variance import Prior


class Squeezed(NamedTuple):
    """The posterior variances (a Series if given one), and the prior that they rest on."""

    posterior: Any
    prior: Prior


def squeeze_var(
    s2: Any, df: Any, *, covariate: Any = None, robust: bool = False, estimator: str = "auto"
) -> Squeezed:
    """Shrink each gene's variance towards a prior fitted to all of them.

    True variances are taken to follow a scaled inverse χ² law with d₀ degrees of freedom and
    scale s₀², so the posterior variance is (d₀s₀² + d s²)/(d₀ + d). Variances that are 0 or
    missing, or have no degrees of freedom, stay out of the fit.

    Parameters
    ----------
    s2, df
        Each gene's sample variance, and its degrees of freedom (one number, or one per gene).
    covariate
        One number per gene, such as mean expression, along which s₀² may follow a trend.
    robust
        Keep outlying variances from lowering d₀, and shrink those genes less.
    estimator
        ``"moments"`` or ``"likelihood"``. ``"auto"`` takes the likelihood if `df` varies.

    References
    ----------
    Smyth (2004), Statistical Applications in Genetics and Molecular Biology 3:3. Phipson et al.
    (2016), Annals of Applied Statistics 10:946.

    Examples
    --------
    >>> posterior, prior = ms.squeeze_var([0.02, 0.3, 0.5, 1.1, 6.0], df=4)
    >>> prior
    Prior(df=1.188, variance=0.2109)
    """
    check_choice("estimator", estimator, ESTIMATORS)
    check_flags(robust=robust)
    if np.ndim(s2) != 1:
        raise ModstatError("s2 must be a vector with one variance per gene.")
    genes = Dataset(pd.DataFrame(index=pd.Series(s2).index))
    variances = gene_numbers(genes, s2, "s2")
    df = gene_numbers(genes, df if np.ndim(df) else [df] * len(variances), "df")
    for name, values in (("s2", variances), ("df", df)):
        if (values < 0).any():
            raise ModstatError(
                f"{name} is negative for the genes {listing(genes.genes.index[values < 0])}. "
                "Pass variances, not their logarithms, and NaN where one is unknown."
            )
    along = None if covariate is None else gene_numbers(genes, covariate, "covariate")
    prior = fit_prior(variances, df, along, robust, estimator)
    posterior = np.where(np.isnan(df), np.nan, prior.posterior(variances, df))
    if isinstance(s2, pd.Series):
        return Squeezed(pd.Series(posterior, s2.index, name=s2.name), prior)
    return Squeezed(posterior, prior)
