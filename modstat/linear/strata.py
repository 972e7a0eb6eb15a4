"""The residuals that show a contrast's error, in a mixed model.

Genes correlate differently between subjects and within them. So a gene-set test of groups of
subjects must learn the correlation from how subjects differ, and not from all residuals. In a
balanced design these are the contrast's error stratum (Nelder 1965, Proceedings of the Royal
Society A 283:147). Otherwise they are the directions whose sources of variance are most like its
own, as many as it has degrees of freedom, at the genes' median variances.
"""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from modstat.arrays import Floats, Ints
from modstat.design.hypothesis import Hypothesis
from modstat.errors import ModstatError
from modstat.linear.components import Start
from modstat.linear.mixed_equations import MixedEquations
from modstat.linear.projection import ResponseBlock

if TYPE_CHECKING:
    from modstat.linear.mixed import MixedFit

MAX_SAMPLES = 5_000
# Strata are told apart by their variances, so no term may have none.
_LEAST_RATIO = 0.05


def _sources(fit: "MixedFit", used: Ints) -> list[Floats]:
    """Matrices S (samples × effects) whose SSᵀ add up to the typical covariance."""
    shares, sources = fit.median_shares(), []
    for position, term in enumerate(fit.estimator.equations.terms):
        ratio = np.fmax(shares[term.name] / shares["residual"], _LEAST_RATIO * (1 + position / 7))
        members = np.equal.outer(term.groups.codes[used], np.arange(len(term.groups.levels)))
        # Halving keeps a term's slopes apart from its intercept.
        for column, values in enumerate(term.values[used].T):
            sources.append(members * values[:, None] * np.sqrt(ratio / 2**column))
    weights = fit.noise.sample_weights[used]
    return [*sources, np.diag(np.sqrt(weights.mean() / weights))]


def _stratum(fit: "MixedFit", vector: Floats) -> Floats:
    """Samples × df: takes residuals to coordinates that are independent and of equal variance."""
    if len(used := np.flatnonzero(fit.noise.sample_weights)) > MAX_SAMPLES:
        raise ModstatError(
            f"Allowing for correlated genes in a mixed model takes up to {MAX_SAMPLES:,} samples. "
            "Average each subject's samples, or use ms.over_representation for gene sets and "
            "empirical_null=False for shrink."
        )
    q, sources = fit.design.basis.q[used], _sources(fit, used)
    covariance = sum(source @ source.T for source in sources)
    apart = np.linalg.svd(q)[0][:, np.linalg.matrix_rank(q) :]
    variances, axes = np.linalg.eigh(apart.T @ covariance @ apart)
    directions = apart @ axes / np.sqrt(variances)
    weighted = np.linalg.solve(covariance, q)
    estimator = weighted @ np.linalg.pinv(q.T @ weighted) @ vector
    loadings = [directions.T @ source for source in sources]
    wanted = np.array([np.square(estimator @ source).sum() for source in sources])
    wanted /= wanted.sum()
    # Satterthwaite's df, from the expected information about the sources' variances.
    information = [[np.square(one.T @ other).sum() for one in loadings] for other in loadings]
    df = max(round(1 / (wanted @ np.linalg.pinv(information) @ wanted)), 1)
    unlike = np.abs(np.column_stack([np.vecdot(own, own) for own in loadings]) - wanted).sum(axis=1)
    stratum = np.zeros((len(fit.design.samples), min(df, len(unlike))))
    stratum[used] = directions[:, np.argsort(unlike, kind="stable")[:df]]
    return stratum


def _unit_coordinates(
    equations: MixedEquations, stratum: Floats, response: ResponseBlock, *start: Floats
) -> Floats:
    observed = equations.noise.cell_weights(*response) > 0
    residuals = np.where(observed, Start(*start).residuals(response, equations.solver.q), 0)
    if not observed.all():
        # A missing cell counts as one that lies on its subject's mean.
        codes = equations.terms[0].groups.codes
        totals = np.zeros((codes.max() + 1, 2, len(residuals)))
        np.add.at(totals, codes, np.stack([residuals.T, observed.T], axis=1))
        residuals += ~observed * (totals[:, 0] / np.maximum(totals[:, 1], 1))[codes].T
    coordinates = residuals @ stratum
    return np.nan_to_num(coordinates / np.linalg.norm(coordinates, axis=1, keepdims=True))


def stratum_directions(fit: "MixedFit", hypothesis: Hypothesis, genes: Ints) -> Floats:
    """These genes × the contrast's degrees of freedom: each gene's residuals as a unit vector."""
    stratum = _stratum(fit, hypothesis.vectors[:, 0])
    task = partial(_unit_coordinates, fit.estimator.equations, stratum)
    return fit.observations.take(genes).map(task, *fit.start.take(genes))
