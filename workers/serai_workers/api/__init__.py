"""The HTTP API, in Nomad's shapes, and the dashboard."""
