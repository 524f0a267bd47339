"""Chains from a symptom to its cause, for work that is placed and for nodes. Each is decided from records alone."""
