"""A trained model: its trees, prediction and export."""
