"""The names that a policy may grant, which are Nomad's, and what each shorthand or broad capability stands for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

DENY = "deny"

JobChange = Literal[
    "register-job",
    "plan-job",
    "revert-job",
    "deregister-job",
    "purge-job",
    "evaluate-job",
    "stable-job",
    "tag-job-version",
    "force-periodic-job",
    "fail-deployment",
    "pause-deployment",
    "promote-deployment",
    "unblock-deployment",
    "cancel-deployment",
    "set-alloc-health-deployment",
    "gc-allocation",
    "pause-allocation",
    "delete-service-registration",
]
"""The parts of `submit-job`, which grants them all. A rule asks for the part, so that either lets the caller in."""

Capability = Literal[
    "list-jobs",
    "parse-job",
    "read-job",
    "submit-job",
    JobChange,
    "dispatch-job",
    "read-logs",
    "read-fs",
    "alloc-exec",
    "alloc-node-exec",
    "alloc-lifecycle",
    "list-scaling-policies",
    "read-scaling-policy",
    "read-job-scaling",
    "scale-job",
    "csi-register-plugin",
    "csi-write-volume",
    "csi-read-volume",
    "csi-list-volume",
    "csi-mount-volume",
    "host-volume-create",
    "host-volume-register",
    "host-volume-read",
    "host-volume-write",
    "host-volume-delete",
    "sentinel-override",
    "submit-recommendation",
]
PoolCapability = Literal["read", "write", "delete"]
VolumeCapability = Literal["mount-readonly", "mount-readwrite"]
VariableCapability = Literal["list", "read", "write", "destroy"]
OperatorCapability = Literal["snapshot-save", "license-read", "keyring-rotate", "keyring-read", "keyring-delete"]
Scope = Literal["node", "agent", "operator"]
Access = Literal["read", "write"]


@dataclass(frozen=True)
class Vocabulary:
    """What one kind of rule may say, besides `deny`."""

    capabilities: tuple[str, ...] = ()
    shorthands: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The values of `policy`."""
    implied: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def granted(self, *capabilities: str, policy: str = "") -> frozenset[str]:
        """Everything that a rule with these fields grants."""
        named = {*capabilities, *((DENY,) if policy == DENY else self.shorthands[policy] if policy else ())}
        return frozenset(named.union(*(self.implied.get(name, ()) for name in named)))


_READ_SCALING = ("list-scaling-policies", "read-scaling-policy", "read-job-scaling")
_READ = ("list-jobs", "parse-job", "read-job", "csi-list-volume", "csi-read-volume", "host-volume-read", *_READ_SCALING)
_WRITE = (
    *("submit-job", "dispatch-job", "scale-job", "read-logs", "read-fs", "alloc-exec", "alloc-lifecycle"),
    *("csi-write-volume", "csi-mount-volume", "host-volume-create", "submit-recommendation"),
)

NAMESPACE = Vocabulary(
    get_args(Capability),
    {"read": _READ, "write": (*_READ, *_WRITE), "scale": (*_READ_SCALING, "read-job", "scale-job")},
    {
        "submit-job": get_args(JobChange),
        "host-volume-create": ("host-volume-read",),
        "host-volume-register": ("host-volume-read", "host-volume-create"),
        "host-volume-write": ("host-volume-read", "host-volume-create", "host-volume-register", "host-volume-delete"),
    },
)
NODE_POOL = Vocabulary(get_args(PoolCapability), {"read": ("read",), "write": get_args(PoolCapability)})
HOST_VOLUME = Vocabulary(
    get_args(VolumeCapability),
    {"read": ("mount-readonly",), "write": ("mount-readwrite",)},
    {"mount-readwrite": ("mount-readonly",)},
)
VARIABLES = Vocabulary(get_args(VariableCapability), implied={"read": ("list",)})
READ_OR_WRITE = Vocabulary(shorthands={"read": ("read",), "write": ("read", "write")})
OPERATOR = Vocabulary(
    get_args(OperatorCapability),
    {"read": ("read", "license-read", "keyring-read"), "write": ("read", "write", *get_args(OperatorCapability))},
)
