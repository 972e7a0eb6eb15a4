"""Priors that are fitted to all genes at once."""
