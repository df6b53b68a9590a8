"""Each source format has a reader here."""
