"""A build plans its tasks, has an executor run them, and publishes their shards."""
