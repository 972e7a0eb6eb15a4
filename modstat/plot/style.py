"""What all plots share. matplotlib is imported only when one is drawn."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from modstat.arrays import Floats
from modstat.errors import ModstatError

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# From Paul Tol's muted scheme, for further bars of a heat map.
MORE_COLOURS = ("#882255", "#DDCC77", "#332288", "#44AA99", "#999933", "#AA4499")
BLUE, VERMILION = PALETTE[:2]
UP, DOWN = VERMILION, BLUE
GREY = "#999999"
INK = "#333333"
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"
# Beyond this, points go into a PDF or SVG as one image, so that the file stays small.
MAX_VECTOR_POINTS = 5_000
DASHED: dict[str, Any] = {"color": INK, "linewidth": 0.8, "linestyle": "--"}


def literal(text: object) -> str:
    """Users' text, such as a gene id, kept from being typeset as mathematics."""
    return str(text).replace("$", r"\$")


def shortened(text: object, most: int = 24) -> str:
    """`literal`, less its middle if it is long: names tend to differ at their ends."""
    text = str(text)
    return literal(text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}")


def wrapped(text: object, width: int) -> str:
    """`literal`, with each line broken into at most three."""
    fill = textwrap.TextWrapper(width, max_lines=3, placeholder=" …").fill
    return literal("\n".join(map(fill, str(text).split("\n"))))


def labelled_axes(
    ax: Axes | None, x: object, y: object, title: object = "", *, scale: float | Sequence[float] = 1
) -> Axes:
    """`ax`, or the Axes of a new figure of `scale` times the usual size, with literal labels."""
    from matplotlib.axes import Axes

    if ax is None:
        from matplotlib import pyplot

        size = np.multiply(pyplot.rcParams["figure.figsize"], scale)
        ax = pyplot.subplots(layout="constrained", figsize=size)[1]
        ax.spines[["top", "right"]].set_visible(False)
    elif not isinstance(ax, Axes):
        raise ModstatError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}.")
    ax.set(xlabel=wrapped(x, 56), ylabel=wrapped(y, 50), title=wrapped(title, 48))
    return ax


def points(
    ax: Axes, x: Any, y: Any, colour: str = GREY, *, among: int | None = None, **style: Any
) -> Line2D:
    """A scatter of one colour, sized for `among` points in the whole plot.

    It is a line's markers, which matplotlib stamps from one bitmap, many times faster than
    `Axes.scatter`.
    """
    count = max(len(x) if among is None else among, 1)
    defaults: dict[str, Any] = {
        "marker": "o",
        "markersize": float(np.clip(14 / count**0.18, 1.5, 6)),
        "markeredgewidth": 0,
        "alpha": 0.6 if count > 500 else 0.9,
        "rasterized": count > MAX_VECTOR_POINTS,
    }
    return ax.plot(x, y, linestyle="none", color=colour, **(defaults | style))[0]


def guide(ax: Axes, through: tuple[float, float] = (0, 0), slope: float = 0) -> Line2D:
    """A dashed reference line across the plot, whose limits stretch to take in `through`."""
    return ax.axline(through, slope=slope, **DASHED)


def level(ax: Axes, height: float) -> Line2D:
    """A dashed horizontal line, which leaves the x limits alone."""
    return ax.axhline(height, **DASHED)


def legend(
    ax: Axes, entries: Sequence[tuple[Artist, object]], title: object = None, left: float = 1
) -> None:
    """A legend of (artist, literal label) to the right of the plot, where it hides no point."""
    # The labels are set afterwards, since matplotlib drops those that start with an underscore.
    box = ax.legend(
        [artist for artist, _ in entries],
        ["label"] * len(entries),
        title=None if title is None else wrapped(title, 22),
        loc="upper left",
        bbox_to_anchor=(left, 1),
        alignment="left",
        frameon=False,
        fontsize="small",
        handletextpad=0.4,
        handlelength=1.4,
        ncols=1 + (len(entries) - 1) // 20,
    )
    for text, handle, (_, label) in zip(box.get_texts(), box.legend_handles, entries, strict=True):
        text.set_text(wrapped(label, 26))
        if handle is not None and hasattr(handle, "set_markersize"):
            handle.set(markersize=6, alpha=1)


# Naming points without covering one name with another.


FONT_SIZE = 8
# Lengths are in printer's points. A box is (centre x, centre y, half width, half height).
_DISTANCES = (4, 12, 22, 34, 48, 64, 84)
_ANGLES = np.radians([0, 180, 30, 150, -30, -150, 60, 120, -60, -120, 90, -90])
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_MARKER_HALF_SIZE = 2.0


def _free_box(anchor: Floats, half_size: Floats, taken: Floats, frame: Floats) -> Floats:
    """The nearest box inside `frame` that covers least of the boxes `taken`."""
    to_edge = 1 / np.max(np.abs(_DIRECTIONS) / half_size, axis=1, keepdims=True)
    centres = anchor + np.concatenate([_DIRECTIONS * (to_edge + gap) for gap in _DISTANCES])
    overlap = half_size + taken[:, 2:] - np.abs(centres[:, None] - taken[:, :2])
    covered = np.maximum(overlap, 0).prod(axis=2).sum(axis=1)
    outside = ((centres - half_size < frame[0]) | (centres + half_size > frame[1])).any(axis=1)
    return np.concatenate([centres[np.lexsort([covered, outside])[0]], half_size])


def call_out(ax: Axes, x: Floats, y: Floats, names: Iterable[object]) -> None:
    """Write each name near its point, joined to it by a line. Call it when all else is drawn."""
    if not len(x):
        return
    figure = ax.figure.figure
    ax.autoscale_view()
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    points_per_pixel = 72 / figure.dpi
    anchors = ax.transData.transform(np.column_stack([x, y])) * points_per_pixel
    frame = ax.bbox.get_points() * points_per_pixel
    taken = np.column_stack([anchors, np.full_like(anchors, _MARKER_HALF_SIZE)])
    for name, *position, anchor in zip(names, x, y, anchors, strict=True):
        text = shortened(name, 32)
        half_size = FONT_SIZE * np.array([0.32 * len(text) + 0.2, 0.65])
        box = _free_box(anchor, half_size, taken, frame)
        taken = np.vstack([taken, box])
        ax.annotate(
            text,
            tuple(position),
            xytext=tuple(box[:2] - anchor),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=FONT_SIZE,
            in_layout=False,
            bbox={"facecolor": "white", "alpha": 0.6, "linewidth": 0, "pad": 0},
            arrowprops={"arrowstyle": "-", "color": INK, "lw": 0.4, "shrinkA": 0, "shrinkB": 2},
        )
