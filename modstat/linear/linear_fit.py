"""A fitted linear model, and its tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Mask
from modstat.data.threads import single_threaded_blas
from modstat.design.hypothesis import Hypothesis
from modstat.errors import ModstatError
from modstat.linear.least_squares import Covariances, least_squares
from modstat.linear.noise import Noise
from modstat.linear.projection import Estimates, OwnProjection
from modstat.models.decide import nested_f
from modstat.models.fit import Fit
from modstat.models.gene import GeneFit
from modstat.models.moderated import (
    Moderation,
    check_test_options,
    f_comparison,
    t_comparison,
    t_name,
)
from modstat.models.observations import Observations
from modstat.numerics import tails
from modstat.results import display, status
from modstat.results.comparison import Comparison
from modstat.results.status import Status

NO_PRIOR = "no trend covariate"


def _response(response: Floats, weights: Floats | None) -> Floats:
    return response


def _total_squares(own: OwnProjection, response: Floats, weights: Floats | None) -> Floats:
    block = own(response, weights)
    values = own.noise.whiten(block.centred, block.weights)
    if own.shift:
        ones = own.noise.whiten(np.ones_like(values), block.weights)
        values -= ones * (np.vecdot(ones, values) / np.vecdot(ones, ones))[:, None]
    return np.vecdot(values, values)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearFit(Fit):
    """The fit of `lm` or `voom`. Ask it with `compare`, `interaction`, `test` and `contrast`.

    Each takes ``threshold=``, to test that the effect exceeds that size (TREAT), and
    ``alternative=``: ``"two-sided"``, ``"greater"`` or ``"less"``.

    Attributes
    ----------
    prior : Prior or None
        d₀ and s₀² of a moderated fit.
    mean, variances, residual_df : ndarray
        Each gene's average, its own s² and the degrees of freedom of that.
    correlation : float or None
        Within the subjects of ``(1 | subject)``.
    sample_weights : Series
        Given, estimated, or the product of both.
    """

    estimates: Estimates
    covariances: Covariances
    moderation: Moderation
    noise: Noise
    notes: tuple[str, ...] = ()

    @property
    def observations(self) -> Observations:
        return self.covariances.observations

    @property
    def mean(self) -> Floats:
        return self.estimates.mean

    @property
    def correlation(self) -> float | None:
        return self.noise.correlation if self.noise.subjects else None

    @property
    def sample_weights(self) -> pd.Series:
        return pd.Series(self.noise.sample_weights, self.design.samples, name="weight", copy=True)

    def _notes(self) -> tuple[str, ...]:
        return self.notes

    def _effects(self, vectors: Floats) -> Floats:
        effects = super()._effects(vectors)
        if (constant := self.design.basis.constant) is not None:
            shares = constant @ vectors
            # In a difference the centre cancels exactly, and its rounding must not get in.
            noise = 1e-12 * np.linalg.norm(constant) * np.linalg.norm(vectors, axis=0)
            if (shares := np.where(np.abs(shares) > noise, shares, 0)).any():
                effects += np.outer(self.estimates.centre, shares)
        return effects

    @cached_property
    def _lacks_variance(self) -> dict[str, Mask]:
        variances = self.moderation.variances
        return {
            status.CONSTANT: self.estimates.is_constant,
            status.TOO_FEW: np.broadcast_to(self.moderation.df == 0, variances.shape),
            NO_PRIOR: np.isnan(variances),
            status.NO_VARIANCE: variances == 0,
        }

    def _status(self, hypothesis: Hypothesis) -> Status:
        reasons = {**self.coverage.reasons(hypothesis), **self._lacks_variance}
        return Status.first_of(len(self.genes), reasons)

    def _joint_test(self, hypothesis: Hypothesis) -> Comparison:
        vectors = hypothesis.vectors
        return f_comparison(
            hypothesis.name,
            self.covariances.wald(vectors, self._effects(vectors)),
            vectors.shape[1],
            self.moderation,
            mean=self.mean,
            status=self._status(hypothesis),
        )

    def _test(
        self,
        hypotheses: Sequence[Hypothesis],
        *,
        threshold: float = 0.0,
        alternative: str = "two-sided",
    ) -> tuple[str, Sequence[Comparison]]:
        check_test_options(alternative, threshold)
        kind = "Moderated" if self.prior else "Ordinary"
        if hypotheses[0].joint:
            if threshold or alternative != "two-sided":
                raise ModstatError(
                    "threshold= and alternative= need a single effect, and this is a joint test. "
                    "Use compare(), or contrast() without joint=True."
                )
            return f"{kind} F", [self._joint_test(hypothesis) for hypothesis in hypotheses]
        vectors = np.hstack([hypothesis.vectors for hypothesis in hypotheses])
        effects = np.ascontiguousarray(self._effects(vectors).T)
        errors = np.sqrt(self.covariances.variances(vectors).T, order="C")
        parts = [
            t_comparison(
                hypothesis.name,
                effect,
                error if len(error) > 1 else float(error[0]),
                self.moderation,
                mean=self.mean,
                status=self._status(hypothesis),
                alternative=alternative,
                threshold=threshold,
            )
            for hypothesis, effect, error in zip(hypotheses, effects, errors, strict=True)
        ]
        return display.sided(t_name(kind, threshold), alternative), parts

    def _nested_f(self, together: Hypothesis, t: Floats, selected: Mask, level: float) -> Mask:
        rank, critical = together.vectors.shape[1], np.full(len(t), np.nan)
        distinct, position = np.unique(self.moderation.df, return_inverse=True)
        quantiles = tails.f_upper_quantile(np.full(len(distinct), level), rank, distinct)
        np.copyto(critical, quantiles[position], where=selected)
        ask = partial(nested_f, self.design.basis.vectors(together.contrasts), rank)
        return self.covariances.of_each(ask, t, critical)

    def residuals(self) -> pd.DataFrame:
        """Observed minus fitted values, genes × samples, not weighted."""
        observed = self.observations.map(_response)
        observed -= self.predict().to_numpy()
        return pd.DataFrame(observed, self.genes.index, self.design.samples, copy=False)

    def _alone(self, position: int) -> "LinearFit":
        """The same model and prior, on one gene."""
        observations = self.observations.view(np.array([position]))
        estimates, covariances, coverage = least_squares(observations, self.design, self.noise)
        df = np.broadcast_to(self.moderation.df, len(self.genes))[[position]]
        return LinearFit(
            title=self.title,
            design=self.design,
            genes=self.genes.take([position]),
            coordinates=estimates.coordinates,
            coverage=coverage,
            estimates=estimates,
            covariances=covariances,
            moderation=Moderation(self.moderation.variances[[position]], df, None),
            noise=self.noise,
        )

    def _gene(self, position: int) -> GeneFit:
        with np.errstate(all="ignore"), single_threaded_blas:
            alone = self._alone(position)
            variance, df = alone.moderation.variances[0], np.ravel(alone.moderation.df)[0]
            estimate = alone.coefficients.iloc[0]
            vectors = self.design.basis.to_coefficients.T
            covariance = alone.covariances.covariance(vectors)[0] * variance
            covariance[estimate.isna()] = covariance[:, estimate.isna()] = np.nan
            reasons = {status.ALL_MISSING: np.isnan(alone.mean), **alone._lacks_variance}
            state = Status.first_of(1, reasons)
            se = np.sqrt(covariance.diagonal()) if state.ok[0] else np.nan
            table = pd.DataFrame({"estimate": estimate, "se": se, "statistic": estimate / se})
            table["p_value"] = tails.t_p_value(table["statistic"].to_numpy(), df)
            figures = alone._goodness_of_fit()
        if self.prior:
            figures.update({"Moderated standard error": np.sqrt(variance), "Moderated df": df})
        fitted = alone.predict().iloc[0]
        observed = pd.Series(alone.observations.map(_response)[0], fitted.index, name=fitted.name)
        return GeneFit(
            gene=self.genes.index[position],
            model=f"{self.title}, {self.design.text}",
            coefficients=table,
            covariance=pd.DataFrame(covariance, table.index, table.index),
            observed=observed,
            fitted=fitted,
            residuals=observed - fitted,
            statistics=figures,
            status=state.labels[state.codes[0]],
        )

    def _goodness_of_fit(self) -> dict[str, float]:
        """Of a single gene. R² is against the mean, or against 0 if the design has no constant."""
        rss, df = self.estimates.rss[0], self.estimates.df[0]
        figures = {"Residual standard error": np.sqrt(rss / df), "Residual df": df}
        total = self.observations.map(partial(_total_squares, self.covariances.own))[0]
        return {**figures, "R²": 1 - rss / total}
