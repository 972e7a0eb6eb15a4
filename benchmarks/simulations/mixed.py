"""Mixed models. A tenth of the genes change, and no gene's variances follow the fitted prior."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import modstat as ms
from benchmarks.calibration import Row

GENES = 5_000
RUNS = 30
# In a gene's SDs. Questions within subjects need less.
EFFECTS = {"time": 1.1, "day": 1.5}
BETWEEN = 2.25


def _sheet(sizes) -> pd.DataFrame:
    """Subjects of these sizes in two groups, in five crossed batches and in sites of three."""
    subjects = np.repeat(np.arange(len(sizes)), sizes)
    times = np.concatenate([np.arange(size) for size in sizes])
    batches = np.random.default_rng(0).permutation(len(subjects)) % 5
    labels = {"group": subjects % 2, "time": times, "batch": batches, "subject": subjects}
    labels |= {"site": subjects // 3, "arm": subjects // 3 % 2, "lot": batches % 2}
    return pd.DataFrame(labels).astype("category").assign(day=times - times.mean())


def _genes(rng, sheet, shares, n_genes, zeros):
    """Of variance 1. `shares` gives the range of each source, out of what earlier ones left."""
    values, left = np.zeros((n_genes, len(sheet))), np.ones((n_genes, 1))
    for source, bounds in shares.items():
        share = left * rng.uniform(*bounds, left.shape) * (rng.random(left.shape) >= zeros)
        codes = sheet["subject" if source == "slope" else source].cat.codes.to_numpy()
        effects = rng.standard_normal((n_genes, codes.max() + 1))[:, codes]
        if source == "slope":
            effects *= (sheet["day"] / sheet["day"].std(ddof=0)).to_numpy()
        values, left = values + np.sqrt(share) * effects, left - share
    return values + np.sqrt(left) * rng.standard_normal(values.shape)


def runs(
    sheet, formula, term, shares, missing=0.0, zeros=0.0, n_genes=GENES, n_runs=RUNS, **options
):
    """Tables, each with its truly changed genes. A share `zeros` of the genes lack each source."""
    rng, changed = np.random.default_rng(0), np.arange(n_genes) < n_genes // 10
    change = (sheet[term] / 2 if term == "day" else sheet[term] == 1).to_numpy()
    size = EFFECTS.get(term, BETWEEN)
    for _ in range(n_runs):
        values = _genes(rng, sheet, shares, n_genes, zeros)
        values += np.outer(changed * rng.choice([-size, size], n_genes), change)
        values *= 0.25 * np.sqrt(4 / rng.chisquare(4, (n_genes, 1)))
        values += rng.uniform(4, 12, (n_genes, 1))
        values[rng.random(values.shape) < missing] = np.nan
        yield ms.lm(values, formula, sheet, **options).test(term).table, changed


def settings():
    """By name: the sheet, formula, tested term, sources of variance and further options."""
    ten, six, twelve = _sheet([3] * 10), _sheet([6] * 6), _sheet([4] * 12)
    uneven = _sheet([1, 1, 2, 2, 3, 3, 3, 3, 4, 4, 5, 5])
    one, wide = "~ group + time + (1 | subject)", (0.1, 0.9)
    half, varied = {"subject": (0.5, 0.5)}, {"subject": wide}
    crossed = "~ group + time + lot + (1 | subject) + (1 | batch)"
    both = {"subject": wide, "batch": (0, 0.8)}
    nested, sites = "~ arm + group + (1 | site/subject)", {"site": (0, 0.6), "subject": wide}
    sloped, slopes = "~ group + day + (1 + day | subject)", {"subject": wide, "slope": (0, 0.8)}
    gaps, zeros = {"missing": 0.2}, {"zeros": 0.5}
    return {
        "10 subjects × 3, ρ = 0.5, between": (ten, one, "group", half, {}),
        "6 × 6, ρ = 0.5, between": (six, one, "group", half, {}),
        "10 × 3, ρ from 0.1 to 0.9, between": (ten, one, "group", varied, {}),
        "6 × 6, ρ from 0.1 to 0.9, between": (six, one, "group", varied, {}),
        "12 of 1 to 5, ρ from 0.1 to 0.9, between": (uneven, one, "group", varied, {}),
        "10 × 3, ρ from 0.1 to 0.9, within": (ten, one, "time", varied, {}),
        "6 × 6, ρ from 0.1 to 0.9, within": (six, one, "time", varied, {}),
        "12 of 1 to 5, ρ from 0.1 to 0.9, within": (uneven, one, "time", varied, {}),
        "10 × 3, 20% missing, between": (ten, one, "group", varied, gaps),
        "10 × 3, 20% missing, within": (ten, one, "time", varied, gaps),
        "6 × 6, ρ = 0 in half the genes, between": (six, one, "group", varied, zeros),
        "10 × 3 in 5 batches, between subjects": (ten, crossed, "group", both, {}),
        "10 × 3 in 5 batches, within subjects": (ten, crossed, "time", both, {}),
        "6 × 6 in 5 batches, between subjects": (six, crossed, "group", both, {}),
        "6 × 6 in 5 batches, half the variances 0, between": (six, crossed, "group", both, zeros),
        "12 × 4 in 5 batches, between batches": (twelve, crossed, "lot", both, {}),
        "8 sites × 3 × 2, between sites": (_sheet([2] * 24), nested, "arm", sites, {}),
        "12 × 4 with slopes, between": (twelve, sloped, "group", slopes, {}),
        "12 × 4 with slopes, the mean slope": (twelve, sloped, "day", slopes, {}),
        "6 × 6 with slopes, the mean slope": (six, sloped, "day", slopes, {}),
    }


def split_reads(n_people=20, n_genes=3_000, n_runs=200, **options):
    """Random halves of real people, each one's reads split in three. No gene is changed."""
    rng, counts = np.random.default_rng(0), np.asarray(ms.datasets.geuvadis().values, dtype=int)
    counts = counts[np.median(counts, axis=1) >= 20][:n_genes]
    people = np.arange(3 * n_people) // 3
    sheet = pd.DataFrame({"person": people, "group": people < n_people // 2})
    for _ in range(n_runs):
        chosen = counts[:, rng.choice(counts.shape[1], n_people, replace=False)]
        reads = rng.multinomial(chosen, [1 / 3] * 3).reshape(len(counts), -1)
        fit = ms.voom(reads, "~ group + (1 | person)", samples=sheet, **options)
        yield fit.compare("group").table, np.zeros(len(counts), dtype=bool)


def rows() -> Iterator[Row]:
    for setting, (*arguments, options) in settings().items():
        yield Row.of("lm, mixed", setting, runs(*arguments, **options))
    *arguments, _ = settings()[setting := "6 × 6, ρ from 0.1 to 0.9, between"]
    yield Row.of("lm, consensus", setting, runs(*arguments, correlation="consensus"))
    yield Row.of("lm, moderate=False", setting, runs(*arguments, moderate=False))
    setting = "GEUVADIS, 10 v 10 people, reads split in three"
    yield Row.of("voom, mixed", setting, split_reads())
    yield Row.of("voom, consensus", setting, split_reads(n_runs=40, correlation="consensus"))
