import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import modstat as ms
from modstat.genesets.over_representation import hit_chances
from tests import reference


@given(st.integers(0, 999), st.integers(0, 300))
def test_a_list_gets_the_hypergeometric_tail(seed, n_hits):
    rng = np.random.default_rng(seed)
    sets = {size: rng.permutation(size + size // 2)[:size] for size in (1, 5, 40, 150, 199)}
    table = ms.over_representation(range(n_hits), sets, universe=range(300)).table
    overlaps = [np.sum(ids < n_hits) for ids in sets.values()]
    assert table["n_hits"].tolist() == overlaps
    expected = stats.hypergeom.sf(np.subtract(overlaps, 1), 300, list(sets), n_hits)
    np.testing.assert_allclose(table["p_value"], expected, rtol=1e-9)


def test_a_result_is_tested_up_and_down_among_its_tested_genes(golub):
    frame = golub.to_frame()
    frame.iloc[:500] = 1.0
    result = ms.welch_t(frame, golub.samples["group"])
    table = result.table.dropna()
    sets = {"risen": table.nlargest(200, "effect").index, "first": frame.index[:700]}
    both = ms.over_representation(result, sets, fdr=0.01)
    for word, sign in (("up", 1), ("down", -1)):
        hits = table.index[(table["adj_p_value"] <= 0.01) & (sign * table["effect"] > 0)]
        listed = ms.over_representation(hits, sets, universe=table.index).table
        own = both[f"AML - ALL, {word}"].table
        assert (own["direction"] == word).all()
        pd.testing.assert_frame_equal(own[listed.columns[2:]], listed.iloc[:, 2:])
    assert both.table["n_genes"].tolist() == [200] * 4


def test_a_joint_test_has_one_list(golub):
    result = ms.oneway_f(golub, np.arange(38) // 13)
    table = ms.over_representation(result, {"top": result.top(20).index}).table
    assert table["direction"].isna().all()
    assert table["p_value"].item() < 1e-10


def length_biased(rng):
    lengths = pd.Series(rng.lognormal(7, 1, 4_000))
    is_hit = rng.random(4_000) < 0.4 * lengths.rank(pct=True) ** 2
    longer = lengths.to_numpy() / lengths.sum()
    return lengths, is_hit, {i: rng.choice(4_000, 60, False, longer) for i in range(400)}


def test_the_bias_correction_is_wallenius_and_holds_its_level(rng):
    lengths, is_hit, sets = length_biased(rng)
    hits = lengths.index[is_hit]
    plain, corrected = (
        ms.over_representation(hits, sets, universe=lengths.index, bias=bias).table
        for bias in (None, lengths[::-1])
    )
    assert (plain["p_value"] < 0.05).mean() > 0.3
    assert (corrected["p_value"] < 0.05).mean() < 0.065
    chances = hit_chances(is_hit.to_numpy(), lengths.to_numpy())
    for name in range(5):
        odds = chances[sets[name]].mean() / np.delete(chances, sets[name]).mean()
        law = stats.nchypergeom_wallenius(4_000, 60, len(hits), odds)
        expected = law.sf(corrected["n_hits"][name] - 1)
        assert corrected["p_value"][name] == pytest.approx(expected, rel=1e-5)


def test_the_bias_correction_follows_goseq():
    genes, theirs = (reference.table(f"genesets/goseq_{name}") for name in ("genes", "p_values"))
    sets = {name: np.array(ids.split(), int) for name, ids in theirs["genes"].items()}
    hits, wanted = genes.index[genes["hit"] == 1], np.log(theirs["p_value"].to_numpy())
    errors = [
        np.abs(np.log(result.table["p_value"].to_numpy()) - wanted) / (1 - wanted)
        for bias in (genes["length"], None)
        for result in [ms.over_representation(hits, sets, universe=genes.index, bias=bias)]
    ]
    # The curves differ, so ln p agrees only to a share of itself.
    assert errors[0].max() < 0.15
    assert errors[1].max() > 1


def test_length_and_mean_are_found_in_the_result(golub, rng):
    lengths = rng.lognormal(7, 1, 3_051)
    data = ms.Dataset(golub.to_frame(), golub.samples, golub.genes.assign(Length=lengths))
    result, sets = ms.welch_t(data, "group"), {"set": golub.genes.index[:99]}
    for name, values in (("length", lengths), ("mean", result.table["mean"])):
        named, given = (ms.over_representation(result, sets, bias=b).table for b in (name, values))
        pd.testing.assert_frame_equal(named, given)
    with pytest.raises(ms.ModstatError, match="'length' is not a column"):
        ms.over_representation(ms.welch_t(golub, "group"), sets, bias="length")


@pytest.mark.parametrize(
    ("hits", "universe", "message"),
    [
        ([1], None, "needs universe="),
        ([1, 99], range(9), "99 are not in the universe"),
        ("TP53", range(9), "list of gene ids"),
        ([True, False], range(9), "True and False"),
    ],
)
def test_bad_lists_are_refused(hits, universe, message):
    with pytest.raises(ms.ModstatError, match=message):
        ms.over_representation(hits, {"set": [1, 2]}, universe=universe)
