"""A fitted generalised linear model: its tests, fitted values and diagnostics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints, Mask
from modstat.data.dataset import Dataset
from modstat.data.types import CellNumbers, NewSamples
from modstat.design.hypothesis import Hypothesis
from modstat.errors import ModstatError, check_choice
from modstat.generalised import inference
from modstat.generalised.dispersion import size_score
from modstat.generalised.families import Cells, Model
from modstat.generalised.inference import METHODS, FittedBlock, GlmMethod, Statistics
from modstat.generalised.irls import Parameters, irls
from modstat.generalised.residuals import pearson_residuals
from modstat.linear.directions import plain_directions
from modstat.models.fit import Fit, Options, Tests
from modstat.models.gene import GeneDetails
from modstat.models.moderated import Moderation
from modstat.models.observations import Observations
from modstat.models.offsets import given_offsets, is_estimated
from modstat.models.solver import Solver
from modstat.numerics import tails
from modstat.results.status import (
    ALL_MISSING,
    CONSTANT,
    NO_VARIANCE,
    NOT_CONVERGED,
    TOO_FEW,
    Status,
)

_SEPARATED = "Infinite by maximum likelihood, so given with half a count added per coefficient"
_TITLES = {
    "null_deviance": "Null deviance",
    "deviance": "Residual deviance",
    "df": "Residual df",
    "log_likelihood": "Log-likelihood",
    "aic": "AIC",
    "overdispersion": "Pearson χ²/df",
    "fit_p_value": "Goodness-of-fit p",
    "theta": "Theta",
    "theta_se": "Standard error of theta",
    "zero_probability": "Zero probability",
}


class GeneSummaries(NamedTuple):
    """What a fit keeps of each gene, genes first. It begins with the fields of `Parameters`."""

    coordinates: Floats
    deviance: Floats
    converged: Mask
    dispersion: Floats
    inflation: Floats
    # Whether some cells are fitted at the edge of their range, so that an estimate is infinite.
    separated: Mask
    # σ² and its df, for the default test and for "ql".
    scale: Floats
    scale_df: Floats
    ql_scale: Floats
    ql_df: Floats
    # The `mean` column of a result.
    mean: Floats
    # What the variance may follow: log₂ of the mean count, or of the binomial's variance.
    abundance: Floats
    typical_offset: Floats
    constant: Mask
    n_observed: Ints
    rank: Ints
    patterns: np.ndarray

    @property
    def residual_df(self) -> Floats:
        return np.subtract(self.n_observed, self.rank, dtype=np.float64)


def _at_estimates(model: Model, summarise: Callable[..., Any], cells: Cells, *parts: Any) -> Any:
    n = len(Parameters._fields)
    best = Parameters._make(np.array(part.T, order="C") for part in parts[:n])
    return summarise(FittedBlock(model, best, best.applied_to(cells)), *parts[n:])


def _effects(vectors: Floats, block: FittedBlock) -> tuple[Floats, Floats, Mask]:
    return block.effects(vectors)


def _finite_effects(vectors: Floats, block: FittedBlock) -> Floats:
    return np.hstack([block.effects(column[:, None])[0] for column in vectors.T])


def _cell_values(kind: str, block: FittedBlock) -> Floats:
    """Genes × samples: the "observed" or "fitted" values, or one kind of residuals."""
    family, cells, eta = block.model.distribution, block.cells, block.residuals.eta
    observed, values = cells.weights > 0, family.mean(eta, cells.inflation)
    if kind == "observed":
        values = cells.y.copy()
    elif kind == "pearson":
        values = pearson_residuals(family, eta, cells)
    elif kind == "response":
        values = cells.y - values
    elif kind == "deviance":
        deviances = np.maximum(family.terms(eta, cells).deviance, 0)
        values = np.copysign(np.sqrt(deviances), cells.y - values)
    # A gene without counts is fitted exactly, by zeros.
    values[:, ~cells.y.any(axis=0) & np.isnan(eta[0]) & observed.any(axis=0)] = 0
    return (values if kind == "fitted" else np.where(observed, values, np.nan)).T


def _pearson_chi_square(block: FittedBlock) -> Floats:
    residuals = pearson_residuals(block.model.distribution, block.residuals.eta, block.cells)
    return np.square(residuals).sum(axis=0, where=block.cells.weights > 0)


def _goodness_of_fit(has_intercept: bool, block: FittedBlock) -> tuple[Floats, ...]:
    """The null model keeps φ, π and the offset, and an intercept if the design spans one."""
    family, cells, n = block.model.distribution, block.cells, len(block.cells.y)
    null = irls(family, Solver(np.full((n, int(has_intercept)), n**-0.5)), cells)
    theta_se = np.full(len(null.deviance), np.nan)
    if block.model.dispersion == "own":
        theta_se = size_score(block.residuals.eta, cells)[1] ** -0.5
    likelihood = block.best.log_likelihood(family, cells)
    return null.deviance, likelihood, _pearson_chi_square(block), theta_se


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GlmFit(Fit[GlmMethod]):
    """A generalised linear model of every gene. `glm` makes one, and describes its tests.

    Attributes
    ----------
    coefficients : DataFrame
        On the scale of the link: natural logs for counts, though effects in results are log₂.
    diagnostics, dispersions : DataFrame
        A row per gene.
    variances, residual_df : ndarray
        Each gene's own quasi-likelihood scale σ², and its degrees of freedom.
    """

    methods = tuple(METHODS)

    model: Model
    observations: Observations[Cells]
    summaries: GeneSummaries
    ql_moderation: Moderation

    @property
    def data(self) -> Dataset:
        return self.observations.data

    def take(self, genes: Ints) -> Self:
        return replace(
            super().take(genes),
            observations=self.observations.take(genes),
            summaries=GeneSummaries._make(part[genes] for part in self.summaries),
            ql_moderation=self.ql_moderation.take(genes),
        )

    def _map(self, summarise: Callable[..., Any], *per_gene: Floats) -> Any:
        """Join `summarise(fitted_block, *per_gene)` over the blocks of genes."""
        task = partial(_at_estimates, self.model, summarise)
        parts = (*self.summaries[: len(Parameters._fields)], *per_gene)
        return self.observations.map(task, *parts, block_genes=self.model.block_genes)

    def _reasons(self) -> dict[str, Mask]:
        genes = self.summaries
        return {
            ALL_MISSING: genes.n_observed == 0,
            CONSTANT: genes.constant,
            NOT_CONVERGED: ~genes.converged,
        }

    def _method(self, options: Options) -> str:
        model, method = self.model, options.method
        if options.equal_var is not None:
            raise ModstatError("A GLM has no equal_var=. Drop it, or use ms.voom.")
        if not model.has_replicates:
            if method in ("calibrated", "ql"):
                raise ModstatError(
                    f'method={method!r} needs replicates, and the design has none. Use "lrt".'
                )
            return method or "lrt"
        if method in (None, "calibrated"):
            # A Gaussian is limma's model, and 0/1 data have neither outliers nor a σ².
            return "ql" if model.family.is_gaussian or model.is_binary else "calibrated"
        return method

    def _scale(self, method: str) -> Moderation:
        """The σ² that a test divides by, and the df that it gives σ²."""
        model, genes = self.model, self.summaries
        ones, df = np.ones(len(genes.scale)), genes.residual_df
        if method == "calibrated":
            return self.moderation
        if method == "ql":
            return Moderation(ones, df, None) if model.is_binary else self.ql_moderation
        if model.dispersion == "trend":  # Which is no gene's own dispersion.
            scale = self.ql_moderation
        elif model.family.has_scale:
            pearson = np.where(genes.scale == 0, 0, self._map(_pearson_chi_square) / df)
            scale = Moderation(pearson, df, None)
        else:
            return Moderation(ones, np.inf, None)
        return replace(scale, df=np.where(scale.df > 0, np.inf, 0)) if method == "lrt" else scale

    def _tests(self, hypotheses: Sequence[Hypothesis], options: Options) -> Tests:
        model, genes, method = self.model, self.summaries, self._method(options)
        scale, unit = self._scale(method), np.log(2) if model.family.is_count else 1.0
        df = np.full(len(genes.mean), scale.df)
        prior_df = np.full(len(df), scale.prior.df if scale.prior else 0.0)
        questions, values = [h.vectors for h in hypotheses], inference.null_values(options, unit)
        task = partial(inference.block_statistics, questions, values, method)
        statistics = self._map(task, scale.variances, df, genes.scale, prior_df)

        # The σ² of sampling noise alone. A trend's φ may be too high for a gene, and its own not.
        least = 1 / (1 + model.moderated * genes.dispersion * np.exp2(genes.abundance))
        parts, separated = [], np.zeros(len(df), dtype=bool)
        for column, hypothesis in enumerate(hypotheses):
            found = Statistics._make(part[:, column] for part in statistics)
            if method in ("calibrated", "ql") and model.is_counted:
                for variances, chi_square in zip(found.scale.T, found.chi_square.T, strict=True):
                    variances[:] = inference.at_least_sampling_noise(
                        variances, df, least, chi_square, hypothesis.vectors.shape[1]
                    )
            reasons = {**self.coverage.reasons(hypothesis), **self._reasons()}
            reasons[NOT_CONVERGED] = ~(found.converged.all(axis=1) & (found.variance[:, 0] > 0))
            reasons |= {TOO_FEW: ~(df > 0), NO_VARIANCE: ~(found.scale[:, 0] > 0)}
            status = Status.first_of(len(df), reasons)
            part = inference.comparison(
                hypothesis, found, df, options, unit=unit, mean=genes.mean, status=status
            )
            if not hypothesis.joint:
                separated |= found.infinite[:, 0] & status.ok
                if model.family.is_proportion:
                    part = replace(
                        part, extra={"separated": found.infinite[:, 0].astype(np.float64)}
                    )
            parts.append(part)

        moderated = "moderated " if scale.prior and method != "calibrated" else ""
        name = f"{model.family.title}, {moderated}{METHODS[method]} test"
        name += f" against {options.threshold:g}" if options.threshold else ""
        note = f"{_SEPARATED}: the effect of {separated.sum():,} of the genes"
        return Tests(name, parts, scale.prior, (note,) if separated.any() else ())

    @property
    def coefficients(self) -> pd.DataFrame:
        """Genes × coefficients, finite as effects are; NaN where a gene does not determine one."""
        table = super().coefficients
        if (genes := np.flatnonzero(self.summaries.separated)).size:
            vectors = self.design.basis.to_coefficients.T
            finite = self.take(genes)._map(partial(_finite_effects, vectors))
            table.iloc[genes] = np.where(table.iloc[genes].isna(), np.nan, finite)
        return table

    def _cells(self, kind: str) -> pd.DataFrame:
        values = self._map(partial(_cell_values, kind))
        return pd.DataFrame(values, self.genes.index, self.design.samples, copy=False)

    def residuals(
        self, kind: Literal["deviance", "pearson", "response"] = "deviance"
    ) -> pd.DataFrame:
        """Genes × samples: "deviance", "pearson" or "response" residuals."""
        check_choice("kind", kind, ("deviance", "pearson", "response"))
        return self._cells(kind)

    def directions(self, hypothesis: Hypothesis, genes: Ints) -> Floats:
        """Pearson's residuals are to a GLM's score what plain ones are to least squares."""
        residuals = self.take(genes)._map(partial(_cell_values, "pearson"))
        return plain_directions(self.design.basis.q, hypothesis.vectors, residuals)

    def predict(
        self, new_samples: NewSamples | None = None, offset: CellNumbers | None = None
    ) -> pd.DataFrame:
        """Each gene's expected count, proportion or value: by default, the fitted values.

        Parameters
        ----------
        new_samples
            A sheet with the formula's variables, or rows of a design matrix.
        offset
            Of the new samples: a number, or one each. By default it is the mean of the fit's
            offsets, so counts are for a library of typical size.
        """
        if new_samples is None and offset is None:
            fitted = self._cells("fitted")
            return fitted.where(self.coverage.is_estimable(self.design.basis.q.T))
        linear, genes = super().predict(new_samples), self.summaries
        shift: Any = genes.typical_offset[:, None]
        if is_estimated(offset):
            raise ModstatError("New samples have no counts to estimate offset= from. Give numbers.")
        if offset is not None:
            shift = given_offsets(Dataset(linear), offset, None, self.model.family.is_count)
            shift = shift.values if isinstance(shift, Dataset) else shift
        mean = self.model.distribution.mean(linear.to_numpy() + shift, genes.inflation[:, None])
        mean[genes.constant & np.isnan(genes.deviance)] = 0
        return pd.DataFrame(mean, linear.index, linear.columns, copy=False)

    @cached_property
    def _figures(self) -> dict[str, np.ndarray]:
        model, family, genes = self.model, self.model.family, self.summaries
        task = partial(_goodness_of_fit, self.design.basis.constant is not None)
        null_deviance, log_likelihood, pearson, theta_se = self._map(task)
        if family.has_scale and not family.is_gaussian:  # A quasi-likelihood is none.
            log_likelihood[:] = np.nan
        df = np.where(genes.residual_df > 0, genes.residual_df, np.nan)
        extra = family.is_gaussian + family.is_inflated + (model.dispersion == "own")
        columns = {
            "null_deviance": null_deviance,
            "deviance": genes.deviance,
            "df": genes.residual_df,
            "log_likelihood": log_likelihood,
            "aic": 2 * (genes.rank + extra - log_likelihood),
            "overdispersion": pearson / df,
        }
        if not family.is_gaussian:
            columns["fit_p_value"] = tails.chi2_p_value(pearson, df)
        if family.has_dispersion:
            with np.errstate(divide="ignore"):
                columns.update(dispersion=genes.dispersion, theta=1 / genes.dispersion)
        if family.is_inflated:
            columns["zero_probability"] = genes.inflation
        elif model.dispersion == "own":
            columns["theta_se"] = theta_se
        return {**columns, "converged": genes.converged, "separated": genes.separated}

    @property
    def diagnostics(self) -> pd.DataFrame:
        """How well each gene is fitted.

        ``null_deviance``, ``deviance`` and its ``df``, ``log_likelihood``, ``aic``,
        ``overdispersion`` (Pearson's χ²/df), its ``fit_p_value``, ``converged`` and
        ``separated`` (an estimate is infinite). Where the family has them, also ``dispersion``
        (φ), ``theta`` (1/φ), ``theta_se`` and ``zero_probability``.
        """
        return pd.DataFrame(self._figures, self.genes.index)

    @property
    def aic(self) -> pd.Series:
        """2 × (parameters − log-likelihood). A trended or given dispersion is no parameter."""
        return self.diagnostics["aic"]

    @property
    def dispersions(self) -> pd.DataFrame:
        """For counts: the φ that gives each gene's variance at its mean, as μ + φμ².

        Beside the ``mean``, it is given by the gene's ``own`` residuals, by the ``trend`` of all
        genes (NaN without moderation), and as ``final``, from which the default test starts.
        """
        if not self.model.family.is_count:
            raise ModstatError("Only count families have a dispersion. See .variances.")
        genes, prior = self.summaries, self.prior
        scales = {
            "own": genes.scale,
            "trend": np.nan if prior is None else prior.variance,
            "final": self.moderation.variances,
        }
        with np.errstate(all="ignore"):
            noise = 1 / (np.exp2(genes.abundance) - 0.5)
            columns = {
                name: np.maximum(scale * (genes.dispersion + noise) - noise, 0)
                for name, scale in scales.items()
            }
        return pd.DataFrame({"mean": genes.mean, **columns}, self.genes.index)

    def _gene_details(self) -> GeneDetails:
        scale = self._scale("wald")
        _, covariance, infinite = self._map(partial(_effects, self.design.basis.to_coefficients.T))
        text = f"{self.title} with {self.model.distribution.link} link, {self.design.text}"
        if infinite.any():
            names = ", ".join(np.array(self.design.columns)[infinite[0]])
            text += f"\nSeparated. {_SEPARATED}: {names}"
        observed, fitted, residuals = (
            self._cells(kind).to_numpy()[0] for kind in ("observed", "fitted", "deviance")
        )
        return GeneDetails(
            model=text,
            covariance=covariance[0] * scale.variances[0],
            df=np.ravel(scale.df)[0],
            observed=observed,
            fitted=fitted,
            residuals=residuals,
            statistics={
                _TITLES[name]: float(values[0])
                for name, values in self._figures.items()
                if name in _TITLES and not np.isnan(values[0])
            },
            status=Status.first_of(1, self._reasons()),
        )
