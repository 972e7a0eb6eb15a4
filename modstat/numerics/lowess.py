"""Local linear smoothers, fitted at a few anchors and joined by straight lines."""

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.jit import kernel, strict_kernel
from modstat.numerics.ranks import ascending_order, quantiles

_ANCHORS = 200


def adaptive_span(n_points: int, small: int) -> float:
    """1 for up to `small` points, falling towards 0.3 as there are more."""
    return min(1.0, 0.3 + 0.7 * (small / n_points) ** (1 / 3))


@kernel
def _local_lines(
    x: Floats,
    y: Floats,
    weights: Floats,
    anchors: Floats,
    radii: Floats,
    windows: Ints,
    heights: Floats,
) -> None:
    """Fit a tricube-weighted line at each anchor, to the points `windows[0]` to `windows[1]`.

    An anchor whose points have no weight keeps its height.
    """
    for k in range(len(anchors)):
        start, stop = windows[0, k], windows[1, k]
        near_x, near_y, near_weights = x[start:stop], y[start:stop], weights[start:stop]
        anchor, per_radius = anchors[k], 1 / radii[k] if radii[k] > 0 else 0.0
        total = first = second = level = product = 0.0
        for i in range(len(near_x)):
            offset = near_x[i] - anchor
            distance = abs(offset) * per_radius
            closeness = 1 - distance * distance * distance if distance > 0.001 else 1.0
            weight = near_weights[i] * closeness * closeness * closeness
            total += weight
            first += weight * offset
            second += weight * offset * offset
            level += weight * near_y[i]
            product += weight * offset * near_y[i]
        if total > 0:
            centre, heights[k] = first / total, level / total
            spread = second / total - centre * centre
            if spread > (0.001 * (x[-1] - x[0])) ** 2:
                heights[k] -= centre * (product / total - centre * heights[k]) / spread


def _heights(x: Floats, y: Floats, weights: Floats, anchors: Floats, radii: Floats) -> Floats:
    """The local lines' values at the anchors, which are among the sorted `x`."""
    reach = 0.999 * radii
    windows = np.array([x.searchsorted(anchors - reach), x.searchsorted(anchors + reach, "right")])
    heights = y[x.searchsorted(anchors)]
    _local_lines(x, y, weights, anchors, radii, windows, heights)
    return heights


@strict_kernel
def _plain_anchors(x: Floats, places: Ints) -> int:
    """Each is the last point within 1% of the range from the one before, or the next distinct.

    Fills `places` with their positions, and returns how many there are.
    """
    places[0], count, last, reach = 0, 1, 0, 0.01 * (x[-1] - x[0])
    while x[last] < x[-1]:
        here = x[last]
        while last + 1 < len(x) and x[last + 1] <= here + reach:
            last += 1
        if x[last] == here:
            last += 1
        places[count] = last
        count += 1
    return count


@kernel
def _distances(x: Floats, y: Floats, places: Ints, heights: Floats, out: Floats) -> None:
    """Of the points from the lines that join the heights at `places`."""
    for k in range(len(places)):
        start, following = places[k], min(k + 1, len(places) - 1)
        stop = places[following] if following > k else len(x)
        near_x, near_y, near_out = x[start:stop], y[start:stop], out[start:stop]
        anchor, height = x[start], heights[k]
        slope = (heights[following] - height) / (x[stop] - anchor) if following > k else 0.0
        for i in range(len(near_x)):
            near_out[i] = abs(near_y[i] - (slope * (near_x[i] - anchor) + height))


@kernel
def _bisquare(residuals: Floats, width: float, out: Floats) -> None:
    for i in range(len(out)):
        scaled = residuals[i] / width
        out[i] = (1 - scaled * scaled) ** 2 * (scaled <= 0.999) if scaled > 0.001 else 1.0


def lowess_curve(
    x: Floats, y: Floats, span: float, robustness_passes: int = 3
) -> tuple[Floats, Floats]:
    """The corners of Cleveland's (1979) lowess as R computes it: about a hundred x and heights."""
    x, order = ascending_order(x)
    return _curve(x, y.take(order), span, robustness_passes)


def _curve(x: Floats, y: Floats, span: float, robustness_passes: int) -> tuple[Floats, Floats]:
    """Of ascending `x`."""
    weights = np.ones(len(x))
    places, residuals = np.empty(len(x), np.int64), np.empty(len(x))
    places = places[: _plain_anchors(x, places)]
    anchors, size = x[places], min(len(x), max(2, int(span * len(x) + 1e-7)))
    radii = _radii(x[: len(x) - size + 1], x[size - 1 :], anchors)
    heights = _heights(x, y, weights, anchors, radii)
    for _ in range(robustness_passes):
        _distances(x, y, places, heights, residuals)
        if (width := 6 * float(quantiles(residuals, 0.5))) <= 1e-7 * residuals.mean():
            break
        _bisquare(residuals, width, weights)
        heights = _heights(x, y, weights, anchors, radii)
    return anchors, heights


def _at_points(ascending: Floats, order: Ints, anchors: Floats, heights: Floats) -> Floats:
    """`np.interp` is ten times as quick along ascending points."""
    fitted = np.empty(len(order))
    fitted[order] = np.interp(ascending, anchors, heights)
    return fitted


def lowess(x: Floats, y: Floats, span: float, robustness_passes: int = 3) -> Floats:
    """`lowess_curve` at every point."""
    x, order = ascending_order(x)
    return _at_points(x, order, *_curve(x, y.take(order), span, robustness_passes))


def _spread_anchors(x: Floats) -> Floats:
    """About `_ANCHORS` of the sorted points, evenly spread apart from the widest gaps."""
    spacing = 0.0
    if len(x) > _ANCHORS:
        without_widest = np.cumsum(np.sort(np.diff(x)))[::-1][:_ANCHORS]
        spacing = float(np.min(without_widest / np.arange(_ANCHORS, 0, -1)))
    chosen = [x[0]]
    while (position := x.searchsorted(chosen[-1] + spacing, "right")) < len(x):
        chosen.append(x[position])
    return np.unique([*chosen, x[-1]])


def _radii(left: Floats, right: Floats, anchors: Floats) -> Floats:
    """The smallest radius about each anchor that holds one of the windows `left` to `right`."""
    # The best is centred just before or after the anchor.
    after = np.searchsorted(left + right, 2 * anchors)
    windows = np.clip([after - 1, after], 0, len(left) - 1)
    return np.maximum(anchors - left[windows], right[windows] - anchors).min(axis=0)


def weighted_lowess(x: Floats, y: Floats, weights: Floats, span: float) -> Floats:
    """Lowess whose windows hold `span` of the positive weights, with no robustness pass."""
    sorted_x, order = ascending_order(x)
    y, weights = y[order], weights[order]
    anchors = _spread_anchors(sorted_x)
    cumulative = np.concatenate([[0], np.cumsum(weights)])
    ends = np.searchsorted(cumulative, cumulative[:-1] + span * cumulative[-1])
    full = ends <= len(x)
    radii = _radii(sorted_x[full], sorted_x[ends[full] - 1], anchors)
    return _at_points(sorted_x, order, anchors, _heights(sorted_x, y, weights, anchors, radii))


def interpolate(new_x: Floats, x: Floats, fitted: Floats) -> Floats:
    """Read a smoother's curve at `new_x`: linear between its points, constant outside."""
    x, order = ascending_order(x)
    return _at_points(*ascending_order(new_x), x, fitted[order])
