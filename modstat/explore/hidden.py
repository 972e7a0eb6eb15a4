"""The hidden factors of a study, as a table."""

import pandas as pd

from modstat.data.types import Data, DesignLike, MissingSamples, Selector, Sheet
from modstat.models.intake import model_input


def hidden_factors(
    data: Data,
    design: DesignLike,
    k: int | None = None,
    controls: Selector | None = None,
    *,
    samples: Sheet | None = None,
    layer: str | None = None,
    missing_samples: MissingSamples = "error",
    check_scale: bool = True,
) -> pd.DataFrame:
    """Find the batches that nobody recorded, and other variation that many genes share.

    Each gene is y = Xβ + Wα + ε. The principal components of the residuals, with genes weighted
    by their moderated precision, give the part of the factors W that is orthogonal to the design
    X. A robust regression of the genes' effects on their loadings α gives the part along X.
    To test with the factors, pass ``hidden="auto"`` to `lm`, `voom` or `glm`, which also allows
    for their being estimated.

    Parameters
    ----------
    data
        Logged values, genes × samples, with gaps or without.
    design
        The effects that are known, as a formula or a matrix.
    k
        How many factors. By default, as many as stand clear of the noise.
    controls
        Genes that the design does not change, but the factors do, as a mask, ids or positions.
        Without them, most genes must be unchanged.
    samples, layer, missing_samples, check_scale
        As in `lm`.

    Returns
    -------
    DataFrame
        Samples × factors, HF1 being the strongest, each with a standard deviation of 1. It has no
        columns if there is no factor.

    References
    ----------
    Leek and Storey (2007), PLoS Genetics 3:e161. Gagnon-Bartsch, Jacob and Speed (2013), Berkeley
    Statistics Technical Report 820. Wang, Zhao, Hastie and Owen (2017), Annals of Statistics
    45:1863.

    Examples
    --------
    >>> ms.hidden_factors(ms.datasets.golub(), "~ group", k=2).shape
    (38, 2)
    """
    given = model_input(
        data,
        design,
        "logged",
        samples=samples,
        layer=layer,
        missing_samples=missing_samples,
        check_scale=check_scale,
        hidden="auto" if k is None else k,
        controls=controls,
    )
    return given.design.hidden_factors()
