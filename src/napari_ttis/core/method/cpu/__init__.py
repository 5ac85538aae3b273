"""Clustering and sampling in numba and BLAS, one group of patches per thread."""
