"""Two sketches set against each other key by key, and judged by a file of limits."""
