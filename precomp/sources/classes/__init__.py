"""Class tables are read, and classes are numbered, here."""
