import numpy as np
import pytest

import modstat as ms

DESCRIPTION = """!Series_title\t"A 5" dish"
!Series_geo_accession\t"GSE1"

!Sample_title\t"liver 1"\t"liver 2"\t"kidney 1"
!Sample_geo_accession\t"GSM1"\t"GSM2"\t"GSM3"
!Sample_characteristics_ch1\t"age: 41"\t"tissue: liver"\t"Tissue: kidney"
!Sample_characteristics_ch1\t"tissue: liver"\t"dose: 1:10"\t"age: 38"
!Sample_characteristics_ch1\t"sample id: x"\t"sample id: y"\t"sample id: z"
!series_matrix_table_begin
"ID_REF"\t"GSM1"\t"GSM2"\t"GSM3"
"""
END = "!series_matrix_table_end\n"
SERIES = DESCRIPTION + '"1007_s_at"\t1.5\tnull\t3\n"0053"\t4\t5\t\n' + END
DATASET = """^DATABASE = Geo
^DATASET = GDS1
^SUBSET = GDS1_1
!subset_description = tumour
!subset_sample_id = GSM2,GSM3
!subset_type = disease state
^SUBSET = GDS1_2
!subset_description = normal
!subset_sample_id = GSM1
!subset_type = disease state
^SUBSET = GDS1_3
!subset_description = 001
!subset_sample_id = GSM1,GSM3
!subset_type = individual
^DATASET = GDS1
#GSM1 = Value for GSM1: N1; src: kidney
!dataset_table_begin
ID_REF\tIDENTIFIER\tGSM3\tGSM1\tGSM2\tGI
p1\tTP53\t1\t2\tnull\t8400737
p2\t--Control\t4\t5\t6\t
!dataset_table_end
"""


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_series_matrix(saved, line_end):
    data = ms.read(saved(SERIES.replace("\n", line_end), "GSE1_series_matrix.txt.gz"))
    np.testing.assert_array_equal(data.values, [[1.5, np.nan, 3], [4, 5, np.nan]])
    assert data.genes.index.tolist() == ["1007_s_at", "0053"]
    assert data.samples["tissue"].to_dict() == {"GSM1": "liver", "GSM2": "liver", "GSM3": "kidney"}
    np.testing.assert_array_equal(data.samples["age"], [41, np.nan, 38])
    assert data.samples["dose"].dropna().to_dict() == {"GSM2": "1:10"}


def test_an_empty_series_still_gives_its_sheet(saved):
    series = saved(DESCRIPTION + END, "series.txt")
    with pytest.raises(ms.ModstatError, match=r"is empty.*ms\.read_samples"):
        ms.read(series)
    assert ms.read_samples(series).index.tolist() == ["GSM1", "GSM2", "GSM3"]
    by_title = ms.read(saved("gene,kidney 1,liver 2\ng1,1,2\n"), series)
    assert by_title.samples["geo_accession"].tolist() == ["GSM3", "GSM2"]


def test_dataset(saved):
    data = ms.read(saved(DATASET, "GDS1.soft"))
    np.testing.assert_array_equal(data.values, [[1, 2, np.nan], [4, 5, 6]])
    assert data.genes.columns.tolist() == ["IDENTIFIER", "GI"]
    assert data.samples["disease state"].tolist() == ["tumour", "normal", "tumour"]
    assert data.samples.loc["GSM1", ["title", "individual"]].tolist() == ["N1", "001"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SERIES.removesuffix(END), "truncated: it stops at line 12"),
        (SERIES.replace("\t5\t", "\tlow\t"), r"line 12, column 3 \('GSM2'\)"),
        (SERIES.replace('\t"age: 38"', ""), "line 7 describes 2 samples"),
        ("^DATABASE = GeoMiame\n^SERIES = GSE1\n", "another kind of SOFT file"),
    ],
)
def test_bad_files(saved, text, message):
    with pytest.raises(ms.ModstatError, match=message):
        ms.read(saved(text))


SHORT = (
    '!Series_title\t"demo"\n!Sample_status\t"Public on Jan 01 2010"\t"Public on Jan 01 2010"\n'
    '!Sample_characteristics_ch1\t"Status: AD"\t"Status: control"\n'
    '!Sample_data_processing\t"scaled\r"\t"scaled\rand logged"\n'
    '!series_matrix_table_begin\n"ID_REF"\t"GSM1"\t"GSM2"\n"p1"\t1\t2\n!series_matrix_table_end\n'
)


def test_a_characteristic_named_like_a_field_and_carriage_returns_in_cells(saved):
    samples = ms.read(saved(SHORT)).samples
    assert samples["Status"].tolist() == ["AD", "control"]
    assert samples["geo_status"].tolist() == ["Public on Jan 01 2010"] * 2
    assert samples["data_processing"].tolist() == ["scaled", "scaled and logged"]


def test_a_characteristic_does_not_replace_the_accessions(saved):
    samples = ms.read(saved(SHORT.replace("Status:", "geo_accession:"))).samples
    assert samples["cited_geo_accession"].tolist() == ["AD", "control"]
