"""Gene variances, and the prior that they are shrunk towards."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from modstat.arrays import Floats
from modstat.errors import ModstatError
from modstat.numerics.priors.variance import Prior
from modstat.plot import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS = 60
_CURVE_POINTS = 300
# Enough genes to average a density that differs from gene to gene.
_MIXTURE_GENES = 500
# As good as infinite, for drawing.
_LARGEST_DF = 1e7


class _Variances(NamedTuple):
    """Per gene, for those with a residual variance."""

    own: Floats
    df: Floats
    prior: Floats
    prior_df: Floats
    moderated: Floats


def _variances_of(fit: Any) -> _Variances:
    prior, own, df = (getattr(fit, name, None) for name in ("prior", "variances", "residual_df"))
    if not isinstance(prior, Prior) or own is None:
        raise ModstatError(
            "This plot needs moderated variances. Pass what ms.moderated_t, ms.lm or ms.voom "
            "returns, or a comparison of such a fit."
        )
    own, df = np.asarray(own), np.asarray(df)
    columns = np.broadcast_arrays(own, df, prior.variance, prior.df, prior.posterior(own, df))
    shown = (own > 0) & (df > 0) & (columns[2] > 0) & (columns[3] > 0)
    if not shown.any():
        raise ModstatError("There is no prior to plot: it takes three genes that vary.")
    return _Variances(*(column[shown] for column in columns))


def _density_of_log(variance: Floats, genes: _Variances) -> Floats:
    """The density of ln s² where s² is s₀² F(d, d₀), averaged over genes."""
    some = np.linspace(0, len(genes.own) - 1, min(len(genes.own), _MIXTURE_GENES)).astype(int)
    a, b = genes.df[some] / 2, np.minimum(genes.prior_df[some], _LARGEST_DF) / 2
    odds = variance[:, None] / genes.prior[some] * a / b
    return np.exp(a * np.log(odds) - (a + b) * np.log1p(odds) - special.betaln(a, b)).mean(axis=1)


def shrinkage(fit: Any, *, ax: Axes | None = None) -> Axes:
    """Draw histograms of the gene variances before and after moderation.

    The curve is what the fitted prior predicts for the variances before: s₀² F(d, d₀). Where it
    misses their right tail, try ``robust=True``.

    Parameters
    ----------
    fit
        What `ms.moderated_t`, `ms.lm` or `ms.voom` returned, or a comparison of such a fit.

    Examples
    --------
    >>> result = ms.moderated_t(ms.datasets.golub(), "group")
    >>> ms.plot.shrinkage(result).get_xlabel()
    'Residual variance'
    """
    genes = _variances_of(fit)
    # The left tail is long at few df, and would squeeze the rest.
    low, high = min(np.quantile(genes.own, 0.002), genes.moderated.min()), genes.own.max()
    edges = np.geomspace(low / 1.2, max(high, genes.moderated.max()) * 1.2, _BINS + 1)
    grid = np.geomspace(edges[0], edges[-1], _CURVE_POINTS)
    expected = len(genes.own) * np.log(edges[1] / edges[0]) * _density_of_log(grid, genes)
    before, after = (np.histogram(values, edges)[0] for values in (genes.own, genes.moderated))
    ax = style.labelled_axes(ax, "Residual variance", "Genes", f"Prior: {fit.prior.describe()}")
    ax.set_xscale("log")
    entries = [
        (ax.stairs(before, edges, fill=True, color=style.GREY, alpha=0.6), "each gene's own"),
        (ax.plot(grid, expected, color=style.VERMILION)[0], "fitted prior predicts"),
        (ax.stairs(after, edges, color=style.BLUE, linewidth=1.5), "moderated"),
    ]
    style.legend(ax, entries)
    return ax
