"""A build writes to a folder or a bucket, and leaves it whole at every step."""
