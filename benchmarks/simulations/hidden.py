"""Two hidden factors, the first of which is shifted between the groups."""

import numpy as np
import pandas as pd

import modstat as ms
from benchmarks.calibration import Row

N_GENES, N_RUNS = 5_000, 40
SETTINGS = {
    "12 samples, shift 1 SD": (12, 1, {}),
    "24 samples, shift 1 SD": (24, 1, {}),
    "24 samples, shift 2 SD": (24, 2, {}),
    "60 samples, shift 1 SD": (60, 1, {}),
    "6 samples, one factor, shift 1 SD": (6, 1, {"k": 1}),
    "24 samples, no factor": (24, 0, {"k": 0}),
    "24 samples, shift 2 SD, weak factors": (24, 2, {"loading": 0.2}),
    "24 samples, shift 2 SD, 20% missing": (24, 2, {"missing": 0.2}),
    "24 samples, shift 1 SD, a third rise": (24, 1, {"share": 1 / 3, "one_way": True}),
    "24 samples, shift 1 SD, a third rise, by more in some samples": (
        24,
        1,
        {"share": 1 / 3, "one_way": True, "response": 0.25},
    ),
    "24 samples, shift 5 SD": (24, 5, {}),
    "24 samples, shift 2 SD, each factor moves a third": (24, 2, {"moved": 1 / 3}),
}


def study(
    rng,
    n,
    shift,
    k=2,
    loading=0.7,
    share=0.1,
    one_way=False,
    missing=0,
    response=0,
    moved=1,
    n_genes=N_GENES,
):
    """Values, their sheet with the true factors, and the changed genes. Sizes are in noise SDs.

    `one_way` makes the effects and the loadings mostly positive, so that they go together.
    `response` is the SD of the strength with which a sample shows the effects, and `moved` the
    share of the genes that a factor moves.
    """
    group, changed = np.arange(n) % 2, np.arange(n_genes) < share * n_genes
    factors = rng.normal(size=(k, n)) + np.eye(k, 1) * shift * group
    loadings = loading * rng.normal(one_way, 1, (n_genes, k))
    effects = changed * (rng.normal(2, 0.5, n_genes) if one_way else rng.normal(0, 2, n_genes))
    if moved < 1:
        loadings *= rng.random(loadings.shape) < moved
    doses = group * rng.normal(1, response, n) if response else group
    values = np.outer(effects, doses) + loadings @ factors + rng.normal(size=(n_genes, n))
    values *= 0.3 * np.sqrt(4 / rng.chisquare(4, (n_genes, 1)))
    values += rng.normal(8, 1.5, (n_genes, 1))
    values[rng.random(values.shape) < missing] = np.nan
    sheet = pd.DataFrame(factors.T).add_prefix("w").assign(group=pd.Categorical(group))
    return values, sheet, changed


def tables(values, sheet):
    def table(formula, **options):
        return ms.lm(values, formula, sheet, **options).compare("group").table

    return {
        "lm": table("~ group"),
        'lm, hidden="auto"': table("~ group", hidden="auto"),
        "lm, true factors": table("~ " + " + ".join(sheet.columns)),
    }


def rows():
    for setting, (n, shift, options) in SETTINGS.items():
        rng, runs = np.random.default_rng(0), {}
        for _ in range(N_RUNS):
            values, sheet, changed = study(rng, n, shift, **options)
            for name, table in tables(values, sheet).items():
                runs.setdefault(name, []).append((table, changed))
        yield from (Row.of(name, setting, found) for name, found in runs.items())
