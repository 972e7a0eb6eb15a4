"""Reading a plain CSV, against pandas, and Salmon's files, against tximport."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import modstat as ms
from benchmarks.harness import Job, expression, in_python, in_r

FOLDER = tempfile.TemporaryDirectory()


def logged(n_genes, n_samples):
    return expression(n_genes, n_samples).round(4)


def counts(n_genes, n_samples):
    return np.exp2(expression(n_genes, n_samples) - 3).astype(int)


def with_gaps(n_genes, n_samples):
    values = expression(n_genes, n_samples)
    return np.where(np.random.default_rng(1).random(values.shape) < 0.2, np.nan, values)


def reading(make, n_genes, n_samples):
    path = Path(FOLDER.name, "matrix.csv")
    genes = pd.Index([f"ENSG{i:011}" for i in range(n_genes)], name="gene")
    frame = pd.DataFrame(make(n_genes, n_samples), genes).add_prefix("sample_")
    frame.to_csv(path, na_rep="NA")
    return {
        "modstat": in_python(lambda: ms.read(path), lambda data: data.values),
        "pandas": in_python(lambda: pd.read_csv(path, index_col=0)),
    }


def salmon(n_transcripts, n_samples):
    rng = np.random.default_rng(0)
    ids = pd.Index(
        [f"ENST{i:011}.{1 + i % 9}" for i in rng.permutation(n_transcripts)], name="Name"
    )
    genes = [f"ENSG{i:011}.1" for i in np.sort(rng.integers(0, n_transcripts // 3, n_transcripts))]
    table = Path(FOLDER.name, "tx2gene.csv")
    pd.DataFrame({"gene": genes}, ids).to_csv(table)
    length = rng.integers(400, 8000, n_transcripts)
    files = [Path(FOLDER.name, f"sample_{i}", "quant.sf") for i in range(n_samples)]
    for path in files:
        effective = length - rng.uniform(150, 250, n_transcripts)
        reads = rng.gamma(0.2, 800, n_transcripts) * (rng.random(n_transcripts) < 0.6)
        tpm = 1e6 * reads / effective / (reads / effective).sum()
        columns = {"Length": length, "EffectiveLength": effective.round(3), "TPM": tpm.round(6)}
        path.parent.mkdir(exist_ok=True)
        pd.DataFrame({**columns, "NumReads": reads.round(3)}, ids).to_csv(path, sep="\t")
    listed = ", ".join(f'"{path.as_posix()}"' for path in files)
    return {
        "modstat": in_python(
            lambda: ms.read(files, tx2gene=table),
            lambda data: np.hstack([data.values, data.lengths]).T,
        ),
        "tximport": in_r(
            "tximport",
            f"""found <- suppressMessages(tximport(c({listed}), "salmon", dropInfReps = TRUE,
                  tx2gene = read.csv("{table.as_posix()}")))
                cbind(found$counts, found$length)""",
        ),
    }


JOBS = [
    Job("Read a CSV", (20_000, 12), partial(reading, logged)),
    Job("Read a CSV", (20_000, 200), partial(reading, logged)),
    Job("Read a CSV of counts", (60_000, 24), partial(reading, counts)),
    Job("Read a CSV, 20% missing", (8_000, 60), partial(reading, with_gaps)),
    Job("Salmon's files to genes", (200_000, 6), salmon),
]
