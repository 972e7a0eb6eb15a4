import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from modstat.numerics import tails

# t, df, pt(-t, df, log.p = TRUE)
T_TAILS = [
    (2, 5, -2.9765231671618),
    (40, 100000, -798.26796564125),
    (60, 2000, -1034.1182928762),
    (1e09, 40, -757.92267200528),
    (50, np.inf, -1254.8313611394),
]
# f, df1, df2, pf(f, df1, df2, lower.tail = FALSE, log.p = TRUE). R loses accuracy in the third,
# which is from mpmath at 60 digits.
F_TAILS = [
    (3, 2, 9, -2.298715306947),
    (900, 3, 5000, -1075.9467001017),
    (60, 49, 8000, -1141.0088048426),
    (700, 4, np.inf, -1392.7550584537),
]


def test_the_t_tail_equals_scipy(rng):
    t = np.r_[np.exp(rng.uniform(-12, 4, 50_000)), 0, np.inf, np.nan, 2, 2]
    df = np.r_[np.exp(rng.uniform(-3, 18, 50_000)), 3, 3, 3, np.inf, 0]
    expected = 2 * special.stdtr(df, -t)
    assert_allclose(tails.t_p_value(t, df), expected, rtol=1e-11, atol=1e-300)


def test_log_tails_are_right_past_underflow():
    t, df, expected = np.transpose(T_TAILS)
    assert_allclose(tails.t_log_p_value(t, df, "greater"), expected, rtol=1e-10)
    f, df1, df2, expected = np.transpose(F_TAILS)
    assert_allclose(tails.f_log_p_value(f, df1, df2), expected, rtol=1e-10)


@pytest.mark.parametrize(("df1", "df2"), [(3, 7), (3, np.inf), (np.inf, 7)])
def test_the_quantile_inverts_the_tail(df1, df2):
    p = np.geomspace(1e-30, 0.9, 12)
    assert_allclose(tails.f_p_value(tails.f_upper_quantile(p, df1, df2), df1, df2), p, rtol=1e-9)


@pytest.mark.parametrize("df1", [2, 3, 4, 7, 38, 199, 400])
def test_f_tail_by_a_finite_sum_equals_scipys(rng, df1):
    f, df2 = np.append(0, np.exp(rng.uniform(-14, 4, 2000))), np.exp(rng.uniform(-1, 9, 2001))
    expected = special.fdtrc(df1, df2, f)
    # Further out, SciPy's loses digits.
    is_exact = expected > 1e-200
    assert_allclose(tails.f_p_value(f, df1, df2)[is_exact], expected[is_exact], rtol=1e-10)


def test_f_tail_at_the_edges():
    f, df2 = np.array([np.inf, 1e300, np.nan, 2, 2, -1]), np.array([5, 5, 5, 0, np.inf, 5])
    for df1 in (4, 5):
        expected = [0, 0, np.nan, np.nan, special.chdtrc(df1, 2 * df1), 1]
        found = [tails.f_p_value(f[[i]], df1, df2[[i]])[0] for i in range(len(f))]
        assert_allclose([found, tails.f_p_value(f, df1, df2)], [expected] * 2)
