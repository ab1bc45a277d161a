"""The record of the files that a sketch or a model has counted, so that each row counts once."""
