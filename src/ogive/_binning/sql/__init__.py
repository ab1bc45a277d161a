"""Bins as SQL. Importing any module here needs sqlglot."""
