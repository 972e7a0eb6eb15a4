"""Plots. Each takes an optional `ax` and returns the matplotlib Axes that it drew on."""

from modstat.plot.effects import mean_difference, volcano
from modstat.plot.gene import gene, residuals
from modstat.plot.gene_sets import running_score, top_sets
from modstat.plot.heatmap import correlations, heatmap
from modstat.plot.overlap import upset
from modstat.plot.p_values import p_histogram, qq
from modstat.plot.sam import sam, sam_fdr
from modstat.plot.samples import associations, distributions, library_sizes, missingness, pca
from modstat.plot.variances import dispersion, mean_variance, shrinkage, variance_partition

__all__ = [
    "associations",
    "correlations",
    "dispersion",
    "distributions",
    "gene",
    "heatmap",
    "library_sizes",
    "mean_difference",
    "mean_variance",
    "missingness",
    "p_histogram",
    "pca",
    "qq",
    "residuals",
    "running_score",
    "sam",
    "sam_fdr",
    "shrinkage",
    "top_sets",
    "upset",
    "variance_partition",
    "volcano",
]
