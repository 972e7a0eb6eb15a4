"""The families of `glm`: each one's link, variance and deviance. η includes the offset."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy import special

from modstat.arrays import Floats, Ints, Mask
from modstat.kernels.negative_binomial import newton_terms, unit_deviances
from modstat.models.observations import Block
from modstat.models.solver import Solver

FamilyName: TypeAlias = Literal[
    "nb", "poisson", "quasipoisson", "binomial", "quasibinomial", "gaussian", "zip", "zinb"
]
# At this φ the negative binomial's formulas are Poisson's to the last digit, and still finite.
_POISSON = 1e-100
_RUNAWAY = 7
_LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)
_BLOCK_CELLS = 100_000
# A fit holds about twenty arrays of a block's size.
MOST_CELLS = 1 << 20
# Newton's method leaves an error of about its square.
TOLERANCE = 1e-9


class Cells(NamedTuple):
    """Samples × genes, so that loops run along the genes. A missing cell is 0 with weight 0.

    For a binomial, `y` is the proportion and `weights` include the trials. `offset` and `trials`
    may have one column for all genes. `dispersion` (φ) and `inflation` (π) are per gene.
    """

    y: Floats
    log_y: Floats
    weights: Floats
    offset: Floats
    trials: Floats
    dispersion: Floats
    inflation: Floats

    @classmethod
    def of(cls, block: Block, logs: bool = True) -> "Cells":
        """The block's parameters, once there are any, are its dispersions."""

        def laid_out(given: Floats | None, default: float) -> Floats:
            given = np.full(block.values.shape[1], default) if given is None else given
            return given[:, None] if given.ndim == 1 else np.array(given.T, order="C")

        y, offset = np.array(block.values.T, order="C"), laid_out(block.offsets, 0.0)
        trials = laid_out(block.trials, 1.0)
        weights = np.broadcast_to(laid_out(block.weights, 1.0) * trials, y.shape).copy()
        if block.trials is not None:
            y /= trials
        if (missing := np.isnan(y) | (weights == 0)).any():
            y[missing] = weights[missing] = 0
            offset, trials = np.nan_to_num(offset), np.where(trials > 0, trials, 1)
        zero = np.zeros(y.shape[1])
        dispersion = zero if block.parameters is None else np.array(block.parameters)
        cells = cls(y, y, weights, offset, trials, dispersion, zero)
        return cells.with_y(y) if logs else cells

    def take(self, genes: Ints | Mask) -> "Cells":
        n_genes = self.y.shape[1]
        chosen = np.flatnonzero(genes) if genes.dtype == bool else genes
        if len(chosen) == n_genes:
            return self
        return Cells(*(p.take(chosen, axis=-1) if p.shape[-1] == n_genes else p for p in self))

    def of_samples(self, samples: Ints) -> "Cells":
        return Cells(*(part[samples] if part.ndim == 2 else part for part in self))

    def with_y(self, y: Floats) -> "Cells":
        """`log_y` is 0 at 0, for products such as y log y."""
        logs = y + (y == 0)
        return self._replace(y=y, log_y=np.log(logs, out=logs))

    @property
    def one_count(self) -> Floats | float:
        """The size of one count in each gene: 1, or less for a gene of tiny proportions."""
        total = np.einsum("ig,ig->g", self.trials, self.y)
        return np.where(total > 0, np.minimum(total, 1), 1) if total.min(initial=1) < 1 else 1.0

    def mean_count(self) -> tuple[Floats, Floats]:
        """Each gene's mean count in a library of typical size, and the log of that size."""
        observed = (self.weights > 0).astype(np.float64)
        n = observed.sum(axis=0)
        offset = np.einsum("ig,ig->g", self.offset, observed) / n
        return np.einsum("ig,ig->g", self.y, np.exp(-self.offset)) * np.exp(offset) / n, offset


class Terms(NamedTuple):
    """Per cell, with its weight: the deviance, and the log-likelihood's ∂/∂η and −∂²/∂η²."""

    deviance: Floats
    score: Floats
    curvature: Floats


class Distribution(ABC):
    """What the solver needs to know of a family."""

    link: str

    @abstractmethod
    def mean(self, eta: Floats, inflation: Floats) -> Floats: ...

    @abstractmethod
    def variance_at(self, mean: Floats, cells: Cells) -> Floats:
        """Of a cell of weight 1, before any quasi-likelihood scale."""

    def variance(self, eta: Floats, cells: Cells) -> Floats:
        return self.variance_at(self.mean(eta, cells.inflation), cells)

    @abstractmethod
    def guess(self, cells: Cells) -> Floats:
        """A finite η near each cell's own value."""

    @abstractmethod
    def terms(self, eta: Floats, cells: Cells) -> Terms: ...

    @abstractmethod
    def log_likelihood(self, deviance: Floats, cells: Cells) -> Floats:
        """Per gene, from its total deviance."""

    def information(self, eta: Floats, cells: Cells) -> Floats:
        """The expected curvature. Under a canonical link it is the variance."""
        return cells.weights * self.variance(eta, cells)

    def without_inflation(self, eta: Floats, cells: Cells) -> tuple["Distribution", Cells]:
        """The family of the counts, each cell weighted by its chance of belonging to it."""
        return self, cells


class Gaussian(Distribution):
    link = "identity"

    def mean(self, eta: Floats, inflation: Floats) -> Floats:
        return eta

    def variance_at(self, mean: Floats, cells: Cells) -> Floats:
        return np.ones_like(mean)

    def guess(self, cells: Cells) -> Floats:
        return cells.y

    def terms(self, eta: Floats, cells: Cells) -> Terms:
        residuals = cells.y - eta
        score = cells.weights * residuals
        return Terms(score * residuals, score, cells.weights)

    def log_likelihood(self, deviance: Floats, cells: Cells) -> Floats:
        observed = cells.weights > 0
        n = observed.sum(axis=0)
        log_weights = np.log(np.where(observed, cells.weights, 1)).sum(axis=0)
        return (log_weights - n * (np.log(2 * np.pi * deviance / n) + 1)) / 2


class Binomial(Distribution):
    link = "logit"

    def mean(self, eta: Floats, inflation: Floats) -> Floats:
        return special.expit(eta)

    def variance_at(self, mean: Floats, cells: Cells) -> Floats:
        return mean * (1 - mean)

    def variance(self, eta: Floats, cells: Cells) -> Floats:
        odds = np.exp(-np.abs(eta))
        return odds / np.square(1 + odds)

    def guess(self, cells: Cells) -> Floats:
        return np.log((cells.trials * cells.y + 0.5) / (cells.trials * (1 - cells.y) + 0.5))

    def terms(self, eta: Floats, cells: Cells) -> Terms:
        # In terms of the rarer outcome, whose probability keeps its digits.
        odds = np.exp(-np.abs(eta))
        rare = odds / (1 + odds)
        seen = np.where(eta > 0, 1 - cells.y, cells.y)
        deviance = 2 * (np.log1p(odds) + seen * np.abs(eta) + _negative_entropy(cells))
        score = np.where(eta > 0, rare - seen, seen - rare)
        return Terms(*(cells.weights * term for term in (deviance, score, rare * (1 - rare))))

    def log_likelihood(self, deviance: Floats, cells: Cells) -> Floats:
        n, y = cells.trials, cells.y
        log_ways = -np.log1p(n) - special.betaln(n * y + 1, n * (1 - y) + 1)
        saturated = cells.weights * (log_ways / n + _negative_entropy(cells))
        return saturated.sum(axis=0) - deviance / 2


def _negative_entropy(cells: Cells) -> Floats:
    rest = 1 - cells.y
    return cells.y * cells.log_y + rest * np.log(rest + (rest == 0))


class NegativeBinomial(Distribution):
    """Variance μ + φμ². Poisson is φ = 0."""

    link = "log"

    def mean(self, eta: Floats, inflation: Floats) -> Floats:
        return np.exp(eta)

    def variance_at(self, mean: Floats, cells: Cells) -> Floats:
        variance = cells.dispersion * mean
        variance += 1
        variance *= mean
        return variance

    def guess(self, cells: Cells) -> Floats:
        return np.log(cells.y + 0.5)

    def information(self, eta: Floats, cells: Cells) -> Floats:
        variance = np.negative(eta)
        np.exp(variance, out=variance)
        variance += cells.dispersion
        return np.divide(cells.weights, variance, out=variance)

    def terms(self, eta: Floats, cells: Cells) -> Terms:
        dispersion = np.maximum(cells.dispersion, _POISSON)
        deviance, score, curvature = np.empty((3, *eta.shape))
        newton_terms(cells.y, np.exp(eta), cells.weights, dispersion, score, curvature, deviance)
        np.log1p(deviance, out=deviance)
        unit_deviances(cells.y, cells.log_y, eta, cells.weights, 1 / dispersion, deviance)
        return Terms(deviance, score, curvature)

    def log_likelihood(self, deviance: Floats, cells: Cells) -> Floats:
        # By Stirling's remainders, since the log-gammas themselves cancel as θ grows.
        y = cells.y + (cells.y == 0)
        size = 1 / np.maximum(cells.dispersion, _POISSON)
        saturated = _stirling_remainder(y + size) - _stirling_remainder(size)
        saturated -= _stirling_remainder(y) + _LOG_ROOT_2PI + np.log(y + y * y / size) / 2
        return (cells.weights * (cells.y > 0) * saturated).sum(axis=0) - deviance / 2


def _stirling_remainder(a: Floats) -> Floats:
    """log Γ(a) − (a − ½) log a + a − ½ log 2π."""
    s = 1 / (a * a)
    remainder = (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s / 1680))) / a
    low = a[small := a < 10]
    remainder[small] = special.gammaln(low) - (low - 0.5) * np.log(low) + low - _LOG_ROOT_2PI
    return remainder


class ZeroInflated(NegativeBinomial):
    """A zero with probability π, and else a negative binomial count."""

    def mean(self, eta: Floats, inflation: Floats) -> Floats:
        return (1 - inflation) * np.exp(eta)

    def variance(self, eta: Floats, cells: Cells) -> Floats:
        spread = 1 + (cells.dispersion + cells.inflation) * np.exp(eta)
        return self.mean(eta, cells.inflation) * spread

    def zero_chance(self, eta: Floats, cells: Cells) -> Floats:
        """The count part's probability of a zero, kept from underflow."""
        dispersion = np.maximum(cells.dispersion, _POISSON)
        return np.exp(np.maximum(-np.log1p(dispersion * np.exp(eta)) / dispersion, -300))

    def without_inflation(self, eta: Floats, cells: Cells) -> tuple[Distribution, Cells]:
        drawn = (1 - cells.inflation) * self.zero_chance(eta, cells)
        share = np.where(cells.y > 0, 1, drawn / (cells.inflation + drawn))
        return COUNT, cells._replace(weights=cells.weights * share)

    def terms(self, eta: Floats, cells: Cells) -> Terms:
        count = super().terms(eta, cells._replace(weights=np.ones_like(eta)))
        drawn = np.log1p(-cells.inflation) - count.deviance / 2
        total = np.where(cells.y > 0, drawn, np.logaddexp(drawn, np.log(cells.inflation)))
        share = np.exp(drawn - total)
        curvature = np.maximum(count.curvature - (1 - share) * np.square(count.score), 0)
        counted = cells.weights * share
        return Terms(-2 * cells.weights * total, counted * count.score, counted * curvature)

    def information(self, eta: Floats, cells: Cells) -> Floats:
        count = 1 / (np.exp(-eta) + cells.dispersion)
        drawn = (1 - cells.inflation) * self.zero_chance(eta, cells)
        lost = cells.inflation * drawn / (cells.inflation + drawn) * np.square(count)
        # Zeros that π explains may let a mean run off upwards, and then say nothing about it.
        in_range = eta < cells.log_y.max(axis=0) + _RUNAWAY
        return in_range * cells.weights * ((1 - cells.inflation) * count - lost)

    def shared_information(self, eta: Floats, cells: Cells) -> Floats:
        """Per cell, the information that η shares with π, over the root of π's own."""
        chance = self.zero_chance(eta, cells)
        zero = cells.inflation + (1 - cells.inflation) * chance
        own = (cells.weights * (1 - chance) / zero).sum(axis=0) / (1 - cells.inflation)
        shared = cells.weights * chance / zero / (np.exp(-eta) + cells.dispersion)
        return np.where(cells.inflation > 0, shared / np.sqrt(own), 0)


COUNT = NegativeBinomial()


@dataclass(frozen=True)
class Family:
    title: str
    distribution: Distribution
    # Whether the textbook model estimates a factor σ² on the variance.
    has_scale: bool = False
    has_dispersion: bool = False

    @property
    def is_count(self) -> bool:
        return self.distribution.link == "log"

    @property
    def is_proportion(self) -> bool:
        return self.distribution.link == "logit"

    @property
    def is_gaussian(self) -> bool:
        return self.distribution.link == "identity"

    @property
    def is_inflated(self) -> bool:
        return isinstance(self.distribution, ZeroInflated)


FAMILIES: dict[FamilyName, Family] = {
    "nb": Family("Negative binomial", COUNT, has_dispersion=True),
    "poisson": Family("Poisson", COUNT),
    "quasipoisson": Family("Quasi-Poisson", COUNT, has_scale=True),
    "binomial": Family("Binomial", Binomial()),
    "quasibinomial": Family("Quasi-binomial", Binomial(), has_scale=True),
    "gaussian": Family("Gaussian", Gaussian(), has_scale=True),
    "zip": Family("Zero-inflated Poisson", ZeroInflated()),
    "zinb": Family("Zero-inflated negative binomial", ZeroInflated(), has_dispersion=True),
}


@dataclass(frozen=True, eq=False)
class Model:
    """What the work on a block needs besides its cells."""

    family: Family
    solver: Solver
    # Where φ comes from. "own" is maximum likelihood, and Poisson's 0 is "given".
    dispersion: Literal["trend", "own", "given"]
    moderated: bool
    has_offset: bool
    # 0/1 data cannot vary more than the binomial says.
    is_binary: bool
    # Whether the response is counted, so that it cannot vary less than the family says.
    is_counted: bool

    @property
    def distribution(self) -> Distribution:
        return self.family.distribution

    @property
    def has_replicates(self) -> bool:
        return len(self.solver.q) > self.solver.rank

    @property
    def scale_by_deviance(self) -> bool:
        """Whether "ql" takes σ² from the deviance, as edgeR does, or from Pearson's χ²."""
        return self.family.has_dispersion and not self.family.is_inflated

    def tolerance(self, cells: Cells) -> Floats | float:
        """On the fall in deviance that a step promises. A trend is itself only approximate."""
        if self.dispersion != "trend":
            return TOLERANCE
        # Zeros may be fitted by a mean that only creeps to 0, a step at a time.
        return np.where(cells.y.min(axis=0) > 0, 1e-4, 1e-6)

    @property
    def block_genes(self) -> int:
        """A fit makes many short calls, and threads gain only if each call has much to do."""
        n_samples, rank = self.solver.q.shape
        wanted = max(self.solver.block_genes, _BLOCK_CELLS // max(n_samples, rank * rank // 4))
        return max(1, min(wanted, MOST_CELLS // n_samples))
