import inspect
import io
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import modstat as ms
from modstat.cli import main, options

ROOT = Path(__file__).parent.parent
EXAMPLES = re.findall(r"(?m)^modstat (.*)", (ROOT / "docs/command-line.md").read_text("utf-8"))
MODEL = "counts.tsv --samples design.csv --formula '~ treatment * time'"
LOGGED = "expr.csv --samples pheno.csv"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, golub, rng):
    monkeypatch.chdir(tmp_path)
    golub[:200].to_frame().to_csv("expr.csv")
    golub.samples.assign(age=rng.uniform(2, 70, 38)).to_csv("pheno.csv")
    sheet = pd.DataFrame(
        {"treatment": ["A", "B"] * 6, "time": ["early"] * 6 + ["late"] * 6},
        [f"s{i}" for i in range(12)],
    )
    sheet.to_csv("design.csv")
    counts = rng.negative_binomial(8, 8 / (8 + rng.lognormal(5, 2, (300, 1))), (300, 12))
    frame = pd.DataFrame(counts, [f"g{i}" for i in range(300)], sheet.index)
    frame.to_csv("counts.tsv", sep="\t")
    Path("hallmarks.gmt").write_text("first\t\t" + "\t".join(frame.index[:40]) + "\n")
    Path("contrasts.txt").write_text("early = B:early - A:early\nlate = B:late - A:late\n")


def run(line):
    return main(shlex.split(line))


def counts():
    return ms.read("counts.tsv", "design.csv")


def logged():
    return ms.read("expr.csv", "pheno.csv")


def filtered():
    return counts()[ms.filter_by_expr(counts(), "~ treatment * time")]


def with_family_wise(result):
    return result.assign(family_wise=result.family_wise())


SAME = {
    f"sam {LOGGED} --groups group --adjust-for ~age --s0 0.2 --null rotations --shrink": lambda: (
        ms.sam(logged(), "group", adjust_for="~ age", s0=0.2, null="rotations").shrink()
    ),
    "sam counts.tsv --samples design.csv --groups time --score counts --family-wise": lambda: (
        with_family_wise(ms.sam(counts(), "time", score="counts"))
    ),
    f"lm {LOGGED} --formula ~group+age --compare group ALL AML --trend --robust": lambda: ms.lm(
        logged(), "~ group + age", trend=True, robust=True
    ).compare("group", "ALL", "AML"),
    f"lm {MODEL} --log2 --pseudocount 1 --interaction treatment time": lambda: ms.lm(
        ms.log2(counts(), pseudocount=1), "~ treatment * time"
    ).interaction("treatment", "time"),
    f"lm {LOGGED} --formula ~group --contrast 'ALL - AML'": lambda: ms.lm(
        logged(), "~ group"
    ).contrast("ALL - AML"),
    f"voom {MODEL} --filter --compare treatment --within time": lambda: ms.voom(
        filtered(), "~ treatment * time"
    ).compare("treatment", within="time"),
    f"glm {MODEL} --family poisson --test treatment time": lambda: ms.glm(
        counts(), "~ treatment * time", family="poisson"
    ).test(["treatment", "time"]),
    f"sam {LOGGED} --groups group --level ALL --permutations 50 --seed 3": lambda: ms.sam(
        logged(), "group", "ALL", permutations=50, seed=3
    ),
}


@pytest.mark.parametrize("line", SAME)
def test_the_printed_table_is_the_librarys(line, capsys):
    assert run(line) == 0
    out, err = capsys.readouterr()
    printed, result = pd.read_table(io.StringIO(out), index_col=0), SAME[line]()
    assert printed.index.tolist() == result.table.index.tolist()
    for column in ("statistic", "adj_p_value"):
        np.testing.assert_allclose(printed[column], result.table[column], rtol=1e-12)
    assert result.method in err


@pytest.mark.parametrize("line", EXAMPLES)
def test_the_manuals_examples(line, capsys):
    assert run(line) == 0
    output = Path(line.split()[-1])
    assert (output / "report.html" if output.is_dir() else output).stat().st_size > 5_000
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sam absent.csv", "Cannot read absent.csv"),
        (f"sam {LOGGED} --groups grp", "'grp' is not a column"),
        (f"sam {LOGGED}", "Name the response with --groups, one of 'group', 'age'"),
        ("lm expr.csv --formula '~ group' --compare group", "pass --samples sheet"),
        (f"sam {LOGGED} --floor 1", "--floor needs --log2"),
        (f"sam {LOGGED} --level-case up", "--level-case 'up' is not known"),
        (f"sam {LOGGED} -o table.doc", "format of 'table.doc' is not known"),
        (f"sam {LOGGED} -o ./pheno.csv", "would overwrite the input"),
        (f"lm {MODEL} --compare treatment", "--log2 .* modstat voom.* --no-check-scale"),
        (f"lm {LOGGED} --formula ~group --compare group CML", "'ALL', 'AML'"),
        (f"lm {LOGGED} --formula ~group --compare a b c d", "at most"),
        (f"lm {LOGGED} --formula ~group --interaction group", "two variables"),
        (f"lm {LOGGED} --formula ~group --contrast AML --within age", "--within goes with"),
    ],
)
def test_an_error_is_one_line(line, message, capsys):
    assert run(line) == 1
    out, err = capsys.readouterr()
    assert not out
    assert re.fullmatch(f"modstat: error: .*{message}.*\n", err)


def test_a_wrong_option_is_one_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        run(f"lm {LOGGED} --formula ~group")
    assert re.fullmatch("modstat lm: error: .*--compare.*\n", capsys.readouterr().err)


def test_a_warning_is_one_line(capsys):
    Path("dates.csv").write_text("gene,a,b,c\n1-Mar,1,2,4\nTP53,3,1,1\n")
    assert run("sam dates.csv") == 0
    assert capsys.readouterr().err.startswith("modstat: warning: The gene ids '1-Mar'")


def test_the_exit_status_reaches_the_shell(tmp_path):
    command = [sys.executable, "-m", "modstat", "sam", tmp_path / "absent.csv"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)


def test_demo_on_a_console_that_knows_ascii_only(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert run("demo") == 0
    sys.stdout.seek(0)
    out = sys.stdout.read()
    assert out.count("AML - ALL") == 4
    # Cystatin C, which Golub et al. list among the strongest markers of AML.
    assert "M27891_at" in out
    assert "falsely_called" in out
    assert out.endswith("report.html\n")
    assert Path("modstat-demo/report.html").stat().st_size > 100_000
    assert len(pd.read_csv("modstat-demo/sam.csv")) == 3051
    for name in ("volcano", "sam"):
        assert imread(f"modstat-demo/{name}.png").std() > 0.05


@pytest.mark.parametrize("command", ["voom", "glm"])
def test_the_remedy_for_counts_that_look_logged_can_be_typed(command, capsys):
    np.log2(counts().to_frame() + 1).rename_axis("gene").to_csv("counts.tsv", sep="\t")
    line = f"{command} {MODEL} --compare treatment -o table.csv"
    assert run(line) == 1
    assert "--no-check-scale" in capsys.readouterr().err
    assert run(f"{line} --no-check-scale") == 0


@pytest.mark.parametrize("command", options.METHODS)
def test_every_option_of_the_function_has_a_flag(command):
    names = list(inspect.signature(getattr(ms, command)).parameters)[1:]
    assert set(names) - {"design", *options.METHODS[command], *options.READING} == set()


def test_every_option_of_the_questions_has_a_flag():
    for kind in ("compare", "interaction", "test", "contrast"):
        parameters = inspect.signature(getattr(ms.Fit, kind)).parameters.values()
        keywords = {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}
        assert keywords <= {name for name, (_, kinds) in options.ASKING.items() if kind in kinds}


def test_every_question_is_answered_in_the_order_typed(capsys):
    asked = (
        "--compare time --test treatment:time time --compare treatment --contrasts contrasts.txt"
    )
    assert run(f"voom {MODEL} {asked}") == 0
    table = pd.read_table(io.StringIO(capsys.readouterr().out))
    names = table["comparison"].unique().tolist()
    assert (len(table), names[0], names[2:]) == (1_500, "late - early", ["B - A", "early", "late"])
    assert run(f"voom {MODEL} {asked} -o all.xlsx") == 0
    assert len(pd.read_excel("all.xlsx", sheet_name=None)) == 5


def test_another_repeated_option_is_refused(capsys):
    with pytest.raises(SystemExit, match="2"):
        run(f"voom {MODEL} --compare time --threshold 1 --threshold 2")
    assert "--threshold is given twice" in capsys.readouterr().err


def test_values_to_hold_variables_at(capsys):
    assert run(f"lm {LOGGED} --formula ~group*age --compare group --at age=20 age=60") == 0
    printed = pd.read_table(io.StringIO(capsys.readouterr().out))
    expected = ms.lm(logged(), "~ group * age").compare("group", at={"age": [20, 60]})
    np.testing.assert_allclose(printed["effect"], expected.table["effect"])


@pytest.mark.parametrize(
    "text",
    [
        "# Planned\r\n\r\nup = B - A\r\n",
        'name,contrast\n"up","B - A"\n',
        "\ufeffup\tB - A\t\n",
        "Name;Contrast;\nup;B - A;\n;;\n",
    ],
)
def test_a_file_of_contrasts_as_people_save_it(text, capsys):
    Path("asked.txt").write_text(text, encoding="utf-8")
    assert (
        run("voom counts.tsv --samples design.csv --formula ~treatment --contrasts asked.txt") == 0
    )
    printed = pd.read_table(io.StringIO(capsys.readouterr().out))
    assert set(printed["comparison"]) == {"up"}
    expected = ms.voom(counts(), "~ treatment").compare("treatment").table
    np.testing.assert_allclose(printed["effect"], expected["effect"])


def table_in(folder, name):
    return pd.read_table(Path(folder, "tables", f"{name}.tsv"), index_col=0)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_run_takes_counts_to_a_folder(capsys):
    asked = "--compare treatment --test treatment time --sets hallmarks.gmt --shrink"
    assert run(f"run {MODEL} {asked} -o out") == 0
    assert "taken for counts" in capsys.readouterr().err
    result = ms.glm(filtered(), "~ treatment * time").compare("treatment")
    table = table_in("out", "B_vs_A")
    for column in ("effect", "p_value"):
        np.testing.assert_allclose(table[column], result.shrink().table[column], rtol=1e-9)
    expected = ms.camera(result, "hallmarks.gmt").table
    np.testing.assert_allclose(table_in("out", "sets_B_vs_A")["p_value"], expected["p_value"])
    assert len(pd.read_excel("out/results.xlsx", sheet_name=None)) == 3
    normalised = pd.read_table("out/normalised.tsv", index_col=0)
    np.testing.assert_allclose(normalised, ms.log_cpm(filtered()).to_frame(), atol=0.2)
    for name in ("pca", "volcano_B_vs_A", "mean_difference_B_vs_A", "sets_B_vs_A"):
        assert imread(f"out/figures/{name}.png").std() > 0.03
    assert "modstat run counts.tsv" in Path("out/report.html").read_text("utf-8")


def test_run_logs_and_normalises_intensities(rng, capsys):
    values = 2 ** (logged().to_frame() + 20)
    values.mask(rng.random(values.shape) < 0.1, 0).to_csv("raw.csv")
    assert run("run raw.csv --samples pheno.csv --formula ~group --compare group -o out") == 0
    assert "taken for intensities" in capsys.readouterr().err
    data = ms.ratio_normalise(ms.log2(ms.read("raw.csv", "pheno.csv"), nonpositive="missing"))
    expected = ms.lm(data, "~ group", trend=True).compare("group").table
    np.testing.assert_allclose(table_in("out", "AML_vs_ALL")["p_value"], expected["p_value"])


@pytest.mark.parametrize("complete", [0, 1])
def test_run_goes_on_without_a_pca(complete, capsys):
    values = logged().to_frame()
    rows = np.arange(len(values))[:, None]
    values.mask((rows % 38 == np.arange(38)) & (rows >= complete)).to_csv("expr.csv")
    assert run(f"run {LOGGED} --formula ~group --compare group -o out") == 0
    assert "drew no PCA" in capsys.readouterr().err
    assert Path("out/report.html").exists()


def test_run_takes_no_search_engines_values_for_counts_or_logs(capsys):
    line = "run groups.tsv --samples design.csv --formula ~time --compare time -o out"
    values = counts().to_frame().add_prefix("LFQ intensity ").rename_axis("Majority protein IDs")
    (values % 9 / 3).to_csv("groups.tsv", sep="\t")
    assert run(line) == 1
    assert "unlogged ratios" in capsys.readouterr().err
    values.to_csv("groups.tsv", sep="\t")
    assert run(line) == 0
    assert "taken for intensities" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (f"{LOGGED} --formula ~group --compare group", "logarithms.*Model: lm"),
        (f"{MODEL} --compare time --sample-weights", "Model: voom"),
        ("counts.tsv --samples design.csv --formula ~time+(1|treatment) --compare time", "l: voom"),
    ],
)
def test_run_says_what_it_chose(line, said, capsys):
    assert run(f"run {line} -o out") == 0
    assert re.search(said, capsys.readouterr().err, re.DOTALL)


@pytest.mark.parametrize(
    "change", [lambda y: y / 7, lambda y: y + 100, lambda y: y / (y + 99), lambda y: y % 20]
)
def test_run_asks_where_the_values_could_be_either(change, capsys):
    change(counts().to_frame()).rename_axis("gene").to_csv("counts.tsv", sep="\t")
    assert run(f"run {MODEL} --compare time -o out") == 1
    remedy = re.search(r"with (--values \w+)", capsys.readouterr().err)[1]
    assert not Path("out").exists()
    assert run(f"run {MODEL} --compare time {remedy} -o out") == 0


def test_a_failed_run_changes_nothing_and_no_run_deletes(capsys):
    assert run(f"run {MODEL} --compare time -o out") == 0
    Path("out/notes.txt").write_text("mine")
    before = contents("out")
    assert run(f"run {MODEL} --compare treatment --names absent -o out") == 1
    Path("out/results.xlsx").chmod(0o444)
    assert run(f"run {MODEL} --compare treatment -o out") == 1
    assert "write-protected" in capsys.readouterr().err
    assert contents("out") == before
    Path("out/results.xlsx").chmod(0o644)
    assert run(f"run {MODEL} --compare treatment -o out") == 0
    assert set(before) < set(contents("out"))


def test_run_spares_its_input_and_keeps_names_inside_the_folder(capsys):
    Path("counts.tsv").rename("normalised.tsv")
    Path("asked.txt").write_text("../x = B - A\n../X = A - B\n")
    line = "run normalised.tsv --samples design.csv --formula ~treatment --contrasts asked.txt -o"
    assert run(f"{line} .") == 1
    assert "would overwrite the input" in capsys.readouterr().err
    assert run(f"{line} out") == 0
    assert len({path.name.lower() for path in Path("out/tables").iterdir()}) == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--trend", "--trend does not apply to the model glm"),
        ("--normalise quantile", "does not apply to counts"),
        ("--model lm", "--model lm does not take counts"),
        ("--set-test fry", "needs --sets"),
    ],
)
def test_run_refuses_flags_that_would_do_nothing(flags, message, capsys):
    assert run(f"run {MODEL} --compare time {flags} -o out") == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("test", options.SET_TESTS)
def test_run_takes_every_test_of_sets(test):
    assert run(f"run {MODEL} --compare time --sets hallmarks.gmt --set-test {test} -o out") == 0
    assert all("first" in path.read_text() for path in Path("out/tables").glob("sets_*"))
    assert list(Path("out/figures").glob("sets_*"))


def test_run_outlives_a_table_too_large_for_excel(monkeypatch, capsys):
    monkeypatch.setattr("modstat.results.write.ROWS", 100)
    assert run(f"run {MODEL} --compare time -o out") == 0
    assert "wrote no results.xlsx" in capsys.readouterr().err
    assert {path.name for path in Path("out").glob("*.*")} == {"report.html", "normalised.tsv"}


def test_run_keeps_earlier_output_if_the_workbook_fails(monkeypatch, capsys):
    assert run(f"run {MODEL} --compare time -o out") == 0
    before = {path: path.read_bytes() for path in Path("out").rglob("*.*")}
    Path("full_disk.py").write_text("raise OSError(28, 'No space left on device')")
    monkeypatch.setattr("modstat.results.worksheets.__file__", "full_disk.py")
    assert run(f"run {MODEL} --compare time --threshold 1 -o out") == 1
    assert "Cannot write results.xlsx: OSError: [Errno 28] No space" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path("out").rglob("*.*")} == before


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("run cpm.csv {} --values counts", "--values intensities --pseudocount 1"),
        ("run counts.tsv {} --values logged", "--values counts"),
        ("run logs.csv {} --values intensities", "--values logged"),
        ("glm cpm.csv {}", "modstat lm --log2 --pseudocount 1 --trend"),
        ("glm few.csv {}", "--offset None"),
    ],
)
def test_a_remedy_can_be_typed(line, remedy, capsys):
    frame, asked = counts().to_frame(), "--samples design.csv --formula ~time --compare time -o "
    (frame / frame.sum() * 1e6).to_csv("cpm.csv")
    np.log2(frame + 1).to_csv("logs.csv")
    frame[:5].to_csv("few.csv")
    asked += "out" if line.startswith("run") else "out.csv"
    assert run(line.format(asked)) == 1
    message = capsys.readouterr().err
    assert remedy in message
    assert not re.search(r"ms\.|\w=", message)
    command, matrix = line.split()[:2]
    if remedy.startswith("modstat"):
        _, command, remedy = remedy.split(" ", 2)
    assert run(f"{command} {matrix} {asked} {remedy}") == 0


def test_values_to_hold_are_worded_as_pairs(capsys):
    assert run(f"lm {LOGGED} --formula ~group*age --compare group --within age") == 1
    assert "as --at age=1 age=2," in capsys.readouterr().err
