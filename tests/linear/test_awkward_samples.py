"""Samples that are absent, duplicated or poor."""

import numpy as np
import pandas as pd
import pytest

import modstat as ms


def test_a_gene_absent_from_both_compared_groups_says_so(rng):
    values = rng.normal(size=(20, 9))
    values[0, :6] = values[1, :3] = values[2, 3:] = np.nan
    fit = ms.lm(values, "~ group", pd.DataFrame({"group": np.repeat(["A", "B", "C"], 3)}))
    statuses = fit.compare("group", "B", "A").table["status"][:3].tolist()
    assert statuses == ["absent in A and B", "absent in A", "absent in B"]


@pytest.mark.parametrize("size", [2, 3, 6])
@pytest.mark.parametrize("noise", [0.1, 0.5])
def test_sample_weights_refuse_near_duplicates(rng, size, noise):
    values = rng.normal(size=(2000, 2 * size))
    values[:, 1] = values[:, 0] + noise * rng.normal(size=2000)
    ids = [f"s{i}" for i in range(2 * size)]
    data = ms.Dataset(values, pd.DataFrame({"group": np.repeat(["a", "b"], size)}, ids))
    with pytest.raises(ms.ModstatError, match="'s0', 's1' agree"):
        ms.lm(data, "~ group", sample_weights=True)
    fit = ms.lm(data[:, ids[1:]], "~ group", sample_weights=True)
    assert (fit.compare("group").table["adj_p_value"] < 0.05).sum() <= 2


@pytest.mark.parametrize("noise", [0.1, 0.5])
@pytest.mark.parametrize(("n_groups", "size"), [(2, 3), (2, 4), (3, 3), (2, 8)])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_sample_weights_refuse_a_near_duplicate_in_every_group(rng, n_groups, size, noise, gaps):
    values = rng.normal(size=(2000, n_groups * size))
    values[:, 1::size] = values[:, ::size] + noise * values[:, 1::size]
    values[rng.random(values.shape) < gaps] = np.nan
    sheet = pd.DataFrame({"group": np.repeat(list("abc")[:n_groups], size)})
    with pytest.raises(ms.ModstatError, match="agree far more closely"):
        ms.lm(values, "~ group", sheet, sample_weights=True)


def test_sample_weights_accept_replicates_that_the_formula_declares(rng):
    sheet = pd.DataFrame({"subject": np.arange(16) // 2, "group": np.arange(16) < 8})
    values = rng.normal(size=(2000, 8)).repeat(2, axis=1) + 0.2 * rng.normal(size=(2000, 16))
    fit = ms.lm(values, "~ group + (1 | subject)", sheet, sample_weights=True)
    assert 0.03 < (fit.compare("group").table["p_value"] < 0.05).mean() < 0.07


def test_sample_weights_make_no_false_list_of_genes_that_move_together(rng):
    sheet, calls = pd.DataFrame({"group": list("ab") * 8}), {True: [], "limma": []}
    for _ in range(40):
        values = rng.normal(size=(500, 16)) + rng.normal(size=(500, 1)) * rng.normal(size=16)
        values[:, 0] += 6 * rng.normal(size=500)
        for how, counts in calls.items():
            fit = ms.lm(values, "~ group", sheet, sample_weights=how)
            counts.append((fit.compare("group").table["adj_p_value"] < 0.05).sum())
            assert fit.sample_weights.iloc[0] < 0.3 * fit.sample_weights.median()
    assert np.sum(calls[True]) < np.sum(calls["limma"]) / 3


@pytest.mark.parametrize("sds", [[1, 1, 6, 1, 1, 1], [1] * 4 + [4] * 12])
def test_sample_weights_accept_a_poor_sample_or_a_noisy_group(rng, sds):
    sheet = pd.DataFrame({"group": np.arange(len(sds)) < (3 if len(sds) == 6 else 4)})
    fit = ms.lm(rng.normal(size=(2000, len(sds))) * sds, "~ group", sheet, sample_weights=True)
    assert fit.sample_weights.max() > 8 * fit.sample_weights.min()


@pytest.mark.parametrize(
    "test",
    [
        lambda data: ms.lm(data, "~ group", check_scale=False),
        lambda data: ms.glm(data, "~ group", "gaussian"),
        lambda data: ms.welch_t(data, "group"),
    ],
)
def test_values_whose_squares_overflow_are_refused(rng, test):
    values, sheet = rng.normal(size=(20, 6)), pd.DataFrame({"group": list("aaabbb")})
    values[4] *= 1e200
    with pytest.raises(ms.ModstatError, match=r"Gene 4 .*1e100"):
        test(ms.Dataset(values, sheet))
    values[4] /= 1e200
    values *= 1e90
    p = ms.lm(values, "~ group", sheet, check_scale=False).compare("group").table["p_value"]
    np.testing.assert_allclose(
        p, ms.lm(values / 1e90, "~ group", sheet).test("group").table["p_value"]
    )
