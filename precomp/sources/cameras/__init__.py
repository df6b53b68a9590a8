"""This package reads what a Cam2BEV dataset has besides images: its config and camera files."""
