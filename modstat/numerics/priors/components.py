"""A prior on several variance components, as well as on each gene's scale.

It extends `shape` to where no grid would do. A gene's shape φ holds the logs of its variances
relative to σ², and Fisher's z of their correlations. φ is multivariate normal over the genes, and
σ² has limma's prior, with ln s₀² linear in the log of the total relative variance. Each gene sums
φ out on nodes of its own, laid around its posterior mode (adaptive quadrature: Naylor and Smith
1982, Applied Statistics 31:214).
"""

from dataclasses import dataclass, replace
from functools import cache
from itertools import count, islice

import numpy as np
from scipy import special

from modstat.arrays import Floats, Mask
from modstat.numerics.priors.estimators import (
    df_with_log_spread,
    log_bias,
    log_spread,
    natural_spline_basis,
    per_distinct,
    spline_knots,
)
from modstat.numerics.priors.shape import Profile, ShapePosterior, normalise

# Fewer genes than this per fitted number of a trend would fit their own noise.
_GENES_PER_PARAMETER = 10
_MOST_DF = 1e3
# Of φ in any direction: no narrower than the nodes resolve, and no wider than a variance can be.
_VARIANCE_LIMITS = (0.02, 25.0)


@cache
def quadrature(size: int) -> tuple[Floats, Floats]:
    """Nodes × `size`, and the logs of their weights for an integral in a standard normal's units.

    The nodes are a Kronecker sequence and its mirror image, spread wider than the normal law so as
    to reach its tails, and then adjusted to give its first two moments exactly.
    """
    half, width = 8 * size, 1 + 0.6 / np.sqrt(size)
    primes = (n for n in count(2) if all(n % divisor for divisor in range(2, n)))
    sequence = np.outer(np.arange(1, half + 1), np.sqrt(list(islice(primes, size)))) % 1
    # Ranks spread each coordinate evenly, and the mirror image supplies the first one's other half.
    levels = (sequence.argsort(axis=0).argsort(axis=0) + 0.5) / half
    levels[:, 0] /= 2
    nodes = width * special.ndtri(np.vstack([levels, 1 - levels]))
    weights = special.softmax(np.square(nodes).sum(axis=1) * (width**-2 - 1) / 2)
    values, axes = np.linalg.eigh((nodes.T * weights) @ nodes)
    nodes = nodes @ (axes / np.sqrt(values)) @ axes.T
    return nodes, np.log(weights) + np.square(nodes).sum(axis=1) / 2


@dataclass(frozen=True, eq=False)
class ComponentPrior:
    """φ ~ N(`centre`, `covariance`), and ln s₀² = `log_variance` + `slope` ln(1 + Σγ).

    `centre` and `log_variance` have a row for each coefficient of a spline with `knots`.
    """

    # Which entries of φ are the logs of variances γ.
    is_variance: Mask
    df: float
    slope: float
    covariance: Floats
    centre: Floats
    log_variance: Floats
    knots: Floats | None

    @classmethod
    def vague(
        cls, is_variance: Mask, variances: Floats, covariate: Floats | None
    ) -> "ComponentPrior":
        """A start for genes with these total variances."""
        knots = None if covariate is None else spline_knots(covariate)
        if knots is not None and not 1 < len(knots) <= len(variances) / _GENES_PER_PARAMETER / 2:
            knots = None
        constant = np.eye(1 if knots is None else len(knots))[0]
        covariance = np.diag(np.where(is_variance, 4.0, 1.0))
        centre, log_variance = np.outer(constant, is_variance), constant * np.log(variances).mean()
        return cls(is_variance, 0.1, -1.0, covariance, -centre, log_variance, knots)

    def basis(self, covariate: Floats | None, n_genes: int) -> Floats:
        if self.knots is None or covariate is None:
            return np.ones((n_genes, 1))
        return natural_spline_basis(covariate, self.knots)

    def log_total(self, shapes: Floats) -> Floats:
        return np.log1p(np.exp(shapes) @ self.is_variance.astype(np.float64))

    def variances(self, basis: Floats, log_total: Floats) -> Floats:
        """s₀², genes × nodes."""
        return np.exp((basis @ self.log_variance)[:, None] + self.slope * log_total)

    def log_posterior(
        self, shapes: Floats, profile: Profile, basis: Floats, trust: Floats
    ) -> tuple[Floats, Floats]:
        """At genes × nodes × φ: the log density up to a constant, and the moderated σ²."""
        log_total, prior_df = self.log_total(shapes), self.df * trust[:, None]
        df = profile.df[:, None] + prior_df
        variances = (profile.squares + prior_df * self.variances(basis, log_total)) / df
        whitener = np.linalg.inv(np.linalg.cholesky(self.covariance)).T
        distances = (shapes - (basis @ self.centre)[:, None]).reshape(-1, len(whitener)) @ whitener
        deviance = np.einsum("ki,ki->k", distances, distances).reshape(variances.shape)
        deviance += profile.log_determinants + df * np.log(variances)
        return (prior_df * self.slope * log_total - deviance) / 2, variances

    def posterior(
        self, shapes: Floats, profile: Profile, basis: Floats, trust: Floats
    ) -> ShapePosterior:
        """On the nodes of `quadrature`. `trust` scales a gene's d₀."""
        weights, variances = self.log_posterior(shapes, profile, basis, trust)
        weights += quadrature(shapes.shape[2])[1]
        normalise(weights)
        return ShapePosterior(weights, variances, profile.df + self.df * trust)

    def updated(self, shapes: Floats, profile: Profile, basis: Floats) -> "ComponentPrior":
        """A step of EM: fit the prior's moments to the genes' nodes, weighted by the posterior.

        For σ² these are limma's moments of the log variances (Smyth 2004).
        """
        n_genes, _, size = shapes.shape
        weights = self.posterior(shapes, profile, basis, np.ones(n_genes)).weights
        logs = np.log(profile.squares / profile.df[:, None])
        logs += per_distinct(log_bias, profile.df)[:, None]
        values = np.dstack([shapes, self.log_total(shapes), logs])
        coefficients = np.linalg.lstsq(basis, (weights[:, None] @ values)[:, 0])[0]
        values -= (basis @ coefficients)[:, None]
        values = values.reshape(-1, size + 2)
        moments = (values.T * weights.ravel()) @ values / (n_genes - basis.shape[1])
        # The small ridge is for a total that hardly varies, and so has no slope.
        slope = moments[-1, -2] / (moments[-2, -2] + 1e-3)
        spread = moments[-1, -1] - slope * moments[-1, -2]
        excess = spread - per_distinct(log_spread, profile.df).mean()
        df = df_with_log_spread(max(excess, 2 / _MOST_DF))
        log_variance = coefficients[:, -1] - slope * coefficients[:, -2]
        log_variance[0] -= log_bias(np.asarray(df))
        values, axes = np.linalg.eigh(moments[:size, :size])
        return replace(
            self,
            df=df,
            slope=float(slope),
            covariance=(axes * values.clip(*_VARIANCE_LIMITS)) @ axes.T,
            centre=coefficients[:, :size],
            log_variance=log_variance,
        )
