"""A file for each sample, and transcripts summed to genes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import modstat as ms

SALMON = Path(__file__).parents[1] / "reference" / "tximport"
TX2GENE = pd.read_csv(SALMON / "tx2gene.csv")


def assert_equals_tximport(data):
    for ours, name in ((data.to_frame(), "counts"), (data.lengths, "lengths")):
        theirs = pd.read_csv(SALMON / f"{name}.csv", index_col=0)
        pd.testing.assert_frame_equal(ours, theirs, check_names=False, rtol=1e-12)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize(
    "path",
    [SALMON, f"{SALMON}/*/quant.sf", [SALMON / s / "quant.sf" for s in "abc"], f"{SALMON}/[abc]"],
)
def test_salmon_equals_tximport(path):
    assert_equals_tximport(ms.read(path, tx2gene=SALMON / "tx2gene.csv"))


def as_gtf(table):
    return "#!genome-build test\n" + "".join(
        f'1\tx\t{feature}\t1\t9\t.\t+\t.\tgene_id "{gene}"; transcript_id "{transcript}"; '
        f'gene_name "N{gene[8]}";\n'
        for transcript, gene in table.to_numpy()
        for feature in ("transcript", "exon", "exon")
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.tsv", TX2GENE.to_csv(sep="\t", header=False, index=False)),
        ("t.csv", TX2GENE.iloc[::-1, ::-1].to_csv()),
        ("t.csv", TX2GENE.replace(r"\.2$", "", regex=True).to_csv(index=False)),
        ("t.gtf.gz", as_gtf(TX2GENE.replace(r"\.2$", ".7", regex=True))),
    ],
    ids=["no header", "genes first", "no versions", "GTF with other versions"],
)
def test_forms_of_tx2gene(saved, name, text):
    data = ms.read(SALMON, tx2gene=saved(text, name))
    assert_equals_tximport(data)
    if "gtf" in name:
        assert data.genes["gene_name"].tolist() == [f"N{i}" for i in range(1, 9)]


def test_transcripts_without_a_gene():
    with pytest.warns(ms.ModstatWarning, match=r"3 of 18 transcripts, with .*% of the counts"):
        assert ms.read(SALMON, tx2gene=TX2GENE[3:]).shape == (7, 3)
    with pytest.raises(ms.ModstatError, match="from which the index was built"):
        ms.read(SALMON, tx2gene=TX2GENE[:3])
    with pytest.raises(ms.ModstatError, match="several genes"):
        ms.read(SALMON, tx2gene=pd.concat([TX2GENE, TX2GENE[:1].assign(gene="other")]))


@pytest.mark.parametrize(
    ("file", "header"),
    [
        ("{}/abundance.tsv", ["target_id", "length", "eff_length", "tpm", "est_counts"]),
        (
            "{}.isoforms.results",
            ["transcript_id", "length", "effective_length", "TPM", "expected_count"],
        ),
    ],
)
def test_kallisto_and_rsem(tmp_path, file, header):
    for sample in "abc":
        table = pd.read_csv(SALMON / sample / "quant.sf", sep="\t").set_axis(header, axis=1)
        table = table.assign(gene_id=TX2GENE["gene"]) if "results" in file else table
        write(tmp_path, {file.format(sample): table.to_csv(sep="\t", index=False)})
    assert_equals_tximport(ms.read(tmp_path, tx2gene=TX2GENE))


def test_rsem_genes_keep_their_lengths_and_need_no_summing(tmp_path):
    header = "gene_id\ttranscript_id(s)\tlength\teffective_length\texpected_count\tTPM\tFPKM\n"
    rows = {"a": "g\tt,u\t90\t0\t0\t0\t0\n", "b": "g\tt,u\t300\t120\t5.5\t1\t2\n"}
    data = ms.read(write(tmp_path, {f"{s}.genes.results": header + r for s, r in rows.items()}))
    assert data.values.tolist() == [[0, 5.5]]
    np.testing.assert_allclose(data.lengths, [[0, 120]])
    same = ms.read(tmp_path, tx2gene=pd.DataFrame({"transcript": ["t"], "gene_id": ["g"]}))
    assert "genes already" in repr(same)
    assert same.to_frame().equals(data.to_frame())
    assert same.lengths.equals(data.lengths)


def test_one_salmon_file_is_one_sample():
    table = pd.read_csv(SALMON / "a" / "quant.sf", sep="\t", index_col=0)
    data = ms.read(SALMON / "a" / "quant.sf")
    assert data.to_frame().to_dict() == {"a": table["NumReads"].to_dict()}
    abundance = ms.read(SALMON / "a" / "quant.sf", measure="TPM")
    assert abundance.values[:, 0].tolist() == table["TPM"].tolist()
    assert abundance.lengths is None


def star(forward, reverse):
    tallies = ("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous")
    return "".join(f"{n}\t7\t900\t7\n" for n in tallies) + f"g1\t99\t{forward}\t{reverse}\n"


@pytest.mark.parametrize(
    ("counts", "strand", "value"),
    [((97, 3), "forward", 97), ((4, 96), "reverse", 96), ((52, 50), "unstranded", 99)],
)
def test_the_strand_of_star_is_chosen_and_stated(tmp_path, counts, strand, value):
    data = ms.read(write(tmp_path, {f"{s}_ReadsPerGene.out.tab": star(*counts) for s in "ab"}))
    assert data.to_frame().to_dict() == {"a": {"g1": value}, "b": {"g1": value}}
    assert f"the {strand} column" in repr(data)


def test_libraries_of_two_kinds(tmp_path):
    write(tmp_path, {"aReadsPerGene.out.tab": star(2, 98), "bReadsPerGene.out.tab": star(50, 50)})
    with pytest.raises(ms.ModstatError, match="2% of the reads of a and 50% of the reads of b"):
        ms.read(tmp_path)
    assert ms.read(tmp_path, measure="reverse").values.tolist() == [[98, 50]]


@pytest.mark.parametrize(
    "text",
    [
        "g1\t{}\ng2\t0\n__no_feature\t9\n__alignment_not_unique\t3\n",
        "g1\tA\t{}\ng2\tB\t0\n__no_feature\t\t9\n__alignment_not_unique\t\t3\n",
        "g1,{}\ng2,0\n",
        "EntrezID\tGeneLength\tCount\ng1\t900\t{}\ng2\t400\t0\n",
        "# Program:featureCounts\nGeneid\tChr\tStart\tEnd\tStrand\tLength\tx.bam\n"
        "g1\t1\t1\t9\t+\t9\t{}\ng2\t1\t11\t19\t+\t9\t0\n",
    ],
)
def test_ids_and_counts(tmp_path, text):
    files = {"GSM1_wt.counts.txt": text.format(5), "GSM2_ko.counts.txt": text.format(7)}
    write(tmp_path, {**files, "sheet.txt": "sample,group\nko,y\nwt,x\n", "x.txt.summary": "log"})
    data = ms.read(tmp_path, tmp_path / "sheet.txt")
    assert data.to_frame().to_dict() == {"wt": {"g1": 5, "g2": 0}, "ko": {"g1": 7, "g2": 0}}
    assert data.samples["group"].tolist() == ["x", "y"]
    by_accession = ms.read(f"{tmp_path}/GSM*", pd.DataFrame({"n": [2, 1]}, ["GSM2", "GSM1"]))
    assert by_accession.samples["n"].to_dict() == {"GSM1": 1, "GSM2": 2}


def test_one_htseq_file_keeps_its_first_gene(saved):
    data = ms.read(saved("E1\tA\t1\nE2\tB\t0\n__alignment_not_unique\t\t0\n", "wt.txt"))
    assert data.to_frame().to_dict() == {"wt": {"E1": 1, "E2": 0}}
    assert data.genes["name"].tolist() == ["A", "B"]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("g1\t1\n", "has 2 genes and .* has 1; they disagree on 'g2'"),
        ("gene\tx\ty\ng1\t1\t2\ng2\t3\t4\n", "'x', 'y', where one sample is expected"),
        (star(1, 99), "several kinds"),
        ("g1\t1\ng2\tmany\n", r"b.txt, line 2, column 2.*'many' is not a number"),
    ],
)
def test_files_that_disagree(tmp_path, second, message):
    with pytest.raises(ms.ModstatError, match=message):
        ms.read(write(tmp_path, {"a.txt": "g1\t1\ng2\t2\n", "b.txt": second}))


def test_no_files_and_a_file_given_twice(tmp_path):
    for path in (tmp_path, f"{tmp_path}/*.txt", []):
        with pytest.raises(ms.ModstatError, match="no sample files"):
            ms.read(path)
    with pytest.raises(ms.ModstatError, match="Give each file once"):
        ms.read([SALMON / "a" / "quant.sf"] * 2)


@settings(max_examples=15, deadline=None)
@given(st.lists(st.permutations(range(5)), min_size=2, max_size=3))
def test_files_are_joined_by_gene_id(tmp_path_factory, orders):
    files = {
        f"s{j}.txt": "".join(f"g{i}\t{10 * i + j}\n" for i in order)
        for j, order in enumerate(orders)
    }
    frame = ms.read(write(tmp_path_factory.mktemp("files"), files)).to_frame().sort_index()
    np.testing.assert_array_equal(frame, np.add.outer(10 * np.arange(5), range(len(orders))))
