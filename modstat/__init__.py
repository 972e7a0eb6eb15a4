"""Moderated statistics on gene × sample matrices."""

from modstat import datasets, plot
from modstat.cells.by_type import CellTypeResult
from modstat.cells.pseudobulk import Pseudobulk, pseudobulk
from modstat.data.dataset import Dataset
from modstat.data.threads import get_threads, set_threads
from modstat.design.design import Design
from modstat.errors import ModstatError, ModstatWarning
from modstat.explore.batch import remove_batch
from modstat.explore.hidden import hidden_factors
from modstat.explore.pca import PCA, pca
from modstat.generalised.fit import GlmFit
from modstat.generalised.glm import glm
from modstat.generalised.vst import vst
from modstat.genesets.camera import camera
from modstat.genesets.fry import fry
from modstat.genesets.gsea import gsea
from modstat.genesets.over_representation import over_representation
from modstat.genesets.result import SetResult
from modstat.groups.f_tests import oneway_f, variance_f
from modstat.groups.moderated import Squeezed, moderated_t, squeeze_var
from modstat.groups.rank_tests import kruskal, mann_whitney, signed_rank
from modstat.groups.t_tests import one_sample_t, paired_t, robust_t, student_t, welch_t
from modstat.io.read import read, read_gmt, read_samples
from modstat.linear.fit import LinearFit
from modstat.linear.lm import lm
from modstat.linear.usage import UsageResult, differential_usage
from modstat.linear.voom import VoomFit, voom
from modstat.models.fit import Fit, ModelResult
from modstat.models.gene import GeneFit
from modstat.numerics.priors.variance import Prior
from modstat.permutation.analysis import sam
from modstat.permutation.result import SamResult
from modstat.prepare.combine import average_duplicates, sum_replicates, summarise
from modstat.prepare.cpm import cpm, log_cpm
from modstat.prepare.filters import filter_by_expr, filter_by_observed
from modstat.prepare.impute import impute_knn
from modstat.prepare.norm_factors import norm_factors
from modstat.prepare.normalise import (
    loess_normalise,
    median_normalise,
    quantile_normalise,
    ratio_normalise,
)
from modstat.prepare.transforms import asinh, log2, logit
from modstat.reporting.page import report
from modstat.results.adjust import adjust
from modstat.results.result import Result

__version__ = "0.2.0.dev0"

__all__ = [
    "PCA",
    "CellTypeResult",
    "Dataset",
    "Design",
    "Fit",
    "GeneFit",
    "GlmFit",
    "LinearFit",
    "ModelResult",
    "ModstatError",
    "ModstatWarning",
    "Prior",
    "Pseudobulk",
    "Result",
    "SamResult",
    "SetResult",
    "Squeezed",
    "UsageResult",
    "VoomFit",
    "adjust",
    "asinh",
    "average_duplicates",
    "camera",
    "cpm",
    "datasets",
    "differential_usage",
    "filter_by_expr",
    "filter_by_observed",
    "fry",
    "get_threads",
    "glm",
    "gsea",
    "hidden_factors",
    "impute_knn",
    "kruskal",
    "lm",
    "loess_normalise",
    "log2",
    "log_cpm",
    "logit",
    "mann_whitney",
    "median_normalise",
    "moderated_t",
    "norm_factors",
    "one_sample_t",
    "oneway_f",
    "over_representation",
    "paired_t",
    "pca",
    "plot",
    "pseudobulk",
    "quantile_normalise",
    "ratio_normalise",
    "read",
    "read_gmt",
    "read_samples",
    "remove_batch",
    "report",
    "robust_t",
    "sam",
    "set_threads",
    "signed_rank",
    "squeeze_var",
    "student_t",
    "sum_replicates",
    "summarise",
    "variance_f",
    "voom",
    "vst",
    "welch_t",
]
