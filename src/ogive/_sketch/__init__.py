"""Sketch: its state, the backlog of small batches, and the snapshots that queries read."""

from ogive._sketch.sketch import Sketch

__all__ = ["Sketch"]  # pickles name it here
