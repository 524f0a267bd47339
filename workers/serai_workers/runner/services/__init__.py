"""Services: where they listen, and the built-in catalogue with its checks."""
