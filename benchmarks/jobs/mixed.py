"""Mixed models. A peer that loops over genes is timed on a few, and its time is scaled up."""

from functools import partial

import numpy as np
import pandas as pd

import modstat as ms
from benchmarks.harness import Contender, Job, Timing, expression, in_python, in_r

LOOPED = 100


def study(n_genes: int, n_samples: int, per_subject: int = 4, terms=("subject",)):
    """Values, and a sheet of codes: subjects in two groups, each tissue once, and 8 batches."""
    rng, position = np.random.default_rng(1), np.arange(n_samples)
    sheet = pd.DataFrame({"subject": position // per_subject, "tissue": position % per_subject})
    sheet = sheet.assign(group=sheet["subject"] % 2, batch=rng.permutation(n_samples) % 8)
    values = expression(n_genes, n_samples)
    for term in terms:
        effects = rng.standard_normal((n_genes, sheet[term].max() + 1))
        values += rng.uniform(0.2, 1, (n_genes, 1)) * effects[:, sheet[term]]
    return values, sheet


def _scaled(contender: Contender, n_genes: int) -> Contender:
    def scaled() -> Timing:
        timing = contender()
        return Timing(timing.seconds * n_genes / LOOPED, timing.answer)

    return scaled


def _lmer_test(values, sheet, formula, answer, weights=None) -> Contender:
    weights = np.ones((LOOPED, len(sheet))) if weights is None else weights[:LOOPED]
    code = f"""sheet <- data.frame(subject, tissue, group, batch)
        sapply(seq_len(nrow(Y)), function(g) {{
          sheet$y <- Y[g, ]; sheet$w <- W[g, ]
          fit <- suppressMessages(lmer(y {formula}, sheet, weights = w))
          {answer} }})"""
    columns = {name: column.to_numpy() for name, column in sheet.items()}
    return _scaled(in_r("lmerTest", code, 1, Y=values[:LOOPED], W=weights, **columns), len(values))


def _mixedlm_rs(values, sheet):
    import mixedlm_rs

    frames = (sheet.assign(y=gene).dropna() for gene in values)
    fits = (mixedlm_rs.mixedlm("y ~ group", frame, groups="subject").fit() for frame in frames)
    return [np.asarray(fit.fe_params)[1] for fit in fits]


def _effects(table: pd.DataFrame) -> pd.Series:
    return table["effect"][:LOOPED]


def _largest_difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    return float(np.abs(ours - theirs).max())


def _mean_difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    return float(np.abs(ours - theirs).mean())


def one_term(n_genes, n_samples):
    """modstat fits and tests each gene, while the peer stops at one correlation for all."""
    values, sheet = study(n_genes, n_samples)
    design = np.column_stack([np.ones(n_samples), sheet["group"]])

    def ours():
        fit = ms.lm(values, "~ group + (1 | subject)", sheet)
        return fit, fit.compare("group").table

    def peer():
        import edgepython

        return edgepython.duplicate_correlation(values, design, sheet["subject"].to_numpy())

    return {
        "modstat": in_python(ours, lambda both: both[0].correlation),
        "edgepython": in_python(peer, lambda found: found["consensus_correlation"]),
    }


def with_gaps(n_genes, n_samples, moderate=True):
    values, sheet = study(n_genes, n_samples)
    values[np.random.default_rng(2).random(values.shape) < 0.05] = np.nan
    formula = "~ group + (1 | subject)"

    def ours():
        return ms.lm(values, formula, sheet, moderate=moderate).compare("group").table

    peer = partial(_mixedlm_rs, values[:LOOPED], sheet)
    return {
        "modstat": in_python(ours, _effects),
        "mixedlm-rs": _scaled(in_python(peer), n_genes),
        "lmerTest": _lmer_test(values, sheet, formula, "coef(summary(fit))[2, 1]"),
    }


def with_voom(n_genes, n_samples):
    """modstat starts from the counts, while the peer is given voom's values and weights."""
    values, sheet = study(n_genes, n_samples)
    counts = np.random.default_rng(2).poisson(np.exp2(values.clip(0, 20)))
    formula = "~ group + (1 | subject)"
    fit = ms.voom(counts, formula, samples=sheet)
    logs, weights = (fit.residuals() + fit.predict()).to_numpy(), fit.weights().to_numpy()

    def ours():
        return ms.voom(counts, formula, samples=sheet).compare("group").table

    return {
        "modstat": in_python(ours, _effects),
        "lmerTest": _lmer_test(logs, sheet, formula, "coef(summary(fit))[2, 1]", weights),
    }


def partition(n_genes, n_samples, moderate=True):
    """Both sides also test the groups. The residual's share of the random variance is compared."""
    terms = ("subject", "tissue", "batch")
    values, sheet = study(n_genes, n_samples, terms=terms)
    formula = "~ group + (1 | subject) + (1 | tissue) + (1 | batch)"

    def ours():
        fit = ms.lm(values, formula, sheet, moderate=moderate)
        return fit.variance_partition(), fit.compare("group").table

    def share(both):
        return (both[0]["residual"] / (1 - both[0]["group"]))[:LOOPED]

    answer = "summary(fit); sigma(fit)^2 / sum(as.data.frame(VarCorr(fit))$vcov)"
    return {
        "modstat": in_python(ours, share),
        "lmerTest": _lmer_test(values, sheet, formula, answer),
    }


# Only the REML fits are the peers' own model. The prior moves single genes by design.
_reml = partial(Job, tolerance=1e-3, difference=_largest_difference)
_moderated = partial(Job, tolerance=0.05, difference=_mean_difference)
JOBS = [
    _moderated("Mixed model, one term", (20_000, 40), one_term),
    _moderated("Mixed model, gaps", (16_000, 24), with_gaps),
    _moderated("Mixed model, voom", (16_000, 24), with_voom),
    _moderated("Three random terms, variance partition", (16_000, 100), partition),
    _reml("Mixed model, gaps, REML", (16_000, 24), partial(with_gaps, moderate=False)),
    _reml("Three random terms, REML", (16_000, 100), partial(partition, moderate=False)),
]
