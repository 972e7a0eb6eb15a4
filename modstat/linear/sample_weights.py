"""Weights for samples of unequal quality, by REML over all genes (Ritchie et al. 2006).

Where genes move together, thousands of them tell no more about a sample than a few independent
ones would. Samples that happen to lie close together then get high weights, and their shared error
becomes a false list. So there the weights have a further prior, normal around 1, which holds back
high weights and still lets a failed sample fall towards 0.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats
from modstat.design.design import Design
from modstat.errors import warn
from modstat.linear.least_squares import least_squares, shared_projection
from modstat.linear.noise import Noise
from modstat.linear.projection import OwnProjection, ResponseBlock, SharedProjection
from modstat.linear.residual_products import check_no_replicas, squared_correlation
from modstat.models.observations import Observations
from modstat.numerics.priors.shape import evenly_ranked

# Equal weights count for as much as this many genes.
_PRIOR_GENES = 10
# Genes that are worth fewer independent ones than the first number get the further prior, which
# counts for the second. `benchmarks.calibration real --methods voom-weights` shows the effect.
_ENOUGH_GENES, _CAUTIOUS_GENES = 100, 20
_CHECKED_GENES, _CHECKED_SAMPLES = 2_000, 200
_TOLERANCE = 1e-7
_MAX_PASSES = 100
_LONGEST_STEP = 2.0
# Below this step the iteration is near enough to linear to extrapolate.
_SETTLED_STEP = 0.3
_MEMORY = 5
# Below this the information is nearly diagonal, which spares a samples × samples solve.
_SLIGHT_LEVERAGE = 0.02


class _Totals(NamedTuple):
    """By sample, summed over genes: w r²/s², and what it should be, 1 − h."""

    observed: Floats
    expected: Floats


def _own_totals(own: OwnProjection, response: ResponseBlock) -> _Totals:
    block = own(response)
    precisions = block.solution().precisions
    spare = (block.weights > 0) - own.solver.leverages(block.factor, block.weights)
    squares = block.weights * np.square(block.residuals)
    return _Totals(precisions @ squares, np.sign(precisions) @ spare)


def _shared_totals(
    shared: SharedProjection, own: OwnProjection, response: ResponseBlock
) -> _Totals:
    residuals, fit = shared.residuals(response)
    precisions, has_gaps = fit.precisions, np.isnan(fit.mean)
    residuals[has_gaps] = 0
    observed = precisions @ np.square(residuals, out=residuals)
    expected = np.count_nonzero(precisions) * (1 - np.square(shared.u).sum(axis=1))
    gapped = response.values[has_gaps]
    for start in range(0, len(gapped), own.solver.block_genes):
        part = _own_totals(own, ResponseBlock(gapped[start : start + own.solver.block_genes]))
        observed, expected = observed + part.observed, expected + part.expected
    return _Totals(observed, expected)


def _totals(observations: Observations[ResponseBlock], design: Design, weights: Floats) -> _Totals:
    noise = Noise(weights)
    own = OwnProjection.of(design.basis, noise)
    if shared := shared_projection(observations, design, noise):
        return observations.sum(partial(_shared_totals, shared, own), label="Sample weights")
    task = partial(_own_totals, own)
    return observations.sum(task, block_genes=own.solver.block_genes, label="Sample weights")


def _information(u: Floats, expected: Floats) -> Floats:
    """That of complete genes, scaled to the df that each sample really has."""
    residual_projector = np.eye(len(u)) - u @ u.T
    scale = np.sqrt(expected.clip(0) / residual_projector.diagonal().clip(1e-6))
    information = np.square(residual_projector) * np.outer(scale, scale)
    margins = information.sum(axis=0)
    if margins.any():
        information -= np.outer(margins, margins) / margins.sum()
    return information


def _scoring_step(
    totals: _Totals, design: Design, given: Floats, quality: Floats, caution: float
) -> Floats:
    """Fisher's step in the log variances, which sum to 0. The further prior is `caution` genes."""
    u = np.linalg.svd(design.basis.q * np.sqrt(given * quality)[:, None], full_matrices=False)[0]
    score = totals.observed - totals.expected + (_PRIOR_GENES + caution * quality) * (quality - 1)
    prior = quality * (_PRIOR_GENES + caution * np.maximum(quality, 2 * quality - 1))
    sides, leverages = np.array([score, np.ones(len(u))]), np.vecdot(u, u)
    if leverages.max() < _SLIGHT_LEVERAGE:
        step, level = sides / (totals.expected * (1 - leverages) + prior)
    else:
        information = _information(u, totals.expected) + np.diag(prior)
        step, level = np.linalg.solve(information, sides.T).T
    return step - level * step.sum() / level.sum()


def _extrapolated(history: list[tuple[Floats, Floats]]) -> Floats:
    """Anderson's mixture of recent (point, step) pairs whose step would be least."""
    points, steps = np.transpose(history, (1, 2, 0))
    mixture = np.linalg.lstsq(np.diff(steps), steps[:, -1], rcond=1e-8)[0]
    return (points + steps)[:, -1] - np.diff(points + steps) @ mixture


def _solved(
    observations: Observations[ResponseBlock], design: Design, given: Floats, caution: float
) -> Floats:
    """The qualities at which the score is 0."""
    log_variances = np.zeros(len(given))
    history: list[tuple[Floats, Floats]] = []
    for _ in range(_MAX_PASSES):
        quality = np.exp(-log_variances)
        totals = _totals(observations, design, given * quality)
        step = _scoring_step(totals, design, given, quality, caution)
        if (length := np.abs(step).max()) > _SETTLED_STEP:
            history = []
            log_variances = log_variances + step * min(1, _LONGEST_STEP / length)
            continue
        history = [*history[-_MEMORY:], (log_variances, step)]
        move = _extrapolated(history) - log_variances
        log_variances = log_variances + (move if np.abs(move).max() < _LONGEST_STEP else step)
        if length < _TOLERANCE:
            break
    else:
        warn("The sample weights did not settle. Look at fit.sample_weights for a failed sample.")
    return np.exp(-log_variances)


def estimate_sample_weights(
    observations: Observations[ResponseBlock], design: Design, given: Floats, checked: bool
) -> Floats:
    """Factors on the `given` weights, of geometric mean 1. Not `checked`, they are limma's."""
    quality = _solved(observations, design, given, 0)
    if not checked:
        return quality
    with np.errstate(all="ignore"):
        precisions = least_squares(observations, design, Noise(given))[0].precisions
    if not (n_genes := np.count_nonzero(precisions)):
        return quality
    genes = np.sort(evenly_ranked(np.where(precisions > 0, precisions, np.nan), _CHECKED_GENES))
    some, key = observations.take(genes), np.where(given > 0, -quality, np.nan)
    most_precise = evenly_ranked(key, len(key))[:_CHECKED_SAMPLES]
    check_no_replicas(some, design, given, most_precise, 1 / float(np.median(precisions[genes])))
    shared = squared_correlation(
        some, design, given * quality, evenly_ranked(key, _CHECKED_SAMPLES)
    )
    if shared * _ENOUGH_GENES < 1:
        return quality
    return _solved(observations, design, given, _CAUTIOUS_GENES * shared * n_genes)
