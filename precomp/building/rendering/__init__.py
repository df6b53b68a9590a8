"""A record is rendered into the members of its stored views."""
