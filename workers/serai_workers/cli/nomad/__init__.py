"""What works on a running Nomad: `serai import`, and `-from` for the commands that explain."""
