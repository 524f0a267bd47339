"""The api worker."""
