"""A trained model: its trees, what it remembers for `update`, prediction and export."""
