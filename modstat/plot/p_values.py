"""All of a test's p-values, against what chance would give."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from modstat.arrays import Floats
from modstat.errors import ModstatError, check_count
from modstat.plot import style
from modstat.plot.arguments import one_comparison
from modstat.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

EVIDENCE = "−log₁₀ p-value"
_BAND_POINTS = 200
_TITLE_LENGTH = 45


def evidence(result: Result) -> Floats:
    """−log₁₀ p for each gene, finite also where p underflows."""
    part = result.parts[0]
    p = part.tested(part.p_value)
    if not (p == 0).any():
        return -np.log10(p)
    values = part.log_p() / -np.log(10)
    # A p-value that is truly 0 is drawn level with the smallest other one.
    return np.minimum(values, np.max(values, where=np.isfinite(values), initial=1))


def inflation(p_values: Floats) -> float:
    """Genomic control's λ: the median of the χ² on 1 df that give these p-values, over 0.455."""
    return float(special.chdtri(1, np.median(p_values)) / special.chdtri(1, 0.5))


def _of_tested(values: Floats) -> Floats:
    if np.isnan(values).all():
        raise ModstatError("No gene has a p-value to plot. The table's status column says why.")
    return values[~np.isnan(values)]


def _title(result: Result) -> str:
    parts = result.method, result.comparisons[0]
    return (": " if sum(map(len, parts)) < _TITLE_LENGTH else "\n").join(parts)


def p_histogram(result: Result, *, bins: int = 20, ax: Axes | None = None) -> Axes:
    """Draw a histogram of the p-values, with the level expected if no gene changed.

    A sound test gives a flat floor and, if genes change, a peak at 0. A slope up to 1 or a hump
    points at something left out of the model, such as a batch.

    Examples
    --------
    >>> result = ms.welch_t(ms.datasets.golub(), "group")
    >>> ms.plot.p_histogram(result).get_title()
    'Welch t: AML - ALL'
    """
    check_count("bins", bins)
    (part,) = one_comparison(result).parts
    p = _of_tested(part.tested(part.p_value))
    counts, edges = np.histogram(p, bins, range=(0, 1))
    ax = style.labelled_axes(ax, "p-value", "Genes", _title(result))
    ax.bar(edges[:-1], counts, 1 / bins, align="edge", color=style.BLUE, edgecolor="white", lw=0.5)
    style.legend(ax, [(style.level(ax, len(p) / bins), "no change")])
    ax.set_xlim(0, 1)
    return ax


def qq(result: Result, *, ax: Axes | None = None) -> Axes:
    """Plot the sorted −log₁₀ p-values against those expected if no gene changed.

    The i-th smallest of m uniform p-values follows Beta(i, m + 1 − i). It is drawn against
    i/(m + 1), and the band holds 95% of that law. Correlated genes stray further.

    λ is the χ² of the median p-value over its null median. It is near 1 if few genes change and
    the test is sound. Many real changes raise it, and so does a factor left out of the model.

    References
    ----------
    Devlin and Roeder (1999), Biometrics 55:997.

    Examples
    --------
    >>> result = ms.welch_t(ms.datasets.golub(), "group")
    >>> ms.plot.qq(result).get_xlabel()
    'Expected −log₁₀ p-value'
    """
    observed = np.sort(_of_tested(evidence(one_comparison(result))))[::-1]
    count = len(observed)
    expected = -np.log10(np.arange(1, count + 1) / (count + 1))
    ranks = np.unique(np.geomspace(1, count, _BAND_POINTS).round().astype(int))
    low, high = -np.log10(special.betaincinv(ranks, count + 1 - ranks, [[0.975], [0.025]]))
    ax = style.labelled_axes(ax, f"Expected {EVIDENCE}", f"Observed {EVIDENCE}", _title(result))
    band = ax.fill_between(expected[ranks - 1], low, high, color=style.GREY, alpha=0.4, lw=0)
    style.guide(ax, slope=1)
    dots = style.points(ax, expected, observed, style.BLUE)
    entries = [(dots, f"{result.row_name}s"), (band, "no change, 95%")]
    style.legend(ax, entries, f"λ = {inflation(10.0**-observed):.2f}")
    return ax
