"""One file a target: how it is rendered, and its rule for a flip."""
