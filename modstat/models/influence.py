"""How unevenly a question rests on the samples, which the design alone decides.

A t or F test hardly minds unequal variances or heavy tails as long as the samples that it rests on
count alike (Box and Watson 1962, Biometrika 49:93). Only other questions need their data checked.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modstat.arrays import Floats, Mask
from modstat.data.labels import Factor

# Of two groups, 9 v 11. Up to there, no ratio of variances takes the error at 0.05 past 0.075.
_EVEN_SHARE = 0.551
# The `concentration` of 2 v 3, and of just under 1 v 3.
_EVEN_CONCENTRATION, _ROBUST_CONCENTRATION = 1.1, 1.7
# The leverage of the samples that a question rests on, over the mean. Groups of 1 v 2 have 1.25.
_EVEN_LEVERAGE = 1.2
# An estimate that rests on this many samples' worth is normal enough.
_MANY_SAMPLES = 200


def _two_clusters(values: Floats) -> tuple[float, Mask]:
    """The split in two that explains the largest share of the squares: that, and the upper part."""
    centred, n = values - values.mean(), len(values)
    ordered, below = np.sort(centred), np.arange(1, n)
    between = np.square(np.cumsum(ordered[:-1])) * n / (below * (n - below))
    split = np.argmax(between)
    return between[split] / (centred @ centred), centred > ordered[split : split + 2].mean()


@dataclass(frozen=True, eq=False)
class Influence:
    """The effects are `weights`ᵀy. Both matrices have a row per sample and orthonormal columns."""

    weights: Floats
    # Of the whole design.
    basis: Floats

    @classmethod
    def of(cls, basis: Floats, vectors: Floats) -> "Influence":
        """`vectors` are one contrast of the basis's columns, or several orthogonal ones."""
        return cls(basis @ (vectors / np.linalg.norm(vectors, axis=0)), basis)

    @property
    def is_joint(self) -> bool:
        return self.weights.shape[1] > 1

    @cached_property
    def shares(self) -> Floats:
        """Each sample's share of the effects' variance."""
        return np.vecdot(self.weights, self.weights) / self.weights.shape[1]

    @cached_property
    def leverages(self) -> Floats:
        return np.vecdot(self.basis, self.basis)

    @cached_property
    def concentration(self) -> float:
        """Σa⁴(Σ|a|)², the kurtosis of the weights a among the samples that have any.

        It is 1 if they count alike, and 4(1 − 3pq) for two groups with the shares p and q.
        """
        return float(self.shares @ self.shares * np.sqrt(self.shares).sum() ** 2)

    @cached_property
    def _heavy(self) -> Mask:
        """The samples that weigh most, such as the smaller group or a covariate's far point."""
        if self.is_joint:
            return _two_clusters(np.sqrt(self.shares))[1]
        by_side, upper = _two_clusters(self.weights[:, 0])
        by_size, largest = _two_clusters(self.shares)
        if by_size > by_side:
            return largest
        return upper if 2 * upper.sum() <= len(upper) else ~upper

    def suspects(self, groups: Factor | None) -> list[Mask]:
        """The sets of samples whose noise would count for more in the effects than in σ².

        `groups` are the two that are compared, if the question has any.
        """
        if self.is_joint:
            is_uneven = self.concentration > _EVEN_CONCENTRATION
        else:
            share = self.shares @ (self.weights[:, 0] > 0)
            # A mean has only one side, and no groups.
            is_uneven = bool(_EVEN_SHARE < max(share, 1 - share) < 1 - 1e-9)
        # As in an interaction with a small group, or two small groups beside a large one.
        rests_on_small = self.shares @ self.leverages > _EVEN_LEVERAGE * self.leverages.mean()
        found = [self._heavy] if is_uneven or rests_on_small else []
        # Covariates blur the groups in the weights.
        if groups is not None and len(sizes := groups.sizes) == 2:
            if sizes.max() > _EVEN_SHARE * sizes.sum():
                found.append(groups.codes == sizes.argmin())
            if rests_on_small and (groups.codes < 0).any():
                found.append(groups.codes >= 0)
        return list({mask.tobytes(): mask for mask in found}.values())

    @property
    def needs_normal_errors(self) -> bool:
        rests_on_few = self.shares @ self.shares * _MANY_SAMPLES > 1
        return bool(rests_on_few and self.concentration > _ROBUST_CONCENTRATION)
