"""Rows on their way in: batches, codes, labels, sparse entries and the cache."""
