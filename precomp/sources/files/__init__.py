"""A dataset's files are found and parsed here."""
