"""Text for terminals and logs, and the decoding of users' text files."""
