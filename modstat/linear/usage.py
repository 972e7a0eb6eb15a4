"""Whether an exon, transcript or peptide changes unlike the rest of its gene."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Ints, Mask
from modstat.data.dataset import Dataset
from modstat.data.labels import gene_column
from modstat.data.runner import default_block_rows
from modstat.data.threads import run_in_order
from modstat.data.types import Labels
from modstat.design.hypothesis import Hypothesis
from modstat.errors import ModstatError, check_choice
from modstat.history import recorded
from modstat.linear.fit import LinearFit
from modstat.linear.lm import fit_linear
from modstat.linear.noise import Noise
from modstat.linear.projection import ResponseBlock
from modstat.linear.voom import voom
from modstat.models.fit import Fit, ModelResult
from modstat.models.moderated import Moderation, f_comparison, t_comparison
from modstat.models.observations import Block, Observations
from modstat.numerics.priors.estimators import fit_prior
from modstat.results.comparison import LOG2_FOLD_CHANGE, Comparison
from modstat.results.result import Result
from modstat.results.status import Status

ALONE = "no other feature of its gene"
UNTESTED = "fewer than two tested features"
_SWEEPS, _TOLERANCE = 100, 1e-6


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class UsageResult(Result):
    """The `Result` of `differential_usage`, with a row per feature.

    Attributes
    ----------
    by_gene : Result
        A row per gene, with Simes' p-value over its features. ``statistic`` is that of its
        strongest feature, and ``mean`` the average of its features' means.
    """

    row_name: ClassVar[str] = "feature"

    gene_result: Result

    @property
    def by_gene(self) -> Result:
        if self.comparisons == self.gene_result.comparisons:
            return self.gene_result
        parts = tuple(self.gene_result[name].parts[0] for name in self.comparisons)
        return replace(self.gene_result, parts=parts)


@dataclass(frozen=True)
class _GeneOfFeature:
    """The gene of each feature. A feature without one has the last code, which is no gene's."""

    codes: Ints
    ids: pd.Index

    @classmethod
    def of(cls, labels: pd.Series) -> "_GeneOfFeature":
        codes, ids = pd.factorize(labels.mask(labels.isin(["", "-", "---"])))
        return cls(np.where(codes < 0, len(ids), codes), pd.Index(ids, name=labels.name))

    def sums(self, values: Floats | Mask) -> Floats:
        """Over each gene's features, for a vector or for each column."""
        if values.ndim == 1:
            return np.bincount(self.codes, values, len(self.ids) + 1).astype(np.float64)
        return self._members @ values

    @cached_property
    def _members(self) -> Any:
        """Genes × features, sparse."""
        from scipy import sparse

        n = len(self.codes)
        return sparse.csr_array((np.ones(n), (self.codes, np.arange(n))), (len(self.ids) + 1, n))

    def own_sums(self, values: Floats | Mask) -> Floats:
        return self.sums(values)[self.codes]

    def with_company(self, usable: Mask) -> Mask:
        return usable & (self.codes < len(self.ids)) & (self.own_sums(usable) > 1)


def _linear(fit: Fit) -> LinearFit:
    """The fit itself, or for counts, voom's of the same design, offsets and weights."""
    if isinstance(fit, LinearFit):
        return fit
    given = getattr(fit, "observations", None)
    if given is None or fit.unit != LOG2_FOLD_CHANGE:
        raise ModstatError("Usage needs logged values or counts. Use ms.lm, or a count family.")
    return voom(
        fit.data,
        fit.design.matrix,
        given.offsets,
        weights=given.weights,
        moderate=False,
        check_scale=False,
    )


def _log_ratios(values: Floats, weights: Floats, genes: _GeneOfFeature) -> tuple[Floats, Floats]:
    """Each cell minus the weighted mean of its gene's other features, and the weight of that.

    Features are first put on one level, by the additive fit of feature + sample within a gene.
    Otherwise a faint peptide that drops out would move the mean of the rest.
    """
    totals = genes.own_sums(weights)
    sizes, shares = weights.sum(axis=1, keepdims=True), np.nan_to_num(weights / totals)
    centred, profile = np.where(weights > 0, values, 0), np.zeros_like(values)
    for _ in range(_SWEEPS):
        step = np.nan_to_num(np.vecdot(weights, centred - profile)[:, None] / sizes)
        centred -= step
        profile = genes.own_sums(shares * centred)
        if np.abs(step).max() < _TOLERANCE:
            break
    is_known = (weights > 0) & (genes.own_sums(weights > 0) > 1)
    ratios = np.where(is_known, (centred - profile) / (1 - shares), 0)
    # Features that move as one leave only rounding, which must not pass for a variance.
    ratios[np.abs(ratios).max(axis=1) < 10 * _TOLERANCE] = 0
    return np.where(is_known, ratios, np.nan), np.where(is_known, weights * (1 - shares), 1)


def _to_log_ratios(values: Floats, weights: Floats, genes: _GeneOfFeature) -> None:
    """`_log_ratios` in place, a block of whole genes at a time."""
    order = np.argsort(genes.codes, kind="stable")
    codes = genes.codes[order]
    cuts = np.unique(np.searchsorted(codes, codes[:: default_block_rows(values.shape[1])]))

    def of_rows(rows: Ints) -> tuple[Floats, Floats]:
        own = _GeneOfFeature.of(pd.Series(genes.codes[rows]))
        with np.errstate(all="ignore"):
            return _log_ratios(values[rows], weights[rows], own)

    def store(rows: Ints, found: tuple[Floats, Floats]) -> None:
        values[rows], weights[rows] = found

    run_in_order(of_rows, np.split(order, cuts[1:]), store, label="Log ratios")


def _response(block: Block) -> ResponseBlock:
    return ResponseBlock(block.values, block.weights)


def _own_copies(response: ResponseBlock) -> tuple[Floats, Floats]:
    return response.values.copy(), Noise(np.ones(response.values.shape[1])).cell_weights(*response)


def _tests_of_ratios(result: ModelResult, fit: LinearFit, genes: _GeneOfFeature) -> Result:
    values, weights = fit.observations.map(_own_copies)
    tested = genes.with_company((weights > 0).any(axis=1) & ~fit.estimates.is_constant)
    weights[~tested] = 0
    _to_log_ratios(values, weights, genes)
    data, cell_weights = (
        Dataset.assemble(Dataset(cells).matrix, fit.genes, fit.data.samples)
        for cells in (values, weights)
    )
    observations = Observations(data, _response, cell_weights, weighted=True)
    is_moderated = result.fit.prior is not None or bool(result.fit.design.random)
    refit = fit_linear(
        observations,
        result.fit.design,
        fit.noise,
        trend=fit.mean if is_moderated else False,
        moderate=is_moderated,
    )
    options = result.options if fit is result.fit else result.options._replace(method=None)
    tests = refit.answer([result.hypotheses[name] for name in result.comparisons], options)
    parts = [replace(part, status=_alone(part.status, ~tested)) for part in tests.parts]
    return replace(tests, parts=tuple(parts))


def _alone(status: Status, alone: Mask) -> Status:
    codes = np.where(alone, len(status.labels), status.codes)
    return Status.of_codes(codes, (*status.labels, ALONE))


def _diff_splice(
    result: ModelResult, fit: LinearFit, genes: _GeneOfFeature, hypothesis: Hypothesis
) -> tuple[Comparison, Comparison]:
    """limma's t test of each feature, and F test of each gene."""
    if hypothesis.joint:
        raise ModstatError('method="limma" tests single effects. Leave it out for a joint test.')
    (own,) = result[hypothesis.name].parts
    vectors = fit.design.basis.vectors(hypothesis.contrasts)
    effect, unscaled = fit.effects(vectors)[:, 0], fit.covariances.variances(vectors)[:, 0]
    tested = genes.with_company(own.status.ok)
    # A gene of one feature has no test, but it informs the prior.
    df = np.where(own.status.ok & (genes.codes < len(genes.ids)), fit.residual_df, 0)
    gene_df = genes.sums(df)
    variances = genes.sums(np.where(df > 0, df * fit.variances, 0)) / gene_df
    pooled = Moderation.of(
        variances, gene_df, fit_prior(variances, gene_df, None, False, "moments")
    )
    precision = np.where(tested, 1 / unscaled, 0)
    others = 1 - precision / genes.own_sums(precision)
    average = genes.own_sums(precision * np.nan_to_num(effect)) / genes.own_sums(precision)
    features = t_comparison(
        hypothesis.name,
        (effect - average) / others,
        np.sqrt(unscaled / others),
        replace(pooled.take(genes.codes), prior=None),
        mean=fit.mean,
        status=own.status.also(ALONE, ~tested),
        alternative=result.options.alternative,
        threshold=result.options.threshold,
    )
    explained = genes.sums(np.where(tested, precision * (effect - average) ** 2, 0))
    n_free: Any = np.maximum(genes.sums(tested) - 1, 1)
    joint = f_comparison("", explained, n_free, pooled, mean=gene_df, status=features.status)
    return features, joint


def _simes(part: Comparison, genes: _GeneOfFeature, joint: Comparison | None) -> Comparison:
    """For each gene, the least of n p₍ᵢ₎/i over its n tested features.

    With diffSplice's `joint` test comes its rule, which leaves out the largest p and takes n − 1.
    """
    log_p, n_genes = part.log_p(), len(genes.ids)
    tested = np.flatnonzero(part.status.ok)
    order = tested[np.lexsort([log_p[tested], genes.codes[tested]])]
    codes, sizes = genes.codes[order], genes.sums(part.status.ok)
    ranks = np.arange(len(order)) - np.searchsorted(codes, codes) + 1
    least, strongest = np.full((2, n_genes), np.nan)
    n_counted = sizes[codes] - (joint is not None)
    adjusted = np.where(ranks <= n_counted, log_p[order] + np.log(n_counted / ranks), np.nan)
    np.fmin.at(least, codes, adjusted)
    strongest[codes[ranks == 1]] = np.abs(part.statistic[order[ranks == 1]])
    extra = {"n_features": sizes[:n_genes]}
    if joint is not None:
        extra.update(f=joint.statistic[:n_genes], f_p_value=joint.p_value[:n_genes])
    is_seen = ~np.isnan(part.mean)
    return Comparison(
        name=part.name,
        kind="score",
        status=Status.first_of(n_genes, {UNTESTED: sizes[:n_genes] == 0}),
        mean=(genes.sums(np.where(is_seen, part.mean, 0)) / genes.sums(is_seen))[:n_genes],
        statistic=strongest,
        p_value=np.exp(least),
        log_p_value=partial(np.copy, least),
        extra=extra,
    )


@recorded("usage")
def differential_usage(
    result: Result, by: Labels = "gene", *, method: Literal["ratios", "limma"] = "ratios"
) -> UsageResult:
    """Test whether each exon, transcript or peptide changes unlike the others of its gene.

    In each sample, the feature's log value minus the weighted mean of the gene's other features
    is its log ratio. The model of `result` is fitted to these, and asked the same question. What
    a gene's features share in a sample cancels, and each keeps its own moderated variance. The
    gene's p-value is Simes': the least of n p₍ᵢ₎/i over its n features.

    The ratios and their weights are held in memory, since a gene's features may lie far apart.

    Parameters
    ----------
    result
        Of `lm`, `voom`, or `glm` on counts, with a row per feature. For a `glm`, the counts are
        logged and weighted as by `voom`, with the fit's own offsets and weights.
    by
        Each feature's gene: a column of the annotation, a Series by feature id, or a sequence.
    method
        ``"limma"`` is diffSplice, which takes a gene's features to be independent and of one
        variance. Its F test of each gene is in the columns ``f`` and ``f_p_value`` of `by_gene`.

    Returns
    -------
    UsageResult
        A row per feature, whose effect is its own minus that of the rest. `by_gene` has a row per
        gene.

    References
    ----------
    Ritchie et al. (2015), Nucleic Acids Research 43:e47. Simes (1986), Biometrika 73:751.

    Examples
    --------
    >>> exons = np.random.default_rng(0).normal(8, 0.2, (300, 6))
    >>> exons[:5, 3:] += [[1], [1], [1], [1], [3]]
    >>> result = ms.lm(exons, "~ group", pd.DataFrame({"group": list("aaabbb")})).compare("group")
    >>> usage = ms.differential_usage(result, by=np.arange(300) // 5)
    >>> usage.top(1).index.tolist(), usage.by_gene.top(fdr=0.05).index.tolist()
    ([4], [0])
    """
    check_choice("method", method, ("ratios", "limma"))
    if not isinstance(result, ModelResult):
        raise ModstatError(
            "Usage needs the result of a model, such as ms.lm(data, '~ group').compare('group')."
        )
    genes = _GeneOfFeature.of(gene_column(result.fit.data, by, "by"))
    if not genes.with_company(np.ones(len(genes.codes), dtype=bool)).any():
        raise ModstatError("No gene has two features. In by=, give the gene of each feature.")
    fit = _linear(result.fit)
    notes = () if fit is result.fit else ("The counts are logged and weighted as by voom",)
    joint: list[Comparison | None] = [None] * len(result.parts)
    with np.errstate(all="ignore"):
        if method == "limma":
            if fit.design.random and not fit.noise.subjects:
                raise ModstatError('method="limma" needs a fit with correlation="consensus".')
            both = [
                _diff_splice(result, fit, genes, result.hypotheses[c]) for c in result.comparisons
            ]
            parts, joint = [pair[0] for pair in both], [pair[1] for pair in both]
            tests: Result = replace(result, method="diffSplice", prior=None, variances=None)
        else:
            tests = _tests_of_ratios(result, fit, genes)
            parts = list(tests.parts)
        unit = result.fit.unit and f"{result.fit.unit} against the rest of the gene"
        parts = [replace(p, mean=fit.mean, unit=None if p.effect is None else unit) for p in parts]
        by_gene = [_simes(part, genes, f) for part, f in zip(parts, joint, strict=True)]
    shared: dict[str, Any] = {"n_samples": result.n_samples, "group_sizes": result.group_sizes}
    return UsageResult(
        method=f"Differential usage, {tests.method}",
        parts=tuple(parts),
        genes=result.genes,
        prior=tests.prior,
        variances=tests.variances,
        residual_df=tests.residual_df,
        notes=result.fit.notes + notes,
        data=tests.data,
        groups=tests.groups,
        directions=tests.directions,
        gene_result=Result(
            method="Differential usage by gene, Simes",
            parts=tuple(by_gene),
            genes=pd.DataFrame(index=genes.ids),
            **shared,
        ),
        **shared,
    )
