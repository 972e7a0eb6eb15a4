"""Text as people save it reads like the clean file, or is refused with its line and column."""

import csv
import gzip
import io
import re
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modstat as ms

CLEAN = "gene,Zürich_1,s2,s3\nTP53,1.5,2,-3.25\nCafé,0.125,NA,6\nMYC,7,8e-3,1200.5\n"
EXPECTED = pd.DataFrame(
    [[1.5, 2, -3.25], [0.125, np.nan, 6], [7, 0.008, 1200.5]],
    ["TP53", "Café", "MYC"],
    ["Zürich_1", "s2", "s3"],
)
HEADER, BODY = CLEAN.split("\n", 1)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")

FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " "),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "quoted decimal commas": re.sub(r"[^;\n]+", r'"\g<0>"', EUROPEAN).replace(";", ","),
    "decimal commas and titles": "Study 5, run 2\nLab A, room 3\n" + EUROPEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "title": "Expression in liver\n\n" + CLEAN,
    "padded title": "Expression in liver,,,\nExported,2024,,\n,,,\n" + CLEAN,
    "comments": "# made by a, b, c, d\n" + CLEAN.replace("MYC", "# note\nMYC") + "#end\n",
    "header after #": "# made by a tool\n#" + CLEAN,
    "empty rows": CLEAN.replace("MYC", "\n,,,\n  \nMYC") + "\n\n",
    "R's short header": CLEAN.removeprefix("gene,"),
    "R's short header, through Excel": HEADER.removeprefix("gene,") + ",\n" + BODY,
    "R's short header and a title": "Liver\n" + CLEAN.removeprefix("gene,"),
    "R's write.csv2": EUROPEAN.replace("gene", '""'),
    "row numbers": ",gene,Zürich_1,s2,s3\n"
    + "".join(f"{i},{line}\n" for i, line in enumerate(BODY.splitlines())),
    "separator after each row": CLEAN.replace("\n", ",\n"),
    "separator after each gene": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "space after separators": CLEAN.replace(",", ", "),
    "space before quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN).replace(",", ", "),
    "ids last": re.sub(r"(?m)^([^,]+),(.*)$", r"\2,\1", CLEAN),
    "accents apart": unicodedata.normalize("NFD", CLEAN),
}


def assert_clean(data):
    pd.testing.assert_frame_equal(data.to_frame(), EXPECTED, check_names=False, check_exact=True)
    assert data.genes.shape[1] == 0


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_one_table(saved, form):
    assert_clean(ms.read(saved(FORMS[form])))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["matrix.csv", "matrix.csv.gz", "matrix.XLS"])
def test_encodings_and_names(saved, encoding, name):
    assert_clean(ms.read(saved(CLEAN, name, encoding)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["Müller", "señal", "5 µM", "37°C", "Crohn’s", "à jeun", "Søren"])
def test_one_accent_at_the_end_of_a_long_file(saved, encoding, word):
    text = "gene,a,b\n" + "g,1.25,5\n" * 3000 + f"{word},1,2\n"
    assert ms.read(saved(text, encoding=encoding)).genes.index[-1] == word


@pytest.mark.parametrize("n_samples", [2, 600])
@pytest.mark.parametrize("separator", ["\t", ","])
def test_long_preamble_and_other_separators_in_cells(saved, n_samples, separator):
    rows = [[f"Setting {i}", "on", *[""] * n_samples] for i in range(25)]
    rows.append(["gene", "exons", *(f"s{i}" for i in range(n_samples))])
    rows += [[f"g{i}", "x;y;z", *["1"] * n_samples] for i in range(300)]
    assert ms.read(saved("\n".join(map(separator.join, rows)))).shape == (300, n_samples)


def test_ids_are_kept_as_typed(saved):
    genes = ["NA", "nan", "None", "007", "1e5", "#N/A", "NA"]
    matrix = saved("gene,01005,NA,1005\n" + "".join(f"{gene},1,2,3\n" for gene in genes))
    data = ms.read(matrix, saved("id,group\n1005,c\nNA,b\n01005,a\n", "sheet.csv"))
    assert data.genes.index.tolist() == genes
    assert data.samples["group"].to_dict() == {"01005": "a", "NA": "b", "1005": "c"}


@pytest.mark.parametrize("mark", ["NA", "NaN", "null", "#N/A", "#NUM!", "#DIV/0!", "", " "])
def test_missing_marks(saved, mark):
    assert_clean(ms.read(saved(CLEAN.replace("NA", mark))))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("8e-3", "low"), r"line 4, column 3 \('s2'\): 'low' is not a number"),
        ("Title\n\n" + CLEAN.replace("\nMYC,7", "\n\nMYC,<7"), r"line 7, column 2 .*'<7'"),
        ("gene,a,b\ng1,n.d.,1\ng2,n.d.,2\ng3,4,3\n", r"line 2, column 2 .*'n.d.'"),
        (HEADER + "\n,-,-,-\n" + BODY, "line 2, column 2"),
        (CLEAN.replace("1200.5", '"1,200.5"'), "line 4, column 4.*thousands"),
        (EUROPEAN.replace("1,5", "1.5"), "line 2, column 2.*one kind of decimal mark"),
        (CLEAN.replace(",NA", ""), "line 3 ends at column 3"),
        (CLEAN.replace(",NA", ",1,2"), "line 3 runs to column 5"),
        (CLEAN[:-10], "line 4 ends at column 3.*truncated"),
        (CLEAN.replace(",s3", ""), "line 2 runs to column 4"),
        (
            'gene,note,a\ng1,"x,1\ng2,y",2\ng3,z,3\n',
            "line 2, column 2 has a quote that is not closed",
        ),
        (CLEAN.replace("s3", "s2"), "'s2' stand more than once"),
        (CLEAN.replace("s2", ""), "columns 3 .* have no name"),
        (BODY, "no header"),
        ("ACTB\t12\nTP53\t7\n", "no header"),
        (HEADER, "no genes"),
        ("TP53\nMYC\n", "no column of numbers"),
        ("gene,a,b\ng1,1,2,\ng2,1,2,3\n", "line 3 runs to column 4"),
        ("\n", "is empty"),
        ("#\n", "only comments"),
    ],
)
def test_bad_tables(saved, text, message):
    with pytest.raises(ms.ModstatError, match=message):
        ms.read(saved(text))


@pytest.mark.parametrize(("separator", "mark"), [("\t", ","), ("\t", "."), (";", "."), (";", ",")])
def test_thousands_do_not_pass_for_decimals(saved, separator, mark):
    path = saved("gene|a|b\ng1|12|1_234\ng2|5_000|7\n".replace("|", separator).replace("_", mark))
    with pytest.raises(ms.ModstatError, match=f'line 2, column 3.*decimal="{mark}"'):
        ms.read(path)
    assert ms.read(path, decimal=mark).values.tolist() == [[12, 1.234], [5, 7]]


@pytest.mark.parametrize("text", ["gene;a\ng1;7,123\ng2;8,500\n", "gene\ta\ng1\t7.123\ng2\t8.500"])
def test_three_decimals_throughout(saved, text):
    assert ms.read(saved(text)).values.tolist() == [[7.123], [8.5]]


def test_bad_files(saved, tmp_path):
    with pytest.raises(ms.ModstatError, match="truncated or damaged"):
        ms.read(saved(gzip.compress(CLEAN.encode())[:-12]))
    with pytest.raises(ms.ModstatError, match="not text"):
        ms.read(saved(bytes(range(256))))
    with pytest.raises(ms.ModstatError, match=r"Cannot read .*absent\.csv"):
        ms.read(tmp_path / "absent.csv")
    with pytest.raises(ms.ModstatError, match=r"ms\.Dataset"):
        ms.read(EXPECTED)


@given(
    st.lists(
        st.tuples(
            st.text("abé ,;\t\"'", min_size=1, max_size=4).map("g{}g".format),
            st.floats(allow_infinity=False),
            st.floats(allow_infinity=False),
        ),
        min_size=2,
        max_size=8,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_comes_back_exactly(tmp_path_factory, rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("gene", "a", "b"), *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    data = ms.read(path)
    assert data.genes.index.tolist() == [row[0] for row in rows]
    np.testing.assert_array_equal(data.values, [row[1:] for row in rows])


def test_an_empty_last_sample_does_not_shift_the_names_of_a_short_header(saved):
    with pytest.raises(ms.ModstatError, match="unclear whether 'a' names the ids"):
        ms.read(saved("a\tb\tc\ng1\t1\t2\t\ng2\t3\t4\t\n"))


def test_a_long_table_with_decimal_commas(saved):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(1500, 3)), columns=list("abc"))
    frame = frame.rename("g{}".format).mask(frame.to_numpy() > 2)
    text = frame.assign(note="kinase, putative").to_csv(sep=";", decimal=",", na_rep="NA")
    data = ms.read(saved(text))
    pd.testing.assert_frame_equal(data.to_frame(), frame, check_exact=True)
    assert set(data.genes["note"]) == {"kinase, putative"}
    with pytest.raises(ms.ModstatError, match=r"line 1502, column 3 .*'2.5' is not a number"):
        ms.read(saved(text + "last;1,5;2.5;3;\n"))


def test_decimal_commas_between_spaces(saved):
    data = ms.read(saved('"a" "b"\n"G1" 23,71 55,5\n"G2" 7,8571 28,25\n'))
    assert data.values.tolist() == [[23.71, 55.5], [7.8571, 28.25]]


@pytest.mark.parametrize("separator", ["\t", ",", " "])
@pytest.mark.parametrize("note", ['a 5" end', 'say "hi", x', '5"'])
def test_quotes_as_write_table_escapes_them(saved, separator, note):
    escaped = note.replace('"', '\\"')
    text = f'"gene"|"note"|"a"\n"G1"|"{escaped}"|1\n"G2"|"plain"|2\n'.replace("|", separator)
    assert ms.read(saved(text)).genes["note"].tolist() == [note, "plain"]


def test_a_backslash_that_ends_a_cell(saved):
    assert ms.read(saved('gene,folder,a\ng,"D:\\raw\\",1\n')).genes["folder"]["g"] == "D:\\raw\\"


def test_long_cells_leave_the_limit_of_csv_alone(saved):
    limit = csv.field_size_limit()
    assert limit == 131_072
    assert ms.read(saved(f'gene,exons,a\n# note\ng1,"{"x;" * limit}",1\n')).shape == (1, 1)
    assert csv.field_size_limit() == limit


def test_a_gzip_that_unpacks_to_too_much(saved):
    with pytest.raises(ms.ModstatError, match="limit of 250 times its size"):
        ms.read(saved(gzip.compress(b"0" * 10_000_000) * 1000))
