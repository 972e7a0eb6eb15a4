"""Weights for samples of unequal quality, by REML over all genes (Ritchie et al. 2006)."""

from functools import partial
from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats, Mask
from modstat.design.design import Design
from modstat.errors import ModstatError, listing, warn
from modstat.linear.least_squares import shared_projection
from modstat.linear.noise import Noise
from modstat.linear.projection import OwnProjection, Response, SharedProjection, Solution
from modstat.models.observations import Observations

# Equal weights count for as much as this many genes.
_PRIOR_GENES = 10
_TOLERANCE = 1e-7
_MAX_PASSES = 100
_LONGEST_STEP = 2.0
# Below this step the iteration is near enough to linear to extrapolate.
_SETTLED_STEP = 0.3
_MEMORY = 5
# Below this the information is nearly diagonal, which spares a samples × samples solve.
_SLIGHT_LEVERAGE = 0.02
# Biological variation is common to all samples, so none is truly this much better than the rest.
_MOST_PRECISE = 5


class _Totals(NamedTuple):
    """By sample, summed over genes: w r²/s², and what it should be, 1 − h."""

    observed: Floats
    expected: Floats


def _precisions(fit: Solution) -> Floats:
    return np.where((fit.rss > 0) & (fit.df >= 2), fit.df / fit.rss, 0.0)


def _own_totals(own: OwnProjection, response: Response) -> _Totals:
    block = own(response)
    precisions = _precisions(block.solution())
    spare = (block.weights > 0) - own.solver.leverages(block.factor, block.weights)
    squares = block.weights * np.square(block.residuals)
    return _Totals(precisions @ squares, np.sign(precisions) @ spare)


def _shared_totals(shared: SharedProjection, own: OwnProjection, response: Response) -> _Totals:
    residuals, fit = shared.residuals(response)
    precisions, has_gaps = _precisions(fit), np.isnan(fit.mean)
    residuals[has_gaps] = 0
    observed = precisions @ np.square(residuals, out=residuals)
    expected = np.count_nonzero(precisions) * (1 - np.square(shared.u).sum(axis=1))
    gapped = response.values[has_gaps]
    for start in range(0, len(gapped), own.solver.block_genes):
        part = _own_totals(own, Response(gapped[start : start + own.solver.block_genes]))
        observed, expected = observed + part.observed, expected + part.expected
    return _Totals(observed, expected)


def _totals(observations: Observations[Response], design: Design, weights: Floats) -> _Totals:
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


def _scoring_step(totals: _Totals, design: Design, given: Floats, quality: Floats) -> Floats:
    """Fisher's step in the log variances, which sum to 0."""
    u = np.linalg.svd(design.basis.q * np.sqrt(given * quality)[:, None], full_matrices=False)[0]
    score = totals.observed - totals.expected + _PRIOR_GENES * (quality - 1)
    sides, leverages = np.array([score, np.ones(len(u))]), np.vecdot(u, u)
    if leverages.max() < _SLIGHT_LEVERAGE:
        step, level = sides / (totals.expected * (1 - leverages) + _PRIOR_GENES * quality)
    else:
        information = _information(u, totals.expected) + np.diag(_PRIOR_GENES * quality)
        step, level = np.linalg.solve(information, sides.T).T
    return step - level * step.sum() / level.sum()


def _extrapolated(history: list[tuple[Floats, Floats]]) -> Floats:
    """Anderson's mixture of recent (point, step) pairs whose step would be least."""
    points, steps = np.transpose(history, (1, 2, 0))
    mixture = np.linalg.lstsq(np.diff(steps), steps[:, -1], rcond=1e-8)[0]
    return (points + steps)[:, -1] - np.diff(points + steps) @ mixture


def _check_no_replicas(design: Design, quality: Floats, used: Mask) -> None:
    """Refuse a very high weight that rests on the agreement of just two samples.

    Residuals cannot tell two precise samples from two that share their error, and weighting the
    latter up makes a false list. It takes a third that agrees, among the samples that are fitted
    together with them: those with a positive entry in the hat matrix, as in one group.
    """
    q, typical = design.basis.q, np.quantile(quality[used], 0.5, method="lower")
    for sample in np.flatnonzero(quality > _MOST_PRECISE * typical):
        peers = np.flatnonzero((q @ q[sample] > 1e-8) & used)
        best = peers[np.argsort(-quality[peers])]
        if len(best) < 3 or quality[sample] > _MOST_PRECISE * quality[best[2]]:
            raise ModstatError(
                f"The samples {listing(design.samples[np.sort(best[:2])])} agree far more closely "
                "than the others, as technical replicates do, and a high weight would turn their "
                "shared error into false hits. If they come from one source, drop one; if not, "
                "leave sample_weights out."
            )


def estimate_sample_weights(
    observations: Observations[Response], design: Design, given: Floats
) -> Floats:
    """Factors on the `given` weights, of geometric mean 1, at which the REML score is 0."""
    log_variances = np.zeros(len(given))
    history: list[tuple[Floats, Floats]] = []
    for _ in range(_MAX_PASSES):
        quality = np.exp(-log_variances)
        step = _scoring_step(_totals(observations, design, given * quality), design, given, quality)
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
    _check_no_replicas(design, np.exp(-log_variances), given > 0)
    return np.exp(-log_variances)
