"""Gene-set tests, on sets whose genes are correlated. The rates are over sets."""

from functools import partial

import numpy as np

import modstat as ms
from benchmarks import cohorts
from benchmarks.calibration import Row

N_SETS, SET_SIZE, N_RUNS = 200, 40, 60
SETS = dict(enumerate(np.arange(N_SETS * SET_SIZE).reshape(N_SETS, SET_SIZE).tolist()))
CHANGED = np.arange(N_SETS) < 10


def mixed_fry(result, sets, **options):
    table = ms.fry(result, sets, **options).table
    return table.assign(p_value=table["mixed_p_value"], adj_p_value=table["mixed_adj_p_value"])


def table_of(test, result, sets, **options):
    return test(result, sets, **options).table


def gsea_of_scores(result, sets):
    return ms.gsea(result.table["statistic"], sets).table


TESTS = {
    "gsea": partial(table_of, ms.gsea),
    "gsea of scores": gsea_of_scores,
    'camera, method="limma"': partial(table_of, ms.camera, method="limma"),
    "camera": partial(table_of, ms.camera),
    "camera, correlation=0.01": partial(table_of, ms.camera, correlation=0.01),
    "fry": partial(table_of, ms.fry),
    "fry, mixed": mixed_fry,
    'fry, mixed="limma"': partial(mixed_fry, mixed="limma"),
}


def comparison(rng, per_group, correlation, missing):
    """Half the changed sets rise by 2.6 standard deviations over √n, and half fall."""
    group = np.arange(2 * per_group) % 2
    y = np.sqrt(1 - correlation) * rng.normal(size=(N_SETS, SET_SIZE, len(group)))
    y += np.sqrt(correlation) * rng.normal(size=(N_SETS, 1, len(group)))
    y[CHANGED] += np.resize([2.6, -2.6] / np.sqrt(per_group), CHANGED.sum())[:, None, None] * group
    y = y.reshape(-1, len(group)) * np.sqrt(4 / rng.chisquare(4, (N_SETS * SET_SIZE, 1)))
    y[rng.uniform(size=y.shape) < missing] = np.nan
    return ms.lm(y, np.c_[np.ones(len(group)), group], check_scale=False).contrast([0, 1])


def co_expressed_sets(logged, rng):
    """Half of each set is a gene's nearest neighbours over the whole cohort, and half is random."""
    centred = logged - logged.mean(axis=1, keepdims=True)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-12
    nearest = np.argsort(-centred[rng.choice(len(logged), N_SETS)] @ centred.T, axis=1)
    others = rng.choice(len(logged), (N_SETS, SET_SIZE // 2))
    return dict(enumerate(np.hstack([nearest[:, : SET_SIZE // 2], others]).tolist()))


def real_rows(cohort, fit, per_group, names=("gsea", "camera", "fry", "gsea of scores")):
    """Random splits, in which no set changes: the FDR is the share of splits with a call."""
    rng, values = np.random.default_rng(0), cohort.values
    if cohort.is_counts:
        values = values[np.median(values, axis=1) >= 10]
    sets = co_expressed_sets(np.asarray(ms.log_cpm(values)) if cohort.is_counts else values, rng)
    design = np.c_[np.ones(2 * per_group), np.arange(2 * per_group) % 2]
    runs = {name: [] for name in names}
    for _ in range(N_RUNS):
        split = values[:, rng.permutation(values.shape[1])[: len(design)]]
        result = fit(split, design).contrast([0, 1])
        for name in names:
            runs[name].append((TESTS[name](result, sets), np.zeros(N_SETS, dtype=bool)))
    setting = f"{cohort.name}, {fit.__name__}, {per_group} v {per_group}"
    return [Row.of(name, setting, tables) for name, tables in runs.items()]


def rows():
    for cohort in cohorts.cohorts():
        for per_group in (3, 10):
            yield from real_rows(cohort, ms.glm if cohort.is_counts else ms.lm, per_group)
    for per_group, correlation, missing in [(3, 0.05, 0), (10, 0, 0), (10, 0.1, 0), (10, 0.1, 0.2)]:
        rng = np.random.default_rng(0)
        runs = {name: [] for name in TESTS}
        for _ in range(N_RUNS):
            result = comparison(rng, per_group, correlation, missing)
            for name, test in TESTS.items():
                runs[name].append((test(result, SETS), CHANGED))
        setting = f"{per_group} v {per_group}, correlation {correlation}"
        setting += f", {missing:.0%} missing" if missing else ""
        yield from (Row.of(name, setting, tables) for name, tables in runs.items())
