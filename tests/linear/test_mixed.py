"""Mixed models, against lmerTest, dense algebra and simulation."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import modstat as ms
from benchmarks.calibration import Row
from benchmarks.simulations import mixed as simulation
from modstat.linear import mixed_equations
from modstat.linear.mixed_equations import MixedEquations
from tests import reference

FITS = reference.table("mixed/fits")
ONE, CROSSED, SLOPE = "(1 | subject)", "(1 | subject) + (1 | batch)", "(1 + time | subject)"


@pytest.fixture(scope="module")
def sheet():
    return reference.table("mixed/samples")


def fit_fixture(sheet, terms, weighted=False):
    weights = reference.table("mixed/weights") if weighted else None
    values = reference.table("mixed/values")
    return ms.lm(values, f"~ group + time + {terms}", sheet, weights, moderate=False)


def simulated(sheet, n_genes=150, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n_genes, len(sheet)))
    for name in ("subject", "batch"):
        codes = pd.factorize(sheet[name])[0]
        values += rng.uniform(0, 1.5, (n_genes, 1)) * rng.normal(size=values.shape)[:, codes]
    values[:15] += 5 * (sheet["group"] == "b").to_numpy()
    return values * rng.lognormal(0, 0.3, (n_genes, 1))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("terms", FITS["terms"].unique())
def test_unmoderated_is_lmertest(sheet, terms, weighted):
    expected = FITS[(FITS["terms"] == terms) & (FITS["weighted"] == weighted)]
    # At a correlation of ±1 the likelihood can have several maxima.
    expected = expected[~expected["singular"]] if terms == SLOPE else expected
    fit = fit_fixture(sheet, terms, weighted)
    for variable, prefix in [("group", ""), ("time", "time_")]:
        table = fit.compare(variable).table.loc[expected.index]
        theirs = expected[[prefix + name for name in ("effect", "t", "df")]]
        np.testing.assert_allclose(table[["effect", "statistic", "df"]], theirs, 1e-4, 1e-6)
    joint = fit.test(["group", "time"]).table.loc[expected.index]
    np.testing.assert_allclose(joint["statistic"], expected["f"], 1e-4)
    sigma = pd.Series(np.sqrt(fit.variances), fit.genes.index)[expected.index]
    np.testing.assert_allclose(sigma, expected["sigma"], 1e-4)


def test_the_df_of_f_are_near_lmertests(sheet):
    """lmerTest's depend on how the contrasts are written, so they differ a little."""
    expected = FITS[(FITS["terms"] == ONE) & ~FITS["weighted"]]
    df = fit_fixture(sheet, ONE).test(["group", "time"]).table["df"]
    np.testing.assert_allclose(df, expected["f_df"], 1e-3)


def test_the_partition_has_lme4s_variances_and_zero_is_an_answer(sheet):
    expected = FITS[(FITS["terms"] == CROSSED) & ~FITS["weighted"]]
    fit = fit_fixture(sheet, CROSSED)
    shares = fit.variance_partition()
    assert shares.columns.tolist() == ["group", "time", "subject", "batch", "residual"]
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    ratios = shares[["subject", "group"]].div(shares["residual"], axis=0)
    ratios = ratios.mul(expected["sigma"] ** 2, axis=0)
    np.testing.assert_allclose(ratios["subject"], expected["first_variance"], 1e-4, 1e-9)
    explained = expected["effect"] ** 2 * (sheet["group"] == "b").var()
    np.testing.assert_allclose(ratios["group"], explained, 1e-4)
    assert shares.loc["g10", "subject"] == 0
    assert fit.compare("group").table.loc["g10", "status"] == "ok"


def test_the_partition_does_not_depend_on_the_coding(sheet):
    values = simulated(sheet)
    one = ms.lm(values, f"~ group * time + {ONE}", sheet).variance_partition()
    other = ms.lm(values + 1e6, f"~ 0 + group * time + {ONE}", sheet.assign(time=sheet["time"] + 9))
    pd.testing.assert_frame_equal(other.variance_partition(), one, atol=1e-6)


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 999), st.sampled_from([*FITS["terms"].unique(), f"{SLOPE} + (1 | batch)"]))
def test_the_equations_are_dense_generalised_least_squares(seed, terms):
    rng, sheet = np.random.default_rng(seed), reference.table("mixed/samples")
    fit = ms.lm(rng.normal(size=len(sheet)), f"~ group + {terms}", sheet)
    q = fit.design.basis.q
    equations = MixedEquations.of(fit.design.random, q, fit.noise)
    y, weights = rng.normal(size=len(q)), rng.uniform(0.5, 2, len(q)) * (rng.random(len(q)) > 0.2)
    factors, seen = rng.normal(size=len(equations.is_variance)), weights > 0
    gls = equations.solve(equations.sums(y[None], weights[None]), factors[None, None])
    covariance = np.diag(1 / weights[seen])
    for position, term in enumerate(equations.terms):
        triangle = np.zeros((len(term.columns),) * 2)
        triangle[np.tril_indices(len(triangle))] = factors[equations.parameters[0] == position]
        effects, codes = term.values[seen] @ triangle, term.groups.codes[seen]
        covariance += effects @ effects.T * np.equal.outer(codes, codes) / weights[seen].mean()
    root = np.linalg.cholesky(covariance)
    x, y = np.linalg.solve(root, q[seen]), np.linalg.solve(root, y[seen])
    coordinates, rss = np.linalg.lstsq(x, y)[:2]
    np.testing.assert_allclose(gls.coordinates()[0, 0], coordinates)
    np.testing.assert_allclose(gls.squares[0], rss)
    logs = np.linalg.slogdet(covariance * weights[seen])[1] + np.linalg.slogdet(x.T @ x)[1]
    np.testing.assert_allclose(gls.log_determinants, logs)


@pytest.mark.parametrize(
    ("setting", "power"),
    [
        ("6 × 6, ρ from 0.1 to 0.9, between", 0.2),
        ("10 × 3, 20% missing, within", 0.3),
        ("10 × 3 in 5 batches, between subjects", 0.7),
        ("12 × 4 with slopes, the mean slope", 0.8),
    ],
)
def test_error_rates(setting, power):
    *arguments, options = simulation.settings()[setting]
    row = Row.of("", setting, simulation.runs(*arguments, n_genes=4000, n_runs=2, **options))
    assert 0.04 < row.error_at_5_percent < 0.06
    assert row.error_at_1_per_mille < 0.002
    assert row.fdr < 0.075
    assert row.power > power


def test_technical_replicates_of_real_people_are_no_more_people():
    row = Row.of("", "", simulation.split_reads(n_people=12, n_genes=1000, n_runs=10))
    assert row.error_at_5_percent < 0.07
    assert row.fdr <= 0.2


def test_correlations_beyond_the_grid_are_still_calibrated(rng):
    sheet = pd.DataFrame({"subject": np.arange(24) // 3, "group": np.arange(24) < 12})
    values = rng.normal(size=(3000, 8)).repeat(3, axis=1) + 1e-3 * rng.normal(size=(3000, 24))
    p = ms.lm(values, f"~ group + {ONE}", sheet).compare("group").table["p_value"]
    assert 0.035 < (p < 0.05).mean() < 0.065


def test_many_subjects_give_the_test_of_their_means(rng):
    sheet = pd.DataFrame({"subject": np.arange(1200) // 3, "group": np.arange(1200) < 600})
    effects = rng.normal(size=(60, 400)) * rng.uniform(0.5, 2, (60, 1))
    values = effects.repeat(3, axis=1) + rng.normal(size=(60, 1200))
    means = ms.student_t(values.reshape(60, 400, 3).mean(axis=2), np.arange(400) < 200).table
    table = ms.lm(values, f"~ group + {ONE}", sheet).compare("group").table
    np.testing.assert_allclose(table["statistic"], means["statistic"], rtol=0.02)
    np.testing.assert_allclose(table["df"], 398, rtol=0.1)


@pytest.mark.parametrize("moderate", [True, False])
@pytest.mark.parametrize("terms", [ONE, CROSSED, SLOPE])
def test_every_question_agrees_with_the_others(sheet, terms, moderate):
    fit = ms.lm(simulated(sheet), f"~ group * time + {terms}", sheet, moderate=moderate)
    result = fit.compare("group")
    table, bounds = result.table, result.interval()
    assert (table["status"] == "ok").all()
    assert ((bounds["low"] * bounds["high"] > 0) == (table["p_value"] < 0.05)).all()
    greater = fit.compare("group", alternative="greater").table["p_value"]
    np.testing.assert_allclose(2 * np.minimum(greater, 1 - greater), table["p_value"], atol=1e-4)
    beyond = fit.compare("group", threshold=0.5).table["p_value"]
    assert (beyond > table["p_value"])[table["p_value"] < 0.9].all()
    slopes = fit.interaction("group", "time").table
    joint = fit.contrast([0, 0, 0, 1], joint=True).table
    # Near p = 1 the sign of an effect can depend on the variances, which only t takes into account.
    clear = slopes["p_value"] < 0.7
    np.testing.assert_allclose(joint["p_value"][clear], slopes["p_value"][clear], rtol=1e-3)
    np.testing.assert_allclose(fit.coefficients.iloc[:, 3], slopes["effect"], atol=1e-9)
    row = slopes.loc[7, ["effect", "se", "statistic", "p_value"]].to_numpy(float)
    np.testing.assert_allclose(fit.gene(7).coefficients.iloc[3], row)
    both = fit.compare("group", at={"time": [0, 3]})
    for method in ("global", "hierarchical", "nestedF"):
        calls = both.decide(method).to_numpy(float)
        assert calls[:15].mean() > 0.7 and np.abs(calls[15:]).mean() < 0.05
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).compare("group").table, table)


@pytest.mark.parametrize("moderate", [True, False])
@pytest.mark.parametrize("terms", [ONE, CROSSED])
def test_awkward_genes_get_a_status_and_change_no_other(sheet, terms, moderate):
    values, extra = simulated(sheet), np.full((4, len(sheet)), np.nan)
    is_a = (sheet["group"] == "a").to_numpy()
    extra[1], extra[2, is_a] = 0.1, values[0, is_a]
    extra[3] = 3.0 * is_a
    fits = (
        ms.lm(given, f"~ group + {terms}", sheet, moderate=moderate)
        for given in (values, np.vstack([values, extra[[0, 1, 3]]]), np.vstack([values, extra]))
    )
    plain, more, most = (fit.compare("group").table for fit in fits)
    exact = "ok" if moderate else "no residual variance"
    assert most["status"][-4:].tolist() == ["all missing", "constant", "absent in b", exact]
    np.testing.assert_allclose(more["p_value"][:-3], plain["p_value"], rtol=1e-6)


def test_a_gene_without_a_reml_estimate_has_a_status(sheet):
    values = simulated(sheet, 20)
    values[0] = np.sin(pd.factorize(sheet["subject"])[0])
    table = ms.lm(values, f"~ group + {ONE}", sheet, moderate=False).compare("group").table
    assert table["status"].tolist() == ["not converged"] + ["ok"] * 19


def test_order_shift_scale_and_threads_change_nothing(sheet, set_threads):
    values = pd.DataFrame(simulated(sheet, 600), columns=sheet.index)
    set_threads(1)
    expected = ms.lm(values, f"~ group + {CROSSED}", sheet).compare("group").table
    set_threads(2)
    again = ms.lm(values, f"~ group + {CROSSED}", sheet).compare("group").table
    pd.testing.assert_frame_equal(again, expected, check_exact=True)
    moved = 1e6 + 3 * values.iloc[::-1, ::-1]
    table = ms.lm(moved, "~ (1 | batch) + (1 | subject) + group", sheet).compare("group").table
    np.testing.assert_allclose(table["p_value"][::-1], expected["p_value"], rtol=1e-3)


@pytest.mark.parametrize("terms", [ONE, CROSSED])
def test_a_trend_and_robustness(sheet, terms):
    rng, level = np.random.default_rng(0), np.linspace(0, 1, 600)[:, None]
    subjects = rng.normal(size=(600, 12))[:, pd.factorize(sheet["subject"])[0]]
    values = 3 * level * subjects + rng.normal(size=subjects.shape)
    values[300] *= 30
    plain, fit = (
        ms.lm(values, f"~ group + {terms}", sheet, trend=trend, robust=True)
        for trend in (False, level.ravel())
    )
    truth = (9 * level**2 / (1 + 9 * level**2)).ravel()
    errors = [np.std(each.variance_partition()["subject"] - truth) for each in (plain, fit)]
    assert errors[1] < 0.9 * errors[0]
    assert fit.prior.df[300] < fit.prior.df.max() / 4


def test_refusals(sheet, monkeypatch):
    values = simulated(sheet, 40)
    with pytest.raises(ms.ModstatError, match=r"\(1 \| mouse\).*'group'"):
        ms.lm(values, "~ group + (1 | mouse)", sheet.assign(mouse=sheet["group"] + "1"))
    with pytest.raises(ms.ModstatError, match="only random term"):
        ms.lm(values, f"~ group + {CROSSED}", sheet, correlation="consensus")
    with pytest.raises(ms.ModstatError, match='correlation="consensus"'):
        ms.lm(values, f"~ group + {ONE}", sheet).compare("group", method="limma")
    ms.lm(values, f"~ group + {ONE}", sheet, correlation="consensus").test("group", method="limma")
    monkeypatch.setattr(mixed_equations, "MAX_STEPS", 100)
    with pytest.raises(ms.ModstatError, match="too large"):
        ms.lm(values, f"~ group + {CROSSED}", sheet)


@pytest.mark.parametrize("moderate", [True, False])
def test_several_terms_on_a_stored_matrix(sheet, moderate):
    """Derivatives by differences magnify the rounding of other blocks to about 10⁻⁸."""
    zarr, values = pytest.importorskip("zarr"), simulated(sheet)
    stored = zarr.create_array({}, data=values, chunks=(40, 10))
    ours, expected = (
        ms.lm(given, f"~ group + {CROSSED}", sheet, moderate=moderate).compare("group").table
        for given in (stored, values)
    )
    pd.testing.assert_frame_equal(ours, expected, rtol=1e-6)
