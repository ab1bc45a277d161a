"""Boosted trees on Sketch, Bins and the histogram kernel."""

from ogive._boosting.booster import Booster

__all__ = ["Booster"]
