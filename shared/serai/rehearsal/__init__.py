"""Trying a change to the fleet on a copy of the cluster, with the real scheduler."""
