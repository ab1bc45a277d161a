"""Gradients, leaves, draws and prediction."""
