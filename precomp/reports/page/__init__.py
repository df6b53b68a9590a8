"""A dataset is shown as one HTML page."""
