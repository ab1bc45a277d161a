"""Growing trees, and the boosting rounds around that."""
