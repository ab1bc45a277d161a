"""`ogive.weight_of_evidence`: bins for scorecards, with their table and their plot."""
