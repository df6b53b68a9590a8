"""This package has compiled kernels, and the tools that they are written with."""
