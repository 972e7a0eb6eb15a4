"""Naming points without covering one name with another."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from modstat.arrays import Floats
from modstat.plot.style import INK, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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
