"""`Booster.update`, and what a model remembers for it."""
