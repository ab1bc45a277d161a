"""Delta and Iceberg tables, whose logs tell which rows are live."""
