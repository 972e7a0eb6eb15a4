"""The prior on the covariance's shape, with two groups' log variance ratio as θ."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from modstat.models.shape_tests import shape_f_comparison, shape_t_comparison
from modstat.numerics.priors.shape import (
    Profile,
    ShapePosterior,
    ShapePrior,
    fit_shape_prior,
    shape_grid,
)
from modstat.results.status import Status

SMALL, LARGE = 5, 20
GRID = shape_grid(-7, 7, SMALL - 1, LARGE - 1)
UNSCALED = np.exp(GRID) / SMALL + 1 / LARGE


def profile_of(small_squares, large_squares):
    squares = np.outer(small_squares, np.exp(-GRID)) + large_squares[:, None]
    return Profile(squares, (SMALL - 1) * GRID, np.full(len(squares), SMALL + LARGE - 2.0))


def simulate(theta, seed=0):
    """Null differences of means, and the profile, with d₀ = 6 and s₀² = 1 in the large group."""
    rng, n = np.random.default_rng(seed), len(theta)
    large = 6 / rng.chisquare(6, n)
    small = large * np.exp(theta)
    effect = rng.normal(0, np.sqrt(small / SMALL + large / LARGE))
    squares = small * rng.chisquare(SMALL - 1, n), large * rng.chisquare(LARGE - 1, n)
    return effect[:, None], profile_of(*squares)


def labels(n):
    return {"mean": np.zeros(n), "status": Status.first_of(n, {})}


def t_test(effect, posterior, unscaled=UNSCALED, **options):
    return shape_t_comparison("", effect, unscaled, posterior, **labels(len(effect)), **options)


@pytest.mark.parametrize(("centre", "spread"), [(0, 0), (2.2, 0), (0.5, 1)])
def test_recovers_the_prior_and_gives_uniform_p_values(centre, spread):
    effect, profile = simulate(np.random.default_rng(1).normal(centre, spread, 20_000))
    prior = fit_shape_prior(GRID, profile)
    assert prior.typical() == pytest.approx((centre, spread), abs=0.2)
    assert prior.df == pytest.approx(6, rel=0.15)
    p_value = t_test(effect, prior.posterior(profile)).p_value
    assert stats.kstest(p_value, "uniform").pvalue > 0.01
    assert 8 <= np.sum(p_value < 0.001) <= 33


def test_follows_a_trend():
    covariate = np.linspace(-1, 1, 3000)
    _, profile = simulate(2 * covariate)
    prior = fit_shape_prior(GRID, profile, covariate)
    assert prior.basis(covariate) @ prior.centre == pytest.approx(2 * covariate, abs=0.25)
    assert prior.spread < 0.4


def test_gene_order_and_units_do_not_matter():
    effect, profile = simulate(np.random.default_rng(1).normal(1, 1, 5000))
    turned = Profile(1e12 * profile.squares[::-1], profile.log_determinants, profile.df)
    one = t_test(effect, fit_shape_prior(GRID, profile).posterior(profile))
    other = t_test(1e6 * effect[::-1], fit_shape_prior(GRID, turned).posterior(turned))
    assert other.p_value[::-1] == pytest.approx(one.p_value, rel=1e-6)


def test_few_genes_get_the_behrens_fisher_test():
    profile = profile_of(np.array([9.0]), np.array([30.0]))
    result = t_test(np.array([[2.0]]), fit_shape_prior(GRID, profile).posterior(profile))
    small, large = np.sqrt(9 / 4 / SMALL), np.sqrt(30 / 19 / LARGE)
    tail, _ = integrate.quad(
        lambda t: stats.t.pdf(t, 19) * stats.t.sf((2 - large * t) / small, 4), -np.inf, np.inf
    )
    assert result.p_value[0] == pytest.approx(2 * tail, rel=1e-3)


def test_a_known_shape_gives_student_and_fisher_past_underflow():
    t = np.array([-0.3, 2.0, 9.0, 1e12])
    posterior = ShapePosterior(np.ones((4, 1)), np.ones((4, 1)), np.full(4, 30.0))
    result = t_test(t[:, None], posterior, np.ones(1))
    assert result.statistic == pytest.approx(t)
    assert result.df == pytest.approx(30)
    assert result.p_value == pytest.approx(2 * stats.t.sf(np.abs(t), 30), rel=1e-10)
    far = np.log(2) + stats.t.logsf(1e6, 30) - 30 * np.log(1e6)
    assert result.log_p_value()[-1] == pytest.approx(far)
    joint = shape_f_comparison("", 3 * np.square(t[:, None]), 3, posterior, **labels(4))
    assert joint.p_value == pytest.approx(stats.f.sf(np.square(t), 3, 30), rel=1e-10)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.sampled_from(["two-sided", "greater", "less"]),
    st.floats(0.5, 0.9999),
    st.integers(0, 1000),
)
def test_the_interval_inverts_the_test(alternative, level, seed):
    effect, profile = simulate(np.linspace(-2, 2, 20), seed)
    effects, posterior = effect + 0.02 * GRID, ShapePrior.flat(GRID).posterior(profile)
    low, high = t_test(effects, posterior, alternative=alternative).interval(level)
    bound = high if alternative == "less" else low
    moved = t_test(effects - bound[:, None], posterior, alternative=alternative)
    assert moved.p_value == pytest.approx(1 - level, rel=1e-3)
