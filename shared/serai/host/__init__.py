"""Thin clients for what runs on a machine."""
