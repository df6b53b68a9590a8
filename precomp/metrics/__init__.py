"""Scores of a network's outputs against the source's own labels."""
