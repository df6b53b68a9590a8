"""Executors decide where and when tasks run."""
