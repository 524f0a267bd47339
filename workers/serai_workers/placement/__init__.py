"""The placement worker."""
