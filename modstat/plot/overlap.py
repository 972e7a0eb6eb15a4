"""Which comparisons share their hits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from modstat.arrays import Ints, Mask
from modstat.errors import ModstatError, check_count, check_proportion
from modstat.plot import style
from modstat.plot.arguments import as_results
from modstat.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LISTS = 30


def distinct_names(results: Sequence[Result]) -> list[str]:
    """Of results of one comparison each: its name and, where two share that, the test too."""
    names = [result.comparisons[0] for result in results]
    for details in ([result.method for result in results], range(1, len(names) + 1)):
        counts = Counter(names)
        pairs = zip(names, details, strict=True)
        names = [f"{name}, {detail}" if counts[name] > 1 else name for name, detail in pairs]
    return names


@dataclass(frozen=True, eq=False)
class Overlap:
    """Genes × comparisons: whether each is a hit."""

    members: Mask

    @classmethod
    def of(cls, results: Sequence[Result], fdr: float) -> Overlap:
        """Of results of one comparison each. Those of different genes are joined by id."""
        hits = [result.parts[0].adjusted <= fdr for result in results]
        if all(result.genes.index.equals(results[0].genes.index) for result in results):
            return cls(np.column_stack(hits))
        ids = [result.genes.index[own] for result, own in zip(results, hits, strict=True)]
        everyone = pd.Index.append(ids[0], ids[1:]).unique()
        return cls(np.column_stack([everyone.isin(own) for own in ids]))

    def largest(self, count: int | None) -> tuple[Mask, Ints]:
        """Combinations × comparisons, and how many genes are hits of exactly those."""
        bits = 1 << np.arange(self.members.shape[1])
        codes = self.members @ bits
        found, sizes = np.unique(codes[codes > 0], return_counts=True)
        order = np.argsort(-sizes, kind="stable")[:count]
        return found[order, None] & bits > 0, sizes[order]


def upset(
    results: Result | Iterable[Result], *, fdr: float = 0.05, top: int = 15, ax: Axes | None = None
) -> Axes:
    """Draw an UpSet plot: a bar for the hits of exactly the comparisons marked below it.

    A gene that is a hit in one comparison and not in another need not differ between them.
    ``fit.interaction`` tests that.

    Parameters
    ----------
    results
        A result of several comparisons, or several results, which are joined by gene id.
    fdr
        Genes with an adjusted p-value up to this are hits, up or down.
    top
        How many combinations to show, the largest first.

    References
    ----------
    Lex, Gehlenborg, Strobelt, Vuillemot and Pfister (2014), IEEE TVCG 20:1983.

    Examples
    --------
    >>> data = ms.datasets.golub()
    >>> ax = ms.plot.upset([ms.welch_t(data, "group"), ms.mann_whitney(data, "group")])
    >>> len(ax.patches)
    3
    """
    check_proportion("fdr", fdr)
    check_count("top", top)
    singles = [result[i] for result in as_results(results) for i in range(len(result.parts))]
    if not 1 < len(singles) <= MAX_LISTS:
        raise ModstatError(
            f"An UpSet plot takes 2 to {MAX_LISTS} comparisons, not {len(singles):,}. Pass a "
            "list of results, such as [result[0], result[1]]."
        )
    overlap = Overlap.of(singles, fdr)
    patterns, sizes = overlap.largest(top)
    ax = style.labelled_axes(ax, "", "", f"Hits at FDR {100 * fdr:g}%")
    bars = ax.bar(range(len(sizes)), sizes, 0.65, color=style.BLUE)
    ax.bar_label(bars, [f"{size:,}" for size in sizes], fontsize=8 if len(sizes) > 8 else 10)
    # The matrix of dots hangs below the bars, in the same Axes.
    tallest = sizes.max(initial=1)
    step = tallest * min(0.12, 1.5 / len(singles))
    heights = -step * (np.arange(len(singles)) + 0.8)
    x, y = np.meshgrid(np.arange(len(sizes)), heights, indexing="ij")
    for cells, colour in ((~patterns, "#DDDDDD"), (patterns, style.INK)):
        style.points(ax, x[cells], y[cells], colour, markersize=min(9, 120 / len(singles)), alpha=1)
    marked = np.ma.masked_array(y, ~patterns)
    ax.vlines(x[:, 0], marked.min(axis=1), marked.max(axis=1), colors=style.INK, zorder=3)
    totals = zip(distinct_names(singles), overlap.members.sum(axis=0), strict=True)
    labels = [f"{style.shortened(name, 36)}: {total:,}" for name, total in totals]
    ax.set_yticks(heights, labels, fontsize=min(10, 170 / len(singles)))
    ax.set(
        xticks=[], xlim=(-0.6, max(len(sizes), 1) - 0.4), ylim=(heights[-1] - step, 1.1 * tallest)
    )
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax
