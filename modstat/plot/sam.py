"""The plots of SAM."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from modstat.errors import ModstatError
from modstat.permutation.result import SamResult
from modstat.plot import style
from modstat.results.display import HIT_LEVEL

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _check(result: object) -> None:
    if not isinstance(result, SamResult):
        raise ModstatError(f"This plot needs the result of ms.sam, not a {type(result).__name__}.")


def sam(
    result: SamResult,
    delta: float | None = None,
    fdr: float | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Observed against expected scores, with the band of ±delta and the genes it calls.

    Parameters
    ----------
    result
        From `ms.sam`.
    delta, fdr
        The threshold, as for ``result.call``. The default is an FDR of 0.05.

    Examples
    --------
    >>> result = ms.sam(ms.datasets.golub(), "group", permutations=100)
    >>> ms.plot.sam(result, fdr=0.01).figure.savefig("sam.png")
    """
    _check(result)
    called = result.is_called(delta, fdr).to_numpy()
    width = result.threshold(delta, fdr)["delta"]
    part = result.parts[0]
    observed, expected = part.statistic, np.asarray(part.extra["expected"])
    rule = f"delta {delta:.3g}" if delta is not None else f"FDR {100 * (fdr or HIT_LEVEL):.3g}%"
    ax = style.labelled_axes(ax, "Expected score", "Observed score", f"{part.name}, {rule}")
    is_signed = result.kind != "multiclass"
    sets = [("up" if is_signed else "called", style.UP, called & (observed > 0))]
    sets += [("down", style.DOWN, called & (observed < 0))] * is_signed
    sets += [("not called", style.GREY, part.status.ok & ~called)]
    entries = []
    for name, colour, chosen in sets:
        drawn = style.points(ax, expected[chosen], observed[chosen], colour, among=len(called))
        drawn.set_zorder(2 + (colour != style.GREY))
        entries.append((drawn, f"{chosen.sum():,} {name}"))
    middle = float(np.nanmedian(expected))
    style.guide(ax, (middle, middle), slope=1).set_linestyle("-")
    if np.isfinite(width):
        for sign in (1, -1) if is_signed else (1,):
            edge = style.guide(ax, (middle, middle + sign * width), slope=1)
        entries.append((edge, f"delta = {width:.3g}"))
    style.legend(ax, entries)
    return ax


def sam_fdr(result: SamResult, *, ax: Axes | None = None) -> Axes:
    """The estimated FDR against delta, with the number of genes called along the top.

    Examples
    --------
    >>> result = ms.sam(ms.datasets.golub(), "group", permutations=100)
    >>> ms.plot.sam_fdr(result).figure.savefig("sam_fdr.png")
    """
    _check(result)
    table = result.delta_table(None if result.estimator == "samr" else "exact")
    ax = style.labelled_axes(ax, "Delta", "Estimated FDR", result.comparisons[0])
    # Each row holds for the deltas since the row before.
    ax.step(table["delta"], table["fdr"], where="pre", color=style.BLUE)
    style.level(ax, HIT_LEVEL)
    # Linear near zero, which samr's estimate reaches.
    ax.set_yscale("symlog", linthresh=1e-3, linscale=0.5)
    rates = [0, 0.001, 0.01, HIT_LEVEL, 0.1, 1]
    ax.set_yticks(rates, [f"{100 * rate:g}%" for rate in rates])
    ax.set(xlim=(0, None), ylim=(-1e-4, 1.2))
    ticks = [tick for tick in ax.get_xticks() if 0 <= tick <= ax.get_xlim()[1]]
    top = ax.secondary_xaxis("top")
    top.set_xticks(ticks, [f"{result.is_called(tick).sum():,}" for tick in ticks])
    top.set_xlabel("Genes called")
    return ax
