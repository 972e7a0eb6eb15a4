"""One gene's fit, for a closer look."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from modstat.arrays import Floats
from modstat.numerics import tails
from modstat.results.status import OK, Status


class GeneDetails(NamedTuple):
    """What each kind of model works out for a `GeneFit`."""

    model: str
    # Of the coefficients, and the df of their t tests.
    covariance: Floats
    df: float
    observed: Floats
    fitted: Floats
    residuals: Floats
    statistics: Mapping[str, float]
    status: Status
    # Where the tests are not plain t tests.
    p_values: Floats | None = None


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

    @classmethod
    def of(cls, estimate: pd.Series, samples: pd.Index, details: GeneDetails) -> "GeneFit":
        """From the gene's row of the coefficients."""
        known = np.where(estimate.isna(), np.nan, 1)
        covariance = details.covariance * np.outer(known, known)
        with np.errstate(all="ignore"):
            se = np.sqrt(covariance.diagonal())
        table = pd.DataFrame({"estimate": estimate, "se": se, "statistic": estimate / se})
        p_values = tails.t_p_value(table["statistic"].to_numpy(), details.df)
        table["p_value"] = p_values if details.p_values is None else details.p_values * known
        observed, fitted, residuals = (
            pd.Series(values, samples, name=estimate.name)
            for values in (details.observed, details.fitted, details.residuals)
        )
        return cls(
            gene=estimate.name,
            model=details.model,
            coefficients=table,
            covariance=pd.DataFrame(covariance, table.index, table.index),
            observed=observed,
            fitted=fitted,
            residuals=residuals,
            statistics=details.statistics,
            status=details.status.labels[details.status.codes[0]],
        )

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
