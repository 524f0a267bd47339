"""Looking inside a task for an operator: its files, and commands that run in it."""
