"""`precomp bench` times the loader beside a bare copy."""
