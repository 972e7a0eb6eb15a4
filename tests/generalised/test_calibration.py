"""Default tests hold their level on overdispersed data, where the textbook ones do not."""

import numpy as np
import pytest

import modstat as ms

DESIGN = np.column_stack([np.ones(10), np.repeat([0, 1], 5)])
SIZES = np.tile([0.3, 0.6, 1, 1.5, 4], 2)


def error_rate(fit, **options):
    return (fit.contrast([0, 1], **options).table["p_value"].dropna() <= 0.05).mean()


@pytest.fixture(scope="module")
def null_counts():
    rng = np.random.default_rng(1)
    return rng.poisson(
        rng.lognormal(3, 1.5, (10_000, 1)) * SIZES * rng.gamma(8, 1 / 8, (10_000, 10))
    )


@pytest.mark.parametrize("moderate", [True, False])
@pytest.mark.parametrize("family", ["nb", "poisson", "quasipoisson"])
def test_counts(null_counts, family, moderate):
    assert 0.035 < error_rate(ms.glm(null_counts, DESIGN, family, moderate=moderate)) < 0.06


def test_voom_and_zero_inflation(null_counts):
    assert 0.035 < error_rate(ms.voom(null_counts, DESIGN)) < 0.06
    thinned = null_counts[:3000] * (np.random.default_rng(2).random((3000, 10)) > 0.15)
    assert 0.02 < error_rate(ms.glm(thinned, DESIGN, "zinb")) < 0.06


def test_the_textbook_poisson_tests_fail(null_counts):
    fit = ms.glm(null_counts, DESIGN, "poisson")
    assert error_rate(fit, method="lrt") > 0.3
    assert error_rate(fit, method="ql") > 0.08


def test_proportions(rng):
    trials = (50 * SIZES).astype(int)
    successes = rng.binomial(trials, rng.beta(10, 20, (10_000, 10)))
    fit = ms.glm(successes, DESIGN, "binomial", trials=trials)
    assert 0.035 < error_rate(fit) < 0.06
    assert error_rate(fit, method="wald") > 0.2


@pytest.mark.parametrize("log_mean", [1, 4])
def test_poisson_holds_on_many_small_groups(rng, log_mean):
    means = rng.lognormal(log_mean, 1.5, (4000, 1)) * rng.gamma(1 / 0.3, 0.3, (4000, 40))
    fit = ms.glm(rng.poisson(means), np.eye(20).repeat(2, axis=0), "poisson")
    p_value = fit.contrast(np.diff(np.eye(20)), joint=True).table["p_value"].dropna()
    assert 0.025 < (p_value < 0.05).mean() < 0.06


def test_sparse_counts_sequenced_deeper_in_one_group_show_no_change(rng):
    group = np.repeat([0, 1], 15)
    means = rng.lognormal(2, 2, (1500, 1)) * rng.lognormal(0, 0.4, 30) * 10.0 ** (group - 1)
    counts, design = rng.poisson(rng.exponential(means)), np.column_stack([np.ones(30), group])
    fit = ms.glm(counts, design)
    assert "less its bias" in repr(fit)
    assert error_rate(fit) < 0.07
    assert error_rate(ms.glm(counts, design, offset=np.log(ms.norm_factors(counts)["size"]))) > 0.15
    assert "less its bias" not in repr(ms.glm(counts, np.column_stack([np.ones(30), [0, 1] * 15])))
