"""A dataset's description, statistics and warnings come from its manifest alone."""
