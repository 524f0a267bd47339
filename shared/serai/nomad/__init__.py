"""Reads a running Nomad through its HTTP API, and turns what it finds into serai's records. It never writes there."""
