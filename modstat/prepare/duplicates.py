"""Moved to combine.py."""

from modstat.prepare.combine import average_duplicates

__all__ = ["average_duplicates"]
