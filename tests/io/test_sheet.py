import numpy as np
import pandas as pd
import pytest

import modstat as ms

MATRIX = "gene,a,b,c\ng1,1,2,3\n"


@pytest.fixture
def sheet(saved):
    return lambda text, **options: ms.read_samples(saved(text, "sheet.csv"), **options)


def test_types(sheet):
    found = sheet(
        "sample;age;weight;patient;drug;died\n"
        "a;41;70,5;001;None;TRUE\nb;52;null;01;null;false\nc;38;66;1;NA;True\n"
    )
    expected = {
        "age": [41, 52, 38],
        "weight": [70.5, np.nan, 66],
        "patient": ["001", "01", "1"],
        "drug": ["None", "null", np.nan],
        "died": [True, False, True],
    }
    index = pd.Index(["a", "b", "c"], name="sample")
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected, index))


@pytest.mark.parametrize(
    "text",
    [
        "sample,group\nc,y\nextra,z\na,x\nb,x\n",
        "group,array\ny,c\nx,a\nx,b\n",
        '"group"\n"a" "x"\n"b" "x"\n"c" "y"\n',
        "My samples\nsample,group\na, x\nb,x \nc,y\n",
        "My samples\narray,group\na,x\nb,x\nc,y\n",
        "# array,label\narray,group\na,x\nb,x\nc,y\n",
        ",sample,group\n1,c,y\n2,b,x\n3,a,x\n",
    ],
)
def test_joined_by_whichever_column_holds_the_ids(saved, text):
    data = ms.read(saved(MATRIX), saved(text, "sheet.txt"))
    assert data.samples["group"].to_dict() == {"a": "x", "b": "x", "c": "y"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample,group\na,x\nb,y\n", "'c' .* missing from the sample sheet"),
        ("sample,group\na,x\nb,y\nc,x\nc,y\n", "'c' stand more than once"),
        ("sample,group,group\na,x,x\n", "several columns 'group'"),
        ("sample,group\na,x\nb\nc,y\n", "line 3 ends at column 1"),
        ("sample,group\n", "no samples"),
    ],
)
def test_bad_sheets(saved, text, message):
    with pytest.raises(ms.ModstatError, match=message):
        ms.read(saved(MATRIX), saved(text, "sheet.csv"))


def test_the_matrixs_decimal_mark_is_not_forced_on_the_sheet(saved):
    matrix, sheet = saved("gene\ta\ng1\t1,234\n"), saved("id,weight\na,70.5\n", "sheet.csv")
    assert ms.read(matrix, sheet, decimal=",").samples["weight"].tolist() == [70.5]


def test_levels_that_differ_only_in_case(sheet):
    text = "sample,group\na,control \nb,Control\nc,Control\n"
    with pytest.raises(ms.ModstatError, match=r"line 2, column 2.*'Control', 'control'"):
        sheet(text)
    assert set(sheet(text, level_case="merge")["group"]) == {"Control"}
    assert set(sheet(text, level_case="keep")["group"]) == {"Control", "control"}


def test_text_among_measurements(sheet):
    with pytest.warns(ms.ModstatWarning, match="line 3, column 2.*'about 50' is not a number"):
        assert sheet("id,age\na,41\nb,about 50\nc,38\nd,60\n")["age"]["b"] == "about 50"


def test_units_and_totals_are_not_samples(sheet):
    with pytest.warns(ms.ModstatWarning, match="line 2, 5: left out"):
        found = sheet("sample,age\n,years\na,41\nb,52\nTotal,93\n")
    assert found["age"].to_dict() == {"a": 41, "b": 52}


@pytest.mark.parametrize("levels", [["TNFα", "IFN-γ"], ["p53−/−", "p53+/+"]])
def test_greek_letters_and_signs_in_utf8(saved, levels):
    sheet = ms.read_samples(saved("s,g\na,{}\nb,{}\n".format(*levels)))
    assert sheet["g"].tolist() == levels


def test_headings_above_the_column_names(saved):
    sheet = ms.read_samples(saved("Details,,Values\nsample,group,age\na,x,1\nb,y,2\n"))
    assert sheet.to_dict("list") == {"group": ["x", "y"], "age": [1, 2]}


@pytest.mark.parametrize("labels", [["1.1", "1.10", "1.2"], ["1E2", "10E1", "3"]])
def test_labels_that_are_one_number(sheet, labels):
    assert sheet("id,animal\na,{}\nb,{}\nc,{}\n".format(*labels))["animal"].tolist() == labels


def test_a_measurement_typed_in_two_ways(sheet):
    assert sheet("id,dose\na,5\nb,5.0\nc,0.5\n")["dose"].tolist() == [5, 5, 0.5]


@pytest.mark.parametrize(
    "text",
    [
        "design,c,b,a\ngroup,y,x,x\nage,3,2,1\n",
        "sample,fastq_1,group,age\nc,c_L1.fq,y,3\nc,c_L2.fq,y,3\nb,b.fq,x,2\na,a.fq,x,1\n",
        "file,group,age\nbam/c.bam,y,3\nbam/b.bam,x,2\nbam/a.bam,x,1\n",
        "name,group,age\nC,y,3\nB,x,2\nA,x,1\n",
    ],
)
def test_a_file_is_joined_as_its_frame_is(saved, text):
    path = saved(text, "sheet.csv")
    for given in (path, pd.read_csv(path)):
        found = ms.read(saved(MATRIX), given).samples
        assert found[["group", "age"]].to_dict("list") == {"group": list("xxy"), "age": [1, 2, 3]}


def test_the_error_quotes_the_nearest_ids(saved):
    sheet = saved("SampleID,day\nSample1,0\nSample2,1\nSample3,0\n", "sheet.csv")
    with pytest.raises(ms.ModstatError, match="'SampleID' has 'Sample1'"):
        ms.read(saved("gene,1,2,3\ng1,5,6,7\n"), sheet)
