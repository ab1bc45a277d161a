"""Bins, and the histograms of their codes."""
