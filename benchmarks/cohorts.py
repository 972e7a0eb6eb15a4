"""Error rates on real cohorts, whose samples are labelled at random.

No gene differs between such labels, so every call is false: `any` is the share of splits with a
call at FDR 5%. For the FDR and power, a tenth of the genes are then halved, each in one group,
by binomial thinning of their counts (Gerard 2020, BMC Bioinformatics 21:206).

To add a method, add a function from a `Split` to p-values to `ON_COUNTS` or `ON_LOGS`.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import modstat as ms
from benchmarks.harness import in_r

CHANGED_SHARE, LEVEL = 0.1, 0.05
# "10v10+z" adjusts for a random covariate. "leverage" tests one, with a sample 6 SD out.
# In "10v10-down" all changed genes fall in the same group, which also strains the normalisation.
# In "10v10-deep" one group has twice the depth. In "10v10+c" the covariate follows the groups,
# and a third of the genes follow the covariate. In "10v10-third" a third of the genes change.
DESIGNS = ("3v3", "5v5", "10v10", "20v20", "40v40", "5v40", "10v10+z", "leverage")
_LEVERAGE_SAMPLES, _FAR = 30, 6.0


class Cohort(NamedTuple):
    name: str
    values: np.ndarray
    is_counts: bool


class Split(NamedTuple):
    """The question is about the sheet's column `x`."""

    values: np.ndarray
    sheet: pd.DataFrame
    changed: np.ndarray

    @property
    def formula(self) -> str:
        return "~ " + " + ".join(self.sheet.columns)

    @property
    def matrix(self) -> np.ndarray:
        """The design, with `x` last."""
        return np.column_stack([np.ones(len(self.sheet)), self.sheet.astype(float)])

    @property
    def groups(self) -> pd.Series | None:
        """The labels, if there is nothing else to the design."""
        return self.sheet["x"] if self.sheet.dtypes.tolist() == ["category"] else None


class QValues(NamedTuple):
    """What a method gives in place of p-values, if it estimates the FDR in its own way."""

    values: np.ndarray


Method = Callable[[Split], np.ndarray | QValues | None]


def cohorts(folder: Path | None = None) -> Iterator[Cohort]:
    """The bundled cohorts, and each table of counts (genes × samples, as CSV) in `folder`."""
    for path in sorted(folder.glob("*.csv*")) if folder else ():
        yield Cohort(path.name.split(".")[0], pd.read_csv(path, index_col=0).to_numpy(), True)
    yield Cohort("geuvadis", np.asarray(ms.datasets.geuvadis().values), True)
    golub = ms.datasets.golub()
    yield Cohort("golub", np.asarray(golub.values)[:, golub.samples["group"] == "ALL"], False)


def _sheet(design: str, available: int, rng: np.random.Generator) -> pd.DataFrame | None:
    """In an unbalanced design the larger group takes what the cohort has."""
    design = design.removesuffix("-down").removesuffix("-deep").removesuffix("-third")
    if design == "leverage":
        x = rng.standard_normal(min(_LEVERAGE_SAMPLES, available))
        return pd.DataFrame({"x": np.r_[_FAR, x[1:]]})
    level, reference = map(int, design.partition("+")[0].split("v"))
    if 2 * level > available:
        return None
    x = np.repeat([1, 0], [level, min(reference, available - level)])
    nuisance = (
        {"z": rng.standard_normal(len(x)) + 1.5 * x * ("+c" in design)} if "+" in design else {}
    )
    return pd.DataFrame({**nuisance, "x": pd.Categorical(x)})


def draw(
    cohort: Cohort, design: str, seed: int, with_signal: bool = False, filtered: bool = True
) -> Split | None:
    """One random split, or `None` if the cohort is too small for the design."""
    rng = np.random.default_rng([seed, with_signal])
    if (sheet := _sheet(design, cohort.values.shape[1], rng)) is None:
        return None
    values = cohort.values[:, rng.permutation(cohort.values.shape[1])[: len(sheet)]]
    share = 1 / 3 if design.endswith("-third") else CHANGED_SHARE
    changed = rng.random(len(values)) < share * with_signal
    x = sheet["x"].to_numpy(float)
    # Along a covariate, a gene halves every 2 SD.
    doses = np.array([x - x.min(), x.max() - x]) / (2 if design.startswith("leverage") else 1)
    halvings = doses[rng.integers(1 if design.endswith("-down") else 2, size=changed.sum())]
    others = np.zeros(values.shape)
    if "+c" in design:
        others[::3] = (sheet["z"] - sheet["z"].min()) / 2
    if not cohort.is_counts:
        values = values - others
        values[changed] -= halvings
        return Split(np.ascontiguousarray(values), sheet, changed)
    values = np.rint(values).astype(np.int64, order="C")
    values[changed] = rng.binomial(values[changed], 0.5**halvings)
    if (others := others + x * design.endswith("-deep")).any():
        values = rng.binomial(values, 0.5**others)
    split = Split(values, sheet, changed)
    kept = np.asarray(ms.filter_by_expr(values, design=split.matrix)) if filtered else values.any(1)
    return Split(values[kept], sheet, changed[kept])


def model(fit: Callable, split: Split, **question: object) -> np.ndarray:
    fitted = fit(split.values, split.formula, samples=split.sheet)
    return fitted.compare("x", **question).table["p_value"].to_numpy()


def _with_sample_weights(split: Split) -> np.ndarray:
    """Where two samples look like replicates, follow the error's advice."""
    try:
        return model(partial(ms.voom, sample_weights=True), split)
    except ms.ModstatError:
        return model(ms.voom, split)


def two_groups(test: Callable, split: Split, **options: object) -> np.ndarray | None:
    if split.groups is None:
        return None
    return test(split.values, split.groups, **options).table["p_value"].to_numpy()


def sam(split: Split, **options: object) -> QValues:
    kind = None if split.sheet["x"].dtype == "category" else "quantitative"
    adjust_for = "~ z" if "z" in split.sheet else None
    result = ms.sam(
        split.values,
        "x",
        samples=split.sheet,
        kind=kind,
        adjust_for=adjust_for,
        permutations=200,
        **options,
    )
    return QValues(result.table["adj_p_value"].to_numpy())


def _samseq(split: Split, **options: object) -> QValues | None:
    return None if "z" in split.sheet else sam(split, score="counts", **options)


def _in_r(package: str, code: str, split: Split) -> np.ndarray:
    return in_r(package, code, repeats=1, counts=split.values, design=split.matrix)().answer


def _on_log_cpm(method: Method, split: Split) -> np.ndarray | QValues | None:
    return method(split._replace(values=np.asarray(ms.log_cpm(split.values))))


_EDGER = """
y <- estimateDisp(calcNormFactors(DGEList(counts)), design, tagwise = FALSE)
glmQLFTest(glmQLFit(y, design))$table$PValue
"""
_DESEQ2 = """
colnames(design) <- paste0("c", seq_len(ncol(design)))
d <- DESeqDataSetFromMatrix(counts, data.frame(id = seq_len(ncol(counts))), design)
results(DESeq(d, quiet = TRUE))$pvalue
"""
ON_LOGS: dict[str, Method] = {
    "lm": partial(model, ms.lm),
    "lm-limma": partial(model, ms.lm, method="limma"),
    "lm-hidden": partial(model, partial(ms.lm, hidden="auto")),
    "moderated_t": partial(two_groups, ms.moderated_t),
    "robust_t": partial(two_groups, ms.robust_t),
    "sam": sam,
    "wilcoxon": partial(two_groups, ms.mann_whitney),
}
ON_COUNTS: dict[str, Method] = {
    "glm": partial(model, ms.glm),
    "glm-ql": partial(model, ms.glm, method="ql"),
    "glm-hidden": partial(model, partial(ms.glm, hidden="auto")),
    "voom": partial(model, ms.voom),
    "voom-limma": partial(model, ms.voom, method="limma"),
    "voom-hidden": partial(model, partial(ms.voom, hidden="auto")),
    "voom-weights": _with_sample_weights,
    "voom-weights-limma": partial(model, partial(ms.voom, sample_weights="limma")),
    "samseq": _samseq,
    "edgeR": partial(_in_r, "edgeR", _EDGER),
    "DESeq2": partial(_in_r, "DESeq2", _DESEQ2),
    **{name: partial(_on_log_cpm, method) for name, method in ON_LOGS.items()},
}
DEFAULT_METHODS = ("glm", "voom", "lm", "wilcoxon")


class Rates(NamedTuple):
    """Shares, and the mean number of calls where there is signal."""

    any: float
    fdr: float
    power: float
    calls: float

    def __str__(self) -> str:
        return f"{self.any:.0%} | {self.fdr:.1%} | {self.power:.0%} | {self.calls:.0f}"


def rates(
    method: Method, cohort: Cohort, design: str, splits: int, filtered: bool = True
) -> Rates | None:
    """Over `splits` null splits, and half as many with signal. All methods get the same ones."""
    alarms, lists = [], []
    for seed, with_signal in [(s, False) for s in range(splits)] + [
        (s, True) for s in range(max(splits // 2, 1))
    ]:
        split = draw(cohort, design, seed, with_signal, filtered)
        if split is None or (p_value := method(split)) is None:
            return None
        called = (p_value.values if isinstance(p_value, QValues) else ms.adjust(p_value)) <= LEVEL
        if with_signal:
            false_share = (called & ~split.changed).sum() / max(called.sum(), 1)
            lists.append((false_share, called[split.changed].mean(), called.sum()))
        else:
            alarms.append(called.any())
    return Rates(np.mean(alarms), *np.mean(lists, axis=0))
