"""Awkward and bad input to the count models."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse

import modstat as ms
from modstat.generalised import irls

MODELS = {
    "voom": ms.voom,
    "nb": ms.glm,
    "nb alone": partial(ms.glm, moderate=False),
    "poisson": partial(ms.glm, family="poisson"),
    "zinb": partial(ms.glm, family="zinb"),
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
both_models = pytest.mark.parametrize("model", [ms.voom, ms.glm])
TWO_GROUPS = np.column_stack([np.ones(8), np.repeat([0, 1], 4)])


def table_of(model, counts, sheet, **options):
    return model(counts, "~ group", samples=sheet, **options).compare("group").table


@both_models
def test_labelled_arguments_are_joined_by_id(model, counts, sheet, rng):
    offset = pd.Series(rng.normal(9, 0.2, 8), counts.columns)
    weights = pd.DataFrame(rng.uniform(1, 2, counts.shape), counts.index, counts.columns)
    expected = table_of(model, counts, sheet, offset=offset, weights=weights)
    turned = {"offset": offset[::-1], "weights": weights.iloc[::-1, ::-1]}
    assert_frame_equal(table_of(model, counts, sheet[::-1], **turned), expected)
    per_cell = (0 * counts + offset).iloc[::-1, ::-1]
    assert_frame_equal(table_of(model, counts, sheet, offset=per_cell, weights=weights), expected)


@both_models
def test_a_sample_without_a_label(model, counts, sheet):
    sheet.loc["s", "group"] = None
    with pytest.raises(ms.ModstatError, match=r"'s'.*missing_samples"):
        table_of(model, counts, sheet)
    dropped = table_of(model, counts.assign(s=0), sheet, missing_samples="drop", weights=range(8))
    assert_frame_equal(dropped, table_of(model, counts.iloc[:, 1:], sheet, weights=range(1, 8)))


@both_models
def test_designs_that_cannot_answer(model, counts, sheet):
    with pytest.raises(ms.ModstatError, match="no residual degrees"):
        model(counts, np.eye(8))
    with pytest.raises(ms.ModstatError, match=r"data\.T"):
        model(counts.T, "~ group", samples=sheet)
    fit = model(
        counts,
        "~ group + batch + lane",
        samples=sheet.assign(batch=list("abababab"), lane=list("xyxyxyxy")),
    )
    assert (fit.compare("group").table["status"] == "ok").all()
    with pytest.raises(ms.ModstatError, match="lane"):
        fit.compare("batch")


@every_model
def test_one_sample_in_a_group(model, counts, sheet):
    assert table_of(model, counts.iloc[:, :5], sheet)["p_value"].between(0, 1).all()


@every_model
def test_genes_without_a_test_say_why(model, counts, sheet):
    counts.iloc[0], counts.iloc[1], counts.iloc[2] = np.nan, 0, 7
    counts.iloc[3, :4] = counts.iloc[4, 0] = np.nan
    table = table_of(model, counts, sheet)
    assert table["status"][:5].tolist() == [
        "all missing",
        "constant",
        "constant",
        "absent in A",
        "ok",
    ]
    assert table["adj_p_value"].isna().sum() == 4
    df = model(counts, TWO_GROUPS).residual_df
    assert df[4:6] == pytest.approx([5, 6], abs=0.3)


@pytest.mark.parametrize("family", ["nb", "poisson", "zinb", "gaussian"])
def test_a_missing_cell_is_a_missing_sample(family, counts, sheet):
    model = partial(ms.glm, family=family, moderate=False, offset=None)
    expected = table_of(model, counts.iloc[:, 1:], sheet)
    assert_frame_equal(
        table_of(model, counts.assign(s=np.nan)[:19], sheet).iloc[:, :6],
        expected.iloc[:19, :6],
        rtol=1e-6,
    )


@pytest.mark.parametrize("model", [ms.glm, MODELS["poisson"], partial(ms.voom, span=0.5)])
def test_all_zero_genes_change_nothing(model, counts, sheet):
    padded = pd.concat([counts, 0 * counts.rename(lambda name: f"{name}a"), 0 * counts])
    columns = ["effect", "p_value", "adj_p_value"]
    assert_frame_equal(
        table_of(model, padded, sheet)[columns][:120], table_of(model, counts, sheet)[columns]
    )


@every_model
def test_zeros_throughout_one_group(model, counts, sheet):
    counts.iloc[:2] = [[0, 0, 0, 0, 300, 350, 280, 320], [0, 0, 0, 0, 0, 1, 0, 1]]
    strong, weak = table_of(model, counts, sheet).to_dict("records")[:2]
    assert 8 < strong["effect"] < 13
    assert np.isfinite(strong["se"])
    assert 0 < strong["p_value"] < (0.2 if model is MODELS["zinb"] else 0.01)
    assert weak["p_value"] > 0.03


def test_perfect_separation():
    fit = ms.glm(
        [0] * 6 + [1] * 6, "~ x", "binomial", samples=pd.DataFrame({"x": np.arange(12.0) ** 2})
    )
    row = fit.test("x").table.iloc[0]
    assert row["status"] == "ok"
    assert 0 < row["effect"] < 1
    # The exact test gives 2/924.
    assert 0.002 < row["p_value"] < 0.01
    assert row["separated"] == 1
    assert fit.diagnostics["separated"].item()
    gene = fit.gene()
    assert "Separated" in gene.summary()
    assert_allclose(gene.coefficients.loc["x", ["estimate", "se"]], [row["effect"], row["se"]])
    assert fit.coefficients["x"].item() == pytest.approx(row["effect"])


def test_only_the_effects_that_involve_a_group_of_zeros_get_half_counts(counts, sheet):
    counts.iloc[0] = [0, 0, 10, 14, 12, 30, 42, 36]
    fit = ms.glm(counts, "~ 0 + group", offset=None, samples=sheet.assign(group=list("AABBBCCC")))
    assert_allclose(np.exp(fit.coefficients.iloc[0]), [0.25, 12, 36], rtol=1e-5)
    assert "half a count" in repr(fit.compare("group", "B", "A"))
    assert "half a count" not in repr(fit.compare("group", "C", "B"))


def test_counts_that_agree_by_chance_are_not_certain():
    fit = ms.glm([2, 2, 2, 2, 3, 3, 3, 3], TWO_GROUPS, "poisson")
    textbook = fit.contrast([0, 1], method="lrt").table["p_value"]
    assert_allclose(fit.contrast([0, 1]).table["p_value"], textbook)


def test_a_gene_that_does_not_converge_gets_a_status(counts, sheet, monkeypatch):
    counts.iloc[0, :4] = 0
    monkeypatch.setattr(irls, "MAX_STEPS", 8)
    table = table_of(ms.glm, counts, sheet)
    assert table["status"].tolist() == ["not converged"] + ["ok"] * 119
    assert np.isnan(table["p_value"].iloc[0])


@both_models
def test_what_is_not_counts_is_refused(model, counts, sheet):
    for wrong, message in [
        (np.log2(counts + 1), r"look logged.*ms\.lm"),
        (counts - 20, "negative"),
        (counts.assign(u=0), "'u' have no counts"),
        (counts.assign(u=np.inf), "infinite"),
    ]:
        with pytest.raises(ms.ModstatError, match=message):
            table_of(model, wrong, sheet)
    assert table_of(model, counts * 0.937, sheet)["p_value"].notna().all()
    assert len(table_of(model, np.log2(counts + 1), sheet, check_scale=False)) == 120


@both_models
@pytest.mark.parametrize("n_genes", [1, 2, 3, 19])
def test_a_few_genes_need_an_offset(model, counts, sheet, n_genes):
    with pytest.raises(ms.ModstatError, match="offset="):
        table_of(model, counts[:n_genes], sheet)
    table = table_of(model, counts[:n_genes], sheet, offset=np.log(counts.sum()))
    assert table["p_value"].between(0, 1).all()


@both_models
def test_a_vector_gets_no_offset_and_no_moderation(model, counts, sheet):
    expected = table_of(model, counts[:1], sheet, offset=None, moderate=False).iloc[0]
    for vector in (counts.iloc[0], counts.iloc[0].tolist(), counts.to_numpy()[0]):
        assert table_of(model, vector, sheet).iloc[0].tolist() == expected.tolist()


@both_models
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"offset": [1e7] * 8}, r"natural log.*np\.log"),
        ({"offset": "TMM"}, "'tmm'"),
        ({"offset": [np.nan] + [1] * 7}, "missing.*'s'"),
        ({"offset": [1, 2]}, "8 samples"),
        ({"weights": -np.eye(120, 8)}, "0 or more.*g0"),
    ],
)
def test_bad_arguments(model, counts, sheet, options, message):
    with pytest.raises(ms.ModstatError, match=message):
        table_of(model, counts, sheet, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "negbin"}, "'nb'"),
        ({"family": "binomial"}, "trials="),
        ({"family": "binomial", "trials": 5}, "their trials"),
        ({"trials": 5}, "binomial"),
        ({"family": "poisson", "dispersion": 0.1}, "dispersion= belongs"),
        ({"dispersion": -1}, "0 or more"),
        ({"robust": True, "moderate": False}, "moderate=True"),
    ],
)
def test_options_that_do_not_fit_the_family(counts, sheet, options, message):
    with pytest.raises(ms.ModstatError, match=message):
        table_of(ms.glm, counts, sheet, **options)


def test_further_mistakes_name_their_remedy(counts, sheet):
    with pytest.raises(ms.ModstatError, match="quasibinomial"):
        table_of(ms.glm, counts / counts.sum(), sheet, family="binomial")
    with pytest.raises(ms.ModstatError, match=r"ms\.voom"):
        ms.glm(counts, "~ group + (1 | pair)", samples=sheet.assign(pair=list("abcdabcd")))
    with pytest.raises(ms.ModstatError, match="span"):
        ms.voom(counts, TWO_GROUPS, span=50)
    fit = ms.glm(counts, TWO_GROUPS)
    with pytest.raises(ms.ModstatError, match="'wald'"):
        fit.contrast([0, 1], method="score")
    with pytest.raises(ms.ModstatError, match="need a single effect"):
        fit.contrast(np.eye(2), joint=True, threshold=1)


@both_models
def test_every_kind_of_matrix_gives_the_same_answer(model, counts):
    values = counts.to_numpy()
    expected = model(values, TWO_GROUPS).contrast([0, 1]).table
    frozen = np.asfortranarray(values, dtype=np.float32)
    frozen.flags.writeable = False
    kinds = [
        frozen,
        values.astype(np.uint16),
        pd.DataFrame(values).astype("Int64"),
        sparse.csr_array(values),
    ]
    for given in kinds:
        assert_frame_equal(model(given, TWO_GROUPS).contrast([0, 1]).table, expected, rtol=1e-12)


@both_models
def test_threads_and_pickles_change_no_bit(model, rng, set_threads):
    values = rng.poisson(rng.lognormal(2, 2, (20_000, 1)) * rng.gamma(5, 0.2, (20_000, 8)))
    set_threads(1)
    expected = model(values, TWO_GROUPS).contrast([0, 1]).table
    set_threads(3)
    fit = pickle.loads(pickle.dumps(model(values, TWO_GROUPS)))
    result = pickle.loads(pickle.dumps(fit.contrast([0, 1])))
    assert_frame_equal(result.table, expected, check_exact=True)


def test_data_changed_after_the_fit_is_noticed(counts):
    values = counts.to_numpy(copy=True)
    fit = ms.glm(values, TWO_GROUPS)
    values[3, 3] += 1
    with pytest.raises(ms.ModstatError, match="changed since"):
        fit.contrast([0, 1])


@both_models
def test_arguments_that_would_silently_mean_something_else(model, counts, sheet):
    refused = {
        "offset=True is not known": {"offset": True},
        "as normalisation factors do": {"offset": ms.norm_factors(counts)["factor"]},
        "not all 0": {"weights": np.zeros(8)},
        "must be 0 or more": {"weights": -np.ones(counts.shape)},
    }
    for message, options in refused.items():
        with pytest.raises(ms.ModstatError, match=message):
            table_of(model, counts, sheet, **options)


def test_only_counts_have_library_sizes(counts, sheet):
    with pytest.raises(ms.ModstatError, match="only count families"):
        table_of(ms.glm, counts, sheet, family="gaussian", offset="total")


@both_models
def test_percentages_of_cell_types_are_not_counts(model, rng):
    cells = rng.multinomial(100, [0.7, 0.2, 0.06, 0.04], 8).T
    assert model(cells, TWO_GROUPS, offset="total").contrast([0, 1]).table["p_value"].notna().all()
    with pytest.raises(ms.ModstatError, match="adds up to 100"):
        model(100 * (cells + 1) / 104, TWO_GROUPS, offset="total")
    with pytest.raises(ms.ModstatError, match='offset="total"'):
        model(cells, TWO_GROUPS)
