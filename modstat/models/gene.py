"""One gene's fit, for a closer look."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from modstat.results.status import OK


class Text(str):
    """A string that shows as it prints."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GeneFit:
    """The model of one gene.

    Attributes
    ----------
    coefficients : DataFrame
        ``estimate``, ``se``, ``statistic`` and ``p_value`` of each coefficient; NaN where the
        gene's samples do not determine it.
    covariance : DataFrame
        Of the coefficients.
    observed, fitted, residuals : Series
        By sample.
    statistics : dict
        Figures of the whole fit, by name.
    """

    gene: Hashable
    model: str
    coefficients: pd.DataFrame
    covariance: pd.DataFrame
    observed: pd.Series
    fitted: pd.Series
    residuals: pd.Series
    statistics: Mapping[str, float]
    status: str = OK

    def summary(self) -> str:
        """The residuals' quartiles, the coefficients and the fit's figures, as text."""
        number = "{:.6g}".format
        lines = [f"Gene {self.gene}: {self.model}"]
        if self.status != OK:
            lines.append(f"Status: {self.status}")
        if len(residuals := self.residuals.dropna()):
            quartiles = np.quantile(residuals, [[0, 0.25, 0.5, 0.75, 1]])
            spread = pd.DataFrame(quartiles, columns=["Min", "1Q", "Median", "3Q", "Max"])
            lines += ["", "Residuals:", spread.to_string(index=False, float_format=number)]
        lines += ["", "Coefficients:", self.coefficients.to_string(float_format=number), ""]
        lines += [f"{name}: {number(value)}" for name, value in self.statistics.items()]
        return Text("\n".join(lines))

    def __repr__(self) -> str:
        return str(self.summary())
