"""Both tails of Student's t, several times quicker than SciPy, whose cost would dominate a test.

With a = ν/2, T = a − ¼ and s₀ = ln(1 + t²/ν), the probability is proportional to the integral
from s₀ to ∞ of e^(−Ts) s^(−½) g(s), where g(s) = (sinh(s/2)/(s/2))^(−½). The power series of g
turns that into a sum of incomplete gamma functions, which follow from erfc by recurrence
(DiDonato and Morris 1992, ACM TOMS 18:360). The sum needs a large T, so the function is taken at
a + 8 and brought down by DLMF 8.17.20.
"""

import math

import numpy as np
from scipy import special

from modstat.arrays import Floats
from modstat.jit import strict_kernel

_STEPS = 8
_TERMS = 12
# The series of g converges slowly past this s₀; past this exponent, digits underflow.
_LARGEST_S = 1.5
_LARGEST_EXPONENT = 600.0
_ERFC_TERMS, _ERFC_CENTRE = 22, 3.75
_INVERSE_ROOT_PI = 1 / math.sqrt(math.pi)


def _series() -> Floats:
    """The coefficients of s²ⁿ in g, by the recurrence for a power of a series."""
    base = [1 / (4**n * math.factorial(2 * n + 1)) for n in range(_TERMS)]
    power = [1.0]
    for n in range(1, _TERMS):
        power.append(sum((k / 2 - n) * base[k] * power[n - k] for k in range(1, n + 1)) / n)
    return np.array(power)


def _erfc_series() -> Floats:
    """(1 + 2x) exp(x²) erfc(x) in powers of (x − K)/(x + K) (Shepherd and Laframboise 1981)."""
    nodes = np.cos(np.pi * (np.arange(8 * _ERFC_TERMS) + 0.5) / (8 * _ERFC_TERMS))
    x = _ERFC_CENTRE * (1 + nodes) / (1 - nodes)
    powers = np.vander(nodes, _ERFC_TERMS)
    return np.linalg.lstsq(powers, (1 + 2 * x) * special.erfcx(x))[0]


_SERIES, _ERFC = _series(), _erfc_series()


@strict_kernel
def _both_tails(ratios: Floats, df: Floats, logs: Floats, decays: Floats, out: Floats) -> None:
    """From t²/ν, s₀ and e^(−Ts₀). The loop calls nothing, so it vectorises."""
    for gene in range(len(out)):
        s, a = logs[gene], df[gene] / 2
        inverse, x = 1 / (a + _STEPS - 0.25), math.sqrt((a + _STEPS - 0.25) * s)
        node, scaled = (x - _ERFC_CENTRE) / (x + _ERFC_CENTRE), 0.0
        for n in range(_ERFC_TERMS):
            scaled = scaled * node + _ERFC[n]
        # Γ(k + ½, Ts)/(√π Tᵏ) for k = 0, 1, …, and the same at s = 0, which gives the constant.
        partial = tail = scaled / (1 + 2 * x)
        whole = total = 1.0
        edge = x * inverse * _INVERSE_ROOT_PI
        for n in range(1, _TERMS):
            partial = (2 * n - 1.5) * inverse * partial + edge
            partial = (2 * n - 0.5) * inverse * partial + edge * s
            edge *= s * s
            whole *= (2 * n - 1.5) * (2 * n - 0.5) * inverse * inverse
            tail += _SERIES[n] * partial
            total += _SERIES[n] * whole
        # The steps down, over one denominator.
        ratio, term, steps, below = ratios[gene], 1.0, 0.0, 1.0
        for step in range(_STEPS):
            term *= (1 + ratio) * (a + _STEPS - step) * inverse
            lower = (a + _STEPS - step - 0.5) * inverse
            steps, below = steps * lower + term, below * lower
        root = math.sqrt(1 + ratio)
        first = math.sqrt(ratio / (root * inverse)) * _INVERSE_ROOT_PI
        tail += first * steps / (root * (a + _STEPS) * below)
        out[gene] = decays[gene] * tail / total


def both_tails(t: Floats, df: Floats | float) -> Floats:
    """P(|T| ≥ |t|) on `df` degrees of freedom, which may be infinite."""
    shape = np.broadcast_shapes(np.shape(t), np.shape(df))
    t, df = (np.full(shape, values, dtype=np.float64).ravel() for values in (t, df))
    with np.errstate(all="ignore"):
        logs = np.log1p(ratios := t * t / df)
        exponents = (df / -2 + (0.25 - _STEPS)) * logs
        _both_tails(ratios, df, logs, np.exp(exponents), p := np.empty(len(t)))
    applies = (logs < _LARGEST_S) & (exponents > -_LARGEST_EXPONENT) & (p < 1) & (df > 0)
    if (rest := np.flatnonzero(~(applies & (logs > 0)))).size:
        p[rest] = 2 * special.stdtr(df[rest], -np.abs(t[rest]))
    return p.reshape(shape)
