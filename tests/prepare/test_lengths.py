import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import modstat as ms
from tests import reference

SHEET = pd.DataFrame({"group": list("aaabbb")})


@pytest.fixture(scope="module")
def data():
    counts, lengths = reference.table("prepare/counts"), reference.table("prepare/lengths")
    return ms.Dataset(counts, SHEET, lengths=lengths)


def test_cpm_equals_edger_on_tximports_offsets(data):
    assert_allclose(ms.log_cpm(data).values, reference.table("prepare/log_cpm"), rtol=1e-9)
    sizes = np.exp(reference.table("prepare/offsets"))
    assert_allclose(ms.cpm(data).values, 1e6 * data.values / sizes, rtol=1e-9)
    assert_allclose(ms.cpm(data, None).values.sum(axis=0), 1e6)


@pytest.mark.parametrize("model", [ms.voom, ms.glm])
def test_models_take_tximports_offsets(model, data):
    fit, given = (
        model(data, "~ group"),
        model(data, "~ group", offset=reference.table("prepare/offsets")),
    )
    assert_allclose(fit.coefficients, given.coefficients, rtol=1e-6, atol=1e-8)
    assert "and gene lengths" in repr(fit)


@pytest.mark.parametrize("model", [ms.voom, ms.glm])
def test_a_switch_of_isoforms_is_no_change_in_expression(model, rng):
    lengths = np.full((300, 6), 1000.0)
    lengths[:30, 3:], lengths[-1] = 4000, 0
    counts = rng.poisson(rng.lognormal(0, 1, (300, 1)) * np.maximum(lengths, 500))
    data = ms.Dataset(counts, SHEET, lengths=lengths)[::-1]
    assert model(data, "~ group").compare("group").table["effect"].abs().max() < 0.6


def test_lengths_come_back_from_anndata(data, tmp_path):
    data.to_anndata().write_h5ad(tmp_path / "counts.h5ad")
    assert_allclose(ms.read(tmp_path / "counts.h5ad")[::2].lengths, data[::2].lengths)
    direct, converted = (ms.voom(given, "~ group") for given in (data, data.to_anndata()))
    assert_allclose(converted.coefficients, direct.coefficients)
