"""Which columns are samples, and which rows are genes."""

import numpy as np
import pandas as pd
import pytest

import modstat as ms

FEATURE_COUNTS = (
    '# Program:featureCounts v2.0.6; Command:"featureCounts" "-a" "genes.gtf" "-o" "counts.txt"\n'
    "Geneid\tChr\tStart\tEnd\tStrand\tLength\tbam/a.bam\tbam/b_Aligned.sortedByCoord.out.bam\n"
    "g1\t1\t100\t900\t+\t801\t5\t0\n"
    "g2\t1\t2000\t2400\t-\t401\t7\t11\n"
)


def test_feature_counts(saved):
    data = ms.read(saved(FEATURE_COUNTS, "counts.txt"))
    assert data.values.tolist() == [[5, 0], [7, 11]]
    assert data.genes.columns.tolist() == ["Chr", "Start", "End", "Strand", "Length"]
    assert data.genes["Length"].tolist() == [801, 401]
    assert data.samples.index.tolist() == ["a", "b"]


def test_a_gene_with_very_many_exons(saved):
    text = FEATURE_COUNTS.replace("\t100\t", "\t" + "100;" * 50_000 + "\t")
    assert ms.read(saved(text)).shape == (2, 2)


def test_a_sheet_may_name_alignments_without_their_path(saved):
    sheet = saved("sample,group\nb,y\na.bam,x\n", "sheet.csv")
    data = ms.read(saved(FEATURE_COUNTS), sheet)
    assert data.samples["group"].to_dict() == {"a": "x", "b": "y"}


@pytest.mark.parametrize(
    "name", ["EntrezID", "entrezgene_id", "Entrez Gene", "GeneID", "gene_length", "chr", "HGNC ID"]
)
def test_numeric_annotation(saved, name):
    data = ms.read(saved(f"gene,a,{name},b,note\ng1,1,7157,2,x\ng2,3,4609,4,y\n"))
    assert data.values.tolist() == [[1, 2], [3, 4]]
    assert data.genes.columns.tolist() == [name, "note"]


def test_samples_with_names_like_annotation(saved):
    names = ["start", "end", "treated_sample", "sample_A", "gene1", "LEN", "Total"]
    text = f"gene,{','.join(names)}\ng1{',1' * 7}\n"
    assert ms.read(saved(text)).samples.index.tolist() == names


def test_the_sheet_overrules_a_name(saved):
    sheet = pd.DataFrame({"group": ["x", "y"]}, ["a", "FDR"])
    assert ms.read(saved("gene,a,FDR\ng1,1,2\n"), sheet).shape == (1, 2)


def test_an_unknown_column_of_numbers_is_never_dropped_or_used_silently(saved):
    matrix = saved("gene,peptides,a,b\ng1,3,1,2\ng2,9,3,4\n")
    sheet = saved("sample,group\na,x\nb,y\n", "sheet.csv")
    with pytest.raises(ms.ModstatError, match=r"'peptides' .* missing from the .*annotation="):
        ms.read(matrix, sheet)
    assert ms.read(matrix, sheet, annotation="peptides").genes["peptides"].tolist() == [3, 9]
    with pytest.raises(ms.ModstatError, match="annotation= names 'peptide'"):
        ms.read(matrix, annotation=["peptide"])


def test_numeric_ids(saved):
    assert ms.read(saved("EG,a,b\n7157,1,2\n4609,3,4\n")).genes.index.tolist() == ["7157", "4609"]
    assert ms.read(saved("m/z,a,b\n101.5,1,2\n99.10,3,4\n")).genes.index[1] == "99.10"


def test_numeric_ids_do_not_become_a_sample_beside_a_symbol(saved):
    text = "EG,a,symbol\n7157,1,TP53\n4609,2,MYC\n"
    assert ms.read(saved(text)).shape == (2, 1)
    with pytest.raises(ms.ModstatError, match=r"annotation=\['EG'\]"):
        ms.read(saved(text + "4609,3,MYC\n"))


@pytest.mark.parametrize("text", ["a,b\n1.5,2\n3,4\n", "s1,s2\n1,2\n3,4\n"])
def test_the_first_sample_is_not_taken_for_ids(saved, text):
    with pytest.raises(ms.ModstatError, match="do not look like gene ids"):
        ms.read(saved(text))
    sheet = pd.DataFrame(index=text.split()[0].split(","))
    assert ms.read(saved(text), sheet).shape == (2, 2)


def test_a_transposed_matrix(saved):
    sheet = saved("sample,group\na,x\nb,y\n", "sheet.csv")
    with pytest.raises(ms.ModstatError, match="wrong way round"):
        ms.read(saved("sample,g1,g2,g3\na,1,2,3\nb,4,5,6\n"), sheet)


def test_tallies_are_not_genes(saved):
    text = "gene\ta\nN_unmapped\t9\ng1\t1\n__no_feature\t50\n__alignment_not_unique\t3\n"
    assert ms.read(saved(text)).to_frame()["a"].to_dict() == {"g1": 1}
    with pytest.warns(ms.ModstatWarning, match="'Total' is left out"):
        assert ms.read(saved(text + "Total\t63\n")).shape == (1, 1)


def test_ids_that_excel_made_dates(saved):
    dates = ["1-Mar", "Sep-02", "01.03.2024", "3/1/2024"]
    genes = [*dates, "sep-1", "DEC1", "MARCH1"]
    with pytest.warns(ms.ModstatWarning, match=", ".join(map(repr, dates)) + " in"):
        data = ms.read(saved("gene,a\n" + "".join(f"{gene},1\n" for gene in genes)))
    assert data.genes.index.tolist() == genes


@pytest.mark.parametrize(
    "names",
    [
        "baseMean,log2FoldChange,lfcSE,stat,pvalue,padj",
        "logFC,AveExpr,t,P.Value,adj.P.Val,B",
        "logFC,logCPM,F,PValue,FDR",
        "Mean,SD,Fold change",
    ],
)
def test_statistics_beside_the_samples(saved, names):
    data = ms.read(saved(f"gene,s1,s2,{names}\ng1,1,2{',0.5' * len(names.split(','))}\n"))
    assert data.samples.index.tolist() == ["s1", "s2"]
    assert ms.read(saved("gene,A,B,F,t,pvalue\ng1,1,2,3,4,0.5\n")).shape == (1, 4)


def test_a_column_of_totals_is_known_by_its_numbers(saved):
    text = "gene,a,b,Total reads\ng1,1,2,3\ng2,30,NA,30\n"
    assert ms.read(saved(text)).genes["Total reads"].tolist() == [3, 30]
    assert ms.read(saved(text.replace(",3\n", ",4\n"))).shape == (2, 3)
    assert ms.read(saved("gene,a,b,Total\ng1,0.001,0.002,0.001\n")).shape == (1, 3)


@pytest.mark.parametrize("footer", [",4,6", "Total reads,4,6", "Sum,4,6\n,,\n* From run 2,,"])
def test_totals_and_notes_below_the_genes(saved, footer):
    text = "gene,a,b\ng1,1,2\nTotal cholesterol,3,4\n"
    with pytest.warns(ms.ModstatWarning, match="is left out"):
        assert ms.read(saved(text + footer)).values.tolist() == [[1, 2], [3, 4]]
    assert ms.read(saved(text)).shape == (2, 2)


def test_row_numbers_that_pandas_read_back_are_no_sample(saved):
    data = ms.read(saved(",Unnamed: 0,gene,a\n0,0,g1,5\n1,1,g2,6\n"))
    assert data.to_frame().to_dict() == {"a": {"g1": 5, "g2": 6}}
    data = ms.read(saved("Unnamed: 0,a\ng1,5\ng2,6\n"))
    assert data.to_frame().to_dict() == {"a": {"g1": 5, "g2": 6}}


@pytest.mark.parametrize("cells", ["−1e−3 −2e−3 5", "7* 8** 9", "1'200 1'300 n.d."])
def test_a_sample_of_miswritten_numbers_is_not_taken_for_annotation(saved, cells):
    rows = "".join(f"g{i},{i},{cell}\n" for i, cell in enumerate(cells.split()))
    with pytest.raises(ms.ModstatError, match=r"line 2, column 3 .* is not a number"):
        ms.read(saved("gene,a,b\n" + rows))


def test_a_frame_that_names_alignments_in_a_column_is_joined_by_id(saved):
    sheet = pd.DataFrame({"sample": ["b", "a"], "group": ["y", "x"]})
    assert ms.read(saved(FEATURE_COUNTS), sheet).samples["group"].to_dict() == {"a": "x", "b": "y"}


@pytest.mark.parametrize(
    "text",
    [
        '"","X","gene","s1"\n"1",1,"G1",5\n"2",2,"G2",6\n',
        '"","X","gene","s1"\n"1",3,"G1",5\n"2",8,"G2",6\n',
        '"","gene","s1"\n"8","G1",5\n"3","G2",6\n',
        "...1,gene,s1\n3,G1,5\n8,G2,6\n",
    ],
)
def test_the_row_numbers_of_r_are_neither_ids_nor_samples(saved, text):
    assert ms.read(saved(text)).to_frame().to_dict() == {"s1": {"G1": 5, "G2": 6}}


def test_entrez_ids_as_row_names_stay_the_ids(saved):
    data = ms.read(saved(",symbol,s1\n7157,TP53,5\n100287102,DDX11L1,6\n"))
    assert data.genes.index.tolist() == ["7157", "100287102"]


def test_samples_called_x_and_y(saved):
    assert ms.read(saved(",X,Y\ng1,1,2\ng2,2,4\n")).shape == (2, 2)


def test_a_column_named_like_annotation_is_in_doubt(saved):
    path = saved("symbol,ncbi_gene,a1,a2\nAAA,90001,1,2\nBBB,90002,3,4\n")
    with pytest.raises(ms.ModstatError, match=r"'ncbi_gene' .* do not look like samples"):
        ms.read(path)
    assert ms.read(path, annotation="ncbi_gene").shape == (2, 2)
    assert ms.read(path, pd.DataFrame(index=["ncbi_gene", "a1", "a2"])).shape == (2, 3)


@pytest.mark.parametrize("kind", ["unrelated", "whole", "large"])
def test_a_column_unlike_the_samples_is_in_doubt(saved, kind):
    rng = np.random.default_rng(0)
    levels = rng.normal(8, 2, 200)
    tissues = ["liver", "brain", "lung", "skin"]
    frame = pd.DataFrame(levels[:, None] + rng.normal(size=(200, 4)), columns=tissues)
    frame = frame.rename("g{}".format)
    assert ms.read(saved(frame.to_csv())).shape == (200, 4)
    odd = {"unrelated": rng.normal(8, 2, 200), "whole": levels.round(), "large": levels * 1e4}
    with pytest.raises(ms.ModstatError, match=r"The columns 'other' of"):
        ms.read(saved(frame.assign(other=odd[kind]).to_csv()))
    # Numbered like the rest, it is a poor sample, which is for the user to find.
    numbered = frame.assign(other=odd[kind]).set_axis([f"s{i}" for i in range(5)], axis=1)
    assert ms.read(saved(numbered.to_csv())).shape == (200, 5)


def test_several_measures_of_each_sample(saved):
    path = saved("gene,name,a_count,b_count,a_fpkm,b_fpkm\ng1,A,1,2,0.5,0.25\n")
    with pytest.raises(ms.ModstatError, match="several measures of each sample: 'count', 'FPKM'"):
        ms.read(path)
    assert ms.read(path, measure="counts").to_frame().to_dict("list") == {"a": [1], "b": [2]}


def test_a_sheet_that_leaves_samples_out(saved):
    matrix, sheet = saved("gene,a,b,c\ng1,1,2,3\n"), saved("sample,group\nc,x\na,y\n", "s.csv")
    for given in (sheet, pd.read_csv(sheet)):
        with pytest.raises(ms.ModstatError, match='missing_samples="drop"') as error:
            ms.read(matrix, given)
        assert "annotation" not in str(error.value)
        data = ms.read(matrix, given, missing_samples="drop")
        assert data.to_frame().to_dict("list") == {"a": [1], "c": [3]}
        assert data.genes.shape[1] == 0
