"""Moved to filters.py."""

from modstat.prepare.filters import filter_by_expr

__all__ = ["filter_by_expr"]
