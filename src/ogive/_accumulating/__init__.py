"""Stamped rounds: what both accumulators share, and the one for sketches and histograms."""
