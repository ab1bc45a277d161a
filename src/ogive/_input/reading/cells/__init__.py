"""From a file's cells to numbers, times and categories, and advice on those that do not fit."""
