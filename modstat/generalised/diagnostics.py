"""What is worked out from a fit only on request: values per cell, and figures of merit."""

from typing import NamedTuple

import numpy as np

from modstat.arrays import Floats
from modstat.generalised.cells import Cells
from modstat.generalised.estimation import Estimates
from modstat.generalised.irls import irls, linear_predictor
from modstat.generalised.likelihood import Estimate, size_score
from modstat.generalised.model import Model
from modstat.generalised.scale import pearson_residuals
from modstat.models.solver import Solver
from modstat.numerics import tails

RESIDUALS = ("deviance", "pearson", "response")
TITLES = {
    "null_deviance": "Null deviance",
    "deviance": "Residual deviance",
    "df": "Residual df",
    "log_likelihood": "Log-likelihood",
    "aic": "AIC",
    "overdispersion": "Pearson χ²/df",
    "fit_p_value": "Goodness-of-fit p",
    "theta": "Theta",
    "theta_se": "Standard error of theta",
    "zero_probability": "Zero probability",
}


def cell_values(model: Model, kind: str, best: Estimate, cells: Cells) -> Floats:
    """Genes × samples: the "observed" or "fitted" values, or one kind of residuals."""
    family, observed = model.distribution, cells.weights > 0
    if kind == "observed":
        return np.where(observed, cells.y, np.nan).T
    eta = linear_predictor(model.solver, best.coefficients, cells)
    values = family.mean(eta, cells.inflation)
    if kind == "pearson":
        values = pearson_residuals(family, eta, cells)
    elif kind == "response":
        values = cells.y - values
    elif kind == "deviance":
        deviances = np.maximum(family.terms(eta, cells).deviance, 0)
        values = np.copysign(np.sqrt(deviances), cells.y - values)
    # A gene without counts is fitted exactly, by zeros.
    values[:, ~cells.y.any(axis=0) & np.isnan(best.coefficients[0]) & observed.any(axis=0)] = 0
    return (values if kind == "fitted" else np.where(observed, values, np.nan)).T


class Merit(NamedTuple):
    null_deviance: Floats
    log_likelihood: Floats
    theta_se: Floats


def merit(model: Model, has_intercept: bool, best: Estimate, cells: Cells) -> Merit:
    """The null model keeps φ, π and the offset, and an intercept if the design spans one."""
    n_samples = len(cells.y)
    mean_only = Solver(np.full((n_samples, int(has_intercept)), n_samples**-0.5))
    null_deviance = irls(model.distribution, mean_only, cells).deviance
    theta_se = np.full(len(null_deviance), np.nan)
    if model.dispersion == "own" and not model.family.is_inflated:
        eta = linear_predictor(model.solver, best.coefficients, cells)
        theta_se = size_score(eta, cells)[1] ** -0.5
    return Merit(null_deviance, best.log_likelihood(model.distribution, cells), theta_se)


def figures(model: Model, genes: Estimates, merits: Merit) -> dict[str, np.ndarray]:
    """The columns of `GlmFit.diagnostics`."""
    family, df = model.family, np.where(genes.residual_df > 0, genes.residual_df, np.nan)
    has_likelihood = family.is_gaussian or not family.has_scale
    log_likelihood = merits.log_likelihood if has_likelihood else np.nan * df
    n_parameters = (
        genes.rank + family.is_gaussian + family.is_inflated + (model.dispersion == "own")
    )
    columns = {
        "null_deviance": merits.null_deviance,
        "deviance": genes.deviance,
        "df": genes.residual_df,
        "log_likelihood": log_likelihood,
        "aic": 2 * (n_parameters - log_likelihood),
        "overdispersion": genes.pearson / df,
    }
    if not family.is_gaussian:
        columns["fit_p_value"] = tails.chi2_p_value(genes.pearson, df)
    if family.has_dispersion:
        columns.update(dispersion=genes.dispersion, theta=1 / genes.dispersion)
    if family.is_inflated:
        columns["zero_probability"] = genes.inflation
    elif model.dispersion == "own":
        columns["theta_se"] = merits.theta_se
    return {**columns, "converged": genes.converged}
