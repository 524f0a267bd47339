"""One task: its environment and files, and keeping it running."""
