"""These experiments take too long for CI."""
