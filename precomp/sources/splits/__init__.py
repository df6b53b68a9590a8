"""These modules decide which split each image belongs to."""
