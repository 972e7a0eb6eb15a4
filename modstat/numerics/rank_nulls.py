"""Null distributions of ranks and medians, which depend on the numbers of values alone."""

from collections.abc import Iterator
from functools import cache
from math import factorial, prod

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.numerics.priors.estimators import log_bias

# Exact null distributions of rank statistics without ties.


# R's limit for both Wilcoxon tests.
EXACT_BELOW = 50
KRUSKAL_MAX_SAMPLES = 30
KRUSKAL_MAX_LABELLINGS = 1_000_000


def _mixture(plain: Floats, shifted: Floats, shift: int, shifted_share: float) -> Floats:
    mixed = np.zeros(len(shifted) + shift)
    mixed[: len(plain)] = (1 - shifted_share) * plain
    mixed[shift:] += shifted_share * shifted
    return mixed


@cache
def mann_whitney_null(m: int, n: int) -> Floats:
    """P(U = 0, 1, …, mn). The largest value is one of the m, and beats all n, or it is not."""
    if m > n:
        return mann_whitney_null(n, m)
    if m == 0:
        return np.ones(1)
    return _mixture(mann_whitney_null(m, n - 1), mann_whitney_null(m - 1, n), n, m / (m + n))


@cache
def signed_rank_null(n: int) -> Floats:
    """P(V = 0, 1, …, n(n + 1)/2). Rank n is positive or not, with equal chance."""
    if n == 0:
        return np.ones(1)
    return _mixture(signed_rank_null(n - 1), signed_rank_null(n - 1), n, 0.5)


def is_kruskal_small(sizes: tuple[int, ...]) -> bool:
    total = sum(sizes)
    return (
        total <= KRUSKAL_MAX_SAMPLES
        and factorial(total) // prod(map(factorial, sizes)) <= KRUSKAL_MAX_LABELLINGS
    )


@cache
def kruskal_null(sizes: tuple[int, ...]) -> tuple[Floats, Floats]:
    """The ascending values of H, and the chance of reaching at least each."""
    total, capacity = sum(sizes), np.array(sizes)
    # A state is every group's count and rank sum so far, as the digits of one integer.
    sum_radix = capacity * total + 1
    radix = (capacity + 1) * sum_radix
    place = np.cumprod([1, *radix[:-1]])
    states = np.zeros(1, dtype=np.int64)
    ways: np.ndarray = np.ones(1)
    for rank in range(1, total + 1):
        state, group = np.nonzero(states[:, None] // place % radix // sum_radix < capacity)
        grown = states[state] + (place * (sum_radix + rank))[group]
        states, merged = np.unique(grown, return_inverse=True)
        ways = np.bincount(merged, ways[state])
    sums = states[:, None] // place % radix % sum_radix
    h = 12 / (total * (total + 1)) * (sums**2 / capacity).sum(axis=1) - 3 * (total + 1)
    values, merged = np.unique(h.round(9), return_inverse=True)
    at_least = np.cumsum(np.bincount(merged, ways)[::-1])[::-1]
    return values, at_least / at_least[0]


# The laws of the median and the MAD of a normal sample.
#
# The median is close to normal, and the squared MAD close to a scaled χ² on few degrees of freedom,
# which is matched to the mean and variance of its logarithm. Each formula is the large-sample limit
# with a term a + b/n, for even and for odd n. `python -m benchmarks.median_constants` fits those.


MAD_TO_SD = 1.4826
# Relative to the SD (Rousseeuw and Croux 1993).
MAD_EFFICIENCY = 0.3675
FEWEST_SAMPLES = 3
_MEDIAN = [[1.62, -2.22], [0.83, -1.65]]
_MAD_DF = [[0.4, -0.23], [0.04, -0.66]]
_MAD_BIAS = [[-2.82, -4.85], [-2.54, -7.89]]


def median_and_mad_laws(counts: Floats) -> tuple[Floats, Floats, Floats]:
    """For samples of these sizes: Var(median)/σ², and the df and c for which c·MAD²/σ² is χ²."""
    sizes = np.arange(counts.max() + 1)
    n = np.where(sizes < FEWEST_SAMPLES, np.nan, sizes)
    median, df, bias = (
        np.array(terms)[sizes.astype(np.intp) % 2].T for terms in (_MEDIAN, _MAD_DF, _MAD_BIAS)
    )
    df = MAD_EFFICIENCY * n + df[0] + df[1] / n
    scale = df * np.exp(-(bias[0] + bias[1] / n) / n - log_bias(df))
    position = counts.astype(np.intp)
    return (np.pi / 2 / (n + median[0] + median[1] / n))[position], df[position], scale[position]


# Grouping genes that have the same numbers of observed values.


def patterns(counts: Floats, wanted: Mask) -> Iterator[tuple[tuple[int, ...], Ints | slice]]:
    """Each distinct column of `counts` (groups × genes) among the wanted genes, and its genes."""
    if wanted.all() and (counts == counts[:, :1]).all():
        yield tuple(map(int, counts[:, 0])), slice(None)
    elif wanted.any():
        genes = np.flatnonzero(wanted)
        genes = genes[np.lexsort(counts[:, genes])]
        changes = np.flatnonzero(np.diff(counts[:, genes]).any(axis=0)) + 1
        for members in np.split(genes, changes):
            yield tuple(map(int, counts[:, members[0]])), members
