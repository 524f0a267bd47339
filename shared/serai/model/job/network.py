"""A group's network and ports."""

from serai.model.job.fields import Block, field, label


class Port(Block):
    """A port on the node, fixed or picked at placement."""

    label: str = label("The name that services and `NOMAD_PORT_<label>` use.")
    static: int = field(0, "The port on the node; 0 picks a free one.", api="Value")
    to: int = field(0, "The port inside the network namespace; 0 or -1 means the same as outside.")
    host_network: str = field("default", "The node's network to take the address from.")
    ignore_collision: bool = field(False, "Share a static port with other allocations.")


class Dns(Block):
    """The resolver that tasks see."""

    servers: list[str] = field(list, "Name servers.")
    searches: list[str] = field(list, "Search domains.")
    options: list[str] = field(list, "Resolver options.")


class Cni(Block):
    """Settings for CNI plugins."""

    args: dict[str, str] = field(dict, "Passed in `CNI_ARGS`.")


class Network(Block):
    """The network that a group's tasks share."""

    mode: str = field("host", "`host`, `bridge`, `none` or `cni/<name>`.")
    ports: list[Port] = field(list, "In JSON, `ReservedPorts` and `DynamicPorts`.", hcl="port", api=False)
    hostname: str = field("", "The host name inside a bridge or CNI network.")
    dns: Dns | None = field(None, "The resolver.", api="DNS")
    cni: Cni | None = field(None, "Settings for CNI plugins.", api="CNI")
    mbits: int = field(0, "Obsolete.", api="MBits")
    device: str = field("", "Obsolete.")
    cidr: str = field("", "Obsolete.", api="CIDR")
    ip: str = field("", "Obsolete.", api="IP")

    @property
    def has_namespace(self) -> bool:
        """Whether the group gets a network namespace that CNI plugins set up."""
        return self.mode == "bridge" or self.mode.startswith("cni/")
