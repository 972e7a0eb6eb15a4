"""Generalised linear models, for counts and proportions."""
