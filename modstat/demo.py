"""`modstat demo`: a first gene list and two plots, from real data."""

from pathlib import Path

from modstat import datasets, plot
from modstat.groups.moderated import moderated_t
from modstat.groups.robust import robust_t
from modstat.groups.t_tests import welch_t
from modstat.permutation import sam

FOLDER = Path("modstat-demo")
DELTAS = (0.5, 1, 1.5, 2, 2.5, 3)


def demo() -> None:
    """Analyse the golub data four ways, and save the tables and plots into `FOLDER`."""
    from matplotlib.figure import Figure

    FOLDER.mkdir(exist_ok=True)
    data = datasets.golub()
    print("Leukaemia microarrays of Golub et al.: {:,} genes, {} samples".format(*data.shape))
    print("The first run compiles the kernels, which takes some seconds.", flush=True)

    for test in (welch_t, robust_t):
        print(f"\n{test(data, 'group', 'AML', 'ALL')}", flush=True)
    moderated = moderated_t(data, "group", "AML", "ALL")
    print(f"\n{moderated}", flush=True)
    permuted = sam(data, "group", "AML", "ALL")
    print(f"\n{permuted}\n\nSAM's delta table")
    print(permuted.delta_table(DELTAS).to_string(index=False, float_format="{:.3g}".format))

    moderated.write(FOLDER / "moderated_t.csv")
    permuted.write(FOLDER / "sam.csv")
    # Figures made without pyplot need no display.
    volcano, scores = (Figure(layout="constrained") for _ in range(2))
    plot.volcano(moderated, ax=volcano.subplots())
    plot.sam(permuted, ax=scores.subplots())
    volcano.savefig(FOLDER / "volcano.png", dpi=150)
    scores.savefig(FOLDER / "sam.png", dpi=150)
    print(f"\nSaved volcano.png, sam.png, moderated_t.csv and sam.csv in {FOLDER}/")
