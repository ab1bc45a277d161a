"""The stamped stream, and the loops of the summary ops."""
