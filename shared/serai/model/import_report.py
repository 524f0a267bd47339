"""What `serai import` makes of each thing that a Nomad has."""

from typing import Literal

from serai.model.record import Value

ItemKind = Literal["namespace", "pool", "variable", "job"]
Action = Literal["create", "replace", "same", "differs", "skip", "refused"]
"""`same` and `differs`: one of that name is here, and stays as it is. `skip`: it is not meant to run again."""

Outlook = Literal["", "runs", "waits", "fails"]
"""`waits`: some of it finds no node. `fails`: some of it is known not to start. Empty where it was not judged."""


class ImportItem(Value):
    """It holds no value of a variable."""

    kind: ItemKind
    name: str
    namespace: str = ""
    action: Action
    outlook: Outlook = ""
    reasons: tuple[str, ...] = ()
    """For the action if it is not imported, and otherwise for the outlook."""
    warnings: tuple[str, ...] = ()
    """What it asks for and does not get here."""

    @property
    def is_written(self) -> bool:
        return self.action in ("create", "replace")


class ImportReport(Value):
    source: str
    target: str
    """Empty for a dry run that found no serai cluster."""
    dry_run: bool = True
    planned_on: Literal["", "serai", "nomad"]
    """Whose nodes the outlooks are for. Empty if no node could be read."""
    items: tuple[ImportItem, ...]
    nodes: tuple[str, ...]
    """The names of Nomad's nodes."""
    joined: tuple[str, ...]
    """Those of them that a node of the serai cluster has too."""
    notes: tuple[str, ...]
    left_out: tuple[str, ...]
    doubts: tuple[str, ...]
    """What Nomad may have kept back without a word."""

    def of_kind(self, kind: ItemKind) -> list[ImportItem]:
        return [item for item in self.items if item.kind == kind]

    @property
    def complete(self) -> bool:
        return not self.left_out and all(item.action != "refused" for item in self.items)
