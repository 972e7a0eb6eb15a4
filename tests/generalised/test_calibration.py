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


def test_the_depth_correction_leaves_like_libraries_alone_and_ignores_the_design(rng):
    means = rng.lognormal(0, 2, (2000, 1)) * rng.gamma(10, 0.1, (2000, 10))
    assert "less its bias" not in repr(ms.glm(rng.poisson(means), DESIGN))
    depths = np.repeat([0.2, 1], 5) * rng.uniform(0.8, 1.2, 10)
    counts = rng.poisson(means * depths)
    first, second = (ms.glm(counts, x).observations.offsets for x in (DESIGN, np.ones(10)))
    assert (first == second).all()
    plain = np.log(ms.norm_factors(counts)["size"])
    errors = [np.polyfit(DESIGN[:, 1], x - np.log(depths), 1)[0] for x in (first, plain)]
    assert abs(errors[0]) < 0.06 < 0.2 < abs(errors[1])


@pytest.fixture(scope="module")
def people():
    return ms.datasets.geuvadis()


@pytest.mark.parametrize(
    ("n", "x"),
    [(6, np.arange(6) < 3), (45, np.arange(45) < 5), (80, np.arange(80) < 40), (30, None)],
    ids=["3v3", "5v40", "40v40", "leverage"],
)
def test_random_splits_of_real_counts_with_outliers(people, n, x):
    """Tumours have genes that are switched on in a few samples. These cell lines are given some."""
    rng, alarms = np.random.default_rng(n), []
    values = np.asarray(people.values)[::12]
    values = np.rint(values * np.where(rng.random(values.shape) < 0.01, 15, 1))
    for _ in range(20):
        tested = np.append(6, rng.normal(size=n - 1)) if x is None else x
        fit = ms.glm(values[:, rng.permutation(85)[:n]], np.column_stack([np.ones(n), tested]))
        results = (fit.contrast([0, 1], method=method) for method in (None, "ql"))
        alarms.append([result.table["adj_p_value"].min() < 0.05 for result in results])
    default, textbook = np.sum(alarms, axis=0)
    assert default <= 3
    assert n == 6 or textbook >= 15


def test_a_gene_of_the_y_keeps_a_tiny_p_in_three_men(people):
    is_male = (people.samples["sex"] == "Male").to_numpy()
    few = people[:, ~is_male | (np.cumsum(is_male) <= 3)]
    p_value = ms.glm(few, "~ sex").compare("sex").table["p_value"]
    # RPS4Y1, DDX3Y and KDM5D
    assert (p_value[["ENSG00000129824", "ENSG00000067048", "ENSG00000012817"]] < 1e-10).all()


def test_clean_counts_lose_little_power(rng):
    means = rng.lognormal(5, 1, (4000, 1)) * rng.gamma(10, 0.1, (4000, 10))
    means[:400, 5:] *= rng.choice([0.4, 2.5], (400, 1))
    fit = ms.glm(rng.poisson(means), DESIGN)
    default, textbook = (
        (fit.contrast([0, 1], method=method).table["adj_p_value"][:400] < 0.05).mean()
        for method in (None, "ql")
    )
    assert default > textbook - 0.02 > 0.8


@pytest.mark.parametrize("pairs", [4, 10])
def test_clean_pairs_lose_little_power(rng, pairs):
    levels = rng.lognormal(5, 1, (3000, 1)) * rng.lognormal(0, 0.5, (3000, pairs))
    means = levels.repeat(2, axis=1) * rng.gamma(3, 1 / 3, (3000, 2 * pairs))
    means[:300, ::2] *= rng.choice([1 / 3, 3], (300, 1)) ** (3 / np.sqrt(pairs))
    design = np.column_stack([np.eye(pairs).repeat(2, axis=0), np.tile([1, 0], pairs)])
    fit = ms.glm(rng.poisson(means), design)
    default, textbook = (
        fit.contrast(np.eye(pairs + 1)[-1], method=method).table["adj_p_value"] < 0.05
        for method in (None, "ql")
    )
    assert default[:300].mean() > textbook[:300].mean() - 0.02 > 0.4
    assert default[300:].sum() < 0.08 * default.sum()


@pytest.mark.parametrize("alternative", ["two-sided", "greater"])
def test_a_threshold_holds_its_level_at_the_boundary(rng, alternative):
    means = rng.lognormal(4, 1, (4000, 1)) * rng.gamma(10, 0.1, (4000, 10)) * 2 ** DESIGN[:, 1]
    fit = ms.glm(rng.poisson(means), DESIGN, offset=None)
    assert 0.035 < error_rate(fit, threshold=1, alternative=alternative) < 0.06
