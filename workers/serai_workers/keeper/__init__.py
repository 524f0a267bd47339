"""The keeper worker."""
