"""Shards are written and mapped as tar files or zarr groups."""
