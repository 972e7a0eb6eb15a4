"""What must hold of the models whatever the data, and the parts that they are built from."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import optimize, special, stats

import modstat as ms
from modstat.generalised.residuals import LOG_MEANS, deviance_law, places_in_law
from modstat.linear.voom import Curve
from modstat.numerics.lowess import lowess

seeds = st.integers(0, 10**6)
TWO_GROUPS = np.column_stack([np.ones(8), np.repeat([0, 1], 4)])


@pytest.mark.parametrize("method", [None, "wald", "lrt"])
def test_no_answer_depends_on_the_coding_or_on_any_order(experiment, method):
    def table(data, formula):
        fit = ms.glm(data, formula)
        return fit.compare("treatment", "c", "b", method=method).table.sort_index()

    expected = table(experiment, "~ treatment * time + patient")
    recoded = table(experiment[::-1, ::-1], "~ 0 + patient + time * treatment")
    assert_frame_equal(recoded, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("method", [None, "wald", "lrt"])
def test_f_is_t_squared(counts, method):
    fit = ms.glm(counts, TWO_GROUPS, "poisson")
    t, f = (fit.contrast([[0], [1]], joint, method=method).table for joint in (False, True))
    assert_allclose(f["statistic"], t["statistic"] ** 2, rtol=1e-8)
    assert_allclose(f["p_value"], t["p_value"], rtol=1e-8)


@pytest.mark.parametrize("method", [None, "ql", "wald"])
def test_sides_and_thresholds_agree_with_the_plain_test(counts, method):
    fit = ms.glm(counts, TWO_GROUPS)

    def p_value(sign=1, **options):
        return fit.contrast([0, sign], method=method, **options).table["p_value"]

    greater, less = p_value(alternative="greater"), p_value(alternative="less")
    assert_allclose(greater + less, 1)
    assert_allclose(2 * np.minimum(greater, less), p_value())
    assert_allclose(p_value(threshold=1e-7), p_value(), atol=1e-4)
    assert (p_value(threshold=0.5) > p_value()).all()
    mirrored = p_value(-1, threshold=0.5, alternative="less")
    assert_allclose(p_value(threshold=0.5, alternative="greater"), mirrored, rtol=1e-6)


@pytest.mark.parametrize("family", ["nb", "poisson"])
def test_refitting_only_the_compared_groups_changes_nothing(rng, family):
    cells = np.eye(10).repeat(3, axis=0)
    values = rng.poisson(rng.lognormal(3, 1, (200, 1)) * rng.gamma(3, 1, (200, 30)))
    values[:5, :3] = values[3:8, 3:6] = 0
    contrast, mixing = np.eye(10)[1] - np.eye(10)[0], rng.normal(size=(10, 10))
    separate, mixed = ms.glm(values, cells, family), ms.glm(values, cells @ mixing, family)
    assert separate.model.solver.n_separate > mixed.model.solver.n_separate
    expected = mixed.contrast(mixing.T @ contrast).table
    found = separate.contrast(contrast).table
    # Between two groups of zeros, the statistic is the root of the solver's tolerance.
    assert (found["p_value"][3:5] > 0.99).all()
    found.loc[3:4, ["statistic", "p_value"]] = expected.loc[3:4, ["statistic", "p_value"]]
    assert_frame_equal(found.iloc[:, :6], expected.iloc[:, :6], rtol=1e-4, atol=1e-5)


def test_a_term_within_a_stratum_is_the_joint_test_of_its_comparisons(experiment):
    fit = ms.glm(experiment, "~ treatment * time")
    expected = fit.contrast(["b:early - a:early", "c:early - a:early"], joint=True).table
    assert_frame_equal(fit.test("treatment", within="time")[0].table, expected, rtol=1e-5)


def test_the_gaussian_family_is_the_linear_model(golub):
    expected = ms.lm(golub, "~ group").compare("group").table
    assert_frame_equal(ms.glm(golub, "~ group", "gaussian").compare("group").table, expected)
    far = ms.glm(golub.with_values(golub.values + 1e9), "~ group", "gaussian").compare("group")
    assert_allclose(far.table["statistic"], expected["statistic"], atol=1e-4)


@pytest.mark.parametrize("family", ["poisson", "nb", "zinb"])
def test_a_weight_is_a_repeated_sample(counts, family):
    values, repeats = counts.to_numpy()[:19] * (np.arange(8) != 2), [1, 2, 3, 1, 1, 2, 1, 1]
    weighted = ms.glm(values, TWO_GROUPS, family, None, False, weights=repeats)
    # A last gene tells the copies apart, which would otherwise be refused.
    values = np.vstack([values.repeat(repeats, 1), np.arange(sum(repeats))])
    repeated = ms.glm(values, TWO_GROUPS.repeat(repeats, 0), family, None, False)
    assert_allclose(weighted.coefficients, repeated.coefficients[:-1], atol=1e-6)
    assert_allclose(weighted.aic, repeated.aic[:-1])


def test_trials_are_repeated_draws():
    grouped = ms.glm([2, 1, 4, 5], TWO_GROUPS[2:6], "binomial", trials=[5, 4, 6, 5])
    draws = ms.glm([1] * 3 + [0] * 6 + [1] * 9 + [0] * 2, [[1, 0]] * 9 + [[1, 1]] * 11, "binomial")
    tables = [fit.contrast([0, 1], method="lrt").table for fit in (grouped, draws)]
    assert_frame_equal(*(table[["effect", "se", "p_value"]] for table in tables))


def test_tiny_proportions_are_tested_like_larger_ones(counts):
    counts.iloc[0, :4] = 0
    small, tiny = (
        ms.glm(counts * unit, TWO_GROUPS, "quasibinomial", moderate=False).contrast([0, 1]).table
        for unit in (1e-8, 1e-12)
    )
    assert (tiny["status"] == "ok").all()
    assert_allclose(tiny[["effect", "p_value"]], small[["effect", "p_value"]], rtol=1e-3)


@given(seeds, st.floats(0, 9), st.floats(-6, 1))
def test_theta_maximises_the_likelihood(seed, log_mean, log_dispersion):
    rng, phi = np.random.default_rng(seed), np.exp(log_dispersion)
    y = rng.poisson(np.exp(log_mean) * rng.gamma(1 / phi, phi, 8)) + np.array(
        [1, 0, 0, 0, 0, 0, 0, 2]
    )
    means = y.reshape(2, 4).mean(axis=1).repeat(4)

    def likelihood(log_size):
        return stats.nbinom.logpmf(y, np.exp(log_size), 1 / (1 + means / np.exp(log_size))).sum()

    inner = optimize.minimize_scalar(lambda s: -likelihood(s), bounds=(-5, 15), method="bounded")
    best = max(-inner.fun, stats.poisson.logpmf(y, means).sum())
    assert ms.glm(y, TWO_GROUPS).diagnostics["log_likelihood"].item() == pytest.approx(
        best, abs=1e-6
    )


def test_counts_that_vary_less_than_poisson_reach_its_limit():
    y = [20, 21, 19, 20, 30, 31, 29, 30]
    limit, poisson = ms.glm(y, TWO_GROUPS), ms.glm(y, TWO_GROUPS, "poisson")
    assert limit.diagnostics[["theta", "converged"]].iloc[0].tolist() == [np.inf, True]
    assert_allclose(limit.aic, poisson.aic + 2)


def test_predictions_are_on_the_scale_of_the_counts(counts, sheet):
    counts.iloc[0] = 0
    sizes = ms.norm_factors(counts)["size"]
    fit = ms.glm(counts, "~ group", "poisson", samples=sheet)
    assert_allclose(fit.predict().sum(axis=1), counts.sum(axis=1))
    assert_allclose(fit.predict() + fit.residuals("response"), counts, atol=1e-9)
    assert_allclose(fit.predict(sheet, offset=np.log(sizes)), fit.predict())
    rate = counts.iloc[:, 4:].sum(axis=1) / sizes[4:].sum()
    assert_allclose(fit.predict({"group": "B"})[0], rate * stats.gmean(sizes))
    assert_allclose((fit.residuals() ** 2).sum(axis=1)[1:], fit.diagnostics["deviance"][1:])


def test_the_trend_recovers_known_dispersions(rng):
    mean = rng.lognormal(4, 1.5, (3000, 1))
    truth = 0.04 + 0.6 / np.sqrt(mean)
    values = rng.poisson(mean * rng.gamma(1 / truth, truth, (3000, 8)))
    table = ms.glm(values, TWO_GROUPS, offset=None).dispersions
    assert np.median(np.abs(table["trend"] / truth[:, 0] - 1)) < 0.06
    assert ((table["final"] - table["own"]) * (table["final"] - table["trend"]) <= 1e-12).all()


@pytest.mark.parametrize(("column", "row"), [(40, 0), (48, 0), (52, 6), (64, 12), (76, 3)])
def test_the_law_of_a_unit_deviance(column, row):
    phi = optimize.brentq(lambda phi: places_in_law(phi, 0)[0] - max(row, 1e-6), 0, 50)
    mean, size, y = np.exp(LOG_MEANS[column]), 1 / phi, np.arange(20_000)
    deviance = 2 * (special.xlogy(y, y / mean) - (y + size) * np.log((y + size) / (mean + size)))
    mass = stats.nbinom.pmf(y, size, size / (size + mean))
    expected, variance = mass @ deviance, mass @ deviance**2 - (mass @ deviance) ** 2
    law = 2 * expected / variance, 2 * expected**2 / variance
    assert_allclose(deviance_law()[row, column], law, rtol=2e-3)


@given(seeds, st.integers(10, 400), st.floats(0.2, 1), st.booleans())
def test_vooms_curve_is_lowess(seed, n, span, tied):
    rng = np.random.default_rng(seed)
    x = rng.gamma(2, 2, n + 30).round(1 if tied else 12)
    y = 2 + np.exp(-x) + rng.normal(0, 0.1, len(x))
    weights = Curve.through(x, y, span).weights(np.append(x, [-9, 99]))
    expected = lowess(x, y, span)
    assert_allclose(weights**-0.25, [*expected, *expected[[x.argmin(), x.argmax()]]], rtol=1e-8)


def test_voom_is_the_linear_model_with_its_weights(counts):
    fit, sizes = ms.voom(counts, TWO_GROUPS), ms.norm_factors(counts)["size"]
    logged = np.log2((counts + 0.5) / (sizes + 1) * 1e6)
    expected = ms.lm(logged, TWO_GROUPS, weights=fit.weights()).contrast([0, 1]).table
    assert_frame_equal(fit.contrast([0, 1]).table, expected)
    relative = ms.voom(counts, TWO_GROUPS, np.log(sizes / sizes.mean())).contrast([0, 1]).table
    assert_allclose(relative["statistic"], expected["statistic"], atol=1e-3)


def test_a_null_model_may_have_no_coefficients():
    fit = ms.glm([3, 9, 4, 8], np.ones(4), "poisson", offset=np.log(5))
    ratio = fit.contrast([1], method="lrt").table["statistic"].item() ** 2
    assert ratio == pytest.approx(2 * (24 * np.log(24 / 20) - 4))
    assert fit.contrast([1]).table["p_value"].item() > stats.chi2.sf(ratio, 1)
