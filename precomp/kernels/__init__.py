"""Compiled code, and the tools that it is written with."""
