"""The covariance of a gene's errors: σ² W^−½ C W^−½, C being ρ within a subject."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.data.labels import Factor
from modstat.kernels import mixed as kernels
from modstat.models.solver import Cholesky, Solver, packed_places


class Subjects(NamedTuple):
    """`members[starts[s]:starts[s + 1]]` are the samples of subject s."""

    members: Ints
    starts: Ints

    @classmethod
    def of(cls, factor: Factor) -> "Subjects":
        starts = np.concatenate([[0], np.cumsum(factor.sizes)])
        return cls(np.argsort(factor.codes, kind="stable"), starts)

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    @property
    def largest(self) -> int:
        return int(self.sizes.max())

    def indicators(self) -> Floats:
        """Samples × subjects."""
        sizes = self.sizes
        indicators = np.zeros((len(self.members), len(sizes)))
        indicators[self.members, np.repeat(np.arange(len(sizes)), sizes)] = 1
        return indicators


@dataclass(frozen=True, eq=False)
class Noise:
    """What all genes share: a weight per sample, and the correlation within subjects."""

    sample_weights: Floats
    subjects: Subjects | None = None
    correlation: float = 0.0

    @cached_property
    def is_plain(self) -> bool:
        return not self.correlation and bool((self.sample_weights == 1).all())

    def cell_weights(self, values: Floats, weights: Floats | None) -> Floats:
        """Those of the cells and of the samples together; 0 where a value is missing."""
        own = 1.0 if weights is None else weights
        return np.where(np.isnan(values), 0.0, own * self.sample_weights)

    def _shares(self, power: float) -> Floats:
        """By subject size m: (1 − ρ)^power C^−power = I − share · 11ᵀ."""
        assert self.subjects is not None
        sizes = np.maximum(np.arange(self.subjects.largest + 1), 1)
        between = (1 + (sizes - 1) * self.correlation) / (1 - self.correlation)
        return (1 - between**-power) / sizes

    def _decorrelated(self, values: Floats, roots: Floats, power: float) -> Floats:
        scaled = np.multiply(values, roots / (1 - self.correlation) ** power, order="C")
        if self.correlation and self.subjects:
            kernels.subtract_shared(scaled, roots, *self.subjects, self._shares(power))
        return scaled

    def whiten(self, values: Floats, weights: Floats | None = None) -> Floats:
        """C^−½ W^½ y for each row y, whose errors are then independent and of equal variance.

        `weights` are each gene's whole weights, 0 where it is missing; by default the samples'.
        """
        whole = self.sample_weights[None] if weights is None else weights
        return self._decorrelated(values, np.sqrt(whole), 0.5)

    def weigh(self, values: Floats, weights: Floats) -> Floats:
        """W^½ C⁻¹ W^½ y for each row y."""
        if not self.correlation:
            return values * weights
        roots = np.sqrt(weights)
        return roots * self._decorrelated(values, roots, 1)

    def n_diagonal(self, solver: Solver) -> int:
        """That of the factors. A subject's samples link columns that share none."""
        return 0 if self.correlation else solver.n_separate

    def factorise(self, solver: Solver, weights: Floats, lost: Mask | None) -> Cholesky:
        """Of each gene's Qᵀ W^½ C⁻¹ W^½ Q."""
        if not (self.correlation and self.subjects):
            return solver.factorise(weights, lost)
        rows, columns = packed_places(solver.rank, solver.n_separate)
        packed = np.zeros((solver.rank * (solver.rank + 1) // 2, len(weights)))
        packed[rows * (rows + 1) // 2 + columns] = solver.normal_matrices(weights)
        roots = np.sqrt(weights.T, order="C")
        kernels.downdate(packed, solver.q, roots, *self.subjects, self._shares(1))
        return Cholesky.of(np.divide(packed, 1 - self.correlation, out=packed), lost)
