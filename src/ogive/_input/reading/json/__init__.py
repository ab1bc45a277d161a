"""JSON Lines files: their keys, and their values as Arrow arrays."""
