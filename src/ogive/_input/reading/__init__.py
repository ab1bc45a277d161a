"""Parquet and CSV files as batches of numbers. PyArrow does the decoding."""
