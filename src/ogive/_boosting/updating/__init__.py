"""`Booster.update`: learning from one more batch."""
