"""Kernel settings: published by every node, and written by one that has opted in."""
