"""Local and remote shards give the addresses of their samples."""
