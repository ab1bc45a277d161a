"""Codes and histograms."""
