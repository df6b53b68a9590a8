"""Batches are filled on threads and handed to a device."""
