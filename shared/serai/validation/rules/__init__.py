"""The rules that a job must meet. Each yields every problem that it sees, with its place."""
