"""What every fitted model can be asked, whether it is linear, voom or a GLM, and its answer."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd

from modstat.arrays import Alternative, Floats, Ints, Mask
from modstat.data.dataset import Dataset
from modstat.data.labels import Factor
from modstat.data.threads import single_threaded_blas
from modstat.data.types import NewSamples
from modstat.design import questions
from modstat.design.contrasts import WrittenContrasts, written_contrasts
from modstat.design.design import Design
from modstat.design.hypothesis import Hypothesis, check_estimable
from modstat.design.questions import At, Levels, References, Within
from modstat.errors import ModstatError, check_choice, check_flags, listing
from modstat.history import Step, recorded
from modstat.models import decide
from modstat.models.coverage import Coverage
from modstat.models.decide import Adjustment, Mode
from modstat.models.gene import GeneDetails, GeneFit
from modstat.models.hidden_cost import allow_for_hidden, hidden_notes
from modstat.models.moderated import Moderation, check_test_options, of_genes
from modstat.numerics.priors.variance import Prior
from modstat.results import display
from modstat.results.comparison import Comparison
from modstat.results.result import Result
from modstat.results.status import count_observed

# The names of a model's tests, as a `Literal`.
Method = TypeVar("Method", bound=str)


class Options(NamedTuple):
    """How a question is to be tested. `None` leaves a choice to the model."""

    threshold: float = 0.0
    alternative: Alternative = "two-sided"
    method: str | None = None
    equal_var: bool | None = None
    # The variable whose levels `compare` compares.
    factor: str | None = None

    @property
    def is_plain(self) -> bool:
        """Whether the null hypothesis is just that the effect is 0."""
        return not self.threshold and self.alternative == "two-sided"

    def checked(self, methods: Sequence[str]) -> "Options":
        check_test_options(self.alternative, self.threshold)
        if self.method is not None:
            check_choice("method", self.method, methods)
        if self.equal_var is not None:
            check_flags(equal_var=self.equal_var)
        return self


class Tests(NamedTuple):
    """A model's answer to some hypotheses."""

    name: str
    # One for each hypothesis.
    parts: Sequence[Comparison]
    # That which the test used.
    prior: Prior | None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(ABC, Generic[Method]):
    """A model fitted to every gene.

    Ask it with `compare`, `interaction`, `test` and `contrast`.

    Attributes
    ----------
    design : Design
        ``design.to_frame()`` is the design matrix.
    genes : DataFrame
        The gene annotation.
    prior : Prior or None
        d₀ and s₀² of a moderated fit.
    """

    methods: ClassVar[tuple[str, ...]]

    title: str
    design: Design
    genes: pd.DataFrame
    # Genes × rank, on the design's basis.
    coordinates: Floats
    coverage: Coverage
    # Each gene's own s² and its df, and what the prior makes of them.
    variances: Floats
    residual_df: Floats | float
    moderation: Moderation
    # Lines for the summary of the fit and of its results.
    notes: tuple[str, ...] = ()
    # Of an effect, where it is known.
    unit: str | None = None
    # The calls that led to it.
    history: tuple[Step, ...] = ()

    @property
    @abstractmethod
    def data(self) -> Dataset:
        """The values as they were given, in the samples of the design."""

    @property
    def prior(self) -> Prior | None:
        return self.moderation.prior

    @abstractmethod
    def _tests(self, hypotheses: Sequence[Hypothesis], options: Options) -> Tests:
        """The hypotheses are all joint or all single, and the options have been checked."""

    @abstractmethod
    def _gene_details(self) -> GeneDetails:
        """Of a fit of one gene."""

    @abstractmethod
    def residuals(self) -> pd.DataFrame:
        """Genes × samples."""

    @abstractmethod
    def directions(self, hypothesis: Hypothesis, genes: Ints) -> Floats:
        """These genes × the df of a single effect's error: their residuals as unit vectors."""

    def take(self, genes: Ints) -> Self:
        """The fit of the genes at these positions, under the prior of all genes.

        A subclass extends this to every field of its own that has a row per gene.
        """
        return replace(
            self,
            design=self.design.of_genes(genes),
            genes=self.genes.take(genes),
            coordinates=self.coordinates[genes],
            coverage=self.coverage.take(genes),
            variances=self.variances[genes],
            residual_df=of_genes(self.residual_df, genes),
            moderation=self.moderation.take(genes),
        )

    def effects(self, vectors: Floats) -> Floats:
        """Genes × contrasts of the coordinates, estimable or not."""
        with single_threaded_blas:
            return self.coordinates @ vectors

    def nested_f(self, together: Hypothesis, t: Floats, selected: Mask, level: float) -> Mask:
        """Genes × comparisons: the calls of ``decide("nestedF")`` among the `selected` genes."""
        raise ModstatError('"nestedF" needs a linear model. Use method="hierarchical".')

    def answer(self, hypotheses: Sequence[Hypothesis], options: Options) -> "ModelResult":
        """Test the hypotheses: the step that all questions end in."""
        options = options.checked(self.methods)
        if hypotheses[0].joint and not options.is_plain:
            raise ModstatError(
                "threshold= and alternative= need a single effect, and this is a joint test. "
                "Use compare(), or contrast() without joint=True."
            )
        hypotheses, formula = _distinctly_named(hypotheses), self.design.formula
        with np.errstate(all="ignore"), single_threaded_blas:
            tests = self._tests(hypotheses, options)
            parts = [
                allow_for_hidden(part, hypothesis, self.design, options.alternative)
                for part, hypothesis in zip(tests.parts, hypotheses, strict=True)
            ]
        # A gap costs its gene a degree of freedom, or some of its rank.
        if len(self.coverage.genes) or np.any(self.residual_df != self.design.residual_df):
            counts = count_observed(self.data, [hypothesis.groups for hypothesis in hypotheses])
            parts = [replace(p, observed=seen) for p, seen in zip(parts, counts, strict=True)]
        by_name = {hypothesis.name: hypothesis for hypothesis in hypotheses}
        return ModelResult(
            method=tests.name,
            parts=tuple(p if p.effect is None else replace(p, unit=self.unit) for p in parts),
            genes=self.genes,
            n_samples=len(self.design.samples),
            group_sizes=hypotheses[0].group_sizes,
            prior=tests.prior,
            variances=self.variances,
            residual_df=self.residual_df,
            notes=self.notes + tests.notes + hidden_notes(self.design, hypotheses),
            hypotheses=by_name,
            data=self.data,
            groups=formula.factors.get(options.factor or "") if formula else None,
            source=self,
            # Tests with hidden factors have their empirical null already.
            directions=None if self.design.hidden else partial(_directions, self, by_name),
            options=options,
        )

    @recorded("result")
    def compare(
        self,
        factor: str,
        level: Levels = None,
        reference: Hashable = None,
        within: Within = None,
        *,
        at: At = None,
        all_pairs: bool = False,
        threshold: float = 0.0,
        alternative: Alternative = "two-sided",
        method: Method | None = None,
        equal_var: bool | None = None,
    ) -> "ModelResult":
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
        all_pairs
            Compare every level, or every one listed in `level`, with each before it.
        threshold
            Test that the effect exceeds this size (TREAT), rather than that it is not 0.
        alternative
            ``"two-sided"``, ``"greater"`` or ``"less"``.
        method
            A test other than the model's default: see `lm` and `glm`.
        equal_var
            For `lm` and `voom`. `False` gives the two levels a variance each, and `True` always
            pools them. By default they are pooled unless the data show that this does harm.
        """
        asked = questions.compare(self.design, factor, level, reference, within, at, all_pairs)
        return self.answer(asked, Options(threshold, alternative, method, equal_var, factor))

    @recorded("result")
    def interaction(
        self,
        first: str,
        second: str,
        *more: str,
        within: Within = None,
        at: At = None,
        reference: References = None,
        threshold: float = 0.0,
        alternative: Alternative = "two-sided",
        method: Method | None = None,
    ) -> "ModelResult":
        """Test each difference of differences, over all pairs of levels.

        With a covariate, it is each difference of slopes. `reference`, as
        ``{"genotype": "wt"}`` or just the levels, keeps only the differences from those levels.
        The other options are as in `compare`.
        """
        asked = questions.interaction(self.design, (first, second, *more), within, at, reference)
        return self.answer(asked, Options(threshold, alternative, method))

    @recorded("result")
    def test(
        self,
        term: str | Sequence[str],
        *,
        within: Within = None,
        at: At = None,
        threshold: float = 0.0,
        alternative: Alternative = "two-sided",
        method: Method | None = None,
    ) -> "ModelResult":
        """Test a whole term, or a list of them together: by F, or by t for one df.

        A main effect is averaged over what it interacts with, as in `compare` (type III). A
        variable's name stands for all its terms, such as a sine and a cosine, unless it is a
        term itself. For a design matrix, name its columns. `within` and `at` give a test in each
        stratum, as in `compare`.
        """
        asked = questions.whole_terms(self.design, term, within, at)
        return self.answer(asked, Options(threshold, alternative, method))

    @recorded("result")
    def contrast(
        self,
        contrast: WrittenContrasts,
        joint: bool = False,
        *,
        threshold: float = 0.0,
        alternative: Alternative = "two-sided",
        method: Method | None = None,
    ) -> "ModelResult":
        """Test contrasts that are written out.

        Parameters
        ----------
        contrast
            A number per coefficient; a dict or Series of numbers by name; or text such as
            ``"(B + C)/2 - A"``. A name is a coefficient, a level or a cell (``mut:30``); the
            last two stand for their means.
            For several, pass a matrix (coefficients × contrasts), a list of texts, or a dict
            of contrasts by title.
        joint
            Test them all at once, in one F test.
        """
        check_flags(joint=joint)
        asked = written_contrasts(self.design, contrast, joint)
        return self.answer(asked, Options(threshold, alternative, method))

    def _estimates(self, contrasts: Floats, names: Sequence[Hashable]) -> pd.DataFrame:
        vectors = self.design.basis.vectors(contrasts)
        effects = self.effects(vectors)
        effects[~self.coverage.is_estimable(vectors)] = np.nan
        effects[:, ~self.design.basis.is_estimable(contrasts)] = np.nan
        return pd.DataFrame(effects, self.genes.index, names, copy=False)

    @property
    def coefficients(self) -> pd.DataFrame:
        """Genes × coefficients; NaN where the gene's samples do not determine one."""
        return self._estimates(np.eye(len(self.design.columns)), list(self.design.columns))

    def predict(self, new_samples: NewSamples | None = None) -> pd.DataFrame:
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

    def _gene(self, position: int) -> GeneFit:
        alone = self.take(np.array([position]))
        with np.errstate(all="ignore"), single_threaded_blas:
            details = alone._gene_details()
        return GeneFit.of(alone.coefficients.iloc[0], self.design.samples, details)

    def _summary(self) -> Iterable[tuple[str, Any]]:
        yield "Data", f"{len(self.genes):,} genes × {len(self.design.samples):,} samples"
        yield "Design", f"{listing(self.design.columns)}; {self.design.residual_df} residual df"
        if self.prior is not None:
            yield "Prior", self.prior.describe()
        yield from (("Note", note) for note in self.notes)

    def __repr__(self) -> str:
        return display.as_summary(
            f"{self.title}: {self.design.text}", self._summary(), pd.DataFrame()
        )

    def _repr_html_(self) -> str:
        return display.as_html(f"{self.title}: {self.design.text}", self._summary(), pd.DataFrame())


def _directions(fit: Fit, hypotheses: Mapping[str, Hypothesis], name: str, genes: Ints) -> Floats:
    return fit.directions(hypotheses[name], genes)


def _distinctly_named(hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    named: dict[str, Hypothesis] = {}
    for position, hypothesis in enumerate(hypotheses, start=1):
        if hypothesis.name in named:
            hypothesis = replace(hypothesis, name=f"{hypothesis.name} ({position})")
        named[hypothesis.name] = hypothesis
    return list(named.values())


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelResult(Result):
    """A `Result` that knows its model, so that further steps can build on it."""

    # By the comparison's name.
    hypotheses: Mapping[str, Hypothesis]
    # A pickle leaves it out, since it holds the data.
    source: Fit | None
    options: Options = field(default_factory=Options)

    @property
    def fit(self) -> Fit:
        """The model that gave this result."""
        if self.source is None:
            raise ModstatError(
                "This result was unpickled, and a pickle does not carry the fit. "
                "Pickle the fit itself, and ask it the question again."
            )
        return self.source

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "source": None}

    def groups_of(self, position: int) -> Factor | None:
        return self.hypotheses[self.comparisons[position]].groups

    def plain(self) -> "ModelResult":
        """The same comparisons, asked again without a threshold or a side."""
        options = self.options._replace(threshold=0.0, alternative="two-sided")
        return self.fit.answer([self.hypotheses[name] for name in self.comparisons], options)

    def _against_zero(self) -> Sequence[Comparison]:
        return self.parts if self.options.is_plain else self.plain().parts

    def _passes_in_stages(self, method: str, level: float, adjust: str) -> Floats:
        if not self.options.is_plain:
            raise ModstatError(
                f"method={method!r} starts from an F test, which has no threshold and no side. "
                'Use "separate" or "global".'
            )
        asked = [self.hypotheses[name] for name in self.comparisons]
        contrasts = np.hstack([hypothesis.contrasts for hypothesis in asked])
        together = Hypothesis.of(self.fit.design, "all", contrasts, joint=True)
        (joint,) = self.fit.answer([together], self.options).parts
        selected, level = decide.select_genes(joint.tested(joint.p_value), level, adjust)
        passes: Mask = np.zeros((len(selected), len(asked)), dtype=bool)
        if method == "nestedF":
            passes = self.fit.nested_f(together, decide.across(self, "statistic"), selected, level)
        else:
            passes[selected] = decide.within_genes(
                decide.across(self, "p_value")[selected], level, adjust
            )
        return np.where(joint.status.ok[:, None], passes, np.nan)

    def decide(
        self,
        method: Mode = "separate",
        level: float = 0.05,
        adjust: Adjustment = "bh",
        min_effect: float = 0.0,
    ) -> pd.DataFrame:
        """Call each gene up (1), down (-1) or neither (0) in each comparison; NA if untested.

        Parameters
        ----------
        method
            ``"separate"`` adjusts each comparison by itself, and ``"global"`` all together.
            The others first select genes by the F test of all comparisons. Then
            ``"hierarchical"`` adjusts each gene's p-values across comparisons, and ``"nestedF"``
            calls a comparison if F stays significant with every larger |t| cut to its own.
        level, adjust
            The error rate, and its adjustment: ``"bh"``, ``"by"``, ``"holm"`` or
            ``"bonferroni"``.
        min_effect
            Calls also need a larger absolute effect. That is a filter; ``threshold=`` on the
            comparison is the test.

        Examples
        --------
        >>> result = ms.lm(ms.datasets.golub(), "~ group").compare("group")
        >>> result.decide()["AML - ALL"].value_counts().sort_index().tolist()
        [361, 2360, 330]
        """
        return decide.calls(self, method, level, adjust, min_effect, self._passes_in_stages)
