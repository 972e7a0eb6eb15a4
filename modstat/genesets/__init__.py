"""Tests of whole sets of genes."""
