"""Each gene's residuals as a unit vector, in coordinates that are independent under the model.

They show how genes correlate, which gene-set tests and shrunken effects allow for.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modstat.arrays import Floats, Mask
from modstat.kernels.linear import householder_qr, unit_coordinates
from modstat.linear.noise import Noise
from modstat.linear.projection import ResponseBlock

_DEPENDENT = 1e-8


def _echelon(columns: Floats) -> Floats:
    """The one basis of their span that is the identity on the first samples where it can be."""
    rows = columns.T.copy()
    for step in range(len(rows)):
        sizes = np.abs(rows[step:])
        if not (candidates := np.flatnonzero(sizes.max(axis=0) > _DEPENDENT)).size:
            return rows[:step]
        sample = candidates[0]
        best = step + int(sizes[:, sample].argmax())
        rows[[step, best]] = rows[[best, step]]
        pivot = rows[step] / rows[step, sample]
        rows -= np.outer(rows[:, sample], pivot)
        rows[step] = pivot
    return rows


def _standard_design(q: Floats, vector: Floats) -> Floats:
    """Columns × samples: the null model, with any constant first, and then the tested column.

    Householder coordinates depend on a design's columns and their order. These depend only on
    the model and the hypothesis.
    """
    rotation = np.linalg.qr(vector, mode="complete").Q
    null, tested = _echelon(q @ rotation[:, 1:]), q @ rotation[:, 0]
    if len(null) and np.allclose(null.sum(axis=0), 1, rtol=0, atol=_DEPENDENT):
        null[0] = 1
    tested -= null.T @ np.linalg.lstsq(null.T, tested)[0]
    return np.vstack([null, _echelon(tested[:, None])])


@dataclass(frozen=True, eq=False)
class Directions:
    """Takes a block, with its genes' coordinates and centres, to genes × residual df."""

    q: Floats
    design: Floats
    noise: Noise

    @classmethod
    def of(cls, q: Floats, vector: Floats, noise: Noise) -> "Directions":
        """For the contrast `vector` of the design's basis `q`."""
        counted = noise.sample_weights > 0
        standard = _standard_design(q[counted], vector)
        design = np.zeros((len(standard), len(q)))
        design[:, counted] = standard
        return cls(q, design, noise)

    @cached_property
    def _counted(self) -> Mask | slice:
        weights = self.noise.sample_weights
        return slice(None) if weights.all() else weights > 0

    def _normals(self, weights: Floats | None) -> Floats:
        if weights is None:
            whitened = self.noise.whiten(self.design)[None]
        else:
            whitened = np.stack([self.noise.whiten(c[None], weights) for c in self.design], axis=1)
        normals = np.ascontiguousarray(whitened[..., self._counted])
        householder_qr(normals)
        return normals

    def __call__(self, block: ResponseBlock, coordinates: Floats, centre: Floats) -> Floats:
        response, weights = block
        residuals = response - centre[:, None]
        residuals -= coordinates @ self.q.T
        missing = np.isnan(residuals) if weights is None else np.isnan(residuals) | ~(weights > 0)
        np.copyto(residuals, 0, where=missing)
        if weights is not None:
            # A missing cell counts as one that lies on the fit, so all genes keep the same rank.
            usual = np.mean(weights, axis=1, where=~missing, keepdims=True)
            weights = np.where(missing, usual, weights) * self.noise.sample_weights
        if weights is not None or not self.noise.is_plain:
            residuals = self.noise.whiten(residuals, weights)
        residuals = np.ascontiguousarray(residuals[:, self._counted])
        out = np.empty((len(residuals), residuals.shape[1] - len(self.design)))
        unit_coordinates(self._normals(weights), residuals, out)
        return out


def plain_directions(q: Floats, vector: Floats, residuals: Floats) -> Floats:
    """Of residuals that are of equal variance already."""
    directions = Directions.of(q, vector, Noise(np.ones(len(q))))
    nothing = np.zeros((len(residuals), q.shape[1]))
    return np.nan_to_num(directions(ResponseBlock(residuals, None), nothing, nothing[:, 0]))
