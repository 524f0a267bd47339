"""`serai volume`."""
