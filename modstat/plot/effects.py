"""Each gene's effect, against its evidence or its mean."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from modstat.arrays import Floats
from modstat.errors import ModstatError, check_proportion
from modstat.permutation.result import SamResult
from modstat.plot import style
from modstat.plot.arguments import chosen_rows, gene_names, one_comparison
from modstat.plot.p_values import EVIDENCE, evidence
from modstat.plot.style import call_out
from modstat.results.comparison import Comparison
from modstat.results.result import Result

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_CURVE_POINTS = 2_000
_CROWD = 3_000


def _effect(result: Result) -> Floats:
    (part,) = one_comparison(result).parts
    if part.effect is None:
        raise ModstatError(
            f"This result ({result.method}) has no single effect to plot. Compare two levels, "
            "or draw ms.plot.p_histogram or ms.plot.heatmap."
        )
    return part.tested(part.effect)


def _effect_label(result: Result) -> str:
    return f"{result.parts[0].effect_label}: {result.comparisons[0]}"


def _draw_on_off(ax: Axes, part: Comparison) -> list[tuple[Artist, str]]:
    """These genes have neither effect nor p-value, so they stand in a strip beyond each end."""
    sides = part.observed.on_off() if part.observed else np.zeros(0)
    if not sides.any():
        return []
    assert part.observed is not None
    low, high = min(ax.get_xlim()[0], 0), max(ax.get_xlim()[1], 0)
    strip, entries = 0.06 * (high - low), list[tuple[Any, str]]()
    ends = ((-1, low, style.DOWN, "<"), (1, high, style.UP, ">"))
    for group, (side, edge, colour, marker) in zip(part.observed.groups, ends, strict=True):
        if count := np.count_nonzero(sides == side):
            x, y = np.full(count, edge + side * strip / 2), np.arange(1, count + 1) / (count + 1)
            upright = ax.get_xaxis_transform()
            dots = style.points(ax, x, y, colour, marker=marker, markersize=5, transform=upright)
            entries.append((dots, f"{count:,} only in {group}"))
            ax.axvline(edge, color=style.GREY, linewidth=0.8, linestyle=":")
    ax.set_xlim(low - strip, high + strip)
    return entries[::-1]


def _draw_calls(
    ax: Axes, result: Result, x: Floats, y: Floats, fdr: float, has_edges: bool = False
) -> None:
    shown = np.isfinite(x) & np.isfinite(y)
    is_hit = result.parts[0].adjusted <= fdr
    rises = _effect(result) > 0
    kinds = [
        ("not called", ~is_hit, style.GREY),
        ("down", is_hit & ~rises, style.DOWN),
        ("up", is_hit & rises, style.UP),
    ]
    entries = []
    for name, of_kind, colour in kinds:
        rows = np.flatnonzero(of_kind & shown)
        # A few hits among very many genes stay large enough to see.
        among = min(int(shown.sum()), max(len(rows), _CROWD))
        dots = style.points(ax, x[rows], y[rows], colour, among=among)
        entries.append((dots, f"{len(rows):,} {name}"))
    on_off = _draw_on_off(ax, result.parts[0]) if has_edges else []
    style.legend(ax, [*entries[::-1], *on_off], title=f"FDR {100 * fdr:g}%")


def _effect_plot(
    result: Result,
    coordinates: dict[str, Floats],
    labels: int | Iterable[Hashable] | None,
    names: str | None,
    fdr: float,
    ax: Axes | None,
) -> Axes:
    """`coordinates` holds x and then y, under their axis labels."""
    check_proportion("fdr", fdr)
    (x_label, x), (y_label, y) = coordinates.items()
    rows = chosen_rows(result, labels, names)
    rows = rows[np.isfinite(x[rows]) & np.isfinite(y[rows])]
    texts = gene_names(result.genes.take(rows), names)
    ax = style.labelled_axes(ax, x_label, y_label, result.method)
    _draw_calls(ax, result, x, y, fdr, has_edges=x_label == _effect_label(result))
    call_out(ax, x[rows], y[rows], texts)
    return ax


def _draw_threshold(ax: Axes, result: SamResult, fdr: float) -> None:
    limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    effects = np.linspace(*limits["xlim"], _CURVE_POINTS)
    ax.plot(effects, result.significance_curve(effects, fdr=fdr), **style.DASHED)
    ax.set(**limits)


def volcano(
    result: Result,
    *,
    labels: int | Iterable[Hashable] | None = 10,
    names: str | None = None,
    fdr: float = 0.05,
    ax: Axes | None = None,
) -> Axes:
    """Plot each gene's −log₁₀ p-value against its effect, with the hits in colour.

    For SAM the p-value is that of the ordinary t, and a dashed curve shows the threshold that
    s₀ bends away from small effects. The genes of ``result.on_off()`` have no p-value: they are
    triangles beyond the two ends, whose heights mean nothing.

    Parameters
    ----------
    result
        One comparison that has an effect. Of several, pick one as ``result[name]``.
    labels
        How many top genes to name, or which genes.
    names
        The annotation column to name genes by, such as their symbol, in place of the id.
    fdr
        Genes with an adjusted p-value up to this are hits.
    ax
        The Axes to draw on; by default, those of a new figure.

    Examples
    --------
    >>> result = ms.welch_t(ms.datasets.golub(), "group")
    >>> ms.plot.volcano(result, labels=5).get_xlabel()
    'Effect: AML - ALL'
    """
    effect = _effect(result)
    coordinates = {_effect_label(result): effect}
    if isinstance(result, SamResult) and result.has_significance_curve:
        coordinates[f"{EVIDENCE} of the ordinary t"] = evidence(result.t_test())
        ax = _effect_plot(result, coordinates, labels, names, fdr, ax)
        _draw_threshold(ax, result, fdr)
        return ax
    return _effect_plot(result, {**coordinates, EVIDENCE: evidence(result)}, labels, names, fdr, ax)


def mean_difference(
    result: Result,
    *,
    labels: int | Iterable[Hashable] | None = 0,
    names: str | None = None,
    fdr: float = 0.05,
    ax: Axes | None = None,
) -> Axes:
    """Plot each gene's effect against its mean (an MA plot). The arguments are `volcano`'s.

    A cloud that bends away from zero suggests that the samples need normalising.

    Examples
    --------
    >>> result = ms.welch_t(ms.datasets.golub(), "group")
    >>> ms.plot.mean_difference(result).get_xlabel()
    'Mean expression'
    """
    effect = _effect(result)
    coordinates = {
        "Mean expression": result.parts[0].mean,
        _effect_label(result): effect,
    }
    ax = _effect_plot(result, coordinates, labels, names, fdr, ax)
    style.level(ax, 0)
    return ax
