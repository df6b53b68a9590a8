"""An update finds what changed in the sources, and reuses what a dataset already stores."""
