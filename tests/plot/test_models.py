from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import modstat as ms

SHEET = pd.DataFrame(
    {
        "treatment": ["a", "b"] * 6,
        "time": ["early", "early", "late", "late"] * 3,
        "patient": np.repeat(["p", "q", "r"], 4),
        "dose": np.linspace(0.5, 6, 12),
    }
)


@pytest.fixture(scope="module")
def counts():
    return ms.Dataset(ms.datasets.geuvadis().values[:400, :12], SHEET)


@pytest.fixture(scope="module")
def logged(counts):
    return ms.log_cpm(counts)


@pytest.fixture(scope="module")
def count_fit(counts):
    return ms.glm(counts, "~ treatment + dose")


def test_the_prior_predicts_scaled_f(rng, ax):
    y = rng.normal(size=(3_000, 6)) * np.sqrt(4 / rng.chisquare(4, (3_000, 1)))
    result = ms.moderated_t(y, [0, 1] * 3)
    ms.plot.shrinkage(result, ax=ax)
    before, after = (patch.get_data() for patch in ax.patches)
    np.testing.assert_array_equal(before.values, np.histogram(result.variances, before.edges)[0])
    assert after.values.sum() == 3_000 and after.values.max() > 1.3 * before.values.max()
    x, curve = ax.lines[0].get_data()
    density = stats.f(4, result.prior.df, scale=result.prior.variance).pdf(x) * x
    np.testing.assert_allclose(curve, 3_000 * density * np.log(before.edges[1] / before.edges[0]))


def test_shrinkage_with_an_infinite_prior(ax):
    y = np.tile([0.0, 1, 3, 0, 1, 3], (50, 1))
    ms.plot.shrinkage(ms.moderated_t(y, [0, 0, 0, 1, 1, 1]), ax=ax)
    assert "d0 = inf" in ax.get_title() and (ax.lines[0].get_ydata() > 0).all()


def test_mean_variance_of_a_linear_fit(logged, ax):
    fit = ms.lm(logged, "~ treatment", trend=True)
    ms.plot.mean_variance(fit.compare("treatment"), ax=ax)
    dots, curve = ax.lines
    np.testing.assert_allclose(dots.get_data(), [fit.mean, fit.variances**0.25])
    np.testing.assert_allclose(curve.get_ydata() ** 4, fit.prior.variance[np.argsort(fit.mean)])
    assert curve.get_linestyle() == "-"


def test_a_prior_that_follows_another_covariate_is_not_joined_up(logged, rng, ax):
    ms.plot.mean_variance(ms.lm(logged, "~ treatment", trend=rng.uniform(size=400)), ax=ax)
    assert ax.lines[1].get_linestyle() == "None"


def test_mean_variance_of_voom_and_of_the_moderated_t(counts, logged, ax):
    fit = ms.voom(counts, "~ treatment")
    ms.plot.mean_variance(fit, ax=ax)
    trend = fit.mean_variance[["log_count", "trend"]].dropna().sort_values("log_count")
    np.testing.assert_allclose(ax.lines[1].get_xydata(), trend)
    result = ms.moderated_t(logged, "treatment")
    ms.plot.mean_variance(result, ax=ax)
    np.testing.assert_allclose(ax.lines[3].get_ydata() ** 4, result.prior.variance)


def test_dispersions_are_drawn_as_their_roots(count_fit, ax):
    ms.plot.dispersion(count_fit, ax=ax)
    for line, column in zip(ax.lines, ["own", "final"], strict=False):
        np.testing.assert_allclose(line.get_ydata() ** 2, count_fit.dispersions[column])
    assert len(ax.lines) == 3


def test_a_gene_by_group(golub, ax):
    ms.plot.gene(golub, "M27891_at", "group", ax=ax)
    values = golub.to_frame().loc["M27891_at"]
    x, y = ax.lines[0].get_data()
    np.testing.assert_array_equal(y, values)
    np.testing.assert_array_equal(x.round(), golub.samples["group"] == "AML")
    bars = [bar.get_segments()[0][0, 1] for bar in ax.collections]
    np.testing.assert_allclose(bars, values.groupby(golub.samples["group"]).mean())


def test_pairs_are_joined_within_each_group(logged, ax):
    ms.plot.gene(logged, 3, "treatment", "time", pairs="patient", ax=ax)
    joined = [line[:, 1] for line in ax.collections[-1].get_segments()]
    np.testing.assert_array_equal(joined, logged.values[3].reshape(6, 2))


def test_pairs_are_joined_across_colours_that_follow_the_axis(logged, ax):
    ms.plot.gene(logged, 3, "treatment", "treatment", pairs=np.arange(12) // 2, ax=ax)
    assert [len(line) for line in ax.collections[-1].get_segments()] == [2] * 6


def test_a_fitted_curve_averages_over_the_other_variables(logged, ax):
    ms.plot.gene(ms.lm(logged, "~ treatment + dose + I(dose**2)"), 3, "dose", ax=ax)
    columns = np.c_[np.vander(SHEET["dose"], 3), SHEET["treatment"] == "b"]
    *polynomial, shift = np.linalg.lstsq(columns, logged.values[3])[0]
    x, y = ax.lines[0].get_data()
    np.testing.assert_allclose(y, np.polyval(polynomial, x) + shift / 2)


def test_counts_and_their_curves_share_one_library_size(count_fit, counts, ax):
    ms.plot.gene(count_fit, 3, "dose", "treatment", ax=ax)
    curve, _, dots, _ = ax.lines
    x, y = curve.get_data()
    sheet = pd.DataFrame({"dose": x, "treatment": "a"})
    np.testing.assert_allclose(y, count_fit.predict(sheet).iloc[3])
    ratios = (counts.values / count_fit.predict() * count_fit.predict(SHEET)).iloc[3]
    np.testing.assert_allclose(dots.get_ydata(), ratios[::2])


def test_a_gene_that_lacks_a_group_gets_the_curve_it_has(logged, ax):
    values = logged.values.copy()
    values[3, ::2] = np.nan
    fit = ms.lm(values, "~ treatment * dose", samples=SHEET)
    ms.plot.gene(fit, 3, "dose", "treatment", ax=ax)
    assert [np.isnan(line.get_ydata()).mean() for line in ax.lines[:2]] == [1, 0]


def test_residuals(count_fit, ax):
    ms.plot.residuals(count_fit, 3, ax=ax)
    residuals = count_fit.residuals().iloc[3]
    np.testing.assert_allclose(ax.lines[0].get_data(), [count_fit.predict().iloc[3], residuals])
    assert [int(text.get_text()) for text in ax.texts] == list(residuals.abs().nlargest(3).index)


def test_refusals(count_fit, logged, result):
    unmoderated = ms.lm(logged, "~ treatment", moderate=False)
    twins = pd.DataFrame(np.eye(2), ["x", "x"])
    for call, message in [
        (lambda: ms.plot.shrinkage(result), "moderated variances"),
        (lambda: ms.plot.shrinkage(unmoderated), "moderated variances"),
        (lambda: ms.plot.mean_variance(count_fit), r"plot\.dispersion"),
        (lambda: ms.plot.dispersion(unmoderated), r"plot\.mean_variance"),
        (lambda: ms.plot.gene(replace(result, data=None), "M27891_at", "group"), "Pass the data"),
        (lambda: ms.plot.gene(twins, "x", [0, 1]), "average_duplicates"),
        (lambda: ms.plot.gene(logged, "nope", "time"), "'nope' are not among"),
        (lambda: ms.plot.residuals(logged, 3), "takes the fit"),
        (lambda: ms.plot.residuals(count_fit), "Name the gene"),
    ]:
        with pytest.raises(ms.ModstatError, match=message):
            call()


def test_dispersion_and_residuals_recover_the_simulated_truth(rng):
    means = rng.lognormal(5, 1, (2000, 1))
    counts = rng.negative_binomial(1 / 0.3**2, 1 / (1 + means * 0.3**2), (2000, 40))
    fit = ms.glm(counts, "~ group", samples=pd.DataFrame({"group": ["a", "b"] * 20}))
    for line in ms.plot.dispersion(fit).lines:
        assert np.median(line.get_ydata()) == pytest.approx(0.3, rel=0.05)
    drawn = [ms.plot.residuals(fit, gene).lines[0].get_ydata() for gene in range(5)]
    assert np.std(drawn) == pytest.approx(1, abs=0.15)
