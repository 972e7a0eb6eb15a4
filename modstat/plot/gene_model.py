"""What a fit says about one gene, on the scale of its plot."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from modstat.arrays import Floats, Mask
from modstat.generalised.fit import GlmFit
from modstat.linear.fit import LinearFit
from modstat.linear.voom import VoomFit


@dataclass(frozen=True, eq=False)
class GeneModel:
    """Counts are put on a library of typical size, so that samples can be compared."""

    fit: LinearFit | GlmFit
    position: int

    @property
    def _is_count(self) -> bool:
        return isinstance(self.fit, GlmFit) and self.fit.model.family.is_count

    @property
    def unit(self) -> str:
        if isinstance(self.fit, VoomFit):
            return "log₂ counts per million"
        if self._is_count:
            return "Count in a library of typical size"
        is_proportion = isinstance(self.fit, GlmFit) and self.fit.model.family.is_proportion
        return "Proportion" if is_proportion else "Expression"

    @cached_property
    def _alone(self) -> LinearFit | GlmFit:
        return self.fit.take(np.array([self.position]))

    def observed_and_fitted(self) -> tuple[Floats, Floats]:
        gene, design = self._alone.gene(), self.fit.design
        observed, fitted = gene.observed.to_numpy(), gene.fitted.to_numpy()
        if not self._is_count:
            return observed, fitted
        sheet = design.formula.frame if design.formula else design.to_frame()
        typical = self._alone.predict(sheet).to_numpy()[0]
        return observed * np.divide(
            typical, fitted, np.ones_like(fitted), where=fitted > 0
        ), typical

    def is_covariate(self, name: object) -> bool:
        formula = self.fit.design.formula
        return formula is not None and name in formula.frame and name not in formula.factors

    def curve(self, name: str, grid: Floats, samples: Mask) -> Floats:
        """The mean prediction for these samples, were their covariate `name` at each value."""
        assert self.fit.design.formula is not None
        sheet = self.fit.design.formula.frame[samples]
        copies = sheet.take(np.tile(np.arange(len(sheet)), len(grid))).reset_index(drop=True)
        copies[name] = np.repeat(grid, len(sheet))
        predicted = self._alone.predict(copies).to_numpy().reshape(len(grid), -1)
        return pd.DataFrame(predicted).mean(axis=1).to_numpy()
