"""Cell-wise terms of the negative binomial with a log link. Arrays are samples × genes."""

import numpy as np

from modstat.arrays import Floats
from modstat.jit import kernel


@kernel
def newton_terms(
    y: Floats,
    mean: Floats,
    weights: Floats,
    dispersion: Floats,
    score: Floats,
    curvature: Floats,
    excess: Floats,
) -> None:
    """Two derivatives of the log-likelihood in log μ, and (1 + φy)/(1 + φμ) − 1."""
    for i in range(y.shape[0]):
        for g in range(y.shape[1]):
            phi, mu = dispersion[g], mean[i, g]
            shrink = 1 / (1 + phi * mu)
            residual = (y[i, g] - mu) * shrink
            score[i, g] = weights[i, g] * residual
            curvature[i, g] = weights[i, g] * mu * (1 + phi * y[i, g]) * shrink * shrink
            excess[i, g] = phi * residual


@kernel
def unit_deviances(
    y: Floats, log_y: Floats, log_mean: Floats, weights: Floats, size: Floats, out: Floats
) -> None:
    """On entry `out` holds log((1 + φy)/(1 + φμ)). `size` is 1/φ."""
    for i in range(y.shape[0]):
        for g in range(y.shape[1]):
            half = y[i, g] * (log_y[i, g] - log_mean[i, g]) - (y[i, g] + size[g]) * out[i, g]
            out[i, g] = 2 * weights[i, g] * half


@kernel
def _gamma_remainders(a: float) -> tuple[float, float]:
    """log a − ψ(a) and ψ′(a) − 1/a, which are small where the functions themselves cancel."""
    first = second = 0.0
    x = a
    if a < 8:
        while x < 8:
            r = 1 / x
            first += r
            second += r * r
            x += 1
        first += np.log(a / x)
        second += 1 / x - 1 / a
    r = 1 / x
    s = r * r
    first += r / 2 + s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s / 132))))
    second += s * (0.5 + r * (1 / 6 - s * (1 / 30 - s * (1 / 42 - s * (1 / 30 - s * 5 / 66)))))
    return first, second


@kernel
def size_derivatives(
    y: Floats,
    mean: Floats,
    weights: Floats,
    size: Floats,
    log_ratio: Floats,
    score: Floats,
    information: Floats,
) -> None:
    """Each gene's score and observed information for θ; `log_ratio` is log((θ + y)/(θ + μ))."""
    for g in range(y.shape[1]):
        theta = size[g]
        at_zero = _gamma_remainders(theta)
        slope = bend = 0.0
        for i in range(y.shape[0]):
            first, second = _gamma_remainders(theta + y[i, g]) if y[i, g] > 0 else at_zero
            excess = (y[i, g] - mean[i, g]) / (theta + mean[i, g])
            slope += weights[i, g] * ((at_zero[0] - first) + (log_ratio[i, g] - excess))
            bend += weights[i, g] * ((at_zero[1] - second) - excess * excess / (theta + y[i, g]))
        score[g], information[g] = slope, bend


@kernel
def adjusted_deviance(
    law: Floats, rows: Floats, columns: Floats, deviances: Floats, freedom: Floats
) -> None:
    """Multiply each deviance by α and each freedom by κ, read off `law` between its points."""
    for i in range(columns.shape[0]):
        for g in range(columns.shape[1]):
            alpha = kappa = 0.0
            if columns[i, g] > 0 and rows[g] >= 0:
                r, c = int(rows[g]), int(columns[i, g])
                down, across = rows[g] - r, columns[i, g] - c
                for k in range(4):
                    share = (down if k & 2 else 1 - down) * (across if k & 1 else 1 - across)
                    alpha += share * law[r + (k >> 1), c + (k & 1), 0]
                    kappa += share * law[r + (k >> 1), c + (k & 1), 1]
            deviances[i, g] *= alpha
            freedom[i, g] *= kappa
