"""Significance Analysis of Microarrays: moderated scores, judged against their relabellings."""

from modstat.permutation.analysis import sam
from modstat.permutation.result import SamResult

__all__ = ["SamResult", "sam"]
