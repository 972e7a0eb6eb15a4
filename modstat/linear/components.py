"""Estimating each gene's variance components: by REML alone, or under a prior of all genes.

Every way gives a gene some *nodes*, which are values of Λ, and a weight for each. Questions are
answered by generalised least squares at the same nodes.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.linear.mixed_equations import Gls, MixedEquations, Sums
from modstat.linear.projection import ResponseBlock
from modstat.models.observations import Observations
from modstat.models.shape_tests import described
from modstat.numerics.newton import minimise
from modstat.numerics.priors.components import ComponentPrior, quadrature
from modstat.numerics.priors.shape import (
    FITTED_GENES,
    Profile,
    ShapePosterior,
    ShapePrior,
    evenly_ranked,
    fit_shape_prior,
    shape_grid,
)

# The grid reaches a correlation of 0.999 within subjects.
_LARGEST_RATIO = 1000
# Past this many nodes, which takes some 150 subjects, a gene's own nodes are fewer.
_MOST_GRID_NODES = 40
# The share of the genes that may lie at the grid's end.
_OFF_GRID = 0.002
# A prior needs these genes for each parameter, and its nodes cover at most so many parameters.
_FEWEST_GENES, _MOST_PARAMETERS = 30, 12
_EM_GENES, _EM_ROUNDS, _EM_STEPS = 1000, 5, 8
# In deviance. A mode only places the nodes, and a REML estimate is the answer.
_MODE_TOLERANCE, _REML_TOLERANCE = 0.2, 1e-11
# Of a standard error: the step by which a variance is differentiated.
_DELTA = 1e-3
_ZERO = 1e-5


class Start(NamedTuple):
    """Per gene: its least squares without the random terms, and what its prior depends on."""

    coordinates: Floats
    centre: Floats
    rss: Floats
    df: Floats
    covariate: Floats
    # The share of d₀ that the gene takes.
    trust: Floats

    def take(self, genes: Ints) -> "Start":
        return Start._make(part[genes] for part in self)

    def residuals(self, response: ResponseBlock, q: Floats) -> Floats:
        residuals = response.values - self.centre[:, None]
        residuals -= self.coordinates @ q.T
        residuals[self.rss == 0] = 0
        return residuals

    def sums(self, equations: MixedEquations, response: ResponseBlock) -> Sums:
        residuals = self.residuals(response, equations.solver.q)
        return equations.sums(residuals, equations.noise.cell_weights(*response))

    def profile(self, gls: Gls) -> Profile:
        return Profile(gls.squares, gls.log_determinants, self.df)


class Placement(NamedTuple):
    """Where a gene's nodes lie: at `centre` + `root` · offset, for the offsets that all share."""

    centre: Floats
    root: Floats
    converged: Mask

    def points(self, offsets: Floats) -> Floats:
        return self.centre[:, None] + offsets @ self.root.mT


@dataclass(frozen=True, eq=False)
class Estimator(ABC):
    """A way to place and weigh each gene's nodes. Its methods work on one block of genes."""

    equations: MixedEquations

    @property
    @abstractmethod
    def n_nodes(self) -> int: ...

    @property
    def block_genes(self) -> int:
        """Newton's method takes about as many nodes at a time as the Hessian has entries."""
        return self.equations.block_genes(max(self.n_nodes, len(self.equations.is_variance) ** 2))

    @abstractmethod
    def place(self, sums: Sums, start: Start) -> Placement: ...

    @abstractmethod
    def factors(self, placement: Placement) -> Floats:
        """Genes (or one for all) × nodes × the parameters of Λ."""

    @abstractmethod
    def weigh(self, placement: Placement, gls: Gls, start: Start) -> tuple[ShapePosterior, Floats]:
        """The posterior, and s₀² at each node."""

    def summarise(
        self, effects: Floats, unscaled: Floats, posterior: ShapePosterior
    ) -> tuple[Floats, Floats, Floats]:
        """From genes × nodes of one contrast: its estimate, its variance and Satterthwaite's df."""
        effect = np.vecdot(posterior.weights, effects)
        variances = unscaled * posterior.variances + np.square(effects - effect[:, None])
        precision, df = described(posterior.weights, 1 / variances, posterior.df)
        return effect, 1 / precision, df


@dataclass(frozen=True, eq=False)
class Reml(Estimator):
    """Each gene alone. The parameters are sinh u, which passes through 0 and then grows as eᵘ.

    The first node is the estimate. The others lie a small share of a standard error away.
    """

    @property
    def n_nodes(self) -> int:
        return 2 * len(self.equations.is_variance) + 1

    def place(self, sums: Sums, start: Start) -> Placement:
        def deviance(genes: Ints, points: Floats) -> Floats:
            gls = self.equations.solve(sums.take(genes), np.sinh(points))
            return gls.log_determinants + start.df[genes, None] * np.log(gls.squares)

        first = np.outer(np.ones(len(start.df)), 0.7 * self.equations.is_variance)
        point, root, converged = minimise(deviance, first, _REML_TOLERANCE)
        return Placement(np.where(np.abs(point) < _ZERO, 0, point), root * np.sqrt(2), converged)

    def factors(self, placement: Placement) -> Floats:
        axes = _DELTA * np.eye(len(self.equations.is_variance))
        return np.sinh(placement.points(np.vstack([0 * axes[0], axes, -axes])))

    def weigh(self, placement: Placement, gls: Gls, start: Start) -> tuple[ShapePosterior, Floats]:
        weights = np.broadcast_to(np.eye(self.n_nodes)[0], gls.squares.shape)
        variances = gls.squares / start.df[:, None]
        return ShapePosterior(weights, variances, start.df), variances

    def summarise(
        self, effects: Floats, unscaled: Floats, posterior: ShapePosterior
    ) -> tuple[Floats, Floats, Floats]:
        """2/df is the variance of ln v, by the delta method (Giesbrecht and Burns 1985)."""
        variances = unscaled * posterior.variances
        above, below = np.split(np.log(variances[:, 1:]), 2, axis=1)
        spread = np.square((above - below) / (2 * _DELTA)).sum(axis=1)
        return effects[:, 0], variances[:, 0], 2 / (2 / posterior.df + np.nan_to_num(spread))


class _WithOutliers(ShapePrior):
    """Tukey's contaminated normal: one gene in twenty has three times the spread of θ.

    Some genes are on in one person and off in another. They are too few to shape the fitted
    prior, and a normal tail would shrink their variance between subjects until they were hits.
    """

    def log_density(self, basis: Floats) -> Floats:
        normal = super().log_density(basis)
        return normal / 9 + np.log(0.95 * np.exp(np.maximum(normal * (8 / 9), -700)) + 0.05 / 3)


@dataclass(frozen=True, eq=False)
class OnGrid(Estimator):
    """One variance, as θ = ln(1 + mγ) for at most m samples a subject, on a grid for all genes."""

    prior: ShapePrior
    largest: float

    @property
    def n_nodes(self) -> int:
        return len(self.prior.grid)

    def place(self, sums: Sums, start: Start) -> Placement:
        n_genes = len(start.df)
        return Placement(np.empty((n_genes, 0)), np.empty((n_genes, 0, 0)), np.ones(n_genes, bool))

    def factors(self, placement: Placement) -> Floats:
        return np.sqrt(np.expm1(self.prior.grid) / self.largest)[None, :, None]

    def weigh(self, placement: Placement, gls: Gls, start: Start) -> tuple[ShapePosterior, Floats]:
        posterior = self.prior.posterior(start.profile(gls), start.covariate, start.trust)
        return posterior, self.prior.variances(self.prior.basis(start.covariate))


@dataclass(frozen=True, eq=False)
class AroundMode(Estimator):
    """Any number of variances and correlations, on nodes around each gene's posterior mode."""

    prior: ComponentPrior

    @property
    def _offsets(self) -> Floats:
        return quadrature(len(self.prior.is_variance))[0]

    @property
    def n_nodes(self) -> int:
        return len(self._offsets)

    def _factors(self, shapes: Floats) -> Floats:
        """Each row of a triangle has its variance's root as its length; z sets its direction."""
        factors, (_, rows, columns) = np.exp(shapes / 2), self.equations.parameters
        for last in np.flatnonzero((rows == columns) & (rows > 0)):
            for at in range(last - rows[last], last):
                factors[..., at] = factors[..., last] * np.tanh(shapes[..., at])
                factors[..., last] /= np.cosh(shapes[..., at])
        return factors

    def place(self, sums: Sums, start: Start) -> Placement:
        basis = self.prior.basis(start.covariate, len(start.df))

        def deviance(genes: Ints, shapes: Floats) -> Floats:
            gls = self.equations.solve(sums.take(genes), self._factors(shapes))
            profile = Profile(gls.squares, gls.log_determinants, start.df[genes])
            return (
                -2 * self.prior.log_posterior(shapes, profile, basis[genes], start.trust[genes])[0]
            )

        point, root, converged = minimise(deviance, basis @ self.prior.centre, _MODE_TOLERANCE)
        return Placement(point, self._narrowed(root * np.sqrt(2)), converged)

    def _narrowed(self, root: Floats) -> Floats:
        """No wider than the prior, and symmetric, so that nodes move smoothly with the data."""
        whole = np.linalg.cholesky(self.prior.covariance)
        relative = np.linalg.inv(whole) @ root
        values, axes = np.linalg.eigh(relative @ relative.mT)
        return whole @ (axes * np.sqrt(values.clip(0, 1))[:, None]) @ axes.mT

    def factors(self, placement: Placement) -> Floats:
        return self._factors(placement.points(self._offsets))

    def weigh(self, placement: Placement, gls: Gls, start: Start) -> tuple[ShapePosterior, Floats]:
        shapes, basis = (
            placement.points(self._offsets),
            self.prior.basis(start.covariate, len(start.df)),
        )
        posterior = self.prior.posterior(shapes, start.profile(gls), basis, start.trust)
        return posterior, self.prior.variances(basis, self.prior.log_total(shapes))


def _profiled(
    estimator: Estimator, response: ResponseBlock, *start: Floats
) -> tuple[np.ndarray, ...]:
    """A `Placement`, and then a `Profile`."""
    own = Start(*start)
    sums = own.sums(estimator.equations, response)
    placement = estimator.place(sums, own)
    return *placement, *own.profile(estimator.equations.solve(sums, estimator.factors(placement)))


def _profiles(
    estimator: Estimator, observations: Observations[ResponseBlock], start: Start
) -> tuple[Placement, Profile]:
    block_genes = min(estimator.block_genes, 256)
    task = partial(_profiled, estimator)
    parts = observations.map(task, *start, block_genes=block_genes, label="Prior")
    return Placement(*parts[:3]), Profile(*parts[3:])


def _on_grid(
    equations: MixedEquations, observations: Observations[ResponseBlock], start: Start
) -> OnGrid | None:
    """`None` if no small grid covers the genes."""
    (term,), n_groups = equations.terms, len(equations.terms[0].groups.levels)
    largest = float(np.bincount(term.groups.codes, np.square(term.values[:, 0])).max())
    top = np.log1p(largest * _LARGEST_RATIO)
    grid = shape_grid(0, top, n_groups - 1, len(term.values) - n_groups)
    if len(grid) > _MOST_GRID_NODES:
        return None
    estimator = OnGrid(equations, ShapePrior.flat(grid), largest)
    profile = _profiles(estimator, observations, start)[1]
    prior = fit_shape_prior(grid, profile, start.covariate if np.ptp(start.covariate) else None)
    at_end = prior.posterior(profile, start.covariate).weights.argmax(axis=1) == len(grid) - 1
    return (
        None
        if at_end.mean() > _OFF_GRID
        else replace(estimator, prior=_WithOutliers(**vars(prior)))
    )


def _around_mode(
    equations: MixedEquations, observations: Observations[ResponseBlock], start: Start
) -> AroundMode:
    """EM, whose nodes are laid anew as the prior moves."""
    prior = ComponentPrior.vague(equations.is_variance, start.rss / start.df, start.covariate)
    for _ in range(_EM_ROUNDS):
        placement, profile = _profiles(AroundMode(equations, prior), observations, start)
        logs = np.log(profile.squares) + profile.log_determinants
        genes = np.flatnonzero(placement.converged & np.isfinite(logs).all(axis=1))
        if len(genes) < _FEWEST_GENES / 2:
            break
        shapes = placement.points(quadrature(len(prior.is_variance))[0])[genes]
        profile, basis = profile.take(genes), prior.basis(start.covariate[genes], len(genes))
        for _ in range(_EM_STEPS):
            prior = prior.updated(shapes, profile, basis)
    return AroundMode(equations, prior)


def moderated_estimator(
    equations: MixedEquations, observations: Observations[ResponseBlock], start: Start
) -> Estimator:
    """Fit the prior to some genes, spread over the variances. Or else each stands alone."""
    variances = np.where(
        (start.rss > 0) & np.isfinite(start.covariate), start.rss / start.df, np.nan
    )
    genes, size = evenly_ranked(variances, FITTED_GENES), len(equations.is_variance)
    if size == 1 and len(genes := np.sort(genes)):
        estimator = _on_grid(equations, observations.take(genes), start.take(genes))
        if estimator is not None:
            return estimator
    if len(genes) < _FEWEST_GENES * size or size > _MOST_PARAMETERS:
        return Reml(equations)
    genes = np.sort(evenly_ranked(variances, _EM_GENES))
    return _around_mode(equations, observations.take(genes), start.take(genes))
