"""Letting new connections through to the bridge.

Towards an allocation, the firewall plugin accepts only replies. That is enough until the policy of the FORWARD chain
is DROP, as Docker and ufw make it: from then on no other machine reaches a mapped port.
"""

import threading

from serai_workers.runner.network import iptables
from serai_workers.runner.network.cni import CniError

CHAIN = "CNI-FORWARD"
"""The firewall plugin's chain. It begins with a jump to CNI-ADMIN, so an operator's rules there come first."""

_lock = threading.Lock()


def allow(bridge_name: str, subnet: str) -> None:
    """Adds the rule unless it is there. Like the bridge, it stays when the last allocation has gone."""
    if not (program := iptables.find()):
        raise CniError("iptables is not installed")
    rule = (CHAIN, "-d", subnet, "-o", bridge_name, "-m", "comment", "--comment", "serai bridge", "-j", "ACCEPT")
    with _lock:
        if iptables.attempt(program, "-C", *rule).code:
            iptables.run(program, "-A", *rule)
