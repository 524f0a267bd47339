"""Changing the cluster from the dashboard: the controls that a page offers, their confirmations, and their routes."""
