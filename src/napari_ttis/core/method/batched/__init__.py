"""Clustering and sampling as batched torch code, for accelerators."""
