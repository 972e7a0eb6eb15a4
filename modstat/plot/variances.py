"""Gene variances: how they depend on the mean, and the prior that they are shrunk towards."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from modstat.arrays import Floats
from modstat.errors import ModstatError
from modstat.generalised.fit import GlmFit
from modstat.linear.fit import LinearFit
from modstat.linear.voom import VoomFit
from modstat.models.fit import Fit
from modstat.numerics.priors.variance import Prior
from modstat.plot import style
from modstat.plot.arguments import fit_behind
from modstat.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# A curve that travels further up and down than this many times its range is no curve in x.
_MAX_TURNS = 8
ROOT_SD = "√(residual standard deviation)"
_BCV = "Biological coefficient of variation"
_NO_VARIANCES = (
    "This plot takes what ms.moderated_t, ms.lm or ms.voom returns. For a count model from "
    "ms.glm, use ms.plot.dispersion."
)
_BINS = 60
_CURVE_POINTS = 300
# Enough genes to average a density that differs from gene to gene.
_MIXTURE_GENES = 500
# As good as infinite, for drawing.
_LARGEST_DF = 1e7


def _trend(ax: Axes, x: Floats, y: Floats | float) -> Line2D:
    """A line, or points if the trend follows another covariate than `x`."""
    y = np.broadcast_to(y, x.shape)
    shown = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    order = shown[np.argsort(x[shown])]
    x, y = x[order], y[order]
    if len(y) and np.abs(np.diff(y)).sum() > _MAX_TURNS * np.ptp(y):
        return style.points(ax, x, y, style.VERMILION)
    return ax.plot(x, y, color=style.VERMILION)[0]


class VarianceTrend(NamedTuple):
    """Each gene's noise against its level, and what the model makes of that."""

    x: Floats
    y: Floats
    curve: Floats | float | None
    x_label: str
    y_label: str
    curve_label: str


def variance_trend(fit: Fit | Result) -> VarianceTrend:
    """Of `mean_variance` or, for a count model, of `dispersion`."""
    fit = fit_behind(fit)
    if isinstance(fit, VoomFit):
        x, y, curve = fit.mean_variance[["log_count", "root_sd", "trend"]].to_numpy().T
        return VarianceTrend(x, y, curve, "Mean log₂ count", ROOT_SD, "voom trend")
    if isinstance(fit, GlmFit):
        table = fit.dispersions
        own, trend = np.sqrt(table[["own", "trend"]].to_numpy().T)
        curve = None if np.isnan(trend).all() else trend
        return VarianceTrend(table["mean"].to_numpy(), own, curve, "Mean expression", _BCV, "trend")
    if isinstance(fit, LinearFit | Result) and fit.variances is not None:
        x = fit.mean if isinstance(fit, LinearFit) else fit.parts[0].mean
        curve = np.power(fit.prior.variance, 0.25) if fit.prior else None
        return VarianceTrend(x, fit.variances**0.25, curve, "Mean expression", ROOT_SD, "prior")
    raise ModstatError(_NO_VARIANCES)


def mean_variance(fit: LinearFit | Result, *, ax: Axes | None = None) -> Axes:
    """Plot the root of each gene's residual standard deviation against its mean.

    For voom the curve is the trend that gives the weights; a dip at the left calls for a
    stricter filter. Otherwise it is the prior, and a cloud that slopes calls for ``trend=True``.

    Parameters
    ----------
    fit
        What `ms.moderated_t`, `ms.lm` or `ms.voom` returned, or a comparison of such a fit.

    Examples
    --------
    >>> fit = ms.lm(ms.datasets.golub(), "~ group", trend=True)
    >>> ms.plot.mean_variance(fit).get_xlabel()
    'Mean expression'
    """
    if isinstance(fit_behind(fit), GlmFit):
        raise ModstatError(_NO_VARIANCES)
    x, y, curve, x_label, y_label, curve_label = variance_trend(fit)
    ax = style.labelled_axes(ax, x_label, y_label)
    entries = [(style.points(ax, x, y), "genes")]
    if curve is not None:
        entries.append((_trend(ax, x, curve), curve_label))
    style.legend(ax, entries)
    return ax


def dispersion(fit: GlmFit | Result, *, ax: Axes | None = None) -> Axes:
    """Plot each gene's biological coefficient of variation, √φ, against its mean.

    The variance of a count is μ + φμ². Each gene's own estimate is shown with the trend of all
    genes, and with the moderated value between them that the test uses.

    Parameters
    ----------
    fit
        What `ms.glm` returned for a count family, or a comparison of such a fit.

    Examples
    --------
    >>> fit = ms.glm(ms.datasets.geuvadis()[:500, :12], "~ 1")
    >>> ms.plot.dispersion(fit).get_ylabel()
    'Biological coefficient of variation'
    """
    fit = fit_behind(fit)
    if not isinstance(fit, GlmFit):
        raise ModstatError(
            "This plot takes a count model from ms.glm. For ms.lm and ms.voom, use "
            "ms.plot.mean_variance."
        )
    x, own, trend, x_label, y_label, _ = variance_trend(fit)
    ax = style.labelled_axes(ax, x_label, y_label)
    entries = [(style.points(ax, x, own), "each gene's own")]
    if trend is not None:
        final = np.sqrt(fit.dispersions["final"].to_numpy())
        entries.append((style.points(ax, x, final, style.BLUE), "moderated"))
        entries.append((_trend(ax, x, trend), "trend"))
    style.legend(ax, entries)
    return ax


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


def shrinkage(fit: LinearFit | Result, *, ax: Axes | None = None) -> Axes:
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
    assert fit.prior is not None
    ax = style.labelled_axes(ax, "Residual variance", "Genes", f"Prior: {fit.prior.describe()}")
    ax.set_xscale("log")
    entries = [
        (ax.stairs(before, edges, fill=True, color=style.GREY, alpha=0.6), "each gene's own"),
        (ax.plot(grid, expected, color=style.VERMILION)[0], "fitted prior predicts"),
        (ax.stairs(after, edges, color=style.BLUE, linewidth=1.5), "moderated"),
    ]
    style.legend(ax, entries)
    return ax


# The share of each gene's variance that each term explains.


_VIOLIN_BINS = 100
_HALF_WIDTH = 0.42


def variance_partition(fit: LinearFit | Result, *, ax: Axes | None = None) -> Axes:
    """Draw a violin for each term: the genes' shares of variance, with quartiles and median.

    Terms are in order of their medians, and the residual comes last.

    Parameters
    ----------
    fit
        What `ms.lm` or `ms.voom` returned, or a comparison of such a fit.

    Examples
    --------
    >>> ax = ms.plot.variance_partition(ms.lm(ms.datasets.golub(), "~ group"))
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['group', 'residual']
    """
    from scipy.ndimage import gaussian_filter1d

    if not isinstance(model := fit_behind(fit), LinearFit):
        raise ModstatError("This plot takes what ms.lm or ms.voom returns.")
    if (shares := 100 * model.variance_partition().dropna()).empty:
        raise ModstatError("No gene varies and has samples for every term. Check the filter.")
    names = [*shares.iloc[:, :-1].median().sort_values(ascending=False).index, "residual"]
    ax = style.labelled_axes(ax, "", "Variance explained (%)")
    edges = np.linspace(0, 100, _VIOLIN_BINS + 1)
    for place, (name, colour) in enumerate(zip(names, cycle(style.PALETTE[:-1]), strict=False)):
        own = shares[name].to_numpy().clip(0, 100)
        low, middle, high = np.quantile(own, [0.25, 0.5, 0.75])
        # Silverman's bandwidth. Reflection at 0 and 100 keeps a pile at either end in place.
        width = max(0.9 * own.std() * len(own) ** -0.2, 0.5)
        density = gaussian_filter1d(np.histogram(own, edges)[0].astype(float), width)
        heights = np.linspace(own.min(), own.max(), 2 * _VIOLIN_BINS)
        half = np.interp(heights, (edges[1:] + edges[:-1]) / 2, density / density.max())
        half = np.maximum(half * _HALF_WIDTH, 0.002)
        colour = style.GREY if name == "residual" else colour
        ax.fill_betweenx(
            heights, place - half, place + half, color=colour, alpha=0.7, linewidth=0.5
        )
        ax.vlines(place, low, high, color=style.INK, linewidth=4)
        ax.plot(place, middle, "o", color="white", markeredgecolor=style.INK, markersize=5)
    slant: dict[str, Any] = (
        {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if len(names) > 4 else {}
    )
    ax.set_xticks(range(len(names)), [style.shortened(name) for name in names], **slant)
    ax.set_ylim(-2, 102)
    return ax
