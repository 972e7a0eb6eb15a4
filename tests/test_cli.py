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
from modstat.cli import main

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
    assert Path(line.split()[-1]).stat().st_size > 5_000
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
        (f"lm {MODEL} --compare treatment", "--log2 .* modstat voom .* --no-check-scale"),
        (f"lm {LOGGED} --formula ~group --compare group CML", "'ALL', 'AML'"),
        (f"lm {LOGGED} --formula ~group --compare a b c d", "at most"),
        (f"lm {LOGGED} --formula ~group --interaction group", "two variables"),
        (f"lm {LOGGED} --formula ~group --test group --within age", "--within goes with"),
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
