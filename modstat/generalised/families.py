"""The distributions of a response, each with its link. η includes the offset."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import special

from modstat.arrays import Floats
from modstat.generalised.cells import Cells
from modstat.kernels.negative_binomial import newton_terms, unit_deviances

# At this φ the negative binomial's formulas are Poisson's to the last digit, and still finite.
_POISSON = 1e-100
_RUNAWAY = 7
_LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)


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
    def variance(self, eta: Floats, cells: Cells) -> Floats:
        """Of a cell of weight 1, before any quasi-likelihood scale."""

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


class Gaussian(Distribution):
    link = "identity"

    def mean(self, eta: Floats, inflation: Floats) -> Floats:
        return eta

    def variance(self, eta: Floats, cells: Cells) -> Floats:
        return np.ones_like(eta)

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

    def variance(self, eta: Floats, cells: Cells) -> Floats:
        mean = np.exp(eta)
        return mean * (1 + cells.dispersion * mean)

    def guess(self, cells: Cells) -> Floats:
        return np.log(cells.y + 0.5)

    def information(self, eta: Floats, cells: Cells) -> Floats:
        return cells.weights / (np.exp(-eta) + cells.dispersion)

    def terms(self, eta: Floats, cells: Cells) -> Terms:
        dispersion = np.maximum(cells.dispersion, _POISSON)
        deviance, score, curvature = np.empty((3, *eta.shape))
        newton_terms(cells.y, np.exp(eta), cells.weights, dispersion, score, curvature, deviance)
        np.log1p(deviance, out=deviance)
        unit_deviances(cells.y, cells.log_y, eta, cells.weights, dispersion, deviance)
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

    def count_share(self, eta: Floats, cells: Cells) -> Floats:
        """The probability that each cell came from the count part."""
        drawn = (1 - cells.inflation) * self.zero_chance(eta, cells)
        return np.where(cells.y > 0, 1, drawn / (cells.inflation + drawn))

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
