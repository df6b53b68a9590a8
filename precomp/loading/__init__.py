"""From shards to batches. This knows kinds of field, and no recipe or source."""
