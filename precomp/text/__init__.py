"""This package writes text for terminals and logs, and decodes users' text files."""
