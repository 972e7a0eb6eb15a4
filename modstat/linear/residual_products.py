"""How the samples' residuals go together, over many genes.

Sample weights take the genes as independent, and the samples too. These are the checks of both.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from modstat.arrays import Floats, Ints
from modstat.design.design import Design
from modstat.errors import ModstatError, listing
from modstat.linear.noise import Noise
from modstat.linear.projection import OwnProjection, ResponseBlock
from modstat.models.observations import Observations

# Biological variation is common to all samples, so no two are truly this much closer, in variance.
_CLOSEST = 4
# The chance that independent genes and samples fail a check.
_LEVEL = 1e-4


class _Products(NamedTuple):
    """Samples × samples, summed over the genes that have both, of residuals e = √w r/s."""

    # eᵢeⱼ and eᵢ², and what they should be.
    products: Floats
    expected_products: Floats
    squares: Floats
    expected_squares: Floats
    genes: Floats


def _of_block(
    own: OwnProjection, samples: Ints, added: float, response: ResponseBlock
) -> _Products:
    block = own(response)
    precisions = block.solution().precisions[:, None]
    roots = np.sqrt(block.weights[:, samples] * (precisions > 0))
    residuals = roots * block.residuals[:, samples] * np.sqrt(precisions / (1 + added * precisions))
    u = np.array([block.factor.whiten(row).T for row in own.solver.q[samples]]) * roots.T[:, None]
    seen = np.sign(roots)
    spare, u = seen.T - np.einsum("nrg,nrg->ng", u, u), u.reshape(len(u), -1)
    expected = np.diag(seen.sum(axis=0)) - u @ u.T
    squares = np.square(residuals).T @ seen
    return _Products(residuals.T @ residuals, expected, squares, spare @ seen, seen.T @ seen)


def _products(
    observations: Observations[ResponseBlock],
    design: Design,
    weights: Floats,
    samples: Ints,
    added: float = 0,
) -> _Products:
    """With `added` added to each gene's s²."""
    own = OwnProjection.of(design.basis, Noise(weights))
    task = partial(_of_block, own, samples, added)
    return observations.sum(task, block_genes=own.solver.block_genes, label="Sample weights")


def squared_correlation(
    observations: Observations[ResponseBlock], design: Design, weights: Floats, samples: Ints
) -> float:
    """The genes' mean squared correlation, beyond chance.

    It is the χ² of the samples' covariance against that of the fitted `weights`, per gene and df.
    Its inverse is the number of independent genes that would tell as much about a variance.
    """
    sums, n = _products(observations, design, weights, samples), len(samples)
    df, n_genes = (
        max(int(np.count_nonzero(weights)) - design.basis.rank, 1),
        max(sums.genes.max(), 1),
    )
    misfit = np.square(sums.products - sums.expected_products).sum() / n_genes * (df + 2) / (2 * df)
    free = max(min(df * (df + 1) / 2 - n, n * (n - 1) / 2), 1)
    return max(misfit - special.chdtri(free + n, _LEVEL), 0) / free / n_genes


def check_no_replicas(
    observations: Observations[ResponseBlock],
    design: Design,
    weights: Floats,
    samples: Ints,
    typical_variance: float,
) -> None:
    """Refuse two samples that agree far more closely than any three do.

    Residuals cannot tell two precise samples from two that share their error, and weighting the
    latter up makes a false list. Samples are compared with those that are fitted together with
    them, as in one group: they have a positive entry in the hat matrix. Samples that share a
    random effect are expected to agree.
    """
    # Dividing by a gene's own s² alone would even out the distances.
    sums = _products(observations, design, weights, samples, typical_variance)
    observed = sums.squares + sums.squares.T - 2 * sums.products
    expected = sums.expected_squares + sums.expected_squares.T - 2 * sums.expected_products
    are_peers = (sums.expected_products < -1e-8 * sums.genes) & (expected > 1e-6 * sums.genes)
    for term in design.random:
        are_peers &= np.not_equal.outer(term.groups.codes[samples], term.groups.codes[samples])
    if not are_peers.any():
        return
    distances = np.divide(observed, expected, np.full(observed.shape, np.inf), where=are_peers)
    nearest, second = np.sort(distances, axis=1)[:, :2].T
    # Groups of two have no third, and are compared with each other.
    usual = second.min() if np.isfinite(second).any() else nearest[nearest < np.inf].max()
    pair = np.unravel_index(distances.argmin(), distances.shape)
    by_chance = special.fdtri(sums.genes[pair], sums.genes[pair], 1 - _LEVEL / are_peers.sum())
    if distances[pair] * max(_CLOSEST, by_chance) < usual:
        raise ModstatError(
            f"The samples {listing(design.samples[np.sort(samples[list(pair)])])} agree far more "
            "closely than the others, as technical replicates do, and a high weight would turn "
            "their shared error into false hits. If they come from one source, drop one; if not, "
            "leave sample_weights out."
        )
