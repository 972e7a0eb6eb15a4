"""Textbook identities, and least squares done by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import modstat as ms
from modstat.linear.correlation import gene_correlations

X = [5.12, 5.28, 4.98, 4.62, 4.95, 4.35, 4.83, 6.15, 5.83, 5.43]
Y = [5.37, 5.63, 5.89, 5.92, 5.91, 6.15, 6.29, 6.41, 6.88, 7.12]


def assert_equal(ours, theirs, columns=("effect", "se", "df", "p_value")):
    np.testing.assert_allclose(ours.table[list(columns)], theirs.table[list(columns)], rtol=1e-8)


def rss(matrix, values):
    return np.square(values.T - matrix @ np.linalg.lstsq(matrix, values.T)[0]).sum(axis=0)


@pytest.mark.parametrize(
    ("other", "p_value"), [(Y, 0.0006072601), (1.4 * np.array(Y) - 2, 9.585896e-05)]
)
@pytest.mark.parametrize("moderate", [False, True])
def test_regression_slope_of_a_single_response(other, p_value, moderate):
    sheet = pd.DataFrame({"x": [0] * 10 + [1] * 10})
    fit = ms.lm([*X, *other], "~ x", sheet, moderate=moderate)
    assert fit.test("x").table["p_value"].item() == pytest.approx(p_value, rel=1e-6)


def test_gene_summary_is_ordinary_regression(study):
    gene = ms.lm(study, "~ age", moderate=False).gene("g3")
    line = stats.linregress(study.samples["age"], study.values[3])
    np.testing.assert_allclose(gene.coefficients["estimate"], [line.intercept, line.slope])
    np.testing.assert_allclose(gene.coefficients["se"], [line.intercept_stderr, line.stderr])
    assert gene.coefficients.loc["age", "p_value"] == pytest.approx(line.pvalue)
    assert gene.statistics["R²"] == pytest.approx(line.rvalue**2)
    assert f"{line.slope:.6g}" in gene.summary()
    assert "Residual df: 21" in gene.summary()


def test_gene_agrees_with_the_table(study, rng):
    weights = rng.uniform(0.5, 2, study.shape)
    fit = ms.lm(study, "~ time + (1 | patient)", weights=weights, trend=True)
    gene, row = fit.gene("g7"), fit.compare("time").table.loc["g7"]
    expected = row[["effect", "se", "statistic", "p_value"]].to_numpy(float)
    np.testing.assert_allclose(gene.coefficients.iloc[1], expected)
    np.testing.assert_allclose(gene.residuals, fit.residuals().loc["g7"])


def test_two_groups(golub):
    fit = ms.lm(golub, "~ group")
    t, f = fit.compare("group"), fit.contrast([0, 1], joint=True)
    np.testing.assert_allclose(f.table["statistic"], t.table["statistic"] ** 2)
    assert_equal(f, t, ["p_value"])
    assert_equal(t, ms.moderated_t(golub, "group"))
    assert_equal(
        ms.lm(golub, "~ group", moderate=False).test("group"), ms.student_t(golub, "group")
    )


def test_paired(rng):
    values = rng.normal(size=(20, 12))
    sheet = pd.DataFrame({"time": ["a", "b"] * 6, "pair": np.repeat(np.arange(6), 2)})
    ours = ms.lm(values, "~ C(pair) + time", sheet, moderate=False).compare("time")
    expected = stats.ttest_rel(values[:, 1::2], values[:, ::2], axis=1)
    np.testing.assert_allclose(ours.table["p_value"], expected.pvalue)
    of_differences = ms.lm(values[:, 1::2] - values[:, ::2], "~ 1", moderate=False)
    assert_equal(ours, of_differences.test("Intercept"))


def test_dye_swap_is_a_column_of_signs(rng):
    ratios, signs = rng.normal(size=(30, 6)), np.array([1, -1, 1, -1, 1, 1])
    assert_equal(ms.lm(ratios, signs).contrast([1]), ms.lm(ratios * signs, "~ 1").contrast([1]))


def test_interaction_is_a_difference_of_differences(study):
    fit = ms.lm(study, "~ treatment * time")
    cells = study.to_frame().T.groupby([study.samples["treatment"], study.samples["time"]]).mean().T
    expected = (cells["OHT"] - cells["DPN"]) @ [-1, 1]
    result = fit.interaction("treatment", "time")["(OHT - DPN) × (48h - 24h)"]
    np.testing.assert_allclose(result.table["effect"], expected)
    average = (cells["DPN"] - cells["Control"]).mean(axis=1)
    np.testing.assert_allclose(fit.compare("treatment", "DPN").table["effect"], average)
    new = pd.DataFrame({"time": ["48h"], "treatment": ["OHT"]})
    np.testing.assert_allclose(fit.predict(new)[0], cells["OHT", "48h"])


@pytest.mark.parametrize(
    ("full", "term", "reduced"),
    [
        ("~ treatment * time + age", "time:treatment", "~ treatment + time + age"),
        ("~ treatment + C(patient)", "patient", "~ treatment"),
        ("~ time + ns(age, df=3)", "age", "~ time"),
        ("~ time * bs(age, df=4)", "time:age", "~ time + bs(age, df=4)"),
        ("~ time + cr(age, df=4)", "age", "~ time"),
        ("~ age + I(age^2) + I(age^3)", ["I(age^2)", "I(age**3)"], "~ age"),
        ("~ time + poly(age, 3)", "poly(age, 3)", "~ time"),
        ("~ sin(2*pi*age/24) + cos(2*pi*age/24)", "age", "~ 1"),
        ("~ time / treatment", "time:treatment", "~ time"),
        ("~ treatment / age", "treatment:age", "~ treatment"),
        ("~ 0 + treatment", "treatment", "~ 1"),
        ("~ time * C(patient)", "time:patient", "~ time + C(patient)"),
        ("~ C(age > 45) + time", "age", "~ time"),
    ],
)
def test_a_term_is_the_comparison_of_two_models(study, full, term, reduced):
    large, small = (ms.lm(study, formula, moderate=False) for formula in (full, reduced))
    df, extra = large.design.residual_df, small.design.residual_df - large.design.residual_df
    ratio = rss(small.design.matrix, study.values) / rss(large.design.matrix, study.values)
    expected = stats.f.sf((ratio - 1) * df / extra, extra, df)
    np.testing.assert_allclose(large.test(term).table["p_value"], expected, rtol=1e-7)


def test_main_effect_is_type_three(study):
    fit = ms.lm(study, "~ C(treatment, Sum) * C(time, Sum)")
    expected = fit.contrast(np.eye(6)[:, 1:3], joint=True)
    assert_equal(ms.lm(study, "~ time * treatment").test("treatment"), expected, ["p_value"])


def test_a_weight_is_a_repeated_sample(study):
    # With more genes, identical samples would be refused.
    study, repeats = study[:8], np.arange(23) % 3
    weighted = ms.lm(study, "~ time + age", weights=repeats)
    rows = np.repeat(np.arange(23), repeats)
    repeated = ms.lm(study.values[:, rows], weighted.design.matrix[rows])
    np.testing.assert_allclose(weighted.coefficients, repeated.coefficients)
    assert weighted.residual_df == np.count_nonzero(repeats) - 3


@pytest.mark.parametrize("correlation", [-0.2, 0.6])
@pytest.mark.parametrize("per_cell", [False, True])
def test_generalised_least_squares(study, rng, correlation, per_cell):
    values = np.where(rng.random(study.shape) < 0.04, np.nan, study.values)
    weights = rng.uniform(0.2, 3, study.shape if per_cell else 23)
    formula = "~ time + age + (1 | patient)"
    fit = ms.lm(values, formula, study.samples, weights, moderate=False, correlation=correlation)
    table, patient = fit.compare("time").table, study.samples["patient"].to_numpy()
    within = np.where(np.eye(23), 1, correlation * (patient[:, None] == patient))
    for g, (y, w) in enumerate(zip(values, np.broadcast_to(weights, values.shape), strict=True)):
        seen = ~np.isnan(y)
        precision = np.linalg.inv((within / np.sqrt(np.outer(w, w)))[np.ix_(seen, seen)])
        x = fit.design.matrix[seen]
        covariance = np.linalg.inv(x.T @ precision @ x)
        beta = covariance @ x.T @ precision @ y[seen]
        residuals = y[seen] - x @ beta
        se = np.sqrt(covariance[1, 1] * (residuals @ precision @ residuals) / (seen.sum() - 3))
        np.testing.assert_allclose(table.iloc[g][["effect", "se"]].to_numpy(float), [beta[1], se])


@pytest.mark.parametrize(
    ("sizes", "missing", "per_cell"),
    [
        ([3, 4, 4, 4, 4, 4], 0.05, False),
        ([1, 4] + [2, 3] * 25, 0.3, True),
        ([2] * 24, 0.3, False),
        ([1, 2, 2] * 130, 0, False),
    ],
)
def test_gene_correlations_maximise_the_restricted_likelihood(rng, sizes, missing, per_cell):
    patient = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    n, n_genes = len(patient), 2 if len(patient) > 200 else 8
    values = rng.normal(size=(n_genes, n)) + 0.7 * rng.normal(size=(n_genes, n))[:, patient]
    values[rng.random(values.shape) < missing] = np.nan
    weights = rng.uniform(0.5, 2, values.shape) if per_cell else np.ones(values.shape)
    sheet = pd.DataFrame({"patient": patient, "time": np.arange(n) % 2, "age": rng.normal(size=n)})
    fit = ms.lm(
        values, "~ time + age + (1 | patient)", sheet, weights if per_cell else None, correlation=0
    )
    ours = gene_correlations(fit.observations, fit.design, np.ones(n), fit.noise.subjects)

    def deviance(rho, z, shared):
        variances = 1 - rho + rho * shared
        return np.log(variances).sum() + len(z) * np.log(np.sum(z**2 / variances))

    for rho, y, roots in zip(ours, values, np.sqrt(weights), strict=True):
        seen = ~np.isnan(y)
        free = np.linalg.svd((roots[:, None] * fit.design.matrix)[seen])[0][:, 3:]
        shared, axes = np.linalg.eigh(free.T @ (patient[seen, None] == patient[seen]) @ free)
        best = optimize.minimize_scalar(
            deviance,
            bounds=(0.01 - 1 / (max(sizes) - 1), 0.99),
            args=((roots * y)[seen] @ free @ axes, shared),
            options={"xatol": 1e-9},
        )
        assert rho == pytest.approx(best.x, abs=1e-6)


def test_sample_weights_of_many_samples_solve_the_reml_equations(rng):
    values = rng.normal(size=(200, 400)) * rng.uniform(0.7, 1.5, 400)
    fit = ms.lm(values, "~ group", pd.DataFrame({"group": list("ab") * 200}), sample_weights=True)
    weights = fit.sample_weights.to_numpy()
    leverages = weights / np.tile(weights.reshape(-1, 2).sum(axis=0), 200)
    shares = weights * fit.residuals().to_numpy() ** 2 / fit.variances[:, None]
    score = (shares - (1 - leverages)).sum(axis=0) + 10 * (weights - 1)
    np.testing.assert_allclose(score, score.mean(), atol=1e-5)


@pytest.mark.parametrize(("missing", "per_cell"), [(0, False), (0.02, False), (0.3, True)])
def test_sample_weights_recover_the_true_variances(rng, missing, per_cell):
    variances = np.array([1, 1, 30, 0.5, 1, 2, 1, 0.25, 1, 1])
    weights = rng.uniform(0.2, 3, (6000, 10)) if per_cell else None
    values = rng.normal(size=(6000, 10)) * np.sqrt(variances / (weights if per_cell else 1))
    values[rng.random(values.shape) < missing] = np.nan
    sheet = pd.DataFrame({"group": list("ab") * 5})
    fit = ms.lm(values, "~ group", sheet, weights, sample_weights=True)
    np.testing.assert_allclose(fit.sample_weights, stats.gmean(variances) / variances, rtol=0.2)


def test_one_sided_and_threshold_tests(study):
    fit = ms.lm(study, "~ time")
    table = fit.compare("time").table
    for alternative, sign in (("greater", 1), ("less", -1)):
        for threshold in (0, 0.3):
            result = fit.compare("time", alternative=alternative, threshold=threshold)
            expected = stats.t.sf((sign * table["effect"] - threshold) / table["se"], table["df"])
            np.testing.assert_allclose(result.table["p_value"], expected)
