"""What the tests that allow for correlation need of each gene: a z-score, and its residuals.

The residuals are a unit vector, in coordinates that are independent under the model.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from modstat.arrays import Floats, Ints, Mask
from modstat.design.hypothesis import Hypothesis
from modstat.errors import ModstatError
from modstat.generalised.fit import GlmFit
from modstat.genesets.members import Members
from modstat.genesets.result import Tested
from modstat.linear.fit import LinearFit
from modstat.linear.lm import lm
from modstat.linear.mixed import MixedFit
from modstat.models.fit import Fit, ModelResult
from modstat.models.moderated import Moderation
from modstat.numerics import tails
from modstat.results.comparison import Comparison
from modstat.results.result import Result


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


def set_correlations(directions: Floats, sets: Members) -> Floats:
    """Each set's mean correlation between the residuals of two genes."""
    inflation = sets.sizes * np.square(sets.means(directions)).sum(axis=1)
    return np.where(sets.sizes > 1, (inflation - 1) / (sets.sizes - 1), np.nan)


def _two_group_fit(result: Result) -> tuple[Fit, Hypothesis]:
    """`moderated_t` as the linear model that it is."""
    # Other kinds of result with a prior, such as usage's, have a design that two groups are not.
    is_moderated_t = type(result) is Result and result.prior is not None
    if not is_moderated_t or result.data is None or result.groups is None:
        given = "an unpickled result" if is_moderated_t else repr(result.method)
        raise ModstatError(
            "This test needs the residuals of ms.moderated_t, ms.lm, ms.voom or ms.glm, which "
            f"{given} does not have. Run one of those, or use ms.over_representation or "
            'ms.gsea(result.table["statistic"], sets).'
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
            (part,) = result.plain().parts
    else:
        fit, hypothesis = _two_group_fit(result)
    if part.effect is None:
        raise ModstatError("This test needs a direction, and a joint test has none. Use compare().")
    if part.is_shrunken:
        raise ModstatError("This test needs the plain effects. Pass the result before shrink().")
    directions = partial(fit.directions, hypothesis)
    if isinstance(fit, MixedFit):
        z = _normal_deviates(part)[rows]
        return GeneModel(z, z, fit.start.rss[rows] > 0, rows, directions)
    if isinstance(fit, LinearFit):
        assert part.se is not None and part.df is not None
        t = part.effect / part.se
        return GeneModel(
            t[rows],
            tails.z_scores(t, np.asarray(part.df))[rows],
            fit.estimates.rss[rows] > 0,
            rows,
            directions,
            fit,
        )
    assert isinstance(fit, GlmFit)
    # Not effect/se, which says nothing of a gene that is silent in one group.
    z = _normal_deviates(part)[rows]
    has_residuals = (np.asarray(fit.variances > 0) & (fit.residual_df > 0))[rows]
    return GeneModel(z, z, has_residuals, rows, directions)
