"""A comparison's effects, shrunk towards zero under a prior fitted to all its genes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.data.runner import Joined, spans
from modstat.data.threads import single_threaded_blas
from modstat.errors import ModstatError
from modstat.numerics import tails
from modstat.numerics.factor_analysis import bulk_variance, noise_edge, widest_null
from modstat.numerics.priors import effects
from modstat.numerics.priors.estimators import fit_prior
from modstat.results.comparison import Comparison

# Fewer genes say too little of the prior, whose errors the posterior takes no account of.
MIN_GENES = 100
_BLOCK_GENES = 2_000
# A p-value this close to that of effect/se, on the log scale, is the same.
_SAME_LOG_P = 0.01
_DECISIVE_LOG_P = math.log(1e-10)
_LEAST_LOG_P = -700
# The chance that a comparison's null is wider than is allowed for. See benchmarks/shrinkage.py.
_WIDER = 0.01
# Enough genes, and residual df, to show how genes correlate; and the most cells to read at once.
_SAMPLED_GENES, _SAMPLED_DF, _CELLS = 2_000, 200, 20_000_000


def _by_blocks(compute: Callable[..., Floats], estimates: Floats) -> Floats:
    """Join `compute(effect, se, df)`, which has genes on its last axis, over blocks of genes."""

    def task(span: slice) -> Floats:
        with np.errstate(all="ignore"):
            return compute(*estimates[:, span])

    n_genes = estimates.shape[1]
    return Joined(n_genes, axis=-1).gather(task, spans(n_genes, _BLOCK_GENES))


@dataclass(frozen=True, eq=False)
class _FittedPrior:
    """The prior, and as rows the effect, se and df of the `genes` that it was fitted to."""

    sds: Floats
    pi: Floats
    estimates: Floats
    genes: Ints
    n_genes: int

    def ask(self, question: Callable[[effects.Posterior], list[Floats]]) -> Floats:
        """The answers as rows, with NaN for the other genes."""
        found = _by_blocks(
            lambda *block: np.array(question(effects.Posterior.of(self.sds, self.pi, *block))),
            self.estimates,
        )
        answers = np.full((len(found), self.n_genes), np.nan)
        answers[:, self.genes] = found
        return answers

    def interval(self, level: float) -> tuple[Floats, Floats]:
        low, high = self.ask(lambda own: [own.lower_bound((1 - level) / 2, s) for s in (1, -1)])
        return low, 0 - high


def _implied_se(effect: Floats, se: Floats, df: Floats, log_p: Floats) -> Floats:
    """The standard errors under which a t test gives these p-values.

    A likelihood ratio knows more than effect/se does, above all for a group of zeros, and a test
    that allows for skew or outliers is more careful than it. Evidence beyond what settles the sign
    says nothing of the effect's size, and narrows no standard error further.
    """
    plain = tails.t_log_p_value(effect / se, df)
    log_p = np.maximum(log_p, np.minimum(plain, _DECISIVE_LOG_P))
    differs = np.abs(plain - log_p) > _SAME_LOG_P
    genes = np.flatnonzero(differs & (log_p > _LEAST_LOG_P) & (log_p < 0) & (effect != 0))
    t = np.sqrt(tails.f_upper_quantile(np.exp(log_p[genes]), 1, df[genes]))
    se = se.copy()
    se[genes] = np.abs(effect[genes]) / t
    return se


def _estimates(part: Comparison, df: Floats | float | None, is_moderated: bool) -> Floats:
    """Each gene's effect, se and df as rows, such that the error over se follows t."""
    assert part.effect is not None
    assert part.se is not None
    df = df if part.df is None else part.df
    effect, se, df = (part.tested(np.inf if x is None else x) for x in (part.effect, part.se, df))
    if part.is_against_zero:
        se = _implied_se(effect, se, df, part.log_p())
    own = np.isfinite(se + df)
    if not is_moderated and own.any():
        # Given a raw standard error that is small by chance, the error over it does not follow t.
        prior = fit_prior(np.square(se[own]), df[own])
        se[own] = np.sqrt(prior.posterior(np.square(se[own]), df[own]))
        df[own] += prior.df
    return np.array([effect, se, df])


@dataclass(frozen=True, eq=False)
class ResidualDirections:
    """A result's `directions`, and the genes that have any."""

    directions: Callable[[str, Ints], Floats]
    varies: Mask
    n_samples: int

    def widest_null(self, name: str, genes: Ints) -> float:
        """Exactly 1 where these genes pass for independent."""
        parts = []
        for span in spans(len(genes), max(_CELLS // self.n_samples, 1)):
            found = self.directions(name, genes[span])
            parts.append(found[:, _evenly(found.shape[1], _SAMPLED_DF)])
        directions = np.nan_to_num(np.vstack(parts))
        n_genes, df = int(directions.any(axis=1).sum()), directions.shape[1]
        if df < 2 or n_genes < 2:
            return 1.0
        eigenvalues = np.linalg.eigvalsh(directions.T @ directions).astype(np.float64)
        if eigenvalues[-1] <= noise_edge(df, n_genes) * eigenvalues.mean():
            return 1.0
        return widest_null(eigenvalues, n_genes, _WIDER)


def _evenly(count: int, most: int) -> Ints:
    return np.arange(min(count, most)) * count // min(count, most)


def _null_variance(
    part: Comparison, estimates: Floats, genes: Ints, residuals: ResidualDirections
) -> float:
    """Of the z-scores: what most genes show, as far as chance can explain it.

    A factor that many genes share widens all their z-scores whenever it goes with the groups, and
    the mixture would read that as many small effects.
    """
    if not len(genes := genes[residuals.varies[genes]]):
        return 1.0
    # By rank of the mean, so that the order of the rows does not matter.
    genes = np.sort(genes[np.argsort(part.mean[genes])[_evenly(len(genes), _SAMPLED_GENES)]])
    with np.errstate(all="ignore"), single_threaded_blas:
        if (widest := residuals.widest_null(part.name, genes)) <= 1:
            return 1.0
        effect, se, df = estimates[:, genes]
        return float(np.fmin(np.fmax(bulk_variance(tails.z_scores(effect / se, df)), 1), widest))


def shrunken(
    part: Comparison,
    plain: Comparison,
    threshold: float,
    df: Floats | float | None,
    is_moderated: bool,
    residuals: ResidualDirections | None,
) -> tuple[Comparison, float]:
    """`part` with the posterior's effect, se and interval. `df` serves if it has none.

    `plain` is the same comparison against 0, whose p-values may know more than effect/se does.
    With the result comes the ratio by which the standard errors were widened first.
    """
    if (
        isinstance(threshold, bool)
        or not isinstance(threshold, Real)
        or not 0 <= threshold < math.inf
    ):
        raise ModstatError(f"threshold={threshold!r} must be a size of effect, 0 or more.")
    if part.is_shrunken:
        raise ModstatError("These effects are shrunk already. Call shrink on the test's result.")
    if part.effect is None or part.se is None:
        raise ModstatError(
            f"{part.name!r} has no single effect with a standard error to shrink. Compare two "
            "levels with a t test, ms.lm, ms.voom or ms.glm."
        )
    if not part.status.ok.any():
        return _with_posterior(part, np.full((4, len(part.mean)), np.nan)), 1.0
    with np.errstate(all="ignore"):
        estimates = _estimates(plain, df, is_moderated)
    effect, se, df = estimates
    genes = np.flatnonzero(np.isfinite(effect + se) & (se > 0) & (df > 0))
    if len(genes) < MIN_GENES:
        raise ModstatError(
            f"Shrinking learns from all genes, and needs {MIN_GENES} with a test, but "
            f"{part.name!r} has {len(genes)}. Test the whole matrix, and pick genes afterwards."
        )
    ratio = math.sqrt(_null_variance(part, estimates, genes, residuals)) if residuals else 1.0
    se *= ratio
    estimates, sds = estimates[:, genes], effects.component_sds(effect[genes], se[genes])
    likelihoods = _by_blocks(partial(effects.likelihoods, sds), estimates)
    with single_threaded_blas:
        fit = _FittedPrior(sds, effects.mixture_weights(likelihoods), estimates, genes, len(effect))
    found = fit.ask(lambda own: [*own.mean_and_sd(), own.false_sign_rate(threshold)])
    s_values = np.full(len(effect), np.nan)
    s_values[genes] = effects.s_values(found[2, genes])
    return replace(
        _with_posterior(part, np.vstack([found, s_values])), interval=fit.interval
    ), ratio


def _with_posterior(part: Comparison, rows: Floats) -> Comparison:
    extra = {**part.extra, "lfsr": rows[2], "s_value": rows[3]}
    return replace(part, effect=rows[0], se=rows[1], extra=extra, is_shrunken=True)
