"""Services and their health checks."""

from serai.model.job.connect import Connect, SidecarService
from serai.model.job.credentials import Identity
from serai.model.job.fields import SECOND, Block, field
from serai.model.job.gateway import Gateway


class CheckRestart(Block):
    """Restarts a task whose check keeps failing. On a service, the default for its checks."""

    limit: int = field(0, "Failures in a row before a restart; 0 never restarts.")
    grace_ns: int = field(SECOND, "The wait after a start before failures count.")
    ignore_warnings: bool = field(False, "Count a warning as healthy.")


class Check(Block):
    """A health check."""

    name: str = field("", 'Its name; by default `service: "<name>" check`.')
    type: str = field("", "`http`, `tcp`, `grpc` or `script`.")
    interval_ns: int = field(0, "How often it runs. Required.")
    timeout_ns: int = field(0, "How long it may take. Required.")
    port: str = field("", "A port's label or number; by default the service's.", api="PortLabel")
    address_mode: str = field("", "Whose address to check: `host`, `alloc`, `alloc_ipv6` or `driver`.")
    advertise: str = field("", "Obsolete.")
    path: str = field("", "The HTTP path.")
    protocol: str = field("", "`http` or `https`.")
    method: str = field("", "The HTTP method; GET by default.")
    header: dict[str, list[str]] = field(dict, "HTTP headers.")
    body: str = field("", "The HTTP body.")
    tls_server_name: str = field("", "The TLS server name.", api="TLSServerName")
    tls_skip_verify: bool = field(False, "Do not verify the certificate.", api="TLSSkipVerify")
    grpc_service: str = field("", "The gRPC service to ask about.", api="GRPCService")
    grpc_use_tls: bool = field(False, "Use TLS for gRPC.", api="GRPCUseTLS")
    command: str = field("", "A script check's program.")
    args: list[str] = field(list, "Its arguments.")
    task: str = field("", "The task that it runs in, or that `check_restart` restarts.", api="TaskName")
    expose: bool = field(False, "Let the check through the sidecar proxy.")
    initial_status: str = field("", "`passing`, `warning` or `critical`.")
    notes: str = field("", "Shown in Consul.")
    success_before_passing: int = field(0, "Successes in a row before it passes.")
    failures_before_critical: int = field(0, "Failures in a row before it is critical.")
    failures_before_warning: int = field(0, "Failures in a row before it warns.")
    on_update: str = field("", "How deployments treat it; by default as the service says.")
    check_restart: CheckRestart | None = field(None, "Restart the task on failure.")


class Weights(Block):
    """A service's weight in Consul's DNS answers."""

    passing: int = field(1, "While its checks pass.")
    warning: int = field(1, "While one warns.")


class Service(Block):
    """A service to register while its task or group runs."""

    name: str = field("", "Its name; by default `<job>-<group>[-<task>]`.")
    provider: str = field("consul", "Where it is registered: `consul`, or `nomad` for the built-in catalogue.")
    port: str = field("", "A port's label or number.", api="PortLabel")
    address: str = field("", "An address to advertise in place of the node's.")
    address_mode: str = field("auto", "Whose address: `auto`, `host`, `alloc`, `alloc_ipv6` or `driver`.")
    tags: list[str] = field(list, "Its tags.")
    canary_tags: list[str] = field(list, "Its tags while it is a canary.")
    enable_tag_override: bool = field(False, "Let others change the tags in Consul.")
    meta: dict[str, str] = field(dict, "Its metadata.")
    canary_meta: dict[str, str] = field(dict, "Its metadata while it is a canary.")
    tagged_addresses: dict[str, str] = field(dict, "Further addresses, for Consul.")
    task: str = field("", "The task that a group's service belongs to.", api="TaskName")
    on_update: str = field("require_healthy", "How deployments treat its checks: or `ignore_warnings`, `ignore`.")
    checks: list[Check] = field(list, "Its health checks.", hcl="check")
    check_restart: CheckRestart | None = field(None, "The default for its checks.")
    connect: Connect | None = field(None, "Its place in the mesh.")
    weights: Weights | None = field(None, "Its weight in DNS.")
    identity: Identity | None = field(None, "The identity that registers it.")
    cluster: str = field("default", "The Consul cluster.")
    kind: str = field("", "Its kind in Consul, such as `api-gateway`.")

    @property
    def sidecar(self) -> SidecarService | None:
        return self.connect.sidecar_service if self.connect else None

    @property
    def gateway(self) -> Gateway | None:
        return self.connect.gateway if self.connect else None
