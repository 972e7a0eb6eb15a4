"""The report as a reader uses it, in Chromium."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from playwright.sync_api import expect

import modstat as ms
from modstat.reporting import study


def first_cells(page, table="gene-table"):
    return page.locator(f"#{table} tbody td:first-child").all_text_contents()


def download(page, table="gene-table", **options):
    with page.expect_download() as started:
        page.click(f"#{table} .download")
    return pd.read_csv(started.value.path(), index_col=0, **options)


def drawn(page, plot, field):
    """A field of the plot's last trace."""
    return page.evaluate(f"Array.from(document.getElementById('{plot}').data.at(-1).{field})")


def pixel(page, plot, x, y):
    """Where the axes put a point, whatever was painted."""
    page.locator(f"#{plot}").scroll_into_view_if_needed()
    box = page.locator(f"#{plot} .nsewdrag").bounding_box()
    layout = f"document.getElementById('{plot}').layout"
    (left, right), (low, high) = (page.evaluate(f"{layout}.{axis}axis.range") for axis in "xy")
    return (
        box["x"] + box["width"] * (x - left) / (right - left),
        box["y"] + box["height"] * (high - y) / (high - low),
    )


def test_search_sort_switch_and_download(open_report, result):
    page = open_report(result)
    hits = result[0].top(fdr=0.05)
    card = page.locator(".card").first
    expect(card).to_contain_text(f"{(hits['effect'] > 0).sum()} up")
    expect(card).to_contain_text("B (4 samples) against A (4 samples). Up means higher in B.")
    assert first_cells(page) == hits.index[:12].tolist()
    assert not page.locator("#findings, #left-out").count()

    page.fill("#search", "sym59")
    expect(page.locator("#gene-name")).to_have_text("SYM59")
    assert sorted(first_cells(page)) == ["g059", *(f"g59{i}" for i in range(10))]
    page.fill("#search", "g007, SYM300")
    assert sorted(first_cells(page)) == ["g007", "g300"]
    page.fill("#search", "")

    page.select_option("#comparison", label="C - A")
    table = result["C - A"].annotated()
    for order in (table["effect"].nsmallest(12), table["effect"].nlargest(12)):
        page.get_by_role("button", name="log₂ fold change").click()
        assert first_cells(page) == order.index.tolist()
    saved = download(page).loc[table.index]
    assert set(saved["comparison"]) == {"C - A"}
    assert saved["symbol"].equals(table["symbol"])
    numbers = table.select_dtypes("number").columns
    assert_allclose(saved[numbers], table[numbers], rtol=1e-6)
    page.select_option("#show", label="Hits")
    assert set(download(page).index) == set(result["C - A"].top(fdr=0.05).index)


def test_a_gene_is_chosen_in_a_plot_or_the_table(open_report, result, counts):
    page, table = open_report(result), result[0].table
    gene = table["effect"].idxmin()
    row = table.loc[gene]
    page.mouse.click(*pixel(page, "view-0", row["effect"], -np.log10(row["p_value"])))
    expect(page.locator("#gene-name")).to_have_text(counts.genes["symbol"][gene])
    expect(page.locator("#gene-table tr[aria-selected=true]")).to_contain_text(gene)
    assert_allclose(drawn(page, "view-1", "x"), [row["mean"]], rtol=1e-6)
    assert_allclose(
        drawn(page, "gene-plot", "y"), ms.log_cpm(counts).to_frame().loc[gene], atol=0.01
    )
    assert np.round(drawn(page, "gene-plot", "x")).tolist() == [0] * 4 + [1] * 4 + [2] * 4

    gene = table["mean"].idxmax()
    page.mouse.click(*pixel(page, "view-1", *table.loc[gene, ["mean", "effect"]]))
    expect(page.locator("#gene-name")).to_have_text(counts.genes["symbol"][gene])
    gene = first_cells(page)[3]
    page.locator("#gene-table tbody tr").nth(3).click()
    assert_allclose(drawn(page, "view-0", "x"), [table["effect"][gene]], rtol=1e-6)
    page.locator(".card").nth(1).click()
    assert_allclose(drawn(page, "view-0", "x"), [result[1].table["effect"][gene]], rtol=1e-6)
    page.select_option("#gene-by", label="age")
    assert drawn(page, "gene-plot", "x") == counts.samples["age"].tolist()

    image = "document.getElementById('view-0').layout.images[0].sizex"
    whole, (x, y) = page.evaluate(image), pixel(page, "view-0", 0, 3)
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 80, y - 80, steps=3)
    page.mouse.up()
    page.wait_for_function(f"() => {image} < {whole / 2}")
    page.wait_for_timeout(400)  # Or the drag would count as the first of two clicks.
    page.mouse.dblclick(x, y)
    page.wait_for_function(f"() => {image} === {whole}")


def test_sets_overlap_and_quality(open_report, result, counts):
    symbols = counts.genes["symbol"]
    page = open_report(result, {"quiet": list(symbols[300:340]), "rises": list(symbols[:30])})
    assert first_cells(page, "set-table") == ["rises", "quiet"]
    sets = {"quiet": list(symbols.index[300:340]), "rises": list(symbols.index[:30])}
    expected = ms.camera(result, sets)[0].table["p_value"]
    assert_allclose(download(page, "set-table")["p_value"][expected.index], expected)
    page.locator("#set-table tbody tr").first.click()
    assert set(download(page).index) == set(sets["rises"])

    calls = result.decide() != 0
    sizes = calls[calls.any(axis=1)].value_counts()
    assert page.evaluate("document.getElementById('upset').data[0].y") == sizes.tolist()
    page.locator("#upset").scroll_into_view_if_needed()
    page.locator("#upset .bars .point").first.click(force=True)
    expect(page.locator("#gene-table .count")).to_contain_text(f"of {sizes.iloc[0]}")

    assert drawn(page, "libraries", "y") == counts.values.sum(axis=0).tolist()
    scores = ms.pca(ms.log_cpm(counts)).scores["PC1"]
    assert_allclose(drawn(page, "pca", "x"), scores, atol=0.05)
    page.select_option("#sample-colour", label="batch")
    colours = drawn(page, "pca", "marker.color")
    assert colours == colours[:2] * 6
    assert len(set(colours)) == 2


def test_sams_slider_gives_its_lists(open_report, golub):
    sam = ms.sam(golub[:500], "group", permutations=100)
    page = open_report(sam)
    expect(page.locator("#delta-text")).to_contain_text(f"{len(sam.call())} called")
    page.select_option("#show", label="Hits")
    deltas = np.unique([*sam.delta_table()["delta"], sam.threshold()["delta"]])
    for step in (12, 30):
        page.locator("#delta").fill(str(step))
        called = sam.call(delta=deltas[step])
        expect(page.locator("#gene-table .count")).to_contain_text(f"of {len(called)}")
        assert set(download(page).index) == set(called.index)


def test_users_text_stays_text_and_fits_a_phone(open_report, rng):
    ids = ["</script><script>alert(1)</script>", "<img src=x onerror=alert(1)>", "=1+1", "$x$ &lt;"]
    ids += ['a,"b"', "{{ 7 * 7 }}", "%{x}<br>", "-A1+B1", "__proto__", "long " * 60]
    groups = ["<b>a</b>"] * 3 + ["<a href='x'>b</a>"] * 3
    values = rng.normal(size=(10, 6)) + np.outer(np.arange(10, 0, -1) ** 2, [0, 0, 0, 1, 1, 1])
    samples = [f"<i>{i}</i>" for i in range(6)]
    data = ms.Dataset(
        pd.DataFrame(values, ids, samples),
        pd.DataFrame({"<u>g</u>": groups}, samples),
        pd.DataFrame({"<!--": ids, "$array": "x"}, ids),
    )
    results = [test(data, "<u>g</u>") for test in (ms.moderated_t, ms.welch_t)]
    page = open_report(results, title=ids[0], steps=[ids[1]], command=ids[0], width=360)
    assert sorted(first_cells(page)) == sorted(ids)
    assert page.title() == page.locator("h1").text_content() == ids[0]
    assert not page.locator("main img, main u, main script, svg a, svg tspan[style*=bold]").count()
    assert set(page.locator("#gene-plot .xtick").all_text_contents()) == set(groups)
    assert page.locator("#boxes .xtick").all_text_contents() == samples
    for name in ("$x$ &lt;", "%{x}<br>"):
        page.get_by_role("cell", name=name, exact=True).first.click()
        expect(page.locator("#view-1 .annotation")).to_have_text(name)
    disarmed = {"=1+1": "'=1+1", "-A1+B1": "'-A1+B1"}
    assert set(download(page).index) == {disarmed.get(name, name) for name in ids}
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_on_off_genes_stand_at_the_edge(open_report, rng):
    values = rng.normal(20, 1, size=(200, 6))
    values[:2, :3] = values[2, 3:] = values[3, 1] = np.nan
    result = ms.moderated_t(values, list("aaabbb"))
    page = open_report(result)
    expect(page.locator(".card")).to_contain_text("3 on/off")
    expect(page.locator("#missing")).to_be_visible()
    page.select_option("#show", label="On/off")
    saved = download(page)
    assert saved.index.tolist() == [0, 1, 2]
    assert saved[["effect", "p_value"]].isna().all(axis=None)
    assert saved["n_level"].tolist() == [3, 3, 0]
    assert drawn(page, "view-0", "x")[0] > result.table["effect"].abs().max()
    expect(page.locator("#gene-note")).to_have_text("Missing in 3 of 6 samples.")


def test_every_kind_of_result_opens(open_report, counts, result):
    logged, fit = ms.log_cpm(counts), ms.glm(counts, "~ group + age")
    results = [
        fit.compare("group", "B"),
        fit.test("group"),
        fit.compare("age"),
        result[0].shrink(),
        ms.kruskal(logged, "group"),
        ms.one_sample_t(logged[:1]),
        ms.sam(logged, "group", permutations=20),
        ms.sam(logged, "age", kind="quantitative", permutations=20),
        ms.sam(counts, "group", "B", "A", score="counts", permutations=20),
        ms.welch_t(np.ones((3, 4)), list("aabb")),
        pickle.loads(pickle.dumps(result[1])),
    ]
    page = open_report(results)
    assert page.locator(".card").count() == len(results)
    expect(page.locator("#left-out")).to_contain_text("does not hold the values")
    for card in page.locator(".card").all():
        card.click()
        assert card.locator("strong").text_content() in page.locator("#genes h2").text_content()
        assert first_cells(page)


def test_cell_types_show_their_own_samples(open_report, rng):
    sheet = pd.DataFrame({"donor": np.repeat(list("uvwxyz"), 60), "type": ["B", "T"] * 180})
    sheet["group"] = np.where(sheet["donor"] < "x", "well", "ill")
    sheet.loc[0, "type"] = "rare"
    summed = ms.pseudobulk(ms.Dataset(rng.poisson(5, (200, 360)), sheet), "donor", "type")
    result = summed.test_each(lambda data: ms.voom(data, "~ group").compare("group"))
    page = open_report(result, {"first": list(range(20))})
    expect(page.locator("#left-out")).to_contain_text("rare was not analysed")
    expect(page.locator("#command")).to_contain_text("data = summed['T']")
    page.select_option("#comparison", label="T: well - ill")
    assert first_cells(page) == result["T"].top(12).index.astype(str).tolist()
    assert first_cells(page, "set-table") == ["first"]
    shown = "document.getElementById('libraries').data[0].y[0]"
    page.wait_for_function(f"() => {shown} === {summed['T'].values[:, 0].sum()}")


def test_each_side_of_an_over_representation_can_be_chosen(open_report, result):
    tested = ms.over_representation(result, {"rises": result.genes.index[:30], "quiet": ["g400"]})
    page = open_report(result, tested)
    for side in ("down", "up"):
        page.select_option("#set-test", label=f"Over-representation, {side}")
        expected = tested[f"B - A, {side}"].table["p_value"]
        assert_allclose(download(page, "set-table")["p_value"][expected.index], expected)
    assert first_cells(open_report(tested)) == ["rises", "quiet"]


def test_what_does_not_fit_is_left_out_and_said(open_report, rng, monkeypatch):
    for name, limit in {"MAX_GENES": 300, "MAX_SAMPLES": 20, "MAX_VALUES": 2_000}.items():
        monkeypatch.setattr(study, name, limit)
    values = rng.normal(size=(3_000, 30))
    values[-400:, 15:] += 3
    result = ms.welch_t(values, ["a"] * 15 + ["b"] * 15)
    page = open_report(result)
    for text in ("300 of the 3,000 rows", "100 strongest rows", "20 of the 30"):
        expect(page.locator("#left-out")).to_contain_text(text)
    up = (result.top(fdr=0.05)["effect"] > 0).sum()
    expect(page.locator(".card")).to_contain_text(f"{up} up")
    saved = download(page)
    assert len(saved) == 300
    assert saved.index[:210].tolist() == result.top(210).index.tolist()
    shown = np.array(drawn(page, "gene-plot", "y"))
    assert np.abs(shown[:, None] - values[saved.index[0]]).min(axis=1) == pytest.approx(0, abs=1e-3)
