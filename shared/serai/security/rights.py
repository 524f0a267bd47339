"""What a caller may do."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from serai.security.capabilities import (
    NAMESPACE,
    Access,
    Capability,
    OperatorCapability,
    PoolCapability,
    Scope,
    VariableCapability,
    VolumeCapability,
)
from serai.security.grants import Grants

__all__ = ["DIRECT", "MANAGEMENT", "NOBODY", "NO_RIGHTS", "READ_ONLY", "Caller", "Capability", "Rights"]

KINDS = ("namespaces", "node_pools", "host_volumes", "variables", "scopes")


def variable_label(namespace: str, path: str) -> str:
    """A variable's namespace and path as one name, since the closest glob is chosen over both together."""
    return f"{namespace}\0{path}"


@dataclass(frozen=True)
class Rights:
    """A method that takes several capabilities asks for any one of them, and with none, for any capability at all."""

    management: bool = False
    """May do everything, whatever the other fields say."""
    namespaces: Grants = field(default_factory=Grants)
    node_pools: Grants = field(default_factory=Grants)
    host_volumes: Grants = field(default_factory=Grants)
    variables: Grants = field(default_factory=Grants)
    scopes: Grants = field(default_factory=Grants)

    @classmethod
    def merged(cls, policies: Iterable["Rights"]) -> "Rights":
        """The rights of a token with all of these policies."""
        each = list(policies)
        kinds = {kind: Grants.of(rule for rights in each for rule in getattr(rights, kind).rules) for kind in KINDS}
        return cls(any(rights.management for rights in each), **kinds)

    def in_namespace(self, namespace: str, *any_of: Capability) -> bool:
        return self.management or self.namespaces.allow(namespace, any_of)

    def in_any_namespace(self, *any_of: Capability) -> bool:
        return self.management or self.namespaces.allow_somewhere(any_of)

    def on_node_pool(self, pool: str, *any_of: PoolCapability) -> bool:
        return self.management or self.node_pools.allow(pool, any_of)

    def on_any_node_pool(self, *any_of: PoolCapability) -> bool:
        return self.management or self.node_pools.allow_somewhere(any_of)

    def on_host_volume(self, name: str, *any_of: VolumeCapability) -> bool:
        return self.management or self.host_volumes.allow(name, any_of)

    def on_variable(self, namespace: str, path: str, capability: VariableCapability) -> bool:
        return self.management or self.variables.allow(variable_label(namespace, path), (capability,))

    def on_any_variable(self, capability: VariableCapability) -> bool:
        return self.management or self.variables.allow_somewhere((capability,))

    def may(self, scope: Scope, access: Access | OperatorCapability) -> bool:
        return self.management or self.scopes.allow(scope, (access,))

    @cached_property
    def digest(self) -> str:
        """The same for equal rights, and different otherwise."""
        rules = [[(label, sorted(granted)) for label, granted in getattr(self, kind).rules] for kind in KINDS]
        return hashlib.sha256(repr((self.management, rules)).encode()).hexdigest()


MANAGEMENT = Rights(management=True)
NO_RIGHTS = Rights()
READ_ONLY = Rights(
    namespaces=Grants.of([("*", NAMESPACE.granted("read-logs", "plan-job", policy="read"))]),
    node_pools=Grants.of([("*", frozenset({"read"}))]),
    scopes=Grants.of((scope, frozenset({"read"})) for scope in ("node", "agent", "operator")),
)
"""Those of SERAI_HTTP_READ_TOKEN: it may parse, validate and plan, and read all but ACL records and variables.

Nor may it read an allocation's files, since templates write variables into those.
"""


@dataclass(frozen=True)
class Caller:
    """Whoever sent a request."""

    name: str = ""
    """What the changes that they make are recorded under. Never a secret."""
    accessor_id: str = ""
    """The public ID of their ACL token, if they sent one."""
    rights: Rights = NO_RIGHTS

    @property
    def key(self) -> str:
        """For caches of answers. It differs whenever the rights or the token differ."""
        return f"{self.accessor_id}:{self.rights.digest}"


DIRECT = Caller(rights=MANAGEMENT)
"""Whoever reaches Redis directly, or an API that asks for no token."""
NOBODY = Caller()
"""The caller of a path that is public or that checks a credential of its own."""
