"""Images that are stored once, and the scaled tiles of them that fill a batch."""
