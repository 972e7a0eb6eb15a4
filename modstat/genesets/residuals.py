"""What the tests that allow for correlation need of each gene: a z-score, and its residuals.

The residuals are a unit vector, in coordinates that are independent under the model.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import special

from modstat.arrays import Floats, Ints, Mask
from modstat.data.runner import default_block_rows
from modstat.design.hypothesis import Hypothesis
from modstat.errors import ModstatError
from modstat.generalised.fit import GlmFit
from modstat.genesets.members import Members
from modstat.genesets.result import Tested
from modstat.kernels.linear import householder_qr, unit_coordinates
from modstat.linear.fit import LinearFit
from modstat.linear.lm import lm
from modstat.linear.mixed import MixedFit
from modstat.linear.noise import Noise
from modstat.linear.projection import ResponseBlock
from modstat.linear.strata import stratum_directions
from modstat.models.fit import Fit, ModelResult
from modstat.models.moderated import Moderation
from modstat.results.comparison import Comparison
from modstat.results.result import Result

_DEPENDENT = 1e-8


def _echelon(columns: Floats) -> Floats:
    """The one basis of their span that is the identity on the first samples where it can be."""
    rows = columns.T.copy()
    for step in range(len(rows)):
        sizes = np.abs(rows[step:])
        if not (candidates := np.flatnonzero(sizes.max(axis=0) > _DEPENDENT)).size:
            return rows[:step]
        sample = candidates[0]
        best = step + int(sizes[:, sample].argmax())
        rows[[step, best]] = rows[[best, step]]
        pivot = rows[step] / rows[step, sample]
        rows -= np.outer(rows[:, sample], pivot)
        rows[step] = pivot
    return rows


def _standard_design(q: Floats, vector: Floats) -> Floats:
    """Columns × samples: the null model, with any constant first, and then the tested column.

    Householder coordinates depend on a design's columns and their order. These depend only on
    the model and the hypothesis.
    """
    rotation = np.linalg.qr(vector, mode="complete").Q
    null, tested = _echelon(q @ rotation[:, 1:]), q @ rotation[:, 0]
    if len(null) and np.allclose(null.sum(axis=0), 1, rtol=0, atol=_DEPENDENT):
        null[0] = 1
    tested -= null.T @ np.linalg.lstsq(null.T, tested)[0]
    return np.vstack([null, _echelon(tested[:, None])])


@dataclass(frozen=True, eq=False)
class _Directions:
    q: Floats
    design: Floats
    noise: Noise

    @cached_property
    def _counted(self) -> Mask | slice:
        weights = self.noise.sample_weights
        return slice(None) if weights.all() else weights > 0

    def _normals(self, weights: Floats | None) -> Floats:
        if weights is None:
            whitened = self.noise.whiten(self.design)[None]
        else:
            whitened = np.stack([self.noise.whiten(c[None], weights) for c in self.design], axis=1)
        normals = np.ascontiguousarray(whitened[..., self._counted])
        householder_qr(normals)
        return normals

    def __call__(self, block: ResponseBlock, coordinates: Floats, centre: Floats) -> Floats:
        response, weights = block
        residuals = response - centre[:, None]
        residuals -= coordinates @ self.q.T
        missing = np.isnan(residuals) if weights is None else np.isnan(residuals) | ~(weights > 0)
        np.copyto(residuals, 0, where=missing)
        if weights is not None:
            # A missing cell counts as one that lies on the fit, so all genes keep the same rank.
            usual = np.mean(weights, axis=1, where=~missing, keepdims=True)
            weights = np.where(missing, usual, weights) * self.noise.sample_weights
        if weights is not None or not self.noise.is_plain:
            residuals = self.noise.whiten(residuals, weights)
        residuals = np.ascontiguousarray(residuals[:, self._counted])
        out = np.empty((len(residuals), residuals.shape[1] - len(self.design)))
        unit_coordinates(self._normals(weights), residuals, out)
        return out


def _directions(fit: Fit, hypothesis: Hypothesis, noise: Noise) -> _Directions:
    q, counted = fit.design.basis.q, noise.sample_weights > 0
    standard = _standard_design(q[counted], hypothesis.vectors)
    design = np.zeros((len(standard), len(q)))
    design[:, counted] = standard
    return _Directions(q, design, noise)


def _linear_directions(fit: LinearFit, hypothesis: Hypothesis, genes: Ints) -> Floats:
    directions, observations = _directions(fit, hypothesis, fit.noise), fit.observations.take(genes)
    cells = directions.design.size if observations.weighted else len(directions.q)
    return observations.map(
        directions,
        fit.coordinates[genes],
        fit.estimates.centre[genes],
        block_genes=default_block_rows(cells),
    )


def _pearson_directions(fit: GlmFit, hypothesis: Hypothesis, genes: Ints) -> Floats:
    """Pearson's residuals are to a GLM's score what plain ones are to least squares."""
    residuals = fit.take(genes).residuals("pearson").to_numpy()
    directions = _directions(fit, hypothesis, Noise(np.ones(residuals.shape[1])))
    nothing = np.zeros((len(genes), directions.q.shape[1]))
    return np.nan_to_num(directions(ResponseBlock(residuals, None), nothing, nothing[:, 0]))


def _z_scores(t: Floats, df: Floats) -> Floats:
    """The normal deviates with t's tail probabilities, by Hill (1970), CACM 13:617."""
    a = df - 0.5
    b, y = 48 * a * a, a * np.log1p(t * t / df)
    correction = y + 3 - (((0.4 * y + 3.3) * y + 24) * y + 85.5) / (0.8 * y * y + 100 + b)
    return np.where(np.isinf(df), t, np.copysign(np.sqrt(y) * (1 + correction / b), t))


@dataclass(frozen=True, eq=False)
class GeneModel:
    """The two-sided tests of no change behind a comparison, for its `Tested.rows`."""

    # The t statistic, or z where the test has none.
    scores: Floats
    z: Floats
    has_residuals: Mask
    rows: Ints
    directions_of: Callable[[Ints], Floats]
    # Set where the scores are its moderated t.
    linear: LinearFit | None = None

    def directions(self, genes: Mask) -> Floats:
        """These genes, which must have residuals, × the residual degrees of freedom."""
        return self.directions_of(self.rows[genes])


def correlations(directions: Floats, sets: Members) -> Floats:
    """Each set's mean correlation between the residuals of two genes."""
    inflation = sets.sizes * np.square(sets.means(directions)).sum(axis=1)
    return np.where(sets.sizes > 1, (inflation - 1) / (sets.sizes - 1), np.nan)


def _two_group_fit(result: Result) -> tuple[Fit, Hypothesis]:
    """`moderated_t` as the linear model that it is."""
    if result.prior is None or result.data is None or result.groups is None:
        raise ModstatError(
            "This test needs the residuals of ms.moderated_t, ms.lm, ms.voom or ms.glm, which "
            f"{'an unpickled result' if result.prior else result.method} does not have. Run one of "
            'those, or use ms.over_representation or ms.gsea(result.table["statistic"], sets).'
        )
    codes = result.groups.codes
    compared = np.flatnonzero(codes >= 0)
    design = np.column_stack([np.ones(len(compared)), codes[compared] == 1])
    fit = lm(result.data.view(samples=compared), design, moderate=False, check_scale=False)
    moderation = Moderation.of(fit.variances, fit.residual_df, result.prior)
    hypothesis = Hypothesis.of(fit.design, "", np.array([[0.0], [1.0]]))
    return replace(fit, moderation=moderation), hypothesis


def _normal_deviates(part: Comparison) -> Floats:
    """With the signs of the effects, and the two-sided p-values."""
    assert part.effect is not None
    return np.copysign(special.ndtri_exp(part.log_p() - np.log(2)), part.effect)


def gene_model(tested: Tested) -> GeneModel:
    """Whatever threshold or side the comparison had, and before any shrinking."""
    result, part, rows = tested.result, tested.part, tested.rows
    if isinstance(result, ModelResult):
        fit, hypothesis = result.fit, result.hypotheses[part.name]
        if part.is_shrunken or not result.options.is_plain:
            plain = result.options._replace(threshold=0.0, alternative="two-sided")
            (part,) = fit.answer([hypothesis], plain).parts
    else:
        fit, hypothesis = _two_group_fit(result)
    if part.effect is None:
        raise ModstatError("This test needs a direction, and a joint test has none. Use compare().")
    if part.is_shrunken:
        raise ModstatError("This test needs the plain effects. Pass the result before shrink().")
    if isinstance(fit, MixedFit):
        z = _normal_deviates(part)[rows]
        directions = partial(stratum_directions, fit, hypothesis)
        return GeneModel(z, z, fit.start.rss[rows] > 0, rows, directions)
    if isinstance(fit, LinearFit):
        assert part.se is not None and part.df is not None
        t = part.effect / part.se
        return GeneModel(
            t[rows],
            _z_scores(t, np.asarray(part.df))[rows],
            fit.estimates.rss[rows] > 0,
            rows,
            partial(_linear_directions, fit, hypothesis),
            fit,
        )
    assert isinstance(fit, GlmFit)
    # Not effect/se, which says nothing of a gene that is silent in one group.
    z = _normal_deviates(part)[rows]
    has_residuals = (np.asarray(fit.variances > 0) & (fit.residual_df > 0))[rows]
    return GeneModel(z, z, has_residuals, rows, partial(_pearson_directions, fit, hypothesis))
