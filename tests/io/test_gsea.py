import pytest

import modstat as ms

GCT = "#1.2\n2\t3\nNAME\tDescription\ta\tb\tc\ng1\t7157\t1\t-2.5\t3\ng2\t4609\t4\t5\t6\n"


@pytest.mark.parametrize("text", [GCT, GCT.replace("2\n2\t3\n", "2\t\t\t\t\r\n2\t3\t\t\t\r\n")])
def test_gct_with_cls(saved, text):
    data = ms.read(saved(text, "m.gct.gz"), saved("3 2 1\r\n# T N\r\nT N T\r\n", "m.cls"))
    assert data.values.tolist() == [[1, -2.5, 3], [4, 5, 6]]
    assert data.genes["Description"].index.tolist() == ["g1", "g2"]
    assert data.samples["group"].to_dict() == {"a": "T", "b": "N", "c": "T"}


def test_gct_1_3(saved):
    text = (
        "#1.3\n1\t2\t2\t2\nid\tx\ty\ta\tb\ndose\tna\tna\t0\t10\ndrug\tna\tna\tA\tB\ng\t8\t9\t1\t2"
    )
    data = ms.read(saved(text, "m.gct"))
    assert data.values.tolist() == [[1, 2]]
    assert data.genes.to_dict("list") == {"x": [8], "y": [9]}
    assert data.samples.to_dict("list") == {"dose": [0, 10], "drug": ["A", "B"]}


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ("3\t3", "line 2, column 1 declares 3 genes, but 2 follow"),
        ("2\t4", "line 2, column 2 declares 4 samples, but line 3 names 3"),
        ("two\t3", "line 2 must give the numbers"),
    ],
)
def test_gct_that_disagrees_with_its_header(saved, sizes, message):
    with pytest.raises(ms.ModstatError, match=message):
        ms.read(saved(GCT.replace("2\t3", sizes), "m.gct"))


@pytest.mark.parametrize(
    ("labels", "groups"),
    [("0 1 0", "TNT"), ("1 2 2", "TNN"), ("N T T", "NTT"), ("n t t", "NTT"), ("x\ty\tx", "TNT")],
)
def test_cls_labels(saved, labels, groups):
    assert "".join(ms.read_samples(saved(f"3 2 1\n#T N\n{labels}"))["group"]) == groups


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3 2 1\n# T N\n1 0 2\n", "not clear which"),
        ("3 2 1\n# T N\n0 1\n", "declares 3 samples"),
        ("2 2 1\n# T N\n0 1\n", "3 samples, but the sample sheet has 2"),
        ("#numeric\n#age\n1 x 3\n", "numbers below one"),
    ],
)
def test_bad_cls(saved, text, message):
    with pytest.raises(ms.ModstatError, match=message):
        ms.read(saved(GCT), saved(text, "m.cls"))


def test_cls_numbers_take_the_names_in_order_of_appearance(saved):
    with pytest.warns(ms.ModstatWarning, match="as GSEA does"):
        sheet = ms.read_samples(saved("4 2 1\n# T N\n1 1 0 0\n"))
    assert "".join(sheet["group"]) == "TTNN"


def test_gct_1_3_marks_missing_annotation(saved):
    text = "#1.3\n1\t2\t1\t1\nid\tx\ta\tb\ndose\t-666\t-666\t10\ng\t-666\t-666\t2"
    data = ms.read(saved(text, "m.gct"))
    assert data.samples["dose"].isna().tolist() == [True, False]
    assert data.genes["x"].tolist() == [""]
    assert data.values.tolist() == [[-666, 2]]


@pytest.mark.parametrize("mark", ["#numeric", "# numeric", "#Numeric", "# NUMERIC "])
def test_numeric_cls(saved, mark):
    sheet = ms.read_samples(saved(mark + "\n#age\n41 52.5\n#hours\n0\n24\n"))
    assert sheet.to_dict("list") == {"age": [41, 52.5], "hours": [0, 24]}


def test_gmt(saved):
    text = 'A\thttp://x\tTP53\tNA\t007\tTP53\t\t\r\n\r\n"B, é"\t\tMYC \r\nEMPTY\tna\r\n'
    sets = ms.read_gmt(saved(text, "sets.gmt.gz", "cp1252"))
    assert sets == {"A": ["TP53", "NA", "007"], "B, é": ["MYC"], "EMPTY": []}
    assert type(sets) is dict


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A,na,TP53\n", "line 1 is not a gene set"),
        ('A\t"open\tTP53\n', "line 1 is not a gene set"),
        ("A\tna\tTP53\nA\tna\tMYC\n", "line 2 repeats the set 'A'"),
        ("", "no gene sets"),
    ],
)
def test_bad_gmt(saved, text, message):
    with pytest.raises(ms.ModstatError, match=message):
        ms.read_gmt(saved(text))
