"""These modules find and read a dataset's files, for every format."""
