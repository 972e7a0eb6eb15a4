"""Newton's method on a smooth function of a few numbers, for many genes at once."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats, Ints, Mask

# For functions that vary on a scale of 1, and are exact to about 10⁻¹².
_STEP = 5e-4
_NOISE = 1e-7
_FLATTEST = 1e-5
_LONGEST_STEP = 2.0
_MOST_ROUNDS = 200


class Minimum(NamedTuple):
    # Genes × numbers.
    point: Floats
    # Genes × numbers × numbers: its product with its transpose is the inverse Hessian.
    root: Floats
    converged: Mask


@cache
def _stencil(size: int, signs: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Offsets, and the matrix that takes the values there to the gradient and the Hessian."""
    axes = np.eye(size)
    pairs = [sign * (axes[i] + axes[j]) for sign in signs for i in range(size) for j in range(i)]
    offsets = np.vstack([np.zeros(size), axes, -axes, *pairs])
    on_axes = np.eye(len(offsets))[:, 1 : 2 * size + 1]
    gradient = (on_axes[:, :size] - on_axes[:, size:]) / (2 * _STEP)
    # What each value adds beyond the first order is half its offset's quadratic form.
    excess = np.eye(len(offsets)) - np.eye(len(offsets))[0] - _STEP * offsets @ gradient.T
    forms = (offsets[:, :, None] * offsets[:, None]).reshape(len(offsets), -1) * _STEP**2 / 2
    weights = np.where(np.abs(offsets).sum(axis=1) > 1, 1.0, 1e3)[:, None]
    hessian = np.linalg.lstsq(forms * weights, excess * weights)[0]
    return offsets * _STEP, np.hstack([gradient, hessian.T])


def minimise(
    function: Callable[[Ints, Floats], Floats], start: Floats, tolerance: float
) -> Minimum:
    """`function(genes, points)` takes genes × nodes × numbers, and gives genes × nodes.

    A gene is done once its step would gain less than `tolerance`. Derivatives are differences,
    which the caller computes many at a time; a rough tolerance makes do with fewer.
    """
    n_genes, size = start.shape
    offsets, to_derivatives = _stencil(size, (1, -1) if tolerance < _NOISE else (1,))
    here, step, root = start.copy(), np.zeros_like(start), np.zeros((n_genes, size, size))
    best, gain = np.full((2, n_genes), np.inf)
    genes = np.arange(n_genes)
    for _ in range(_MOST_ROUNDS):
        values = function(genes, (here + step)[genes, None] + offsets)
        is_better = (values[:, 0] <= best[genes] + _NOISE) & np.isfinite(values).all(axis=1)
        step[genes[~is_better]] /= 4
        moved, values = genes[is_better], values[is_better]
        here[moved] += step[moved]
        best[moved] = values[:, 0]
        derivatives = (values - values[:, :1]) @ to_derivatives
        curvatures, axes = np.linalg.eigh(derivatives[:, size:].reshape(-1, size, size))
        slopes = np.einsum("gi,gia->ga", derivatives[:, :size], axes)
        bends = np.maximum(np.abs(curvatures), _FLATTEST)
        # On a ridge the slope may be 0, and either side leads down.
        least = np.where(curvatures < -_FLATTEST, _LONGEST_STEP / 8, 0)
        lengths = np.copysign(np.clip(np.abs(slopes) / bends, least, _LONGEST_STEP), -slopes)
        step[moved] = np.einsum("gia,ga->gi", axes, lengths)
        gain[moved] = -np.einsum("ga,ga->g", lengths, slopes + curvatures * lengths / 2)
        root[moved] = axes / np.sqrt(bends)[:, None]
        genes = genes[(gain[genes] > tolerance) & (np.abs(step[genes]).max(axis=1) > 1e-9)]
        if not len(genes):
            break
    # Rounding can stop a gene short of the tolerance, and yet close enough.
    converged = gain <= max(tolerance, 1e-4)
    return Minimum(here + step * (gain <= tolerance)[:, None], root, converged)
