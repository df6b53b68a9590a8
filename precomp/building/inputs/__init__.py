"""The sources are read into the records that a build renders."""
