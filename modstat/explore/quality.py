"""How alike the samples are, and which of them stand out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.data.blocks import sum_blocks
from modstat.data.dataset import Dataset
from modstat.errors import ModstatError

# The sums take memory in the square of this.
MAX_SAMPLES = 5_000
# The modified z-score that marks an outlier: Iglewicz and Hoaglin (1993).
_FAR = 3.5
# Two samples of variance v are 2v apart, so twice that is a sample with three times the variance.
_OUTLIER_RATIO = 2
# A stray must also have crossed, so the milder limit of Rousseeuw and Leroy (1987) will do.
_APART = 2.5
_CROSSED = 0.75
_FEWEST = 3
_MAD_TO_SD = 1.4826


def _pair_sums(block: Floats) -> tuple[Floats, ...]:
    """Over the genes that samples i and j share: their count, and Σxᵢ, Σxᵢ² and Σxᵢxⱼ."""
    seen = ~np.isnan(block)
    if seen.all():
        ones = np.ones((block.shape[1],) * 2)
        sums, squares = block.sum(axis=0), np.square(block).sum(axis=0)
        return len(block) * ones, sums[:, None] * ones, squares[:, None] * ones, block.T @ block
    values, ones = np.where(seen, block, 0), seen.astype(np.float64)
    return ones.T @ ones, values.T @ ones, np.square(values).T @ ones, values.T @ values


@dataclass(frozen=True, eq=False)
class Likeness:
    """Samples × samples, each pair over the genes that both have."""

    correlation: Floats
    # The variance of the difference of two samples, which a shift of one does not change.
    distance: Floats
    n_genes: int

    @classmethod
    def of(cls, data: Dataset) -> "Likeness":
        n_genes, n_samples = data.shape
        if n_samples > MAX_SAMPLES:
            raise ModstatError(
                f"{n_samples:,} samples are too many to compare in pairs. The limit is "
                f"{MAX_SAMPLES:,}: take some with data[:, mask]."
            )
        # Each block gives four matrices, so it should be as large as one.
        block_genes = max(n_samples, 2_000)
        count, sums, squares, products = sum_blocks(_pair_sums, data, block_genes=block_genes)
        with np.errstate(all="ignore"):
            variance = np.maximum(squares - np.square(sums) / count, 0) / (count - 1)
            covariance = (products - sums * sums.T / count) / (count - 1)
            correlation = np.clip(covariance / np.sqrt(variance * variance.T), -1, 1)
        return cls(correlation, np.maximum(variance + variance.T - 2 * covariance, 0), n_genes)


class Outlier(NamedTuple):
    sample: int
    # Its distance from the nearest sample, over the usual one.
    ratio: float


class Stray(NamedTuple):
    sample: int
    # The group that it resembles.
    group: int


def _between_others(likeness: Likeness) -> np.ma.MaskedArray:
    distance = likeness.distance.copy()
    np.fill_diagonal(distance, np.nan)
    return np.ma.masked_invalid(distance)


def outliers(likeness: Likeness, groups: Ints) -> list[Outlier]:
    """The samples that are far from every other, by the standard of all samples and of their group.

    Going by the nearest sample keeps batches and real effects from counting. A sample that is
    alone in its group may differ for good reason, and is passed over.
    """
    nearest = _between_others(likeness).min(axis=1).filled(np.nan)
    judged = np.flatnonzero((nearest > 0) & (np.bincount(groups + 1)[groups + 1] > 1))
    if len(judged) <= _FEWEST:
        return []
    logs, groups = np.log(nearest[judged]), groups[judged]
    centre = np.median(logs)
    spread = max(_MAD_TO_SD * np.median(np.abs(logs - centre)), np.sqrt(2 / likeness.n_genes))
    margin = max(_FAR * spread, np.log(_OUTLIER_RATIO))
    found = []
    for place in np.flatnonzero(logs > centre + margin):
        mates = np.delete(logs, place)[np.delete(groups, place) == groups[place]]
        if len(mates) and logs[place] > np.median(mates) + np.log(_OUTLIER_RATIO):
            found.append(Outlier(int(judged[place]), float(np.exp((logs[place] - centre) / 2))))
    return found


def _have_crossed(own: Floats, other: Floats, noise: float) -> Mask:
    """From the sides of two groups' samples: which of `own` lie with `other`."""
    home, away = np.median(own), np.median(other)
    scatter = np.median(np.abs(np.concatenate([own - home, other - away])))
    far = _APART * max(_MAD_TO_SD * scatter, noise)
    return (away - home > far) & (own - home > max(far, _CROSSED * (away - home)))


def strays(likeness: Likeness, groups: Ints) -> list[Stray]:
    """The samples that sit with another group than their own, where the two groups lie apart.

    A sample's side is its median distance to its own group less that to the nearest one, in which
    its own noise cancels. A stray is an outlier of its group in this, and lies at least three
    quarters of the way to the other. Groups need three samples.
    """
    distance = _between_others(likeness)
    groups = np.where(distance.count(axis=1) > 0, groups, -1)
    codes = np.flatnonzero(np.bincount(groups[groups >= 0]) >= _FEWEST)
    if len(codes) < 2:
        return []
    members = groups == codes[:, None]
    to_group = np.array([np.ma.median(distance[own], axis=0).filled(np.inf) for own in members])
    homes, nearest = members.argmax(axis=0), to_group.argmin(axis=0)
    is_suspect = members.any(axis=0) & (homes != nearest)
    # What the choice of genes alone does to the difference of two distances.
    noise = float(np.ma.median(distance.min(axis=1))) * np.sqrt(2 / likeness.n_genes)
    found = []
    for home, away in set(zip(homes[is_suspect], nearest[is_suspect], strict=True)):
        with np.errstate(invalid="ignore"):
            side, own = to_group[home] - to_group[away], np.flatnonzero(members[home])
            crossed = own[_have_crossed(side[own], side[members[away]], noise)]
        found += [Stray(int(i), int(codes[away])) for i in crossed if nearest[i] == away]
    return sorted(found)
