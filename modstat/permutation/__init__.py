"""Significance Analysis of Microarrays: moderated scores, judged against their relabellings."""
