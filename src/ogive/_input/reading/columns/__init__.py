"""Which columns a run reads, and the kind of each."""
