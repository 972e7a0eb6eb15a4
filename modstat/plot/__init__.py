"""Plots. Each takes an optional `ax` and returns the matplotlib Axes that it drew on."""

from modstat.plot.effects import mean_difference, volcano
from modstat.plot.gene import gene, residuals
from modstat.plot.heatmap import heatmap
from modstat.plot.p_values import p_histogram, qq
from modstat.plot.sam import sam, sam_fdr
from modstat.plot.samples import distributions, pca
from modstat.plot.variances import dispersion, mean_variance, shrinkage

__all__ = [
    "dispersion",
    "distributions",
    "gene",
    "heatmap",
    "mean_difference",
    "mean_variance",
    "p_histogram",
    "pca",
    "qq",
    "residuals",
    "sam",
    "sam_fdr",
    "shrinkage",
    "volcano",
]
