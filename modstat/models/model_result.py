"""The result of a question put to a fitted model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Mask
from modstat.design.hypothesis import Hypothesis
from modstat.errors import ModstatError, check_choice, check_proportion
from modstat.models import decide
from modstat.models.moderated import check_effect_size
from modstat.numerics.multiplicity import adjust_p_values
from modstat.results.result import Result

if TYPE_CHECKING:
    from modstat.models.fit import Fit


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelResult(Result):
    """A `Result` that knows its model, so that further steps can build on it."""

    # By the comparison's name.
    hypotheses: Mapping[str, Hypothesis]
    # A pickle leaves it out, since it holds the data.
    source: "Fit | None"
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def fit(self) -> "Fit":
        """The model that gave this result."""
        if self.source is None:
            raise ModstatError(
                "This result was unpickled, and a pickle does not carry the fit. "
                "Pickle the fit itself, and ask it the question again."
            )
        return self.source

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "source": None}

    def _across(self, column: str) -> Floats:
        return np.column_stack([part.tested(getattr(part, column)) for part in self.parts])

    def _passes_in_stages(self, method: str, level: float, adjust: str) -> Floats:
        if (
            self.options.get("threshold")
            or self.options.get("alternative", "two-sided") != "two-sided"
        ):
            raise ModstatError(
                f"method={method!r} starts from an F test, which has no threshold and no side. "
                'Use "separate" or "global".'
            )
        asked = [self.hypotheses[name] for name in self.comparisons]
        contrasts = np.hstack([hypothesis.contrasts for hypothesis in asked])
        together = Hypothesis.of(self.fit.design, "all", contrasts, joint=True)
        (joint,) = self.fit._answer([together], **self.options).parts
        selected, level = decide.select_genes(joint.tested(joint.p_value), level, adjust)
        passes: Mask = np.zeros((len(selected), len(asked)), dtype=bool)
        if method == "nestedF":
            passes = self.fit._nested_f(together, self._across("statistic"), selected, level)
        else:
            passes[selected] = decide.within_genes(self._across("p_value")[selected], level, adjust)
        return np.where(joint.status.ok[:, None], passes, np.nan)

    def decide(
        self,
        method: str = "separate",
        level: float = 0.05,
        adjust: str = "bh",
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
        check_choice("method", method, decide.MODES)
        check_choice("adjust", adjust, decide.ADJUSTMENTS)
        check_proportion("level", level)
        check_effect_size("min_effect", min_effect)
        if any(part.effect is None for part in self.parts):
            raise self._lacks("direction, being a joint test. Use compare() or contrast()")
        p_value, effect = self._across("p_value"), self._across("effect")
        passes: np.ndarray
        if method == "separate":
            passes = np.column_stack([adjust_p_values(p, adjust) < level for p in p_value.T])
        elif method == "global":
            passes = adjust_p_values(p_value.ravel(), adjust).reshape(p_value.shape) < level
        else:
            passes = self._passes_in_stages(method, level, adjust)
        calls = np.sign(effect) * (np.abs(effect) > min_effect) * passes
        return pd.DataFrame(calls, self.genes.index, list(self.comparisons)).astype("Int8")
