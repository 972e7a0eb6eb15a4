"""The plots of gene-set tests."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np

from modstat.errors import ModstatError, check_count, check_proportion, listing
from modstat.genesets.gsea import Enrichment
from modstat.genesets.result import SetResult
from modstat.plot import style
from modstat.plot.arguments import check_nameable, one_comparison
from modstat.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_LONGEST_NAME = 48


def _shortened(name: object) -> str:
    text = str(name)
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"


def running_score(result: Result, name: Hashable = None, *, ax: Axes | None = None) -> Axes:
    """Plot GSEA's running sum down the ranking, above a barcode of the set's genes.

    Parameters
    ----------
    result
        One comparison by `ms.gsea`.
    name
        The set; by default the strongest.

    Examples
    --------
    >>> scores = ms.welch_t(ms.datasets.golub(), "group").table["statistic"]
    >>> result = ms.gsea(scores, {"risen": scores.nlargest(600).index[::20]})
    >>> ms.plot.running_score(result, "risen").get_ylabel()
    'Running enrichment score'
    """
    (part,) = one_comparison(result).parts
    if not isinstance(part, Enrichment):
        raise ModstatError(f"The running score needs the result of ms.gsea, not {result.method}.")
    names = result.genes.index
    if name is not None and name not in names:
        raise ModstatError(f"{name!r} is not one of the sets {listing(names, 4)}.")
    row = int(np.argmin(np.nan_to_num(part.log_p()))) if name is None else names.get_loc(name)
    if not part.status.ok[row]:
        reason = part.status.labels[part.status.codes[row]]
        raise ModstatError(f"The set {names[row]!r} has no test ({reason}). Plot another.")
    places = part.members.matrix[[row]].indices
    walk, score = part.ranking.running_sum(places), part.tested(part.extra["enrichment_score"])[row]
    colour = style.UP if score > 0 else style.DOWN
    summary = f"NES {part.statistic[row]:.2f}, adjusted p {part.adjusted[row]:.2g}"
    ax = style.labelled_axes(
        ax,
        f"Genes from most up to most down: {part.name}",
        "Running enrichment score",
        f"{_shortened(names[row])}\n{summary}",
    )
    ax.plot(walk, color=colour)
    style.level(ax, 0)
    ax.vlines(np.argmax(walk * np.sign(score)), 0, score, colors=colour, linestyles=":")
    low, span = walk.min(), np.ptp(walk)
    bars = (low - 0.2 * span, low - 0.06 * span)
    ax.vlines(places + 1, *bars, colors=style.INK, linewidth=0.6, alpha=0.7)
    ax.set(xlim=(0, len(walk) - 1), ylim=(low - 0.22 * span, low + 1.05 * span))
    ticks = ax.get_yticks()
    ax.set_yticks(ticks[(ticks > bars[1]) & (ticks < ax.get_ylim()[1])])
    return ax


def top_sets(result: Result, top: int = 15, *, fdr: float = 0.05, ax: Axes | None = None) -> Axes:
    """Draw a dot for each of the strongest sets, at its evidence and as large as the set.

    A dot is coloured by direction, and hollow unless it is a hit at `fdr`. Of several comparisons,
    such as the up and down of `over_representation`, the strongest rows of all are drawn.

    Examples
    --------
    >>> scores = ms.welch_t(ms.datasets.golub(), "group").table["statistic"]
    >>> sets = {"risen": scores.nlargest(600).index[::20], "first": scores.index[:50]}
    >>> len(ms.plot.top_sets(ms.gsea(scores, sets)).get_yticklabels())
    2
    """
    if not isinstance(result, SetResult):
        raise ModstatError("This plot takes the result of a gene-set test, such as ms.gsea.")
    check_count("top", top)
    check_proportion("fdr", fdr)
    rows = result.strongest(top)
    check_nameable(len(rows), "sets")
    table, evidence = result.table.iloc[rows], -result.log_p_value().to_numpy()[rows] / np.log(10)
    questions = {name.removesuffix(", up").removesuffix(", down") for name in result.comparisons}
    labels = list(map(_shortened, table.index))
    if len(questions) > 1:
        labels = [f"{a} ({b})" for a, b in zip(labels, table["comparison"], strict=True)]
    title = f"{result.method}: {questions.pop()}" if len(questions) == 1 else result.method
    # The figure widens by what the names take.
    width = 1 + max(map(len, labels), default=0) / 110
    ax = style.labelled_axes(ax, "−log₁₀ p-value", "", title, scale=(width, 1))
    sizes = table["n_genes"].to_numpy()
    largest = sizes.max(initial=1)

    def dot(x: list[float], y: list[int], colour: str, size: float, hit: bool = True) -> Line2D:
        return ax.plot(
            x, y, "o", color=colour, markerfacecolor=colour if hit else "white", markersize=size
        )[0]

    colours = {"up": style.UP, "down": style.DOWN}
    for place, (way, p) in enumerate(zip(table["direction"], table["adj_p_value"], strict=True)):
        size = max(14 * np.sqrt(sizes[place] / largest), 3)
        dot([evidence[place]], [place], colours.get(way, style.INK), size, p <= fdr)
    ax.set_yticks(range(len(labels)), map(style.literal, labels), fontsize="small")
    ax.set(xlim=(0, 1.1 * evidence.max(initial=1)), ylim=(len(labels) - 0.4, -0.6))
    ax.grid(axis="y", linewidth=0.4, color="#DDDDDD")
    keys = [
        (dot([], [], colours[way], 6), way) for way in colours if way in set(table["direction"])
    ]
    keys.append((dot([], [], style.INK, 6, False), f"FDR > {fdr:g}"))
    style.legend(ax, keys, f"Area: genes,\nup to {largest:,}")
    return ax
