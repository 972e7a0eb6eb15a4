"""A fitted linear model, and its tests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, Self, get_args

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints, Mask
from modstat.data.dataset import Dataset
from modstat.data.runner import default_block_rows
from modstat.data.threads import single_threaded_blas
from modstat.design.basis import span
from modstat.design.design import Design
from modstat.design.hypothesis import Hypothesis
from modstat.errors import ModstatError
from modstat.linear.directions import Directions
from modstat.linear.least_squares import Covariances
from modstat.linear.noise import Noise
from modstat.linear.projection import OwnProjection, ResponseBlock, Solution
from modstat.models.checked import LinearMethod, PooledTest, checked_comparison
from modstat.models.decide import nested_f
from modstat.models.fit import Fit, Options, Tests
from modstat.models.gene import GeneDetails
from modstat.models.influence import Influence
from modstat.models.observations import Observations
from modstat.numerics import tails
from modstat.results import status
from modstat.results.status import Status

NO_PRIOR = "no trend covariate"


def _total_squares(own: OwnProjection, response: ResponseBlock) -> Floats:
    block = own(response)
    values = own.noise.whiten(block.centred, block.weights)
    if own.shift:
        ones = own.noise.whiten(np.ones_like(values), block.weights)
        values -= ones * (np.vecdot(ones, values) / np.vecdot(ones, ones))[:, None]
    return np.vecdot(values, values)


def _of_residuals(
    summarise: Callable[..., Any],
    q: Floats,
    noise: Noise,
    response: ResponseBlock,
    coordinates: Floats,
    centre: Floats,
    df: Floats,
) -> Any:
    residuals = response.values - centre[:, None]
    residuals -= coordinates @ q.T
    is_weighted = response.weights is not None or not noise.is_plain
    return summarise(residuals, noise.cell_weights(*response) if is_weighted else None, df)


def _mean_weight(noise: Noise, response: ResponseBlock) -> Floats:
    weights = noise.cell_weights(*response)
    return weights.sum(axis=1) / np.count_nonzero(weights, axis=1)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearFit(Fit[LinearMethod]):
    """The fit of `lm` or `voom`. Ask it with `compare`, `interaction`, `test` and `contrast`.

    Attributes
    ----------
    prior : Prior or None
        d₀ and s₀² of a moderated fit.
    mean, variances, residual_df : ndarray
        Each gene's average, its own s² and the degrees of freedom of that.
    correlation : float or None
        Within the subjects of a lone ``(1 | subject)``: the genes' median, or the consensus.
    sample_weights : Series
        Given, estimated, or the product of both.
    """

    methods = get_args(LinearMethod)

    estimates: Solution
    covariances: Covariances
    noise: Noise

    @property
    def observations(self) -> Observations[ResponseBlock]:
        return self.covariances.observations

    @property
    def data(self) -> Dataset:
        return self.observations.data

    @property
    def mean(self) -> Floats:
        return self.estimates.mean

    @property
    def correlation(self) -> float | None:
        return self.noise.correlation if self.noise.subjects else None

    @property
    def sample_weights(self) -> pd.Series:
        return pd.Series(self.noise.sample_weights, self.design.samples, name="weight", copy=True)

    def take(self, genes: Ints) -> Self:
        estimates, covariances = self.estimates.take(genes), self.covariances.take(genes)
        return replace(super().take(genes), estimates=estimates, covariances=covariances)

    def effects(self, vectors: Floats) -> Floats:
        effects = super().effects(vectors)
        if (constant := self.design.basis.constant) is not None:
            shares = constant @ vectors
            # In a difference the centre cancels exactly, and its rounding must not get in.
            noise = 1e-12 * np.linalg.norm(constant) * np.linalg.norm(vectors, axis=0)
            if (shares := np.where(np.abs(shares) > noise, shares, 0)).any():
                effects += np.outer(self.estimates.centre, shares)
        return effects

    @cached_property
    def lacks_variance(self) -> dict[str, Mask]:
        variances = self.moderation.variances
        return {
            status.CONSTANT: self.estimates.is_constant,
            status.TOO_FEW: np.broadcast_to(self.moderation.df == 0, variances.shape),
            NO_PRIOR: np.isnan(variances),
            status.NO_VARIANCE: variances == 0,
        }

    def _status(self, hypothesis: Hypothesis) -> Status:
        reasons = {**self.coverage.reasons(hypothesis), **self.lacks_variance}
        return Status.first_of(len(self.genes), reasons)

    def _read(self, summarise: Callable[..., Any], genes: Ints | None, df: Floats) -> Any:
        observations, estimates = self.observations, self.estimates
        if genes is not None:
            observations, estimates = observations.take(genes), estimates.take(genes)
        task = partial(_of_residuals, summarise, self.design.basis.q, self.noise)
        return observations.map(task, estimates.coordinates, estimates.centre, df)

    def pooled_tests(self, hypotheses: Sequence[Hypothesis]) -> list[PooledTest]:
        """What limma's test of each needs. They are all joint or all single."""
        test = partial(
            PooledTest,
            mean=self.mean,
            variances=self.variances,
            residual_df=self.residual_df,
            moderation=self.moderation,
            read=self._read,
        )
        tests = [partial(test, name=each.name, status=self._status(each)) for each in hypotheses]
        if hypotheses[0].joint:
            joint = [(each.vectors, self.effects(each.vectors)) for each in hypotheses]
            return [
                test(effects=effects, explained=self.covariances.wald(vectors, effects))
                for test, (vectors, effects) in zip(tests, joint, strict=True)
            ]
        vectors = np.hstack([hypothesis.vectors for hypothesis in hypotheses])
        effects = np.ascontiguousarray(self.effects(vectors).T)
        unscaled = np.ascontiguousarray(self.covariances.variances(vectors).T)
        return [
            test(effects=effect[:, None], unscaled_variances=own if len(own) > 1 else float(own[0]))
            for test, effect, own in zip(tests, effects, unscaled, strict=True)
        ]

    def _refitted(self, hypothesis: Hypothesis, test: PooledTest) -> PooledTest:
        """The estimates to test where limma's test does not hold."""
        return test

    def _tests(self, hypotheses: Sequence[Hypothesis], options: Options) -> Tests:
        if self.noise.subjects:
            if options.equal_var is False:
                raise ModstatError(
                    "With repeated measures all groups share one variance. Drop equal_var=, or "
                    "average each subject's samples and drop the random term."
                )
            options = options._replace(method="limma")
        tests = self.pooled_tests(hypotheses)
        parts = [
            checked_comparison(
                test,
                Influence.of(self.design.basis.q, hypothesis.vectors),
                options,
                hypothesis.groups,
                partial(self._refitted, hypothesis, test),
            )
            for hypothesis, test in zip(hypotheses, tests, strict=True)
        ]
        names = {part.test for part in parts}
        shared = names.pop() if len(names) == 1 else None
        return Tests(shared or tests[0].title(options), parts, self.prior)

    def nested_f(self, together: Hypothesis, t: Floats, selected: Mask, level: float) -> Mask:
        rank, critical = together.vectors.shape[1], np.full(len(t), np.nan)
        distinct, position = np.unique(self.moderation.df, return_inverse=True)
        quantiles = tails.f_upper_quantile(np.full(len(distinct), level), rank, distinct)
        np.copyto(critical, quantiles[position], where=selected)
        ask = partial(nested_f, self.design.basis.vectors(together.contrasts), rank)
        return self.covariances.of_each(ask, t, critical)

    def residuals(self) -> pd.DataFrame:
        """Observed minus fitted values, genes × samples, not weighted."""
        observed = self.observations.map(attrgetter("values"))
        observed -= self.predict().to_numpy()
        return pd.DataFrame(observed, self.genes.index, self.design.samples, copy=False)

    def directions(self, hypothesis: Hypothesis, genes: Ints) -> Floats:
        directions = Directions.of(self.design.basis.q, hypothesis.vectors, self.noise)
        observations = self.observations.take(genes)
        cells = directions.design.size if observations.weighted else len(directions.q)
        return observations.map(
            directions,
            self.coordinates[genes],
            self.estimates.centre[genes],
            block_genes=default_block_rows(cells),
        )

    def random_variances(self) -> dict[str, Floats]:
        """Each gene's variance from each random term, and that of a cell of its mean weight."""
        total = self.variances / self.observations.map(partial(_mean_weight, self.noise))
        shared = max(self.noise.correlation, 0)
        by_term = {term.name: shared * total for term in self.design.random}
        return {**by_term, "residual": (1 - shared) * total}

    def variance_partition(self) -> pd.DataFrame:
        """The share of each gene's variance that each term explains: genes × terms and "residual".

        A random term counts with its variance, and a fixed one with the variance over the samples
        of its part of the fitted values. Rows add up to 1. They are NaN for a gene that is
        constant, or whose samples do not determine every term.

        References
        ----------
        Hoffman and Schadt (2016), BMC Bioinformatics 17:483.

        Examples
        --------
        >>> shares = ms.lm(ms.datasets.golub(), "~ group").variance_partition()
        >>> shares.loc["M27891_at"].round(2).to_dict()
        {'group': 0.74, 'residual': 0.26}
        """
        with np.errstate(all="ignore"), single_threaded_blas:
            fitted = self.effects(np.eye(self.design.basis.rank))
            parts = {**fixed_variances(self.design, fitted), **self.random_variances()}
            variances = np.column_stack([*parts.values()])
            variances /= variances.sum(axis=1, keepdims=True)
        variances[self.coverage.genes] = variances[self.estimates.is_constant] = np.nan
        return pd.DataFrame(variances, self.genes.index, list(parts), copy=False)

    def _gene_details(self) -> GeneDetails:
        variance, df = self.moderation.variances[0], np.ravel(self.moderation.df)[0]
        covariance = self.covariances.covariance(self.design.basis.to_coefficients.T)[0]
        reasons = {status.ALL_MISSING: np.isnan(self.mean), **self.lacks_variance}
        state = Status.first_of(1, reasons)
        figures = self._goodness_of_fit()
        if self.prior:
            figures.update({"Moderated standard error": np.sqrt(variance), "Moderated df": df})
        observed = self.observations.map(attrgetter("values"))[0]
        fitted = self.predict().to_numpy()[0]
        return GeneDetails(
            model=f"{self.title}, {self.design.text}",
            covariance=covariance * (variance if state.ok[0] else np.nan),
            df=df,
            observed=observed,
            fitted=fitted,
            residuals=observed - fitted,
            statistics=figures,
            status=state,
        )

    def _goodness_of_fit(self) -> dict[str, float]:
        """Of a single gene. R² is against the mean, or against 0 if the design has no constant."""
        rss, df = self.estimates.rss[0], self.estimates.df[0]
        figures = {"Residual standard error": np.sqrt(rss / df), "Residual df": df}
        total = self.observations.map(partial(_total_squares, self.covariances.own))[0]
        return {**figures, "R²": 1 - rss / total}


# The variance that each fixed term explains.


def _term_columns(design: Design) -> dict[str, Floats]:
    """Each term's columns, less what a constant and the terms within it explain.

    So the shares do not depend on how the factors are coded, or on the order of the terms.
    """
    matrix, ones = design.matrix, np.ones((len(design.matrix), 1))
    terms: dict[frozenset[object], list[int]]
    if design.formula is None:
        terms = {frozenset([name]): [position] for position, name in enumerate(design.columns)}
    else:
        terms = {frozenset(term): places for term, places in design.formula.terms.items()}
    columns = {}
    for term, places in terms.items():
        within = span(np.hstack([ones, *(matrix[:, terms[part]] for part in terms if part < term)]))
        own = span(np.hstack([within, matrix[:, places]]))
        left, singular, _ = np.linalg.svd(own - within @ (within.T @ own), full_matrices=False)
        if (singular > 0.5).any():
            (name,) = design.term_names(np.isin(np.arange(matrix.shape[1]), places))
            columns[name] = left[:, singular > 0.5]
    return columns


def fixed_variances(design: Design, coordinates: Floats) -> dict[str, Floats]:
    """By term: each gene's variance, over the samples, of the term's part of the fitted values."""
    if not (columns := _term_columns(design)):
        return {}
    # The columns are centred, so the fitted values' mean drops out.
    effects = (
        coordinates @ (np.linalg.pinv(np.hstack([*columns.values()]), 1e-9) @ design.basis.q).T
    )
    ends = np.cumsum([own.shape[1] for own in columns.values()])
    return {
        name: np.square(part).sum(axis=1) / (len(design.matrix) - 1)
        for name, part in zip(columns, np.split(effects, ends[:-1], axis=1), strict=True)
    }
