"""This package writes and maps shards, as tar files or zarr groups."""
