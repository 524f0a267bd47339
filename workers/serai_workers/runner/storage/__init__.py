"""Data that outlives an allocation: dynamic host volumes, and ephemeral disks on their way to another node."""
