"""One allocation: the order of its tasks, its services and its health."""
