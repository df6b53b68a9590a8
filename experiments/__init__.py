"""Experiments that take too long for CI."""
