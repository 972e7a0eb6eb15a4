import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from modstat.numerics.priors.estimators import fit_prior
from tests import reference

# Each case, and the case that stores its linear fit.
CASES = {
    "two_group": "two_group",
    "two_group_trend_robust": "two_group",
    "trend": "trend",
    "robust": "trend",
    "trend_robust": "trend",
    "missing_current": "missing_legacy",
    "missing_current_trend": "missing_legacy",
    "missing_legacy": "missing_legacy",
    "missing_legacy_robust": "missing_legacy",
    "missing_legacy_trend": "missing_legacy",
    "missing_legacy_trend_robust": "missing_legacy",
    "infinite_d0": "infinite_d0",
    "infinite_d0_robust": "infinite_d0",
    "infinite_d0_trend": "infinite_d0",
}
OPTIONS = [
    {"robust": robust, "estimator": estimator}
    for robust in (False, True)
    for estimator in ("moments", "likelihood")
]


def stored_fit(case):
    fit = reference.table(f"limma/{case}/results")
    return fit["sigma"].to_numpy() ** 2, fit["df_residual"].to_numpy(), fit["amean"].to_numpy()


@pytest.mark.parametrize("case", CASES)
def test_posterior_equals_limma(case):
    variances, df, mean = stored_fit(CASES[case])
    prior = fit_prior(
        variances,
        df,
        mean if "trend" in case else None,
        robust="robust" in case,
        estimator="moments" if "legacy" in case else "auto",
    )
    expected = reference.table(f"limma/{case}/results")["s2_post"]
    # limma solves for the robust d0 to only 1e-8 in d0/(1 + d0).
    assert_allclose(prior.posterior(variances, df), expected, 1e-7 if "robust" in case else 1e-8)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("trend", [False, True])
def test_genes_without_variance_or_data_do_not_move_the_prior(options, trend):
    variances, df, mean = stored_fit("trend")
    plain = fit_prior(variances, df, mean if trend else None, **options)
    padded = np.r_[variances, np.zeros(900), np.nan], np.r_[df, np.full(900, df[0]), 0]
    covariate = np.r_[mean, np.linspace(-5, 30, 900), np.nan] if trend else None
    posterior = fit_prior(*padded, covariate, **options).posterior(*padded)
    assert_allclose(posterior[: len(df)], plain.posterior(variances, df), 1e-12)
    assert (posterior[:-1] > 0).all()


@pytest.mark.parametrize("options", OPTIONS)
def test_recovers_a_simulated_prior(options, rng):
    df = rng.integers(2, 9, 20_000).astype(float)
    prior = fit_prior(0.3 * rng.f(df, 6), df, **options)
    assert np.max(prior.df) == pytest.approx(6, rel=0.08)
    assert prior.variance == pytest.approx(0.3, rel=0.03)


@given(st.integers(1, 60), st.sampled_from(OPTIONS), st.booleans(), st.integers(0, 99))
def test_posterior_scales_with_the_data_and_ignores_gene_order(count, options, trend, seed):
    rng = np.random.default_rng(seed)
    df, mean = rng.integers(1, 6, count).astype(float), rng.normal(size=count)
    variances, order = rng.f(df, 4), rng.permutation(count)

    def posterior(variances, df, mean):
        return fit_prior(variances, df, mean if trend else None, **options).posterior(variances, df)

    moved = posterior(7 * variances[order], df[order], mean[order])
    assert np.isfinite(moved).all()
    assert_allclose(moved, 7 * posterior(variances, df, mean)[order], 1e-6)
