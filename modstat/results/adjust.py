"""The public p-value adjustment."""

from typing import Literal, TypeAlias, overload

import numpy as np
import pandas as pd

from modstat.arrays import Floats
from modstat.data.types import Data, Pandas
from modstat.errors import ModstatError, check_choice, listing
from modstat.numerics.multiplicity import ADJUSTMENTS, adjust_p_values

Adjustment: TypeAlias = Literal["bh", "by", "storey", "holm", "bonferroni"]


@overload
def adjust(p: Pandas, method: Adjustment = "bh") -> Pandas: ...  # type: ignore[overload-overlap]
@overload
def adjust(p: Data, method: Adjustment = "bh") -> Floats: ...
def adjust(p: Data, method: Adjustment = "bh") -> Floats | pd.Series | pd.DataFrame:
    """Adjust p-values for multiple testing. Missing values stay missing and are not counted.

    Of m p-values, the i-th smallest becomes min over j ≥ i of m p(j)/j for ``"bh"``, that times
    Σ 1/j for ``"by"``, max over j ≤ i of (m − j + 1) p(j) for ``"holm"``, and m p for
    ``"bonferroni"``, each capped at 1. Storey's q-value is the ``"bh"`` value times π₀, the
    estimated share of true nulls: #{p ≥ λ}/(m(1 − λ)), smoothed over λ and read at 0.95. With
    fewer than 20 p-values that large, π₀ = (#{p > ½} + 1)/(m/2).

    Parameters
    ----------
    p
        A sequence, array, Series or DataFrame, taken as one family. The result has its shape
        and labels.
    method
        ``"bh"`` and ``"by"`` control the false discovery rate, ``"by"`` under any dependence.
        ``"storey"`` calls more than ``"bh"`` where many genes change; give it all the p-values.
        ``"holm"`` and ``"bonferroni"`` control the family-wise error rate. Case is ignored.

    References
    ----------
    Benjamini and Hochberg (1995), JRSS B 57:289. Benjamini and Yekutieli (2001), Annals of
    Statistics 29:1165. Holm (1979), Scandinavian Journal of Statistics 6:65. Storey and
    Tibshirani (2003), PNAS 100:9440. Storey, Taylor and Siegmund (2004), JRSS B 66:187.

    Examples
    --------
    >>> ms.adjust([0.01, 0.04, float("nan"), 0.03])
    array([0.03, 0.04,  nan, 0.04])
    """
    name = method.lower() if isinstance(method, str) else method
    check_choice("method", name, ADJUSTMENTS)
    try:
        if isinstance(p, pd.Series | pd.DataFrame):
            values = p.to_numpy(dtype=np.float64, na_value=np.nan)
        else:
            values = np.ma.filled(np.asanyarray(p, dtype=np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise ModstatError(f"p must be numbers between 0 and 1: {error}") from error
    if (outside := (values < 0) | (values > 1)).any():
        raise ModstatError(
            f"p-values lie between 0 and 1, but these do not: {listing(values[outside][:4])}. "
            "Pass the p-values themselves, not statistics or logarithms."
        )
    adjusted = adjust_p_values(values.ravel(), name).reshape(values.shape)
    if isinstance(p, pd.DataFrame):
        return pd.DataFrame(adjusted, p.index, p.columns)
    return pd.Series(adjusted, p.index, name=p.name) if isinstance(p, pd.Series) else adjusted
