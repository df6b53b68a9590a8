"""This package shows a dataset as one HTML page."""
