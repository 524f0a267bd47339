"""The network behind `mode = "bridge"`."""

from pathlib import Path

from serai_workers.runner.network.cni import Json

CNI_VERSION = "0.4.0"
PLUGINS = ("bridge", "firewall", "host-local", "portmap")


def network(name: str, subnet: str, leases_dir: Path) -> Json:
    """Returns its CNI configuration list. It has no loopback plugin, since namespaces are made with loopback up."""
    return {
        "cniVersion": CNI_VERSION,
        "name": "serai",
        "plugins": [
            {
                "type": "bridge",
                "bridge": name,
                "isGateway": True,
                "forceAddress": True,
                "ipMasq": True,
                # Lets an allocation reach itself through its own mapped port.
                "hairpinMode": True,
                "ipam": {
                    "type": "host-local",
                    "dataDir": str(leases_dir),
                    "ranges": [[{"subnet": subnet}]],
                    "routes": [{"dst": "0.0.0.0/0"}],
                },
            },
            {"type": "firewall", "backend": "iptables"},
            {"type": "portmap", "capabilities": {"portMappings": True}, "snat": True},
        ],
    }


def name_and_subnet(configuration: Json) -> tuple[str, str]:
    """Those that `network` was given. They may differ from today's settings."""
    plugin = configuration["plugins"][0]
    return plugin["bridge"], plugin["ipam"]["ranges"][0][0]["subnet"]
