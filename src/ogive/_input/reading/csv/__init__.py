"""CSV files: their layout, their rows as text cells, and their footers."""
