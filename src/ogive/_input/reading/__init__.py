"""Files, folders, URLs and pipes as typed batches. `table_reader.py` is the way in."""
