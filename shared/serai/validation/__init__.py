"""Admission and the rules that a job must meet."""
