"""An orthonormal basis of a design's columns, in which every model is fitted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modstat.arrays import Floats, Mask
from modstat.data.threads import single_threaded_blas

# Columns count as dependent below this share of the largest singular value.
RANK_TOLERANCE = 1e-9
_ESTIMABLE_TOLERANCE = 1e-7
# With fewer, setting them apart saves nothing.
_FEWEST_SEPARATE = 8


def unit_columns(matrix: Floats) -> tuple[Floats, Floats]:
    """The columns scaled to length 1, and their lengths (1 for a column of zeros)."""
    lengths = np.linalg.norm(matrix, axis=0)
    lengths[lengths == 0] = 1
    return matrix / lengths, lengths


def span(matrix: Floats) -> Floats:
    """Orthonormal columns with the span of `matrix`, whatever the scale of each of its own."""
    left, singular, _ = np.linalg.svd(unit_columns(matrix)[0], full_matrices=False)
    return left[:, singular > RANK_TOLERANCE * singular.max(initial=0)]


def _separate_columns(matrix: Floats) -> list[int]:
    """Columns of which no two share a sample, taking the sparsest first; none if there are few."""
    if matrix.shape[1] < _FEWEST_SEPARATE:
        return []
    filled, taken, chosen = (matrix != 0).T.copy(), np.zeros(len(matrix), dtype=bool), []
    for column in np.argsort(filled.sum(axis=1), kind="stable"):
        if filled[column].any() and not (filled[column] & taken).any():
            taken |= filled[column]
            chosen.append(column)
    return chosen if len(chosen) >= _FEWEST_SEPARATE else []


def _decompose(scaled: Floats) -> tuple[Floats, Floats, Floats]:
    """Of columns no longer than 1: Q, the map from γ to β, and the directions that are lost."""
    left, singular, right = np.linalg.svd(scaled, len(scaled) < scaled.shape[1])
    rank = np.count_nonzero(singular > RANK_TOLERANCE * singular.max(initial=1))
    return left[:, :rank], right[:rank].T / singular[:rank], right[rank:].T


def _decompose_around(scaled: Floats, separate: list[int]) -> tuple[Floats, Floats, Floats]:
    """The same, where the `separate` columns are orthonormal already, and so begin Q."""
    others = np.setdiff1d(np.arange(scaled.shape[1]), separate)
    first, rest = scaled[:, separate], scaled[:, others]
    shares = first.T @ rest
    q, to_rest, lost = _decompose(rest - first @ shares)
    # What rounding left of the first columns has been magnified.
    left_over = first.T @ q
    q -= first @ left_over
    to_scaled = np.zeros((scaled.shape[1], len(separate) + q.shape[1]))
    to_scaled[separate, np.arange(len(separate))] = 1
    to_scaled[separate, len(separate) :] = -shares @ to_rest - left_over
    to_scaled[others, len(separate) :] = to_rest
    blind = np.empty((scaled.shape[1], lost.shape[1]))
    blind[separate], blind[others] = -shares @ lost, lost
    blind = np.linalg.qr(blind)[0]
    return np.hstack([first, q]), to_scaled - blind @ (blind.T @ to_scaled), blind


@dataclass(frozen=True, eq=False)
class Basis:
    """X β = Q γ. Fits find the *coordinates* γ, which stay well conditioned however X is coded.

    Attributes
    ----------
    q
        Samples × rank, orthonormal. The columns of a factor of many levels, such as patients,
        come first, so that QᵀWQ is diagonal but for its last rows.
    to_coefficients
        Coefficients × rank: one solution β, from γ.
    """

    q: Floats
    to_coefficients: Floats
    # The directions of the scaled coefficients that the design cannot see.
    _blind: Floats
    lengths: Floats

    @classmethod
    def of(cls, matrix: Floats) -> "Basis":
        scaled, lengths = unit_columns(matrix)
        separate = _separate_columns(matrix)
        with single_threaded_blas:
            q, to_scaled, blind = (
                _decompose_around(scaled, separate) if separate else _decompose(scaled)
            )
        return cls(np.ascontiguousarray(q), to_scaled / lengths[:, None], blind, lengths)

    @property
    def rank(self) -> int:
        return self.q.shape[1]

    @cached_property
    def constant(self) -> Floats | None:
        """The coordinates of a column of ones, if the design spans it."""
        coordinates = self.q.sum(axis=0)
        return coordinates if np.abs(self.q @ coordinates - 1).max() <= 1e-11 else None

    def vectors(self, contrasts: Floats) -> Floats:
        """Estimable contrasts of the coefficients (a column each) as contrasts of γ."""
        return self.to_coefficients.T @ contrasts

    def unseen(self, contrasts: Floats) -> Floats:
        """The part of each contrast that the design cannot see, relative to the whole."""
        scaled, _ = unit_columns(contrasts / self.lengths[:, None])
        return self._blind @ (self._blind.T @ scaled)

    def is_estimable(self, contrasts: Floats) -> Mask:
        if not self._blind.size:
            return np.ones(contrasts.shape[1], dtype=bool)
        return np.linalg.norm(self.unseen(contrasts), axis=0) <= _ESTIMABLE_TOLERANCE

    def estimable_part(self, contrasts: Floats) -> Floats:
        """Contrasts that span every estimable combination of the given ones."""
        if self.is_estimable(contrasts).all():
            return contrasts
        scaled = span(contrasts / self.lengths[:, None])
        _, singular, right = np.linalg.svd(self._blind.T @ scaled)
        n_unseen = np.count_nonzero(singular > _ESTIMABLE_TOLERANCE)
        return scaled @ right[n_unseen:].T * self.lengths[:, None]
