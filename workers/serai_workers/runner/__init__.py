"""The runner worker."""
