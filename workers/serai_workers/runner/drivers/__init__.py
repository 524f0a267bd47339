"""What runs a task."""
