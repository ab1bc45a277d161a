"""Gradients, splits, partitions and prediction."""
