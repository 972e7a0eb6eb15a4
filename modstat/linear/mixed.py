"""The mixed model of every gene, and its tests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np

from modstat.arrays import Floats, Ints, Mask
from modstat.data.threads import single_threaded_blas
from modstat.design.hypothesis import Hypothesis
from modstat.errors import ModstatError
from modstat.linear.components import (
    Estimator,
    OnGrid,
    Placement,
    Reml,
    Start,
    moderated_estimator,
)
from modstat.linear.fit import LinearFit
from modstat.linear.mixed_equations import Gls, MixedEquations
from modstat.linear.projection import ResponseBlock
from modstat.linear.strata import stratum_directions
from modstat.models.decide import nested_f
from modstat.models.fit import Options, Tests
from modstat.models.gene import GeneDetails
from modstat.models.moderated import Moderation, f_comparison, t_comparison, t_name
from modstat.models.shape_tests import shape_f_comparison, shape_t_comparison
from modstat.numerics import tails
from modstat.numerics.priors.estimators import fit_prior
from modstat.numerics.priors.shape import ShapePosterior
from modstat.numerics.priors.variance import Prior, log_odds
from modstat.results import display, status
from modstat.results.comparison import Comparison
from modstat.results.status import Status

# Genes × nodes × comparisons that a result may keep for its intervals: 2 GB.
MAX_NODE_CELLS = 1 << 27
# With fewer df than this, the gene's samples do not determine the variance at all.
_LEAST_DF = 0.01


class Components(NamedTuple):
    """What a mixed fit keeps of each gene: a `Placement`, a `ShapePosterior`, and its averages."""

    centre: Floats
    root: Floats
    converged: Mask
    weights: Floats
    node_variances: Floats
    df: Floats
    coordinates: Floats
    rss: Floats
    variance: Floats
    prior_variance: Floats
    # Genes × (the equations' terms, then the residual), in the data's own units.
    by_term: Floats

    @property
    def placement(self) -> Placement:
        return Placement(self.centre, self.root, self.converged)

    @property
    def posterior(self) -> ShapePosterior:
        return ShapePosterior(self.weights, self.node_variances, self.df)


def _components(estimator: Estimator, response: ResponseBlock, *parts: Floats) -> Components:
    start, equations = Start(*parts), estimator.equations
    sums = start.sums(equations, response)
    placement = estimator.place(sums, start)
    factors = estimator.factors(placement)
    gls = equations.solve(sums, factors)
    posterior, prior_variances = estimator.weigh(placement, gls, start)

    def average(values: Floats) -> Floats:
        return np.einsum("gk,gk...->g...", posterior.weights, values)

    shares = equations.relative_variances(factors)
    totals = shares.sum(axis=2)
    # Averaging shares and logs keeps a long tail of the posterior from deciding the answer.
    total = np.exp(average(np.log(posterior.variances * totals + 1e-300))) / sums.mean_weight
    return Components(
        *placement,
        *posterior,
        # A gene without a posterior has no test, and its least squares still fits it.
        start.coordinates + np.nan_to_num(average(gls.coordinates())),
        np.nan_to_num(average(gls.squares)),
        average(posterior.variances),
        average(prior_variances),
        average(shares / totals[:, :, None]) * total[:, None],
    )


@dataclass(frozen=True, eq=False)
class _Solved:
    """A block of genes at its nodes. `base` is the start's estimate of the contrasts."""

    estimator: Estimator
    gls: Gls
    posterior: ShapePosterior
    base: Floats

    def at_nodes(self, vectors: Floats) -> tuple[Floats, Floats]:
        effects, unscaled = self.gls.contrasts(vectors)
        return effects + self.base[:, None], unscaled

    def _summarised(self, effects: Floats, unscaled: Floats) -> tuple[Floats, ...]:
        pairs = zip(np.moveaxis(effects, 2, 0), np.moveaxis(unscaled, 2, 0), strict=True)
        each = [self.estimator.summarise(*pair, self.posterior) for pair in pairs]
        return tuple(np.transpose(each, (1, 2, 0)))

    def single(self, vectors: Floats) -> tuple[Floats, ...]:
        """Genes × contrasts: estimates, their variances and their df."""
        return self._summarised(*self.at_nodes(vectors))

    def explained(self, vectors: Floats) -> Floats:
        return self.gls.wald(vectors, self.gls.coordinates() @ vectors + self.base[:, None])

    def covariance(self, vectors: Floats) -> Floats:
        """Genes × contrasts × contrasts: the posterior mean."""
        scales = self.posterior.weights * self.posterior.variances
        return np.einsum("gk,gkij->gij", scales, self.gls.covariance(vectors))

    def joint(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Σt² of uncorrelated contrasts, and df that match its mean (Fai and Cornelius 1996)."""
        axes = np.linalg.eigh(np.nan_to_num(self.covariance(vectors)))[1]
        unscaled = np.einsum("gkia,gia->gka", self.gls.covariance(vectors) @ axes[:, None], axes)
        effects, variances, df = self._summarised(self.at_nodes(vectors)[0] @ axes, unscaled)
        least, mean = df.min(axis=1), np.mean(df / (df - 2), axis=1)
        df = np.where(least > 2, 2 * mean / (mean - 1), least)
        return (np.square(effects) / variances).sum(axis=1), df


def _ask(
    estimator: Estimator, question: Callable[..., Any], response: ResponseBlock, *parts: Floats
) -> Any:
    """`parts` are a `Start`, the `Components`, the `base` and what else the question takes."""
    middle, end = len(Start._fields), len(Start._fields) + len(Components._fields)
    start, components = Start(*parts[:middle]), Components._make(parts[middle:end])
    sums = start.sums(estimator.equations, response)
    gls = estimator.equations.solve(sums, estimator.factors(components.placement))
    return question(_Solved(estimator, gls, components.posterior, parts[end]), *parts[end + 1 :])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MixedFit(LinearFit):
    """A `LinearFit` whose genes each have their own variances of the random terms."""

    estimator: Estimator
    start: Start
    components: Components

    def take(self, genes: Ints) -> Self:
        components = Components._make(part[genes] for part in self.components)
        return replace(super().take(genes), start=self.start.take(genes), components=components)

    def directions(self, hypothesis: Hypothesis, genes: Ints) -> Floats:
        return stratum_directions(self, hypothesis, genes)

    def random_variances(self) -> dict[str, Floats]:
        names = [term.name for term in self.estimator.equations.terms]
        found = dict(zip([*names, "residual"], self.components.by_term.T, strict=True))
        return {name: found[name] for name in [*(t.name for t in self.design.random), "residual"]}

    def median_shares(self) -> dict[str, float]:
        """Of the random terms and the residual, leaving the fixed terms aside."""
        variances, usable = (
            self.random_variances(),
            (self.start.rss > 0) & self.components.converged,
        )
        total = self.components.by_term[usable].sum(axis=1)
        usable[usable] = known = total > 0
        return {
            name: float(np.median(own[usable] / total[known])) if usable.any() else np.nan
            for name, own in variances.items()
        }

    @property
    def correlation(self) -> float | None:
        term, *others = self.design.random
        return None if others or not term.is_intercept else self.median_shares()[term.name]

    def _ask(self, question: Callable[..., Any], vectors: Floats, *per_gene: Floats) -> Any:
        """`question(solved, vectors, *per_gene)` over all genes, whose data it reads again."""
        base = replace(self, coordinates=self.start.coordinates).effects(vectors)
        task = partial(_ask, self.estimator, partial(_with_vectors, question, vectors))
        cells = self.estimator.n_nodes * max(vectors.shape[1] // self.design.basis.rank, 1)
        block_genes = self.estimator.equations.block_genes(cells)
        parts = (*self.start, *self.components, base, *per_gene)
        return self.observations.map(task, *parts, block_genes=block_genes)

    def _reasons(self) -> dict[str, Mask]:
        return {**self.lacks_variance, status.NOT_CONVERGED: ~self.components.converged}

    def _status_given(self, hypothesis: Hypothesis, df: Floats) -> Status:
        reasons = {**self.coverage.reasons(hypothesis), **self._reasons()}
        reasons[status.TOO_FEW] = reasons[status.TOO_FEW] | (df < _LEAST_DF)
        return Status.first_of(len(self.genes), reasons)

    def _f_test(self, hypothesis: Hypothesis) -> Comparison:
        name, vectors, posterior = hypothesis.name, hypothesis.vectors, self.components.posterior
        if isinstance(self.estimator, OnGrid):
            explained = self._ask(_Solved.explained, vectors)
            state = self._status_given(hypothesis, posterior.df)
            return shape_f_comparison(
                name, explained, vectors.shape[1], posterior, mean=self.mean, status=state
            )
        explained, df = self._ask(_Solved.joint, vectors)
        scale, state = Moderation(np.ones(len(df)), df, None), self._status_given(hypothesis, df)
        return f_comparison(name, explained, vectors.shape[1], scale, mean=self.mean, status=state)

    def _t_tests(self, hypotheses: Sequence[Hypothesis], options: Options) -> list[Comparison]:
        vectors, posterior = np.hstack([h.vectors for h in hypotheses]), self.components.posterior
        shared: dict[str, Any] = {"alternative": options.alternative, "mean": self.mean}
        shared["threshold"] = options.threshold
        if not isinstance(self.estimator, OnGrid):
            columns = (part.T.copy() for part in self._ask(_Solved.single, vectors))
            return [
                t_comparison(
                    h.name,
                    effect,
                    1.0,
                    Moderation(variance, df, None),
                    status=self._status_given(h, df),
                    **shared,
                )
                for h, effect, variance, df in zip(hypotheses, *columns, strict=True)
            ]
        if len(hypotheses) > (most := max(MAX_NODE_CELLS // posterior.weights.size, 1)):
            raise ModstatError(
                f"This question makes {len(hypotheses):,} comparisons, and a mixed model of "
                f"{len(self.genes):,} genes answers {most:,} at a time. Ask for them in parts."
            )
        effects, unscaled = self._ask(_Solved.at_nodes, vectors)
        return [
            shape_t_comparison(
                h.name,
                np.ascontiguousarray(effects[:, :, column]),
                unscaled[:, :, column],
                posterior,
                status=self._status_given(h, posterior.df),
                **shared,
            )
            for column, h in enumerate(hypotheses)
        ]

    def _tests(self, hypotheses: Sequence[Hypothesis], options: Options) -> Tests:
        if options.method == "limma":
            raise ModstatError(
                "limma's test gives all genes one correlation, and this fit gives each its own. "
                'Fit with correlation="consensus".'
            )
        if options.equal_var is False:
            raise ModstatError(
                "A mixed model has one residual variance. Drop equal_var=, or average each "
                "subject's samples and drop the random term."
            )
        kind = "Moderated mixed-model" if not isinstance(self.estimator, Reml) else "Mixed-model"
        if hypotheses[0].joint:
            return Tests(f"{kind} F", list(map(self._f_test, hypotheses)), self.prior)
        name = display.sided(t_name(kind, options.threshold), options.alternative)
        parts = self._t_tests(hypotheses, options)
        return Tests(
            name, parts if options.threshold else list(map(self._with_b, parts)), self.prior
        )

    def _with_b(self, part: Comparison) -> Comparison:
        if self.prior is None or part.se is None or part.df is None:
            return part
        unscaled = part.se / np.sqrt(self.moderation.variances)
        b = partial(log_odds, part.statistic, part.df, unscaled, self.prior, part.status.ok)
        return replace(part, log_odds=b)

    def nested_f(self, together: Hypothesis, t: Floats, selected: Mask, level: float) -> Mask:
        rank, critical = together.vectors.shape[1], np.full(len(t), np.nan)
        with np.errstate(all="ignore"), single_threaded_blas:
            df = np.asarray(self._f_test(together).df)[selected]
            critical[selected] = tails.f_upper_quantile(np.full(len(df), level), rank, df)
            vectors = self.design.basis.vectors(together.contrasts)
            return self._ask(partial(_nested_f, rank), vectors, t, critical)

    def _gene_details(self) -> GeneDetails:
        vectors = self.design.basis.to_coefficients.T
        state = Status.first_of(1, {status.ALL_MISSING: np.isnan(self.mean), **self._reasons()})
        coefficients = [
            Hypothesis(name, vector[:, None], vector[:, None], False)
            for name, vector in zip(self.design.columns, vectors.T, strict=True)
        ]
        tests = self._t_tests(coefficients, Options())
        se, p_values = (np.hstack([t.columns()[name] for t in tests]) for name in ("se", "p_value"))
        covariance = self._ask(_Solved.covariance, vectors)[0]
        scales = se / np.sqrt(covariance.diagonal())
        observed = self.observations.map(attrgetter("values"))[0]
        fitted = self.predict().to_numpy()[0]
        return GeneDetails(
            model=f"{self.title}, {self.design.text}",
            covariance=covariance * np.outer(scales, scales),
            df=np.nan,
            p_values=p_values,
            observed=observed,
            fitted=fitted,
            residuals=observed - fitted,
            statistics={
                f"SD of {name}": v[0] ** 0.5 for name, v in self.random_variances().items()
            },
            status=state,
        )

    def with_notes(self) -> Self:
        """The fit with its own lines for the summary."""
        shares = ", ".join(f"{name} {share:.0%}" for name, share in self.median_shares().items())
        notes = [*self.notes, f"Median shares of the random variance: {shares}"]
        if self.prior and isinstance(self.estimator, Reml):
            notes.append("Too few genes, or too many variances, for a prior: each gene is by REML")
        return replace(self, notes=tuple(notes))


def _with_vectors(
    question: Callable[..., Any], vectors: Floats, solved: _Solved, *per_gene: Floats
) -> Any:
    return question(solved, vectors, *per_gene)


def _nested_f(rank: int, solved: _Solved, vectors: Floats, t: Floats, critical: Floats) -> Mask:
    return nested_f(vectors, rank, solved, t, critical)


def fit_mixed(plain: LinearFit, covariate: Floats | None, robust: bool, moderate: bool) -> MixedFit:
    """Add the design's random terms to an unmoderated fit without them."""
    design, observations, ordinary = plain.design, plain.observations, plain.estimates
    trust = np.ones(len(plain.genes))
    with single_threaded_blas, np.errstate(all="ignore"):
        if robust:
            prior_df = fit_prior(plain.variances, plain.residual_df, covariate, robust).df
            trust *= np.nan_to_num(np.minimum(prior_df, 1e3) / min(np.max(prior_df), 1e3), nan=1)
        along = 0 * trust if covariate is None else covariate
        start = Start(
            ordinary.coordinates, ordinary.centre, ordinary.rss, ordinary.df, along, trust
        )
        equations = MixedEquations.of(design.random, design.basis.q, plain.noise)
        estimator = (
            moderated_estimator(equations, observations, start) if moderate else Reml(equations)
        )
        task = partial(_components, estimator)
        found = observations.map(task, *start, block_genes=estimator.block_genes)
        variances, prior = found.rss / start.df, None
        if not isinstance(estimator, Reml):
            prior_df = found.df - start.df
            prior = Prior(prior_df if robust else float(prior_df[0]), found.prior_variance)
            variance = found.variance
        else:
            # A gene that least squares fits exactly has no REML estimate.
            variance = np.where(start.rss == 0, 0, found.variance)
            prior = Prior(0.0, variance) if moderate else None
    changes: dict[str, Any] = {
        "title": "Mixed model",
        "coordinates": found.coordinates,
        "variances": variances,
        "estimates": ordinary._replace(coordinates=found.coordinates, rss=found.rss),
        "moderation": Moderation(variance, found.df, prior),
    }
    parts = {field.name: getattr(plain, field.name) for field in fields(plain)} | changes
    return MixedFit(**parts, estimator=estimator, start=start, components=found).with_notes()
