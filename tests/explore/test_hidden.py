"""Hidden factors against the truth that made the data, and against plain formulas."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, stats

import modstat as ms
from benchmarks import cohorts
from benchmarks.simulations.hidden import study
from modstat.numerics.factor_analysis import held_out_excess, widest_null


def false_share_and_power(result, changed):
    called = result.table["adj_p_value"].to_numpy() < 0.05
    return (called & ~changed).sum() / max(called.sum(), 1), called[changed].mean()


def unexplained(truth, factors):
    """The share of each true factor's variance that the found ones miss."""
    design = np.column_stack([np.ones(len(truth)), factors])
    residuals = truth - design @ np.linalg.lstsq(design, truth)[0]
    return residuals.var(axis=0) / truth.var(axis=0)


@pytest.mark.parametrize(
    "options",
    [{}, {"missing": 0.2}, {"share": 1 / 3, "one_way": True}, {"loading": 0.3}],
    ids=str,
)
def test_the_factors_are_found_with_their_part_along_the_groups(rng, options):
    values, sheet, _ = study(rng, 24, 1.5, n_genes=3000, **options)
    factors = ms.hidden_factors(values, "~ group", samples=sheet)
    assert list(factors) == ["HF1", "HF2"]
    assert (unexplained(sheet[["w0", "w1"]].to_numpy(), factors) < 0.03).all()
    np.testing.assert_allclose(factors.agg(["mean", "std"]), [[0, 0], [1, 1]], atol=1e-12)


@pytest.mark.parametrize(("n", "shift"), [(12, 1), (24, 2)])
def test_false_discoveries_and_power_are_those_of_the_true_factors(rng, n, shift):
    rates = []
    for _ in range(8):
        values, sheet, changed = study(rng, n, shift, share=0.2, n_genes=2000)
        fits = [ms.lm(values, f, sheet) for f in ("~ group", "~ group + w0 + w1")]
        fits.append(ms.lm(values, "~ group", sheet, hidden="auto"))
        rates.append([false_share_and_power(fit.compare("group"), changed) for fit in fits])
    plain, truth, ours = np.mean(rates, axis=0)
    assert ours[0] < 0.07 < plain[0]
    assert ours[1] > truth[1] - 0.02


def counts_of(rng, values):
    means = 2 ** (values - 2) * rng.lognormal(0, 0.5, values.shape[1])
    return rng.poisson(means)


@pytest.mark.parametrize("model", [ms.voom, ms.glm])
def test_counts(rng, model):
    values, sheet, changed = study(rng, 20, 2, share=0.2, n_genes=2000)
    fit = model(counts_of(rng, values), "~ group", samples=sheet, hidden="auto")
    assert (unexplained(sheet[["w0", "w1"]].to_numpy(), fit.design.hidden_factors()) < 0.02).all()
    assert false_share_and_power(fit.compare("group"), changed)[0] < 0.1
    assert "Hidden factors: 2" in repr(fit.compare("group"))


def test_proportions(rng):
    values, sheet, _ = study(rng, 20, 1, n_genes=1000)
    trials = rng.integers(150, 250, values.shape)
    successes = rng.binomial(trials, 1 / (1 + np.exp((8 - values) / 2)))
    fit = ms.glm(successes, "~ group", "quasibinomial", trials=trials, samples=sheet, hidden=2)
    assert (unexplained(sheet[["w0", "w1"]].to_numpy(), fit.design.hidden_factors()) < 0.05).all()


@pytest.mark.parametrize("model", [ms.lm, ms.voom, ms.glm])
@pytest.mark.parametrize("n", [6, 20])
def test_without_a_factor_nothing_changes_however_strong_the_effect(rng, model, n):
    values, sheet, changed = study(rng, n, 0, k=0, share=1 / 3, n_genes=1500)
    values[changed, 1::2] += rng.normal(0, 2, (changed.sum(), 1))
    values = values if model is ms.lm else counts_of(rng, values)
    ours, expected = (model(values, "~ group", samples=sheet, hidden=k) for k in ("auto", None))
    pd.testing.assert_frame_equal(ours.compare("group").table, expected.compare("group").table)
    assert "No hidden factor" in repr(ours)


@pytest.mark.parametrize("model", [ms.lm, ms.voom, ms.glm])
@pytest.mark.parametrize("k", [0, 2])
def test_an_effect_whose_strength_varies_is_not_taken_for_a_factor(rng, model, k):
    values, sheet, changed = study(rng, 40, 1, k, share=1 / 3, response=0.25, n_genes=1500)
    values = values if model is ms.lm else counts_of(rng, values)
    fit = model(values, "~ group", samples=sheet, hidden="auto")
    truth = model(values, "~ " + " + ".join(sheet.columns), samples=sheet)
    ours, best = (false_share_and_power(m.compare("group"), changed) for m in (fit, truth))
    assert fit.design.hidden_factors().shape[1] == k
    assert ours[0] < 0.07 and ours[1] > best[1] - 0.03
    if not k:
        assert "use hidden=1" in " ".join(fit.compare("group").notes)
        assert model(values, "~ group", samples=sheet, hidden=1).design.columns[-1] == "HF1"


def test_a_batch_that_separates_the_groups_stays_if_it_moves_most_genes(rng):
    values, sheet, changed = study(rng, 24, 6, n_genes=2000)
    result = ms.lm(values, "~ group", sheet, hidden="auto").compare("group")
    assert "Hidden factors: 2" in repr(result) and "go with '1 - 0'" in repr(result)
    assert (result.table["adj_p_value"][~changed] < 0.05).sum() < 5


def test_a_modest_overlap_with_a_strong_factor_is_reported(rng):
    values, sheet, _ = study(rng, 100, 1, loading=2, n_genes=500)
    assert "go with '1 - 0'" in repr(ms.lm(values, "~ group", sheet, hidden=2).compare("group"))


def test_the_widest_null_is_seldom_passed(rng):
    """A million genes in 150 blocks that move as one; the first sample plays the comparison."""
    passed = []
    for _ in range(3000):
        values = rng.normal(size=(21, 150)) * np.sqrt(np.arange(150) % 5 + 1)
        eigenvalues = np.linalg.eigvalsh(values[1:] @ values[1:].T)
        passed.append(values[0] @ values[0] / eigenvalues.mean() > widest_null(eigenvalues, 10**6))
    assert 0 < np.mean(passed) < 0.005


def test_a_split_that_chance_made_wide_keeps_its_error_rate():
    """A random split of a real cohort, where the factors alone leave 14% of p-values under 5%."""
    counts = ms.datasets.geuvadis().values[:4000]
    samples = np.random.default_rng(0).permutation(counts.shape[1])[:16]
    sheet = pd.DataFrame({"group": list("ab") * 8})
    result = ms.voom(counts[:, samples], "~ group", samples=sheet, hidden="auto").compare("group")
    assert (result.table["p_value"] < 0.05).mean() < 0.06
    assert "raises the variances" in " ".join(result.notes)


def test_a_third_of_a_real_cohorts_genes_halved_are_not_taken_for_a_factor():
    cohort = next(cohorts.cohorts())
    split = cohorts.draw(cohort._replace(values=cohort.values[:4000]), "10v10-third", 0, True)
    plain, adjusted = (
        ms.adjust(cohorts.ON_COUNTS[method](split)) <= 0.05 for method in ("voom", "voom-hidden")
    )
    assert adjusted[split.changed].sum() > 0.95 * plain[split.changed].sum() > 1000
    assert (~split.changed)[adjusted].mean() < 0.07


def test_effects_in_most_genes_are_not_taken_for_a_wide_null(rng):
    values, sheet, _ = study(rng, 24, 0, k=8, loading=0.25, share=1, n_genes=2000)
    fit = ms.lm(values, "~ group", sheet, hidden=2)
    known = ms.lm(values, "~ group + HF1 + HF2", sheet.join(fit.design.hidden_factors()))
    assert (fit.compare("group").table["se"] / known.compare("group").table["se"]).median() < 1.05


def test_controls_serve_where_most_genes_change(rng):
    values, sheet, changed = study(rng, 24, 1, share=0.8, one_way=True, n_genes=2000)
    data = ms.Dataset(values, sheet, pd.DataFrame(index=[f"g{i}" for i in range(2000)]))
    factors = ms.hidden_factors(data, "~ group", controls=~changed)
    assert (unexplained(sheet[["w0", "w1"]].to_numpy(), factors) < 0.02).all()
    ids = set(data.genes.index[~changed])
    pd.testing.assert_frame_equal(ms.hidden_factors(data, "~ group", controls=ids), factors)


@pytest.mark.parametrize("term", ["C(subject)", "(1 | subject)"])
def test_subjects_are_not_taken_for_factors(rng, term):
    values, sheet, _ = study(rng, 24, 1, n_genes=2000)
    sheet["subject"] = np.arange(24) // 2
    values += rng.normal(0, 0.5, (2000, 12))[:, sheet["subject"]]
    factors = ms.hidden_factors(values, f"~ group + {term}", samples=sheet)
    assert factors.shape[1] == 2
    assert (unexplained(sheet[["w0", "w1"]].to_numpy(), factors) < 0.03).all()


def test_log_ratios(rng):
    factor = rng.normal(1, 1, 12)
    values = rng.normal(size=(2000, 1)) * factor + rng.normal(size=(2000, 12))
    assert ms.lm(values, "~ 1").test("Intercept").table["p_value"].median() < 0.2
    p_values = ms.lm(values, "~ 1", hidden="auto").test("Intercept").table["p_value"]
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_a_sample_of_no_weight_has_no_say(rng):
    values, sheet, _ = study(rng, 16, 1, n_genes=1000)
    weights, spoilt = np.r_[0, rng.uniform(0.8, 1.2, 15)], values.copy()
    spoilt[:, 0] = rng.normal(0, 9, 1000)
    ours, expected = (ms.lm(v, "~ group", sheet, weights, hidden=2) for v in (spoilt, values))
    pd.testing.assert_frame_equal(ours.design.to_frame(), expected.design.to_frame())
    truth = sheet[["w0", "w1"]].to_numpy()
    assert (unexplained(truth[1:], ours.design.hidden_factors()[1:]) < 0.02).all()


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 100), st.sampled_from(["0 + group + site", "site + C(group, contr.sum)"]))
def test_coding_order_and_unit_do_not_matter(seed, formula):
    rng = np.random.default_rng(seed)
    values, sheet, _ = study(rng, 18, 1, n_genes=400, missing=0.03)
    sheet["site"] = list("abc") * 6
    genes, samples = rng.permutation(400), rng.permutation(18)
    expected = ms.lm(values, "~ group + site", sheet, hidden=2).compare("group").table
    moved = 3 * values[genes][:, samples] - 20, formula, sheet.iloc[samples].reset_index(drop=True)
    ours = ms.lm(*moved, hidden=2).compare("group").table
    np.testing.assert_allclose(ours["p_value"], expected["p_value"].iloc[genes], rtol=1e-5)


@pytest.mark.parametrize(("df", "tolerance"), [(7, 1e-9), (30, 0.02)])
def test_held_out_samples_against_a_plain_loop(rng, df, tolerance):
    """Exact for few df. For many, the later eigenvectors are lumped together."""
    free = linalg.null_space(np.ones((1, df + 1)))
    eigenvalues = np.sort(rng.lognormal(0, 0.3, df))[::-1] * np.r_[9, 4, np.ones(df - 2)]
    expected = []
    for row in free / np.linalg.norm(free, axis=1, keepdims=True):
        others = linalg.null_space(row[None])
        values, vectors = np.linalg.eigh(others.T * eigenvalues @ others)
        factors, noise = others @ vectors[:, -2:], values[:-2].mean()
        slopes = (row * eigenvalues) @ factors / (values[-2:] - noise)
        error = row - factors @ slopes
        expected.append(error**2 @ eigenvalues / (1 + slopes @ slopes) / noise)
    np.testing.assert_allclose(held_out_excess(eigenvalues, free, 2), expected, rtol=tolerance)


def test_every_question_allows_for_the_estimation():
    data = ms.datasets.golub()
    fit = ms.lm(data, "~ group", hidden=5)
    known = ms.lm(data, fit.design.to_frame())
    weights = np.eye(7)[1]
    ours = fit.compare("group", method="limma")
    table, plain = ours.table, known.contrast(weights, method="limma").table
    np.testing.assert_allclose(table["effect"], plain["effect"], atol=1e-12)
    ((_, width),) = fit.design.hidden.widths
    assert np.square(table["se"] / plain["se"]).between(1.02, 1.1 * width).all()
    np.testing.assert_allclose(table["statistic"], table["effect"] / table["se"])
    np.testing.assert_allclose(
        table["p_value"], 2 * stats.t.sf(abs(table["statistic"]), table["df"])
    )
    margin = stats.t.ppf(0.975, table["df"]) * table["se"]
    np.testing.assert_allclose(ours.interval().iloc[:, 1], table["effect"] + margin)
    for same in (
        fit.contrast([0, 1], method="limma"),
        fit.contrast("AML - ALL", joint=True, method="limma"),
        pickle.loads(pickle.dumps(ours)),
    ):
        np.testing.assert_allclose(same.table["p_value"], table["p_value"])
    alone = fit.take(np.array([7])).compare("group", method="limma")
    np.testing.assert_allclose(alone.table["p_value"], table["p_value"].iloc[7])
    labels = (data.samples["group"] == "AML").to_numpy(float)
    share = 1 - unexplained(labels, fit.design.hidden_factors())
    assert f"go with 'AML - ALL' (R² = {share:.2f})" in " ".join(ours.notes)
    means = fit.predict({"group": ["ALL", "AML"]})
    np.testing.assert_allclose(means[1] - means[0], table["effect"], atol=1e-12)
    with pytest.raises(ms.ModstatError, match="about a mean"):
        fit.test("Intercept")


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((500, 4), {"hidden": "auto"}, "needs 3 residual degrees of freedom.*leaves 2"),
        ((500, 8), {"hidden": 5}, "Ask for fewer"),
        ((50, 12), {"hidden": "auto"}, "need 100 genes"),
        ((500, 12), {"hidden": 2, "controls": range(5)}, "need 20 control genes, and 5"),
        ((500, 12), {"controls": range(50)}, "Add hidden="),
        ((500, 12), {"hidden": True}, '"auto" or 0 to 50'),
        ((500, 12), {"hidden": "all"}, '"auto" or 0 to 50'),
        ((500, 12), {"hidden": np.ones((12, 2))}, "0 to 50, not this ndarray"),
        ((2, 5002), {"hidden": 1}, "at most 5,000 samples"),
    ],
)
def test_refusals(rng, shape, options, message):
    values, sheet, _ = study(rng, shape[1], 1, n_genes=shape[0])
    with pytest.raises(ms.ModstatError, match=message):
        ms.lm(values, "~ group", sheet, **options)


@pytest.mark.parametrize(
    ("model", "formula"),
    [(ms.glm, "~ site"), (ms.voom, "~ site"), (ms.voom, "~ site + (1 | subject)")],
)
def test_joint_and_threshold_tests_are_only_made_stricter(rng, model, formula):
    values, sheet, _ = study(rng, 24, 1, n_genes=300)
    sheet = sheet.assign(site=list("abc") * 8, subject=np.arange(24) // 2)
    counts = counts_of(rng, values)
    fit = model(counts, formula, samples=sheet, hidden=2)
    known = model(counts, f"{formula} + HF1 + HF2", samples=sheet.join(fit.design.hidden_factors()))
    for ask in (lambda m: m.test("site"), lambda m: m.compare("site", "b", threshold=0.1)):
        ratios = np.log(ask(fit).table["p_value"]) / np.log(ask(known).table["p_value"])
        assert ratios.dropna().between(0.7, 1 + 1e-6).all()
        assert ratios.mean() < 0.999
