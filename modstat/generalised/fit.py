"""A fitted generalised linear model, and its tests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints, Mask
from modstat.data.dataset import Dataset
from modstat.data.types import CellNumbers
from modstat.design.hypothesis import Hypothesis
from modstat.errors import ModstatError, check_choice
from modstat.generalised import diagnostics
from modstat.generalised.cells import Cells
from modstat.generalised.estimation import Estimates
from modstat.generalised.evidence import Evidence, Precision, weigh
from modstat.generalised.irls import linear_predictor
from modstat.generalised.likelihood import Estimate
from modstat.generalised.model import Model
from modstat.generalised.verdict import METHODS, comparison, name_of_test, scale_for, takes_prior
from modstat.models.fit import Fit, NewSamples, Options, Tests
from modstat.models.gene import GeneDetails
from modstat.models.observations import Observations
from modstat.models.offsets import given_offsets, is_estimated
from modstat.results.status import ALL_MISSING, CONSTANT, Status

GlmMethod: TypeAlias = Literal["ql", "wald", "lrt"]
NOT_CONVERGED = "not converged"


def _at_estimate(summarise: Callable[[Estimate, Cells], Any], cells: Cells, *parts: Any) -> Any:
    coordinates, *per_gene = parts
    best = Estimate(np.array(coordinates.T, order="C"), *map(np.array, per_gene))
    return summarise(best, best.applied_to(cells))


def _covariance(model: Model, vectors: Floats, best: Estimate, cells: Cells) -> Floats:
    eta = linear_predictor(model.solver, best.coefficients, cells)
    return Precision.at(model.distribution, model.solver, eta, cells).covariance(vectors)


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
    estimates: Estimates

    @property
    def data(self) -> Dataset:
        return self.observations.data

    def take(self, genes: Ints) -> Self:
        observations, estimates = self.observations.take(genes), self.estimates.take(genes)
        return replace(super().take(genes), observations=observations, estimates=estimates)

    def _map(self, summarise: Callable[[Estimate, Cells], Any]) -> Any:
        """Join `summarise(estimate, cells)` over the blocks of genes."""
        task, parts = partial(_at_estimate, summarise), self.estimates[: len(Estimate._fields)]
        return self.observations.map(task, *parts, block_genes=self.model.block_genes)

    def _reasons(self) -> dict[str, Mask]:
        genes = self.estimates
        return {
            ALL_MISSING: genes.n_observed == 0,
            CONSTANT: genes.constant,
            NOT_CONVERGED: ~genes.converged,
        }

    def _tests(self, hypotheses: Sequence[Hypothesis], options: Options) -> Tests:
        if not options.is_plain or options.equal_var is not None:
            raise ModstatError(
                "The tests of a GLM take method=, but not threshold=, alternative= or equal_var=. "
                "For those, use ms.voom."
            )
        method = options.method
        questions = [hypothesis.vectors for hypothesis in hypotheses]
        evidence = self._map(partial(weigh, self.model, questions, method))
        scale = scale_for(self.model, self.estimates, self.moderation, method)
        parts = []
        for column, hypothesis in enumerate(hypotheses):
            own = Evidence(*(part[:, column] for part in evidence))
            reasons = {**self.coverage.reasons(hypothesis), **self._reasons()}
            reasons[NOT_CONVERGED] = reasons[NOT_CONVERGED] | ~own.converged
            parts.append(
                comparison(self.model, hypothesis, own, scale, method, self.estimates, reasons)
            )
        prior = self.prior if takes_prior(self.model, method) else None
        return Tests(name_of_test(self.model, method), parts, prior)

    def _cells(self, kind: str) -> pd.DataFrame:
        values = self._map(partial(diagnostics.cell_values, self.model, kind))
        return pd.DataFrame(values, self.genes.index, self.design.samples, copy=False)

    def residuals(
        self, kind: Literal["deviance", "pearson", "response"] = "deviance"
    ) -> pd.DataFrame:
        """Genes × samples: "deviance", "pearson" or "response" residuals."""
        check_choice("kind", kind, diagnostics.RESIDUALS)
        return self._cells(kind)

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
        linear, genes = super().predict(new_samples), self.estimates
        shift: Any = genes.typical_offset[:, None]
        if is_estimated(offset):
            raise ModstatError("New samples have no counts to estimate offset= from. Give numbers.")
        if offset is not None:
            shift = given_offsets(Dataset(linear), offset, None, self.model.family.is_count)
            shift = shift.values if isinstance(shift, Dataset) else shift
        mean = self.model.distribution.mean(linear.to_numpy() + shift, genes.inflation[:, None])
        mean[genes.constant & ~genes.fitted] = 0
        return pd.DataFrame(mean, linear.index, linear.columns, copy=False)

    @cached_property
    def _figures(self) -> dict[str, Floats]:
        has_intercept = self.design.basis.constant is not None
        merits = self._map(partial(diagnostics.merit, self.model, has_intercept))
        with np.errstate(all="ignore"):
            return diagnostics.figures(self.model, self.estimates, merits)

    @property
    def diagnostics(self) -> pd.DataFrame:
        """How well each gene is fitted.

        ``null_deviance``, ``deviance`` and its ``df``, ``log_likelihood``, ``aic``,
        ``overdispersion`` (Pearson's χ²/df), its ``fit_p_value`` and ``converged``. Where the
        family has them, also ``dispersion`` (φ), ``theta`` (1/φ), ``theta_se`` and
        ``zero_probability``.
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
        genes (NaN without moderation), and as ``final``, which the default test uses.
        """
        if not self.model.family.is_count:
            raise ModstatError("Only count families have a dispersion. See .variances.")
        genes, prior = self.estimates, self.prior
        scales = {
            "own": genes.scale,
            "trend": np.nan if prior is None else prior.variance,
            "final": scale_for(self.model, genes, self.moderation, "ql").variances,
        }
        with np.errstate(all="ignore"):
            noise = 1 / (np.exp2(genes.abundance) - 0.5)
            columns = {
                name: np.maximum(scale * (genes.dispersion + noise) - noise, 0)
                for name, scale in scales.items()
            }
        return pd.DataFrame({"mean": genes.mean, **columns}, self.genes.index)

    def _gene_details(self) -> GeneDetails:
        scale = scale_for(self.model, self.estimates, self.moderation, "wald")
        vectors = self.design.basis.to_coefficients.T
        observed, fitted, residuals = (
            self._cells(kind).to_numpy()[0] for kind in ("observed", "fitted", "deviance")
        )
        return GeneDetails(
            model=f"{self.title} with {self.model.distribution.link} link, {self.design.text}",
            covariance=self._map(partial(_covariance, self.model, vectors))[0] * scale.variances[0],
            df=np.ravel(scale.df)[0],
            observed=observed,
            fitted=fitted,
            residuals=residuals,
            statistics={
                diagnostics.TITLES[name]: float(values[0])
                for name, values in self._figures.items()
                if name in diagnostics.TITLES and not np.isnan(values[0])
            },
            status=Status.first_of(1, self._reasons()),
        )
