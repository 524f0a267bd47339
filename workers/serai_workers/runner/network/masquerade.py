"""Removing the masquerade rules that a plugin can no longer find.

The bridge and ptp plugins read an allocation's address from its interface. With the interface or the namespace gone,
their DEL succeeds and leaves the rules.
"""

import shlex
from functools import partial

from serai_workers.runner.network import iptables


def remove_rules(network_name: str, container_id: str, *, ipv6: bool) -> None:
    comment = f'name: "{network_name}" id: "{container_id}"'
    for program in filter(None, map(iptables.find, ("iptables", "ip6tables") if ipv6 else ("iptables",))):
        nat = partial(iptables.run, program, "-t", "nat")
        for line in nat("-S", "POSTROUTING").splitlines():
            if container_id in line and comment in (words := shlex.split(line)):
                chain = words[words.index("-j") + 1]
                nat("-D", *words[1:])
                nat("-F", chain)
                nat("-X", chain)
