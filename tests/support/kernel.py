"""A folder that stands for a host's /proc/sys."""

BOOT_VALUES = {
    "kernel.core_pattern": "core",
    "kernel.random.boot_id": "first",
    "net.core.netdev_max_backlog": "1000",
    "net.core.rmem_max": "212992",
    "net.core.somaxconn": "1024",
    "net.ipv4.tcp_rmem": "4096\t131072\t6291456",
    "vm.swappiness": "60",
}


class FakeProc:
    def __init__(self, root):
        self.root = root
        for key, value in BOOT_VALUES.items():
            self[key] = value

    def path(self, key):
        return self.root / "proc/sys" / key.replace(".", "/")

    def __getitem__(self, key):
        return self.path(key).read_text().strip()

    def __setitem__(self, key, value):
        self.path(key).parent.mkdir(parents=True, exist_ok=True)
        self.path(key).write_text(f"{value}\n")
