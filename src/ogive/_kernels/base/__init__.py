"""Kernels that the others share: the search, sorting, layouts and weights."""
