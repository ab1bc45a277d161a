"""The parts of a `Window`, which stays in `_sketch/window.py` since pickles may name it."""
