class Stamped:
    stamp: int
    stale_updates: int
