"""This package turns shards into batches. It knows no recipe, source or kind of field."""
