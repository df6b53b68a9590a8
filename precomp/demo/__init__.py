"""A small generated dataset, for trying precomp with no download."""
