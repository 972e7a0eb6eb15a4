"""Least squares on one block of genes: by one projection for all, or gene by gene."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.data.matrix import as_block
from modstat.design.basis import Basis
from modstat.kernels.linear import centre_complete, centre_weighted
from modstat.linear.noise import Noise
from modstat.models.solver import Cholesky, Solver
from modstat.numerics.rounding import is_rounding_noise

# Below this share of the total, a residual sum of squares found by subtraction loses digits.
_CANCELLATION = 1e-3


class ResponseBlock(NamedTuple):
    """A block as linear models take it: genes × samples, with NaN for a missing value."""

    values: Floats
    # Of the cells, not counting those of the samples.
    weights: Floats | None = None


class Solution(NamedTuple):
    """Per gene. The coordinates are those of the response less its `centre`."""

    coordinates: Floats
    centre: Floats
    mean: Floats
    # 0 where it is no more than rounding.
    rss: Floats
    df: Floats
    is_constant: np.ndarray

    @property
    def precisions(self) -> Floats:
        """1/s², or 0 for a gene whose residuals say nothing about single samples."""
        return np.where((self.rss > 0) & (self.df >= 2), self.df / self.rss, 0.0)

    def take(self, genes: Ints) -> "Solution":
        return Solution._make(part[genes] for part in self)


def _solution(
    coordinates: Floats,
    summary: Floats,
    rss: Floats,
    df: Floats,
    count: Floats | float,
    weight: Floats | float,
    squares: Floats,
) -> Solution:
    centre, mean = summary[:2]
    size = np.sqrt(squares + weight * np.square(centre))
    is_constant = is_exact = is_rounding_noise(rss, size)
    if is_exact.any() or not df.all():
        rss = np.where(is_exact | (df == 0), 0.0, rss)
        is_constant = is_rounding_noise(squares, size) & (count > 1)
    return Solution(coordinates, centre, mean, rss, df, is_constant)


@dataclass(frozen=True, eq=False)
class SharedProjection:
    """For genes with every sample and no weights of their own: one QR serves them all.

    It answers for their common covariance as a `Cholesky` of one gene would.
    """

    noise: Noise
    shift: bool
    # The whitened basis is `u @ inv(root)`, and the coordinates' covariance `root @ root.T`.
    u: Floats
    root: Floats

    @classmethod
    def of(cls, basis: Basis, noise: Noise) -> "SharedProjection":
        shift = basis.constant is not None
        if noise.is_plain:
            return cls(noise, shift, basis.q, np.eye(basis.rank))
        u, triangle = np.linalg.qr(noise.whiten(basis.q.T).T)
        return cls(noise, shift, np.ascontiguousarray(u), np.linalg.inv(triangle))

    def _whitened(self, response: Floats) -> tuple[Floats, Floats]:
        centred, summary = np.empty(response.shape), np.empty((3, len(response)))
        weights = self.noise.sample_weights
        scales = np.ones(len(weights)) if self.noise.correlation else np.sqrt(weights)
        centre_complete(as_block(response), self.shift, scales, centred, summary)
        if self.noise.correlation:
            centred = self.noise.whiten(centred)
            summary[2] = np.vecdot(centred, centred)
        return centred, summary

    def _summarise(self, values: Floats, summary: Floats, effects: Floats) -> Solution:
        squares = summary[2]
        rss = squares - np.einsum("gr,gr->g", effects, effects)
        if (close := rss < _CANCELLATION * squares).any():
            rss[close] = np.square(values[close] - effects[close] @ self.u.T).sum(axis=1)
        n_samples, rank = self.u.shape
        df = np.full(len(values), float(n_samples - rank))
        coordinates = effects if self.noise.is_plain else effects @ self.root.T
        weight = float(self.noise.sample_weights.sum())
        return _solution(coordinates, summary, rss, df, n_samples, weight, squares)

    def fit(self, response: ResponseBlock) -> Solution:
        """A gene with a gap gets NaN throughout."""
        values, summary = self._whitened(response.values)
        return self._summarise(values, summary, values @ self.u)

    def residuals(self, response: ResponseBlock) -> tuple[Floats, Solution]:
        """The whitened residuals too."""
        values, summary = self._whitened(response.values)
        effects = values @ self.u
        solution = self._summarise(values, summary, effects)
        values -= effects @ self.u.T
        return values, solution

    def variances(self, vectors: Floats) -> Floats:
        return np.square(self.root.T @ vectors).sum(axis=0)[None]

    def covariance(self, vectors: Floats) -> Floats:
        return (vectors.T @ self.root @ self.root.T @ vectors)[None]

    def wald(self, vectors: Floats, effects: Floats) -> Floats:
        triangle = np.linalg.qr(self.root.T @ vectors, mode="r")
        return np.square(effects @ np.linalg.inv(triangle)).sum(axis=1)


@dataclass(frozen=True, eq=False)
class WeightedBlock:
    """Genes with their own weights or gaps, each with its own factor."""

    solver: Solver
    noise: Noise
    centred: Floats
    # Of the cells and the samples together; 0 where missing.
    weights: Floats
    summary: Floats
    rank: Floats
    factor: Cholesky

    @cached_property
    def coordinates(self) -> Floats:
        return self.solver.coordinates(self.factor, self.noise.weigh(self.centred, self.weights))

    @cached_property
    def residuals(self) -> Floats:
        """Not weighted, and meaningless where the weight is 0."""
        fitted = self.solver.fitted(self.coordinates)
        return np.subtract(self.centred, fitted, out=fitted)

    def solution(self) -> Solution:
        count, weight, squares = self.summary[2:]
        rss = np.einsum("gn,gn->g", self.residuals, self.noise.weigh(self.residuals, self.weights))
        df = count - self.rank
        return _solution(self.coordinates, self.summary, rss, df, count, weight, squares)


@dataclass(frozen=True, eq=False)
class OwnProjection:
    """Makes a `WeightedBlock` of a `ResponseBlock`."""

    solver: Solver
    noise: Noise
    shift: bool

    @classmethod
    def of(cls, basis: Basis, noise: Noise) -> "OwnProjection":
        return cls(Solver(basis.q), noise, basis.constant is not None)

    def __call__(self, block: ResponseBlock) -> WeightedBlock:
        response, cell_weights = block
        weights, centred = np.empty(response.shape), np.empty(response.shape)
        sample_weights = 1.0 if self.noise.is_plain else self.noise.sample_weights
        np.multiply(1 if cell_weights is None else cell_weights, sample_weights, weights)
        summary = np.empty((5, len(response)))
        centre_weighted(as_block(response), self.shift, weights, centred, summary)
        rank, lost = np.full(len(response), float(self.solver.rank)), None
        if (summary[2] < response.shape[1]).any():
            lost = self.solver.lost_directions(weights > 0)
            rank -= lost.sum(axis=1)
        factor = self.noise.factorise(self.solver, weights, lost)
        return WeightedBlock(self.solver, self.noise, centred, weights, summary, rank, factor)
