"""A dataset's splits come from its names, its lists or `--val-fraction`."""
