"""Finding a selector's value in a record's JSON, with the type that Nomad's own record gives it.

JSON does not tell a map, which may lack a key, from an object, where an unknown field is a mistake. Nor does it say
what a null stands for. The field's name settles both.
"""

from functools import cache
from typing import Any, Literal, NamedTuple

from serai_workers.api.filters.syntax import FilterError, Selector

Kind = Literal["text", "an integer", "a number", "a boolean", "a list", "a map", "an object", "nil", "absent"]

FREE_FORM = frozenset({"Config", "Policy"})
"""Maps that hold any values, in which every object is a map too."""
MAPS = FREE_FORM | frozenset(
    {
        *("Meta", "CanaryMeta", "Env", "Header", "TaggedAddresses", "GetterOptions", "GetterHeaders", "Args"),
        *("Add", "Set", "Volumes", "EnvoyGatewayBindAddresses", "Summary", "Parameters"),
        *("Attributes", "Drivers", "HostVolumes", "HostNetworks", "Details"),
        *("TaskGroups", "Tasks", "TaskStates", "TaskResources", "QueuedAllocations", "DesiredTGUpdates"),
        *("FailedTGAllocs", "NodesAvailable", "ConstraintFiltered", "DimensionExhausted"),
    }
)
_NULLABLE_LISTS = frozenset(
    {"Policies", "Roles", "Networks", "ReservedPorts", "DynamicPorts", "ReservedCores", "PreemptedAllocs"}
)
_KINDS: dict[type, Kind] = {
    str: "text",
    bool: "a boolean",
    int: "an integer",
    float: "a number",
    list: "a list",
    tuple: "a list",
    dict: "an object",
}


@cache
def _kind_of(python_type: type) -> Kind:
    return next((_KINDS[base] for base in python_type.__mro__ if base in _KINDS), "nil")


class Field(NamedTuple):
    value: Any
    kind: Kind
    path: Selector = ()
    free_form: bool = False

    def child(self, key: str | int) -> "Field":
        """The item at that index, or the value of that key or field, which must exist."""
        value, name = self.value[key], key if self.kind == "an object" else ""
        kind = _kind_of(value.__class__)
        if kind in ("an object", "nil") and (name in MAPS or (self.free_form and kind != "nil")):
            value, kind = value or {}, "a map"
        elif kind == "nil" and name in _NULLABLE_LISTS:
            value, kind = [], "a list"
        elif kind == "an integer" and self.free_form:
            kind = "a number"
        return Field(value, kind, (*self.path, str(key)), self.free_form or name in FREE_FORM)

    def select(self, selector: Selector) -> "Field":
        """The field that far below this one. Only the last part may be a key that its map lacks."""
        found = self
        for part in selector:
            found = found._step(part)
        return found

    def _step(self, part: str) -> "Field":
        if self.kind in ("a map", "an object") and part in self.value:
            return self.child(part)
        if self.kind == "a map":
            return Field(None, "absent", (*self.path, part))
        if self.kind == "a list":
            if part.isascii() and part.isdigit() and len(part) < 10 and int(part) < len(self.value):
                return self.child(int(part))
            raise self.refusal(f'has no item "{part}"; use "any" or "all" to test its items')
        if self.kind == "an object":
            raise self.refusal(f'has no field "{part}"; it has {", ".join(sorted(self.value))}')
        advice = '; put an "is not nil" test before this one' if self.kind in ("nil", "absent") else ""
        raise self.refusal(f'is {self.kind}, so it has no "{part}"{advice}')

    def refusal(self, reason: str) -> FilterError:
        return FilterError(f"The filter cannot be applied: {'.'.join(self.path) or 'the record'} {reason}.")
