"""Sketch: its state, its buffer and the snapshots that queries read; groups, windows and drift."""

from ogive._sketch.sketch import Sketch

__all__ = ["Sketch"]  # pickles name it here
