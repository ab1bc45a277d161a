"""The grower of trees, and its backends."""
