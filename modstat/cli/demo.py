"""`modstat demo`: a first gene list, two plots and a report, from real data."""

from functools import partial
from pathlib import Path

import modstat as ms
from modstat.cli.workflow import save_figure

FOLDER = Path("modstat-demo")
DELTAS = (0.5, 1, 1.5, 2, 2.5, 3)


def run_demo() -> None:
    """Analyse the golub data four ways, and save the tables, plots and report into `FOLDER`."""
    FOLDER.mkdir(exist_ok=True)
    data = ms.datasets.golub()
    print("Leukaemia microarrays of Golub et al.: {:,} genes, {} samples".format(*data.shape))
    print("The first run compiles the kernels, which takes some seconds.", flush=True)

    for test in (ms.welch_t, ms.robust_t):
        print(f"\n{test(data, 'group', 'AML', 'ALL')}", flush=True)
    moderated = ms.moderated_t(data, "group", "AML", "ALL")
    print(f"\n{moderated}", flush=True)
    permuted = ms.sam(data, "group", "AML", "ALL")
    print(f"\n{permuted}\n\nSAM's delta table")
    print(permuted.delta_table(DELTAS).to_string(index=False, float_format="{:.3g}".format))

    moderated.write(FOLDER / "moderated_t.csv")
    permuted.write(FOLDER / "sam.csv")
    save_figure(partial(ms.plot.volcano, moderated), FOLDER / "volcano.png")
    save_figure(partial(ms.plot.sam, permuted), FOLDER / "sam.png")
    ms.report([moderated, permuted], FOLDER / "report.html", title="AML against ALL")
    print(f"\nSaved volcano.png, sam.png, moderated_t.csv and sam.csv in {FOLDER}/")
    print(f"Open {FOLDER / 'report.html'}")
