"""Least squares and voom, with sample weights and covariance between samples."""
