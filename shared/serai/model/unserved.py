"""Nomad's features that serai lacks, with the commands and routes of each, so that a refusal can name the feature."""

import re
from typing import NamedTuple


class Feature(NamedTuple):
    name: str
    instead: str
    commands: tuple[str, ...] = ()
    """Each stands for the commands below it too."""
    routes: str = ""
    """A regular expression for the start of a path, after `/v1/`."""

    def describe(self) -> str:
        return f"serai has no {self.name}: {self.instead}."


FEATURES = (
    Feature(
        "single sign-on (auth methods, binding rules and login)",
        "make a token with `serai acl token create`",
        ("acl auth-method", "acl binding-rule", "login"),
        "acl/(auth-methods?|binding-rules?|login|oidc)",
    ),
    Feature("one-time tokens", "paste a token into the dashboard", routes="acl/token/onetime"),
    Feature(
        "node identities or introduction tokens",
        "a machine joins with a token from `serai node token create`, and renews its own credential",
        ("node identity", "node intro"),
        "(client|acl)/identity",
    ),
    Feature(
        "CSI plugins or CSI volumes",
        "use a host volume, from `serai volume create`",
        ("plugin", "volume deregister", "volume detach", "volume snapshot"),
        "plugins?|volume/csi|volumes/(external|snapshot)",
    ),
    Feature("resource quotas", "give a team its own node pool", ("quota",), "quotas?|quota-usages"),
    Feature("Sentinel policies", "check job files with `serai job validate -strict`", ("sentinel",), "sentinel"),
    Feature(
        "sizing recommendations",
        "`serai job status` shows each task's peak use beside what it asked for",
        ("recommendation",),
        "recommendations?",
    ),
    Feature(
        "licence to read or to report on",
        "it needs none",
        ("license", "operator utilization"),
        "operator/(license|utilization)",
    ),
    Feature(
        "scaling policies for an autoscaler",
        "a group's `scaling` block bounds its count, and `serai job scale` sets it",
        ("scaling",),
        "scaling",
    ),
    Feature(
        "multiregion deployments",
        "a cluster is one region, so no deployment is ever blocked",
        ("deployment unblock",),
        "deployment/unblock",
    ),
    Feature("task schedules to pause", "use `serai alloc stop`", ("alloc pause",), "client/allocation/[^/]+/pause"),
    Feature(
        "Raft or autopilot",
        "Redis holds the state, and `serai doctor` checks it",
        ("operator raft", "operator autopilot"),
        "operator/(raft|autopilot)",
    ),
    Feature(
        "gossip between servers",
        "a worker is a member while it reaches Redis, and `serai server members` lists them",
        ("operator gossip", "server join", "server force-leave"),
        "agent/(join|force-leave|keyring)",
    ),
    Feature(
        "list of servers to set on a node",
        "a machine learns the api workers' addresses from the cluster",
        ("node config",),
        "agent/servers",
    ),
    Feature(
        "streams of an agent's own log, profiles or debug bundles",
        "read each worker's log, `serai events -f` and `serai doctor`",
        ("monitor", "operator debug", "operator client-state"),
        "agent/(monitor|pprof|host)",
    ),
    Feature(
        "scheduler threads to configure",
        "start more of `serai worker placement`, and see `serai queue status`",
        routes="agent/schedulers",
    ),
    Feature(
        "collection of a node's folders on request",
        "each runner deletes those of finished allocations by itself",
        routes="client/(gc|allocation/[^/]+/gc)",
    ),
    Feature(
        "deletion of a service's instance by hand",
        "it goes when its allocation ends, so use `serai alloc stop`",
        ("service delete",),
        "service/[^/]+/[^/]+",
    ),
    Feature("route for the Nomad UI's job list", "use `/v1/jobs`", routes="jobs/statuses"),
    Feature("route for a dispatch's raw payload", "send it in base64 to `dispatch`", routes="job/.+/dispatch/payload"),
    Feature(
        "dump or redaction of a snapshot",
        "a snapshot is gzipped JSON without the root key, and `serai snapshot inspect` sums it up",
        ("operator snapshot state", "operator snapshot redact"),
    ),
    Feature("upgrade check", "`serai doctor` checks the cluster", routes="operator/upgrade-check"),
    Feature(
        "command for raw requests",
        "use curl, or `nomad operator api`, with the API's address",
        ("operator api", "operator metrics"),
    ),
    Feature("formatter", "`nomad fmt` works on the same files", ("fmt",)),
    Feature("agent configuration files of Nomad's kind", "`serai doctor` checks the settings", ("config",)),
    Feature("setup helpers for Consul and Vault", "follow the pages on them in docs/how-to", ("setup",)),
    Feature("commands for single certificates", "`serai tls init` makes the CA and the API's", ("tls ca", "tls cert")),
    Feature("command that opens a browser", "the dashboard is at the API's address", ("ui",)),
    Feature(
        "example files for pools and volumes",
        "docs/reference/pool-files.md and docs/how-to/storage.md have some",
        ("node pool init", "pool init", "volume init"),
    ),
)


def of_route(path: str) -> Feature | None:
    return next((each for each in FEATURES if each.routes and re.match(f"/v1/({each.routes})(/|$)", path)), None)


def of_command(words: str) -> Feature | None:
    """`words` are those of the command line, such as `quota list`."""
    return next((each for each in FEATURES if any(f"{words} ".startswith(f"{c} ") for c in each.commands)), None)
