"""This package generates a small dataset, for trying precomp with no download."""
