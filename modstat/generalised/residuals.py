"""A fit's residuals, and the scale σ²: how much more a gene varies than its family says."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import special

from modstat.arrays import Floats, Mask
from modstat.generalised.families import Cells, Distribution, Model
from modstat.generalised.irls import Parameters, factorise, leverages, linear_predictor
from modstat.kernels.negative_binomial import adjusted_deviance
from modstat.models.solver import Cholesky, Solver

# A fitted variance below this is on its way to 0, as in a group that is all zero.
_EDGE = 1e-4
# 1 − h of a cell that is fitted exactly, whatever its value.
EXACTLY_FITTED = 1e-3
# One step may overshoot, so deleting a cell lowers its SD at most tenfold.
_LEAST_VARIANCE_LEFT = 0.01


def pearson_residuals(family: Distribution, eta: Floats, cells: Cells) -> Floats:
    residuals = cells.y - family.mean(eta, cells.inflation)
    return residuals * np.sqrt(cells.weights / np.maximum(family.variance(eta, cells), 1e-300))


def _mean_square(total: Floats, df: Floats) -> tuple[Floats, Floats]:
    df = np.where(df > 1e-2, df, 0)
    return np.where(df > 0, np.maximum(total, 0) / df, np.nan), df


@dataclass(frozen=True, eq=False)
class Residuals:
    """What follows from a block's fitted η, cell by cell (samples × genes).

    Under zero inflation, `family` and `cells` are those of the counts alone.
    """

    family: Distribution
    solver: Solver
    eta: Floats
    cells: Cells
    # As they were given.
    full_family: Distribution
    full_cells: Cells

    @classmethod
    def at(cls, family: Distribution, solver: Solver, fit: Parameters, cells: Cells) -> "Residuals":
        cells = fit.applied_to(cells)
        eta = linear_predictor(solver, fit.coefficients, cells)
        counts, counted = family.without_inflation(eta, cells)
        return cls(counts, solver, eta, counted, family, cells)

    @cached_property
    def unit_deviances(self) -> Floats:
        return self.family.terms(self.eta, self.cells).deviance

    @cached_property
    def information(self) -> Floats:
        return self.full_family.information(self.eta, self.full_cells)

    @cached_property
    def factor(self) -> Cholesky:
        return factorise(self.solver, self.information)

    @cached_property
    def _least_information(self) -> Floats:
        return self.full_cells.weights * (_EDGE * self.cells.one_count / self.cells.trials)

    @cached_property
    def at_edge(self) -> Mask:
        """The observed cells that are fitted at the very edge of their range."""
        if self.family.link == "identity":
            return np.zeros(self.eta.shape, dtype=bool)
        return self.information < self._least_information

    @cached_property
    def leverages(self) -> Floats:
        if self.family is self.full_family and not self.at_edge.any():
            return self.solver.leverages(self.factor, self.information.T).T
        # Weights on their way to 0 would cost the others' leverages digits.
        weights = np.maximum(self.family.information(self.eta, self.cells), self._least_information)
        return leverages(self.solver, weights)

    @cached_property
    def freedom(self) -> Floats:
        """Each cell's residual df. Cells at an edge, and inflated zeros, lend none."""
        counted = (self.cells.weights > 0) & ~self.at_edge
        whole = (
            1 if self.family is self.full_family else self.cells.weights / self.full_cells.weights
        )
        freedom = np.fmax(whole - self.leverages, 0)
        return freedom if counted.all() else freedom * counted

    @cached_property
    def lends_df(self) -> Mask:
        return self.freedom > EXACTLY_FITTED

    @cached_property
    def unfitted(self) -> Floats:
        """1 − h, kept from 0."""
        return np.maximum(1 - self.leverages, EXACTLY_FITTED)

    def studentised(self, pull: Floats) -> Floats:
        """Pearson residuals of variance σ², or 0 for a cell that lends no df.

        An outlier raises the fitted variance that it is divided by, and so hides. The variance
        without its `pull` h on the fit, one step away at (μ − hy)/(1 − h), errs the other way.
        The divisor is midway between the two.
        """
        cells, mean = self.cells, self.family.mean(self.eta, self.cells.inflation)
        raw = cells.y - mean
        if not self.lends_df.all():
            raw *= self.lends_df
        fitted = np.maximum(self.family.variance_at(mean, cells), 1e-100)
        left = np.maximum(1 - pull, EXACTLY_FITTED)
        deleted = self.family.variance_at(np.maximum(cells.y - raw / left, 0), cells)
        # Where the other samples have no counts, half of one stands in for them.
        np.maximum(deleted, np.minimum(fitted, cells.one_count / (2 * cells.trials)), out=deleted)
        np.maximum(deleted, _LEAST_VARIANCE_LEFT * fitted, out=deleted)
        deleted *= fitted
        variance = np.sqrt(deleted, out=deleted)
        variance *= self.unfitted
        raw *= np.sqrt(np.divide(cells.weights, variance, out=variance), out=variance)
        return raw

    def _relevance(self) -> Floats:
        """A count's information, as a share of what it would have at the gene's mean, up to 1.

        Counts near 0 show sampling noise, and little of how the gene varies where it is on.
        """
        cells, (mean, offset) = self.cells, self.cells.mean_count()
        at_mean = np.exp(-cells.offset) * (np.exp(offset) / mean) + cells.dispersion
        return np.fmin(at_mean * self.information / cells.weights, 1)

    def _by_deviance(self, relevance: Floats | float) -> tuple[Floats, ...]:
        """Each unit deviance is scaled to a χ², on the df that its mean supports."""
        squares, df = self.unit_deviances.copy(), self.freedom.copy()
        places = places_in_law(self.cells.dispersion, self.eta)
        adjusted_deviance(deviance_law(), *places, squares, df)
        # That can be 2 df for a count of 1. The default takes none for more than its own.
        shares = relevance * np.fmin(self.freedom / df, 1)
        sums = (np.einsum("ig,ig->g", shares, part) for part in (squares, df))
        return *_mean_square(*sums), *_mean_square(squares.sum(axis=0), df.sum(axis=0))

    def scales(self, model: Model) -> tuple[Floats, ...]:
        """σ² and its df for the default test, and then for the quasi-likelihood test."""
        if model.scale_by_deviance:
            return self._by_deviance(self._relevance() if model.moderated else 1.0)
        squares = np.square(pearson_residuals(self.family, self.eta, self.cells))
        df = self.freedom.sum(axis=0)
        df = np.where(np.abs(df - df.round()) < 1e-3, df.round(), df)
        pearson = _mean_square(squares.sum(axis=0, where=self.cells.weights > 0), df)
        # Pearson's χ² divides by fitted means, and so runs low for counts in small groups.
        by_deviance = model.family.is_count and not model.family.is_inflated
        return *(self._by_deviance(1.0)[:2] if by_deviance else pearson), *pearson


# The χ² law that a negative binomial unit deviance follows, to two moments.
#
# A small count's deviance d is far from χ²₁. With E and V its mean and variance, αd has the mean
# and variance of χ² on κ df, for α = 2E/V and κ = 2E²/V (Chen et al. 2025, Nucleic Acids Research
# 53:gkaf018). Both are tabulated by summing over the distribution.


LOG_MEANS = np.linspace(-12, 8, 81)
_DISPERSIONS = np.expm1(np.linspace(4e-6, 5.4, 28)) / 4
_SHORT = 1 + 1e-9


def _counts_and_widths() -> tuple[Floats, Floats]:
    """Every small count, then a trapezoid rule whose steps grow with the count."""
    counts = np.concatenate([np.arange(50.0), 50 * np.exp(np.arange(600) / 50)])
    return counts, np.gradient(counts)


def _moments(dispersion: float) -> tuple[Floats, Floats]:
    y, widths = _counts_and_widths()
    size, mean = 1 / dispersion, np.exp(LOG_MEANS)[:, None]
    saturated = special.xlogy(y, y) - (y + size) * np.log1p(y / size)
    at_mean = y * np.log(mean) - (y + size) * np.log1p(mean / size)
    log_ways = special.gammaln(y + size) - special.gammaln(size) - special.gammaln(y + 1)
    mass = np.exp(np.maximum(at_mean + log_ways - y * np.log(size), -200)) * widths
    mass /= mass.sum(axis=1, keepdims=True)
    deviance = 2 * (saturated - at_mean)
    expected = (mass * deviance).sum(axis=1)
    return expected, (mass * np.square(deviance - expected[:, None])).sum(axis=1)


@cache
def deviance_law() -> Floats:
    """α and κ along the last axis, by dispersion and by `LOG_MEANS`."""
    expected, variance = np.stack([_moments(phi) for phi in _DISPERSIONS], axis=1)
    return np.stack([2 * expected / variance, 2 * expected**2 / variance], axis=-1)


def places_in_law(dispersion: Floats, log_mean: Floats) -> tuple[Floats, Floats]:
    """Fractional rows and columns of `deviance_law`, short of the last."""
    rows = np.interp(dispersion, _DISPERSIONS, np.arange(len(_DISPERSIONS)))
    columns = (log_mean - LOG_MEANS[0]) * (1 / (LOG_MEANS[1] - LOG_MEANS[0]))
    return np.minimum(rows, len(_DISPERSIONS) - _SHORT), np.minimum(
        columns, len(LOG_MEANS) - _SHORT
    )
