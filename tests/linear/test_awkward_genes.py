"""Gaps, constants, odd storage and bad options."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import modstat as ms
from modstat.linear import least_squares


def changed(study, **genes):
    frame = study.to_frame()
    for gene, values in genes.items():
        frame.loc[gene] = values
    return ms.Dataset(frame, study.samples)


def without(study, gene, query):
    return study.to_frame().loc[gene].mask(study.samples.eval(query))


@pytest.mark.parametrize("formula", ["~ treatment * time", "~ 0 + time:treatment"])
def test_status_names_the_absent_group(study, formula):
    data = changed(
        study,
        g0=without(study, "g0", "treatment == 'Control'"),
        g1=without(study, "g1", "treatment == 'OHT'"),
        g2=np.nan,
        g3=without(study, "g3", "treatment == 'DPN' and time == '48h'"),
    )
    fit = ms.lm(data, formula, trend=True)
    table = fit.compare("treatment", "DPN", "Control").table
    assert table["status"].tolist()[:3] == ["absent in Control", "ok", "all missing"]
    assert table["status"].iloc[3] == "absent in DPN, 48h"
    assert table["p_value"].isna().tolist() == [True, False, True, True] + [False] * 56
    np.testing.assert_allclose(table["adj_p_value"], ms.adjust(table["p_value"]))
    assert fit.compare("treatment", "OHT", "DPN").table["status"].iloc[0] == "ok"
    assert fit.compare("treatment", "DPN", at={"time": "24h"}).table["status"].iloc[3] == "ok"
    assert fit.test("treatment").table["status"].iloc[1] == "absent in OHT"
    assert fit.predict().loc["g0"].isna().equals(study.samples["treatment"] == "Control")
    assert fit.compare("treatment").decide("nestedF").loc["g0"].isna().all()
    assert "all missing" in fit.gene("g2").summary()


def test_absent_reference_group_of_a_design_matrix(study):
    data = changed(study, g0=without(study, "g0", "treatment == 'Control'"))
    fit = ms.lm(data, ms.lm(data, "~ treatment").design.to_frame())
    assert fit.contrast([0, 1, 0]).table["status"].iloc[0] == "absent in the reference group"
    assert fit.contrast([0, 1, -1]).table["status"].iloc[0] == "ok"
    assert fit.coefficients.loc["g0"].isna().all()


def test_a_lost_pair_costs_only_that_pair(study):
    data = changed(study, g0=without(study, "g0", "patient == 1"))
    fit = ms.lm(data, "~ C(patient) + time", moderate=False)
    rest = ms.lm(study[:, study.samples["patient"] != 1], "~ C(patient) + time", moderate=False)
    columns = ["effect", "se", "df"]
    ours, expected = (one.compare("time").table[columns].iloc[0] for one in (fit, rest))
    np.testing.assert_allclose(ours, expected)


@pytest.mark.parametrize("weighted", [False, True])
def test_constant_genes_change_no_other(study, rng, weighted):
    constants = 0.1 * rng.integers(0, 50, (90, 1)) * np.ones(23)
    constants[::2, ::3] = np.nextafter(constants[::2, ::3], 9) * (constants[::2, ::3] > 0)
    constants[::5, 0] = np.nan
    weights = rng.uniform(0.1, 9, (150, 23)) if weighted else None
    values = np.vstack([study.values, constants])
    table = ms.lm(values, "~ time + age", study.samples, weights).compare("time").table
    assert (table["status"].iloc[60:] == "constant").all()
    assert table["p_value"].iloc[60:].isna().all()
    alone = ms.lm(study, "~ time + age", weights=weights[:60] if weighted else None).compare("time")
    np.testing.assert_allclose(table["adj_p_value"].iloc[:60], alone.table["adj_p_value"])


def test_genes_without_a_variance_of_their_own(study):
    is_late = study.samples["time"] == "48h"
    data = changed(study, g0=0.1 + 0.7 * is_late, g1=[1, np.nan, 2] + [np.nan] * 20)
    ordinary = ms.lm(data, "~ time", moderate=False).compare("time").table
    assert ordinary["status"].tolist()[:2] == ["no residual variance", "too few values"]
    fit = ms.lm(data, "~ time")
    assert fit.prior.df == pytest.approx(ms.lm(data[2:], "~ time").prior.df)
    table = fit.compare("time").table
    assert table.loc["g1", "se"] == pytest.approx(np.sqrt(2 * fit.prior.variance))
    assert (table["status"] == "ok").all()


@pytest.mark.parametrize("gap", [False, True])
def test_values_near_a_billion(study, gap):
    large = 1e9 + 1e-3 * study.values
    large[:, 0] = np.nan if gap else large[:, 0]
    ours, expected = (
        ms.lm(values, "~ 0 + time + age", study.samples).compare("time").table["statistic"]
        for values in (large, large - 1e9)
    )
    np.testing.assert_allclose(ours, expected, rtol=1e-9)


def test_a_huge_effect_keeps_its_small_variance(study):
    data = study.with_values(study.values + 1e7 * (study.samples["time"] == "48h").to_numpy())
    fit = ms.lm(data, "~ time", check_scale=False)
    np.testing.assert_allclose(fit.variances, ms.lm(study, "~ time").variances, rtol=1e-6)


@pytest.mark.parametrize(
    "store",
    [
        lambda values: values.astype(np.float32),
        lambda values: values.astype(np.int16),
        np.asfortranarray,
        lambda values: np.repeat(values, 2, axis=1)[:, ::2],
        lambda values: np.broadcast_to(values, values.shape),
        lambda values: pd.DataFrame(values).astype("Int64"),
        np.ma.masked_invalid,
    ],
)
def test_any_storage(study, store):
    values = np.round(3 * study.values)
    ours, expected = (ms.lm(v, "~ time", study.samples) for v in (store(values), values))
    pd.testing.assert_frame_equal(ours.compare("time").table, expected.compare("time").table)
    pd.testing.assert_frame_equal(ours.residuals(), expected.residuals())


@pytest.mark.parametrize("n_genes", [1, 2, 3])
@pytest.mark.parametrize("options", [{}, {"trend": True, "robust": True, "sample_weights": True}])
def test_very_few_genes(study, n_genes, options):
    result = ms.lm(study[:n_genes], "~ time + (1 | patient)", **options).compare("time")
    assert result.table["p_value"].between(0, 1).all()
    assert np.isfinite(result.log_odds()).all()


def test_duplicate_gene_ids(study):
    fit = ms.lm(study.to_frame().iloc[[0, 1, 0, 2]], "~ time", study.samples)
    assert fit.compare("time").table.index.tolist() == ["g0", "g1", "g0", "g2"]
    with pytest.raises(ms.ModstatError, match="rows 0, 2"):
        fit.gene("g0")
    with pytest.raises(ms.ModstatError, match="not a gene"):
        fit.gene("TP53")


def test_infinite_and_unlogged_values(study):
    with pytest.raises(ms.ModstatError, match=r"ms\.log2"):
        ms.lm(changed(study, g5=-np.inf), "~ time")
    unlogged = study.with_values(2 ** (study.values + 2))
    with pytest.raises(ms.ModstatError, match=r"ms\.log2.*ms\.voom"):
        ms.lm(unlogged, "~ time")
    assert len(ms.lm(unlogged, "~ time", check_scale=False).test("time").table) == 60


def test_trend_on_a_covariate(study):
    mean = study.to_frame().mean(axis=1)
    expected = ms.lm(study, "~ time", trend=True).compare("time").table["p_value"]
    ours = ms.lm(study, "~ time", trend=mean.iloc[::-1]).compare("time").table["p_value"]
    np.testing.assert_allclose(ours, expected)
    mean["g4"] = np.nan
    status = ms.lm(study, "~ time", trend=mean).compare("time").table["status"]
    assert status[status != "ok"].to_dict() == {"g4": "no trend covariate"}


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("~ time", {"weights": [-1] + [1] * 22}, "'s0'"),
        ("~ time", {"weights": [1, np.nan] + [1] * 21}, "'s1'"),
        ("~ time", {"weights": [0] * 23}, "not all 0"),
        ("~ time", {"weights": [1] * 3 + [0] * 20, "sample_weights": "yes"}, "weights="),
        ("~ time", {"weights": np.full((60, 23), -1)}, "0 or more"),
        ("~ time", {"weights": np.full((60, 23), np.nan)}, "0 or more"),
        ("~ time", {"weights": np.ones((23, 60))}, "wrong way round"),
        ("~ time", {"correlation": 0.3}, r"\(1 \| subject\)"),
        ("~ time + (1 | patient)", {"correlation": -0.5}, "between -0.333 and 1"),
        ("~ time", {"moderate": False, "trend": True}, "moderate=True"),
        ("~ time", {"estimator": "legacy"}, "moments"),
        (np.eye(23), {}, "no residual degrees"),
    ],
)
def test_bad_options(study, formula, options, message):
    with pytest.raises(ms.ModstatError, match=message):
        ms.lm(study, formula, **options)


def test_options_that_a_question_cannot_take(study):
    fit = ms.lm(study, "~ treatment")
    for ask, message in [
        (lambda: fit.test("treatment", threshold=1), "joint"),
        (lambda: fit.compare("treatment", threshold=-1), "0 or more"),
        (lambda: fit.compare("treatment", method="lrt"), "Use one of 'calibrated', 'limma'"),
        (lambda: fit.test("treatment").decide(), "joint"),
        (lambda: fit.compare("treatment", threshold=1).decide("nestedF"), "separate"),
    ]:
        with pytest.raises(ms.ModstatError, match=message):
            ask()


@pytest.mark.parametrize("weighted", [False, True])
def test_reading_again_gives_the_same_or_notices_a_change(study, rng, monkeypatch, weighted):
    values = np.where(rng.random(study.shape) < 0.05, np.nan, study.values)
    values[0, :3] = np.nan, 1, 2
    weights = rng.uniform(0.5, 2, study.shape) if weighted else None
    kept = ms.lm(values, "~ treatment + (1 | patient)", study.samples, weights, correlation=0.3)
    monkeypatch.setattr(least_squares, "MAX_KEPT_CELLS", 0)
    lean = ms.lm(values, "~ treatment + (1 | patient)", study.samples, weights, correlation=0.3)
    before = kept.test("treatment").table
    pd.testing.assert_frame_equal(lean.test("treatment").table, before)
    edited = weights if weighted else values
    edited[0, [1, 2]] = edited[0, [2, 1]]
    for ask in (lambda: lean.test("treatment"), kept.residuals, lambda: kept.gene(0)):
        with pytest.raises(ms.ModstatError, match="changed since"):
            ask()
    pd.testing.assert_frame_equal(kept.test("treatment").table, before)


def test_a_wide_design_keeps_no_covariances(rng, set_threads):
    set_threads(2)
    values, weights = rng.normal(size=(3000, 200)), rng.uniform(0.5, 2, (3000, 200))
    sheet = pd.DataFrame({"pair": np.repeat(np.arange(100), 2), "time": ["a", "b"] * 100})
    ms.lm(values[:5], "~ C(pair) + time", sheet, weights[:5])
    tracemalloc.start()
    fit = ms.lm(values, "~ C(pair) + time", sheet, weights)
    fit.compare("time")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.4 * 3000 * (101 * 102 / 2) * 8


def test_pickles(study):
    fit = ms.lm(study, "~ treatment + ns(age, 2) + (1 | patient)")
    result = fit.compare("treatment")
    copy = pickle.loads(pickle.dumps(result))
    pd.testing.assert_frame_equal(copy.to_limma(), result.to_limma())
    with pytest.raises(ms.ModstatError, match="Pickle the fit"):
        copy.decide("hierarchical")
    again = pickle.loads(pickle.dumps(fit)).compare("treatment")
    pd.testing.assert_frame_equal(again.table, result.table)


def test_summaries(study):
    fit = ms.lm(study, "~ time + (1 | patient)", correlation="consensus")
    assert "60 genes × 23 samples" in repr(fit)
    text = repr(fit.compare("time"))
    assert text.startswith("Moderated t: 48h - 24h")
    assert "48h: 12, 24h: 11" in text
    assert f"Correlation within patient: {fit.correlation:.3f}" in text
    assert "<b>" not in ms.lm(study, pd.DataFrame({"<b>": np.ones(23)}))._repr_html_()


@pytest.mark.parametrize("robust", [False, True])
def test_genes_without_a_trend_covariate_have_no_test(rng, robust):
    values, covariate = rng.normal(8, 1, (50, 8)), np.linspace(0, 1, 50)
    values[0, 0] = covariate[3] = covariate[4] = np.nan
    design = np.column_stack([np.ones(8), np.arange(8) % 2])
    table = ms.lm(values, design, trend=covariate, robust=robust).contrast([0, 1]).table
    assert np.flatnonzero(table["p_value"].isna()).tolist() == [3, 4]


def test_a_joint_test_where_no_gene_has_residuals(rng):
    values = rng.normal(8, 1, (20, 6))
    values[::2, ::2] = values[1::2, 1::2] = np.nan
    fit = ms.lm(values, "~ group", pd.DataFrame({"group": list("aabbcc")}), moderate=False)
    assert set(fit.test("group").table["status"]) == {"too few values"}
