"""How the noise depends on a gene's level."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from modstat.arrays import Floats
from modstat.errors import ModstatError
from modstat.generalised.fit import GlmFit
from modstat.linear.fit import LinearFit
from modstat.linear.voom import VoomFit
from modstat.plot import style
from modstat.plot.choice import fit_behind
from modstat.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# A curve that travels further up and down than this many times its range is no curve in x.
_MAX_TURNS = 8


def _trend(ax: Axes, x: Floats, y: Floats | float) -> Line2D:
    """A line, or points if the trend follows another covariate than `x`."""
    y = np.broadcast_to(y, x.shape)
    shown = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    order = shown[np.argsort(x[shown])]
    x, y = x[order], y[order]
    if len(y) and np.abs(np.diff(y)).sum() > _MAX_TURNS * np.ptp(y):
        return style.points(ax, x, y, style.VERMILION)
    return ax.plot(x, y, color=style.VERMILION)[0]


def mean_variance(fit: Any, *, ax: Axes | None = None) -> Axes:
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
    fit = fit_behind(fit)
    curve: Any
    if isinstance(fit, VoomFit):
        x, y, curve = fit.mean_variance[["log_count", "root_sd", "trend"]].to_numpy().T
        x_label, curve_label = "Mean log₂ count", "voom trend"
    elif isinstance(fit, LinearFit | Result) and fit.variances is not None:
        x = fit.mean if isinstance(fit, LinearFit) else fit.parts[0].mean
        y, curve = fit.variances**0.25, fit.prior and np.power(fit.prior.variance, 0.25)
        x_label, curve_label = "Mean expression", "prior"
    else:
        raise ModstatError(
            "This plot takes what ms.moderated_t, ms.lm or ms.voom returns. For a count model "
            "from ms.glm, use ms.plot.dispersion."
        )
    ax = style.labelled_axes(ax, x_label, "√(residual standard deviation)")
    entries = [(style.points(ax, x, y), "genes")]
    if curve is not None:
        entries.append((_trend(ax, x, curve), curve_label))
    style.legend(ax, entries)
    return ax


def dispersion(fit: Any, *, ax: Axes | None = None) -> Axes:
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
    table = fit.dispersions
    x = table["mean"].to_numpy()
    own, trend, final = np.sqrt(table[["own", "trend", "final"]].to_numpy().T)
    ax = style.labelled_axes(ax, "Mean expression", "Biological coefficient of variation")
    entries = [(style.points(ax, x, own), "each gene's own")]
    if not np.isnan(trend).all():
        entries.append((style.points(ax, x, final, style.BLUE), "moderated"))
        entries.append((_trend(ax, x, trend), "trend"))
    style.legend(ax, entries)
    return ax
