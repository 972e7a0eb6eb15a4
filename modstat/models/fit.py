"""What every fitted model can be asked, whether it is linear, voom or a GLM."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Mask
from modstat.data.threads import single_threaded_blas
from modstat.design import questions
from modstat.design.contrasts import written_contrasts
from modstat.design.design import Design
from modstat.design.hypothesis import Hypothesis, check_estimable
from modstat.design.terms import whole_terms
from modstat.errors import ModstatError, check_flags, listing
from modstat.models.coverage import Coverage
from modstat.models.gene import GeneFit
from modstat.models.model_result import ModelResult
from modstat.numerics.priors.variance import Prior
from modstat.results import display
from modstat.results.comparison import Comparison


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(ABC):
    """A model fitted to every gene.

    `compare`, `interaction`, `test` and `contrast` take the model's own options too:
    ``threshold=`` and ``alternative=`` for `lm` and `voom`, and ``method=`` for `glm`.

    Attributes
    ----------
    design : Design
        ``design.to_frame()`` is the design matrix.
    genes : DataFrame
        The gene annotation.
    prior : Prior or None
        d₀ and s₀² of a moderated fit.
    """

    title: str
    design: Design
    genes: pd.DataFrame
    # Genes × rank, on the design's basis.
    coordinates: Floats
    coverage: Coverage
    prior: Prior | None = None
    # Each gene's own s² and its df, where the model has them.
    variances: Floats | None = None
    residual_df: Floats | float | None = None

    @abstractmethod
    def _test(
        self, hypotheses: Sequence[Hypothesis], *args: Any, **options: Any
    ) -> tuple[str, Sequence[Comparison]]:
        """The name of the test, and a comparison for each hypothesis."""

    @abstractmethod
    def _gene(self, position: int) -> GeneFit: ...

    @abstractmethod
    def residuals(self) -> pd.DataFrame:
        """Genes × samples."""

    def _notes(self) -> tuple[str, ...]:
        """Lines for the summary of the fit and of its results."""
        return ()

    def _effects(self, vectors: Floats) -> Floats:
        """Genes × contrasts, estimable or not."""
        with single_threaded_blas:
            return self.coordinates @ vectors

    def _nested_f(self, together: Hypothesis, t: Floats, selected: Mask, level: float) -> Mask:
        raise ModstatError('"nestedF" needs a linear model. Use method="hierarchical".')

    def _answer(self, hypotheses: Sequence[Hypothesis], **options: Any) -> ModelResult:
        known = list(inspect.signature(self._test).parameters)[1:]
        if unknown := [name for name in options if name not in known]:
            raise ModstatError(
                f"This fit ({self.title}) has no option {listing(unknown)}. "
                f"Its tests take {listing(known)}."
            )
        hypotheses = _distinctly_named(hypotheses)
        with np.errstate(all="ignore"), single_threaded_blas:
            method, parts = self._test(hypotheses, **options)
        return ModelResult(
            method=method,
            parts=tuple(parts),
            genes=self.genes,
            n_samples=len(self.design.samples),
            group_sizes=hypotheses[0].group_sizes,
            prior=self.prior,
            variances=self.variances,
            residual_df=self.residual_df,
            notes=self._notes(),
            hypotheses={hypothesis.name: hypothesis for hypothesis in hypotheses},
            source=self,
            options=options,
        )

    def compare(
        self,
        factor: str,
        level: Any = None,
        reference: Hashable = None,
        within: str | Sequence[str] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> ModelResult:
        """Test level minus reference, whatever the design's coding.

        The difference is averaged equally over the levels of interacting factors, and over the
        samples' values of interacting covariates.

        Parameters
        ----------
        factor
            A variable of the formula. For a covariate, give two of its values, or none for its
            slope.
        level, reference
            `level` may be a list. By default every other level is compared with the first.
        within
            Interacting factors: one comparison at each of their levels.
        at
            Values to hold interacting variables at, as ``{"time": "24h", "age": [40, 60]}``.
        """
        asked = questions.compare(self.design, factor, level, reference, within, at)
        return self._answer(asked, **options)

    def interaction(
        self,
        first: str,
        second: str,
        *more: str,
        within: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> ModelResult:
        """Test each difference of differences, over all pairs of levels.

        With a covariate, it is each difference of slopes. `within` and `at` are as in `compare`.
        """
        asked = questions.interaction(self.design, (first, second, *more), within, at)
        return self._answer(asked, **options)

    def test(self, term: str | Sequence[str], **options: Any) -> ModelResult:
        """Test a whole term, or a list of them together: by F, or by t for one df.

        A main effect is averaged over what it interacts with, as in `compare` (type III). A
        variable's name stands for all its terms, such as a sine and a cosine, unless it is a
        term itself. For a design matrix, name its columns.
        """
        return self._answer([whole_terms(self.design, term)], **options)

    def contrast(self, contrast: Any, joint: bool = False, **options: Any) -> ModelResult:
        """Test contrasts that are written out.

        Parameters
        ----------
        contrast
            A number per coefficient; a dict or Series of numbers by name; or text such as
            ``"(B + C)/2 - A"``. A name is a coefficient, or a level, which stands for its mean.
            For several, pass a matrix (coefficients × contrasts), a list of texts, or a dict
            of contrasts by title.
        joint
            Test them all at once, in one F test.
        """
        check_flags(joint=joint)
        return self._answer(written_contrasts(self.design, contrast, joint), **options)

    def _estimates(self, contrasts: Floats, names: Any) -> pd.DataFrame:
        vectors = self.design.basis.vectors(contrasts)
        effects = self._effects(vectors)
        effects[~self.coverage.is_estimable(vectors)] = np.nan
        effects[:, ~self.design.basis.is_estimable(contrasts)] = np.nan
        return pd.DataFrame(effects, self.genes.index, names, copy=False)

    @property
    def coefficients(self) -> pd.DataFrame:
        """Genes × coefficients; NaN where the gene's samples do not determine one."""
        return self._estimates(np.eye(len(self.design.columns)), list(self.design.columns))

    def predict(self, new_samples: Any = None) -> pd.DataFrame:
        """Each gene's fitted value for new samples, or by default for the fitted ones.

        `new_samples` is a sheet with the formula's variables, or rows of a design matrix.
        """
        if new_samples is None:
            return self._estimates(self.design.matrix.T, self.design.samples)
        rows, ids = self.design.rows(new_samples)
        check_estimable(self.design, rows.T, "The mean of a new sample")
        return self._estimates(rows.T, ids)

    def gene(self, gene: Hashable = None) -> GeneFit:
        """The model of one gene, by id. A fit of a single response needs no id."""
        ids = self.genes.index
        if gene is None and len(ids) == 1:
            return self._gene(0)
        is_id = isinstance(gene, Hashable) and gene in ids
        found = np.flatnonzero(ids.isin([gene]) if is_id else ids.astype(str) == str(gene))
        if not len(found):
            raise ModstatError(f"{gene!r} is not a gene of the fit. Its ids are {listing(ids, 4)}.")
        if len(found) > 1:
            raise ModstatError(
                f"The id {gene!r} stands in the rows {listing(found)}. Make the ids unique."
            )
        return self._gene(int(found[0]))

    def _summary(self) -> Iterable[tuple[str, Any]]:
        yield "Data", f"{len(self.genes):,} genes × {len(self.design.samples):,} samples"
        yield "Design", f"{listing(self.design.columns)}; {self.design.residual_df} residual df"
        if self.prior is not None:
            yield "Prior", self.prior.describe()
        yield from (("Note", note) for note in self._notes())

    def __repr__(self) -> str:
        return display.as_text(f"{self.title}: {self.design.text}", self._summary(), pd.DataFrame())

    def _repr_html_(self) -> str:
        return display.as_html(f"{self.title}: {self.design.text}", self._summary(), pd.DataFrame())


def _distinctly_named(hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    named: dict[str, Hypothesis] = {}
    for position, hypothesis in enumerate(hypotheses, start=1):
        if hypothesis.name in named:
            hypothesis = replace(hypothesis, name=f"{hypothesis.name} ({position})")
        named[hypothesis.name] = hypothesis
    return list(named.values())
