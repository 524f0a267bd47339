"""What an operator's upkeep of the cluster reports."""

from serai.model.record import Value


class Collected(Value):
    """How many records of each kind a forced garbage collection deleted."""

    jobs: int = 0
    versions: int = 0
    evaluations: int = 0
    allocations: int = 0
    deployments: int = 0
    nodes: int = 0


class Member(Value):
    """A running worker of the cluster's centre. Api workers that share an address are one member."""

    role: str
    """api, validator, placement or keeper."""
    name: str
    """An api worker's URL, and any other's host and process ID."""
