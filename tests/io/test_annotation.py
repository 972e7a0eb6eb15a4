"""`Dataset.annotate` is a left join by gene id."""

import pandas as pd
import pytest

import modstat as ms


def dataset(*ids):
    return ms.Dataset(pd.DataFrame({"a": range(len(ids))}, list(ids)))


@pytest.mark.parametrize("ids", [(7157, 9, 4609), ("7157", "9", "4609")])
def test_ids_as_numbers_or_text(saved, ids):
    data = dataset(*ids)
    table = pd.DataFrame({"symbol": ["MYC", "x", "TP53"], "EG": [4609, None, 7157]})
    for given in (table, table.set_index("EG"), saved("symbol,EG\nMYC,4609\nx,\nTP53,7157\n")):
        found = data.annotate(given)
        assert found.genes["symbol"].fillna("").to_dict() == dict(
            zip(ids, ["TP53", "", "MYC"], strict=True)
        )
        assert "Annotated 2 of 3 genes" in repr(found)
    assert data.genes.shape[1] == 0


def test_few_matches_and_none():
    table = pd.DataFrame({"id": ["g1"], "symbol": ["A"]})
    with pytest.warns(ms.ModstatWarning, match="1 of 3 genes"):
        dataset("g1", "g2", "g3").annotate(table)
    with pytest.raises(ms.ModstatError, match="None of the ids, such as 'p1'"):
        dataset("p1").annotate(table)


def test_repeated_ids_on_either_side():
    table = pd.DataFrame({"id": ["g1", "g1", "g2"], "symbol": list("AAB"), "go": [1, 2, 3]})
    genes = dataset("g2", "g1", "g2").annotate(table).genes
    assert genes.to_dict("list") == {"symbol": list("BAB"), "go": ["3", "1///2", "3"]}


def test_a_number_after_a_point_is_not_always_a_version():
    table = pd.DataFrame({"id": ["F52C9.1", "ENSG01.3"], "symbol": ["wrong", "right"]})
    genes = dataset("F52C9.8", "ENSG01").annotate(table).genes
    assert genes["symbol"].fillna("").tolist() == ["", "right"]


def test_other_versions_where_they_tell_no_ids_apart():
    table = pd.DataFrame({"id": ["tx1", "tx2.4"], "name": ["A", "B"]})
    assert dataset("tx1.1", "tx2.3").annotate(table).genes["name"].tolist() == ["A", "B"]
    with pytest.raises(ms.ModstatError, match="None of the ids"):
        dataset("tx1.1", "tx1.2").annotate(table)


def test_geo_platform(saved):
    text = (
        "^Annotation\n!Annotation_platform = GPL1\n#ID = ID\n!platform_table_begin\n"
        'ID\tGene title\tGene symbol\tGO\tGO\n1_at\t"5 end\tA///B\tx\ty\n2_at\t\t\t\t\n'
        "!platform_table_end\n"
    )
    with pytest.raises(ms.ModstatError, match=r"pass this file to data\.annotate"):
        ms.read(saved(text))
    genes = dataset("2_at", "1_at").annotate(saved(text, "GPL1.annot.gz")).genes
    assert genes["Gene symbol"].fillna("").tolist() == ["", "A///B"]
    assert genes.columns.tolist() == ["Gene title", "Gene symbol", "GO", "GO 2"]
    with pytest.raises(ms.ModstatError, match="before the end"):
        dataset("1_at").annotate(saved(text[:-22]))


def test_gtf(saved):
    text = (
        '1\tx\tgene\t1\t9\t.\t-\t.\tgene_id "ENSG01"; gene_name "A"; gene_biotype "lncRNA";\n'
        '1\tx\texon\t1\t9\t.\t-\t.\tgene_id "ENSG01"; transcript_id "t1"; gene_name "A";\n'
        '1\tx\texon\t1\t9\t.\t-\t.\tgene_id "ENSG01"; transcript_id "t2"; gene_name "A";\n'
        'E\tx\texon\t1\t9\t.\t+\t.\tgene_id "ERCC-1"; transcript_id "e";\n'
    )
    genes = dataset("ERCC-1", "ENSG01.4").annotate(saved(text, "genes.gtf")).genes
    assert genes.fillna("").to_dict("list") == {
        "gene_name": ["", "A"],
        "gene_type": ["", "lncRNA"],
        "chromosome": ["E", "1"],
        "strand": ["+", "-"],
    }
    with pytest.raises(ms.ModstatError, match="line 1 is not GTF"):
        dataset("g").annotate(saved("1\tx\tgene\t1\t9\t.\t-\t.\tID=g\n", "genes.gff3"))


def test_lengths_that_may_be_in_thousands_stay_text(saved):
    genes = dataset("g1", "g2").annotate(saved("gene;length\ng1;1.200\ng2;900\n")).genes
    assert genes["length"].tolist() == ["1.200", "900"]


def test_a_table_without_rows(saved):
    with pytest.raises(ms.ModstatError, match="no rows"):
        dataset("g1").annotate(saved("gene,name\n"))
