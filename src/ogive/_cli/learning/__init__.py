"""`ogive train`, with or without `--update`, and `ogive predict`."""
