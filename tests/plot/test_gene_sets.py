import numpy as np
import pytest

import modstat as ms


@pytest.fixture(scope="module")
def tested(golub):
    result = ms.moderated_t(golub, "group")
    order = result.table["statistic"].sort_values().index
    return result, {"$x$": order[:900:20], "risen": order[-300::20], "none": ["absent"]}


def test_the_running_sum_peaks_at_the_score(tested):
    result = ms.gsea(*tested)
    ax = ms.plot.running_score(result, "$x$")
    walk = ax.lines[0].get_ydata()
    assert walk.min() == pytest.approx(result.table["enrichment_score"]["$x$"])
    assert walk[-1] == pytest.approx(0, abs=1e-9)
    assert len(ax.collections[-1].get_segments()) == 45
    assert ax.get_title().startswith(r"\$x\$")


def test_the_running_sum_needs_a_tested_set_of_gsea(tested):
    for result, name, message in [
        (ms.gsea(*tested), "none", "no tested gene"),
        (ms.gsea(*tested), "other", "not one of the sets"),
        (ms.camera(*tested), "risen", "ms.gsea"),
    ]:
        with pytest.raises(ms.ModstatError, match=message):
            ms.plot.running_score(result, name)


@pytest.mark.parametrize("test", [ms.camera, ms.fry, ms.gsea, ms.over_representation])
def test_the_dots_are_the_top_sets(tested, test):
    result = test(*tested)
    ax, top = ms.plot.top_sets(result, 2), result.top(2)
    assert [label.get_text().replace("\\", "") for label in ax.get_yticklabels()] == list(top.index)
    drawn = [line.get_xdata()[0] for line in ax.lines[:2]]
    np.testing.assert_allclose(drawn, -np.log10(top["p_value"]))


def test_a_heat_map_takes_a_set_with_absent_members(golub):
    symbols = ["A", "B///C", *map(str, range(3_049))]
    data = ms.Dataset(golub.to_frame(), genes=golub.genes.assign(symbol=symbols))
    ax = ms.plot.heatmap(data, ["C", "absent", "A", "B"], names="symbol")
    assert [label.get_text() for label in ax.get_yticklabels()] == ["B///C", "A"]
    with pytest.raises(ms.ModstatError, match="names="):
        ms.plot.heatmap(data, ["C", "A"])
