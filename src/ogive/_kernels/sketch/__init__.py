"""A column's summary: its algebra, updates, queries and edges."""
