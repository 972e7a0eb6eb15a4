"""limma's test where the data show that it holds, and where they do not, one that does.

A balanced question is never checked. Another is checked for two faults, each by predicting the
test's error rate from the residuals of many genes:

- the samples that weigh most are noisier than the rest: each group gets a variance of its own;
- the errors have heavy tails, which so few samples do not average out: the df are lowered.

Either remedy can only raise a p-value.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.data.labels import Factor
from modstat.errors import ModstatError, listing
from modstat.models.fit import Options
from modstat.models.influence import Influence
from modstat.models.moderated import Moderation, f_comparison, of_genes, t_comparison, t_name
from modstat.models.shape_tests import shape_f_comparison, shape_t_comparison
from modstat.models.unequal_variances import Harm, TwoVariances
from modstat.numerics.heavy_tails import tail_excess
from modstat.numerics.priors.shape import (
    FEWEST_GENES,
    FITTED_GENES,
    LEAST_DF,
    GroupSquares,
    ShapePrior,
    evenly_ranked,
    fit_shape_prior,
)
from modstat.results import display, status
from modstat.results.comparison import Comparison
from modstat.results.status import Status

LinearMethod: TypeAlias = Literal["calibrated", "limma"]
# `read(summarise, genes, df)` joins `summarise(residuals, weights or None, df)` over blocks of the
# genes at these positions, or of all.
ResidualPass: TypeAlias = Callable[[Callable[..., Any], Ints | None, Floats], Any]

# Bradley's (1978) liberal bound on a real error rate over the nominal one.
TOLERATED = 1.5
# Of a large study, fewer genes are checked.
_CHECKED_CELLS, _CHECKED_GENES = 3_000_000, 300


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledTest:
    """One question, with all that limma's test of it needs, and a way to the residuals."""

    name: str
    mean: Floats
    status: Status
    # Genes × contrasts.
    effects: Floats
    # Of a single effect, its unscaled variance. Of a joint test, the sum of squares explained.
    unscaled_variances: Floats | float = np.nan
    explained: Floats | None = None
    variances: Floats
    residual_df: Floats | float
    moderation: Moderation
    read: ResidualPass
    # What the ratio of two variances may follow, besides any trend of the prior.
    covariate: Floats | None = None

    def title(self, options: Options, *remedies: str) -> str:
        kind = "Moderated" if self.moderation.prior else "Ordinary"
        name = t_name(kind, options.threshold) if self.explained is None else f"{kind} F"
        return display.sided(
            f"{name} for {' and '.join(remedies)}" if remedies else name, options.alternative
        )

    def _t_fields(self, options: Options) -> dict[str, Any]:
        asked = {"alternative": options.alternative, "threshold": options.threshold}
        return {"mean": self.mean, "status": self.status, **asked}

    def pooled(self, options: Options, inverse_df: float = 0.0) -> Comparison:
        """limma's test, with `inverse_df` added to 1/df."""
        moderation = self.moderation
        if inverse_df:
            moderation = replace(moderation, df=moderation.df / (1 + inverse_df * moderation.df))
        if self.explained is not None:
            k = self.effects.shape[1]
            return f_comparison(
                self.name, self.explained, k, moderation, mean=self.mean, status=self.status
            )
        errors = np.sqrt(self.unscaled_variances)
        return t_comparison(
            self.name, self.effects[:, 0], errors, moderation, **self._t_fields(options)
        )

    def summaries(self, summarise: Callable[..., Any], genes: Ints | None = None) -> Any:
        df = np.broadcast_to(self.residual_df, self.variances.shape)
        return self.read(summarise, genes, df if genes is None else df[genes])

    def unpooled(self, options: Options, two: TwoVariances) -> Comparison:
        """The test under a prior on the ratio of the two groups' variances."""
        squares, df, shares = self.summaries(two.summarise)
        squares[~(self.variances > 0)] = 0
        groups = GroupSquares(squares, df)
        profile = groups.profile(grid := groups.grid(), two.leaks)
        prior, covariate = self.moderation.prior, self.covariate
        if prior is None:
            posterior = ShapePrior.flat(grid).posterior(profile)
        else:
            if np.ndim(prior.variance):
                covariate = np.log(prior.variance)
            # A robust prior has given less of its d₀ to the genes with outlying variances.
            trust = np.nan_to_num(prior.df / np.max(prior.df), nan=1)
            posterior = fit_shape_prior(grid, profile, covariate).posterior(
                profile, covariate, trust
            )
        if self.explained is None:
            stretch = np.outer(shares, np.exp(grid)) + (1 - shares)[:, None]
            variances = np.reshape(self.unscaled_variances, (-1, 1)) * stretch
            part = shape_t_comparison(
                self.name, self.effects, variances, posterior, **self._t_fields(options)
            )
        else:
            # Along these axes the effects stay independent, whatever the ratio.
            first = two.influence.weights[two.first]
            shares, axes = np.linalg.eigh(first.T @ first)
            squares = np.square(self.effects @ axes)
            squares *= np.nan_to_num(self.explained / squares.sum(axis=1))[:, None]
            explained = squares @ (1 / (1 + np.outer(shares, np.expm1(grid))))
            part = shape_f_comparison(
                self.name, explained, len(shares), posterior, mean=self.mean, status=self.status
            )
        return replace(part, status=self.status.also(status.TOO_FEW, np.isnan(part.p_value)))


def _union(first: Comparison, second: Comparison, level: float) -> tuple[Floats, Floats]:
    assert first.interval and second.interval
    (low, high), (other_low, other_high) = first.interval(level), second.interval(level)
    return np.minimum(low, other_low), np.maximum(high, other_high)


def _more_cautious(first: Comparison, second: Comparison) -> Comparison:
    """For each gene, the test with the larger p-value. Both have the same effects."""
    log_p, other_log_p = first.log_p(), second.log_p()
    is_second = other_log_p > log_p
    picked = {
        name: np.where(is_second, getattr(second, name), getattr(first, name))
        for name in ("se", "statistic", "df", "p_value")
        if getattr(first, name) is not None
    }
    return replace(
        first,
        **picked,
        log_p_value=np.maximum(log_p, other_log_p).copy,
        interval=first.interval and partial(_union, first, second),
    )


def _standardised(
    leverages: Floats, residuals: Floats, weights: Floats | None, _: Floats
) -> Floats:
    precisions = 1 / np.where(leverages < 1 - 1e-9, 1 - leverages, np.nan)
    if weights is not None:
        precisions = np.where(weights > 0, weights * precisions, np.nan)
    return residuals * np.sqrt(precisions)


def _named_groups(influence: Influence, groups: Factor | None) -> TwoVariances:
    if groups is None:
        raise ModstatError(
            "equal_var=False gives two groups a variance each, and this question is about a "
            "covariate. Leave it out."
        )
    two = TwoVariances(influence, groups.codes == 1, groups.codes == 0)
    if lone := [
        level for level, df in zip(groups.levels, two.df[::-1], strict=True) if df < LEAST_DF
    ]:
        raise ModstatError(
            f"equal_var=False needs replicates in both groups, and {groups.name!r} has none in "
            f"{listing(lone)}. Leave it out, to pool the variances."
        )
    return two


def _harmful(
    test: PooledTest, influence: Influence, suspects: list[Mask], genes: Ints
) -> list[tuple[TwoVariances, Harm]]:
    """The `suspects` that these genes show to be too noisy to pool with the rest."""
    found = []
    for samples in suspects:
        two = TwoVariances(influence, samples, ~samples)
        if two.df.min() > LEAST_DF:
            harm = two.harm(GroupSquares(*test.summaries(two.summarise, genes)[:2]))
            if harm.inflation > TOLERATED and harm.is_certain:
                found.append((two, harm))
    return found


def checked_comparison(
    test: PooledTest,
    influence: Influence,
    options: Options,
    groups: Factor | None = None,
    refit: Callable[[], PooledTest] | None = None,
) -> Comparison:
    """The test that `options` ask for. `groups` are the two compared, the reference first.

    `refit` gives the estimates to use in place of `test` where limma's test is not.
    """
    if options.equal_var is False and options.method == "limma":
        raise ModstatError('method="limma" pools the variances. Leave it or equal_var=False out.')
    if options.equal_var is False and test.explained is None:
        two = _named_groups(influence, groups)
        part = (refit() if refit else test).unpooled(options, two)
        return replace(part, test=test.title(options, "unequal variances"))
    is_checked = options.method != "limma" and test.moderation.prior is not None
    suspects = influence.suspects(groups) if is_checked and not options.equal_var else []
    if not (is_checked and (suspects or influence.needs_normal_errors)):
        return test.pooled(options)
    usable: Mask = test.status.ok & (test.variances > 0)
    count = np.clip(_CHECKED_CELLS // len(influence.shares), _CHECKED_GENES, FITTED_GENES)
    genes = evenly_ranked(np.where(usable, test.variances, np.nan), count)
    if len(genes) < FEWEST_GENES:
        return test.pooled(options)

    faults: dict[str, str] = {}
    inverse_df = 0.0
    if harmful := _harmful(test, influence, suspects, np.sort(genes)):
        two, harm = max(harmful, key=lambda found: found[1].inflation)
        ratios = " to ".join(dict.fromkeys([f"{harm.low:.2g}", f"{harm.high:.2g}"]))
        faults["unequal variances"] = (
            f"the question rests most on {two.first.sum()} of the samples, with {ratios} times "
            f"the SD of the rest, which gives limma's test {harm.inflation:,.1f} times its "
            "error rate"
        )
    if influence.needs_normal_errors:
        # Read in the data's order, and shuffled in one that does not depend on it.
        residuals = test.summaries(partial(_standardised, influence.leverages), np.sort(genes))
        excess = tail_excess(
            residuals[np.argsort(np.argsort(genes))],
            influence.weights,
            test.variances[genes] / test.moderation.variances[genes],
            float(np.median(of_genes(test.moderation.df, genes))),
        )
        if excess.inflation > TOLERATED and excess.is_certain:
            inverse_df = excess.inverse_df
            faults["heavy tails"] = (
                "outlying values in the few samples that weigh most give limma's test "
                f"{excess.inflation:,.1f} times its error rate in the far tail"
            )
    if not faults:
        return test.pooled(options)
    test = refit() if refit else test
    part = test.pooled(options, inverse_df)
    if "unequal variances" in faults:
        part = _more_cautious(test.unpooled(options, two), part)
    return replace(part, test=test.title(options, *faults), reason="; and ".join(faults.values()))
