"""Tail probabilities of t, F and χ², at any degrees of freedom and past underflow."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from modstat.arrays import Floats
from modstat.jit import strict_kernel

ALTERNATIVES = ("two-sided", "greater", "less")
# Below this a probability loses digits to gradual underflow.
_SMALLEST_EXACT = 1e-290
_FRACTION_TERMS = 60
# Up to these df of F's numerator, a finite sum is quicker than the incomplete beta function.
_MOST_SUMMED_DF = 400


def oriented(statistic: Floats, alternative: str) -> Floats:
    """The statistic, signed so that large values speak for the alternative."""
    if alternative == "two-sided":
        return np.abs(statistic)
    return statistic if alternative == "greater" else -statistic


def sides(alternative: str) -> int:
    return 2 if alternative == "two-sided" else 1


def t_p_value(t: Floats, df: Floats | float, alternative: str = "two-sided") -> Floats:
    """The p-value of Student's t; infinite df give the normal's."""
    two_sided = both_tails(t, df)
    if alternative == "two-sided":
        return two_sided
    return np.where(oriented(t, alternative) > 0, two_sided / 2, 1 - two_sided / 2)


def chi2_p_value(statistic: Floats, df: Floats | float) -> Floats:
    statistic = np.maximum(statistic, 0)
    if np.all(df == 1):  # Far quicker than the incomplete gamma function.
        return special.erfc(np.sqrt(statistic / 2))
    return special.chdtrc(df, statistic)


def _summed_f_tail(f: Floats, df1: int, df2: Floats | float) -> Floats:
    """From a numerator of 0 or 1 df upwards, two at a time (DLMF 8.17.21).

    With a = df₂/2, the tail is Iₓ(a, df₁/2), and each step in b adds xᵃ(1 − x)ᵇ/(b B(a, b)).
    """
    a, start, odds = df2 / 2, df1 % 2 / 2, f * np.divide(df1, df2, dtype=np.float64)
    rest, total = odds / (1 + odds), np.ones(np.shape(odds))
    for b in np.arange(df1 // 2 - 1, 0, -1) + start:
        total *= rest
        total *= (a + b - 1) / b
        total += 1
    steps = np.exp(np.log(total) - a * np.log1p(odds))
    if not start:
        return steps
    steps *= np.sqrt(rest) * (2 * _INVERSE_ROOT_PI * special.poch(a, 0.5))
    return steps + both_tails(np.sqrt(f * df1), df2)


def f_p_value(f: Floats, df1: Floats | float, df2: Floats | float) -> Floats:
    """The upper tail of F. Either df may be infinite, which gives a χ² tail."""
    if np.all(df1 == 1):
        return both_tails(np.sqrt(np.maximum(f, 0)), df2)
    if not np.ndim(df1) and 1 < df1 <= _MOST_SUMMED_DF and df1 % 1 == 0:
        with np.errstate(all="ignore"):
            p = _summed_f_tail(np.maximum(f, 0, dtype=np.float64), int(df1), df2)
        if np.all((p < 1 + 1e-9) | np.isnan(f + df2)):
            return np.minimum(p, 1)
    p = special.fdtrc(df1, df2, np.maximum(f, 0))
    if np.isinf(df2).any():
        p = np.where(np.isinf(df2), chi2_p_value(f * df1, df1), p)
    if np.isinf(df1).any():
        p = np.where(np.isinf(df1), special.chdtr(df2, df2 / f), p)
    return p


def f_upper_quantile(p: Floats | float, df1: Floats | float, df2: Floats | float) -> Floats:
    """The F whose upper tail is `p`, accurate for small `p`. Either df may be infinite."""
    with np.errstate(all="ignore"):
        # Older SciPy's `fdtri` goes through 1 − p, and so loses a small p.
        odds = special.betainccinv(df1 / 2, df2 / 2, p) / special.betaincinv(df2 / 2, df1 / 2, p)
        return np.select(
            [np.isinf(df2), np.isinf(df1)],
            [special.chdtri(df1, p) / df1, df2 / (2 * special.gammaincinv(df2 / 2, p))],
            odds * df2 / df1,
        )


def _continued_fraction(
    numerator: Callable[[int], Floats], denominator: Callable[[int], Floats | float]
) -> Floats:
    """b₀ + a₁/(b₁ + a₂/(b₂ + …)), from the back. In a far tail few terms are needed."""
    value = np.asarray(denominator(_FRACTION_TERMS))
    for k in range(_FRACTION_TERMS, 0, -1):
        value = denominator(k - 1) + numerator(k) / value
    return value


def _far_log_f_tail(f: Floats, df1: Floats, df2: Floats) -> Floats:
    """DLMF 8.17.22 for the incomplete beta function, and 8.9.2 for its gamma limit."""
    a, b = df2 / 2, df1 / 2
    odds = f * df1 / df2
    x = 1 / (1 + odds)

    def beta_term(k: int) -> Floats:
        m = k // 2
        top = -(a + m) * (a + b + m) if k % 2 else m * (b - m)
        return top * x / ((a + k - 1) * (a + k))

    beta = -a * np.log1p(odds) - b * np.log1p(1 / odds) - np.log(a) - special.betaln(a, b)
    beta -= np.log(_continued_fraction(beta_term, lambda _: 1.0))
    z = f * b
    gamma = b * np.log(z) - z - special.gammaln(b)
    gamma -= np.log(_continued_fraction(lambda k: k * (b - k), lambda k: z + 2 * k + 1 - b))
    return np.where(np.isinf(f), -np.inf, np.where(np.isinf(df2), gamma, beta))


def f_log_p_value(f: Floats, df1: Floats | float, df2: Floats | float) -> Floats:
    """The natural log of `f_p_value`, finite where that underflows."""
    f, df1, df2 = np.broadcast_arrays(f, df1, df2)
    with np.errstate(all="ignore"):
        p = f_p_value(f, df1, df2)
        log_p = np.log(p)
        if (far := p < _SMALLEST_EXACT).any():
            log_p[far] = _far_log_f_tail(f[far], df1[far], df2[far])
    return log_p


def chi2_log_p_value(statistic: Floats, df: Floats | float) -> Floats:
    return f_log_p_value(statistic / df, df, np.inf)


def t_log_p_value(t: Floats, df: Floats | float, alternative: str = "two-sided") -> Floats:
    """The natural log of `t_p_value`, finite where that underflows."""
    return sided_log_p_value(f_log_p_value(np.square(t), 1.0, df), t, alternative)


def z_scores(t: Floats, df: Floats) -> Floats:
    """The normal deviates with t's tail probabilities, by Hill (1970), CACM 13:617."""
    a = df - 0.5
    b, y = 48 * a * a, a * np.log1p(t * t / df)
    correction = y + 3 - (((0.4 * y + 3.3) * y + 24) * y + 85.5) / (0.8 * y * y + 100 + b)
    return np.where(np.isinf(df), t, np.copysign(np.sqrt(y) * (1 + correction / b), t))


def sided_log_p_value(two_sided: Floats, statistic: Floats, alternative: str) -> Floats:
    """The log p-value for `alternative`, from the two-sided one of a symmetric null."""
    if alternative == "two-sided":
        return two_sided
    near_tail = two_sided - np.log(2)
    return np.where(oriented(statistic, alternative) > 0, near_tail, np.log1p(-np.exp(near_tail)))


def t_interval(
    effect: Floats, se: Floats, df: Floats | float, alternative: str, level: float
) -> tuple[Floats, Floats]:
    """The interval that inverts the t test; one-sided for a one-sided alternative."""
    distinct, position = np.unique(df, return_inverse=True)
    margin = se * -special.stdtrit(distinct, (1 - level) / sides(alternative))[position]
    return sided_interval(effect, margin, alternative)


def sided_interval(effect: Floats, margin: Floats, alternative: str) -> tuple[Floats, Floats]:
    """effect ± margin, open on the side that a one-sided alternative does not bound."""
    unbounded = np.where(np.isnan(margin), np.nan, np.inf)
    return (
        effect - (unbounded if alternative == "less" else margin),
        effect + (unbounded if alternative == "greater" else margin),
    )


def satterthwaite_df(variances: Floats, df: Floats) -> Floats:
    """The df of a sum, over the first axis, of variances on `df`."""
    return 1 / (np.square(variances / variances.sum(axis=0)) / df).sum(axis=0)


# Both tails of Student's t, several times quicker than SciPy, whose cost would dominate a test.
#
# With a = ν/2, T = a − ¼ and s₀ = ln(1 + t²/ν), the probability is proportional to the integral
# from s₀ to ∞ of e^(−Ts) s^(−½) g(s), where g(s) = (sinh(s/2)/(s/2))^(−½). The power series of g
# turns that into a sum of incomplete gamma functions, which follow from erfc by recurrence
# (DiDonato and Morris 1992, ACM TOMS 18:360). The sum needs a large T, so the function is taken at
# a + 8 and brought down by DLMF 8.17.20.


_STEPS = 8
_TERMS = 12
# The series of g converges slowly past this s₀; below this factor, digits underflow.
_LARGEST_S = 1.5
_SMALLEST_DECAY = 1e-260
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
    """From t²/ν, s₀ and e^(−Ts₀); 1 where the sum fails. The loop vectorises."""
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
        applies = (s > 0) & (s < _LARGEST_S) & (decays[gene] > _SMALLEST_DECAY) & (a > 0)
        out[gene] = decays[gene] * tail / total if applies else 1.0


def both_tails(t: Floats, df: Floats | float) -> Floats:
    """P(|T| ≥ |t|) on `df` degrees of freedom, which may be infinite."""
    with np.errstate(all="ignore"):
        ratios = np.asarray(np.square(t) / df, dtype=np.float64)
        shape, ratios = ratios.shape, ratios.ravel()
        logs = np.log1p(ratios)
        decays = np.exp((np.divide(df, -2) + (0.25 - _STEPS)) * logs.reshape(shape)).ravel()
    df = np.full(shape, df, dtype=np.float64).ravel()
    _both_tails(ratios, df, logs, decays, p := np.empty(len(df)))
    if (rest := np.flatnonzero(~(p < 1))).size:
        t = np.broadcast_to(t, shape).ravel()
        p[rest] = 2 * special.stdtr(df[rest], -np.abs(t[rest]))
    return p.reshape(shape)
