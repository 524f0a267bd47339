"""The cli worker."""
