"""Batches and predictions are drawn as pictures."""
