"""The one checkpoint format: its bytes, its fields, and the steps between its versions."""
