"""`-o FOLDER/`: one output for each input, at its place."""
