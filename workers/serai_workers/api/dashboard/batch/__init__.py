"""Batch work on a job's page: its progress, its failures by cause, and the graph of its dependencies."""
