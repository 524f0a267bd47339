"""What allocations have left on a test host."""

from pathlib import Path

from tests.support.programs import require


def leftovers(host):
    """Namespaces, links, leases, firewall rules and relays. The bridge, its rule and the shared chains may stay."""
    require("iptables")
    found = [line for line in host.run("cat", "/proc/self/mounts").splitlines() if "/run/serai/" in line]
    found += host.run(
        "sh", "-c", "ls /run/serai/netns /run/serai/ipam/* 2>/dev/null | grep -E '^[0-9a-f]+[.-]'; :"
    ).split()
    found += [
        line for line in host.run("ip", "-o", "link", "show", "type", "veth").splitlines() if ": eth0@" not in line
    ]
    for line in host.run("iptables-save").splitlines():
        per_allocation = line.startswith(":CNI-") and len(line.split()[0]) > len(":CNI-HOSTPORT-SETMARK")
        if per_allocation or ("172.26." in line and "serai bridge" not in line) or 'id: \\"' in line:
            found.append(line)
    for pid in host.processes():
        try:
            if b"relay_process.py" in Path(f"/proc/{pid}/cmdline").read_bytes():
                found.append(f"relay {pid}")
        except OSError:
            continue
    return found
