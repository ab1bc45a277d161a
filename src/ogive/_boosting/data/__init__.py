"""Rows on their way in: batches, codes, sparse entries, sampling and the cache."""
