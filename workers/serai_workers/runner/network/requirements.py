"""What the runner needs to make networks. It logs what it lacks, and tells the probe, so that such groups wait."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import structlog

from serai.host import network_lacks
from serai.host.cni import find_plugin
from serai.host.network_lacks import NetworkLack
from serai.model.wording import listed
from serai_workers.runner.network import bridge, iptables, namespace
from serai_workers.runner.network.cni import CniError
from serai_workers.runner.network.settings import NetworkSettings
from serai_workers.runner.state import tmpfs

INTERVAL_S = 2
_EVERY_MODE, _BRIDGE = ("bridge", "cni", "none"), ("bridge",)

log = structlog.get_logger()


class NetworkRequirements:
    def __init__(self, settings: NetworkSettings) -> None:
        self._settings, self._in_container = settings, settings.host_root != Path("/")
        self._of_process = tuple(_lacks_of_process(self._in_container))
        self._working_iptables: str | None = None
        self._logged: tuple[NetworkLack, ...] = ()

    def watch(self, stopping: threading.Event) -> None:
        """Keeps the report up to date, since programs may be installed or removed while the runner runs."""
        while not stopping.wait(INTERVAL_S):
            self.report()

    def report(self) -> None:
        lacks = (*self._of_process, *self._lacks_of_programs())
        for lack in lacks:
            if lack not in self._logged:
                # Many machines have no use for CNI plugins.
                say = log.info if lack.plugins else log.warning
                say("cannot make some networks", modes=",".join(lack.modes), needs=lack.need)
        if self._logged and not lacks:
            log.info("can make every kind of network")
        self._logged = lacks
        if lacks != network_lacks.load(self._settings.data_dir):
            with suppress(OSError):  # The disk is full, and the next report tries again.
                network_lacks.save(self._settings.data_dir, lacks)

    def _lacks_of_programs(self) -> Iterator[NetworkLack]:
        if sys.platform != "linux":
            return
        cni_path = self._settings.cni_path
        if missing := tuple(name for name in bridge.PLUGINS if not _has_plugin(name, cni_path)):
            need = f"the CNI plugins {listed(missing, most=len(missing))} in {cni_path}"
            yield NetworkLack(modes=_BRIDGE, need=need, plugins=missing)
        if not (program := iptables.find()):
            yield NetworkLack(modes=_BRIDGE, need="iptables on its PATH")
        elif program != self._working_iptables and not self._of_process:
            if need := self._need_of_iptables(program):
                yield NetworkLack(modes=_BRIDGE, need=need)
            else:
                self._working_iptables = program

    def _need_of_iptables(self, program: str) -> str:
        try:
            iptables.run(program, "-S", "FORWARD")
            if self._in_container and _overruled_by_legacy_tables(program):
                return "the host's kind of iptables: the host drops forwarded packets with iptables-legacy"
        except CniError as error:
            return f"an iptables that works: {error}"
        return ""


def _lacks_of_process(in_container: bool) -> Iterator[NetworkLack]:
    """What stays as it is until the runner is started again."""
    if sys.platform != "linux":
        yield NetworkLack(modes=_EVERY_MODE, need="Linux")
        return
    remedy = "a privileged container" if in_container else "root"
    try:
        namespace.try_creating()
    except OSError as error:
        need = f'{remedy}, for CAP_SYS_ADMIN and CAP_NET_ADMIN: making a namespace gave "{error.strerror}"'
        yield NetworkLack(modes=_EVERY_MODE, need=need)
    else:
        if not os.access("/proc/sys/net/ipv4/ip_forward", os.W_OK):
            yield NetworkLack(modes=_BRIDGE, need=f"{remedy}, to write to /proc/sys/net")
    if in_container and not _is_shared_mount(namespace.RUN_DIR):
        need = f"the host's {namespace.RUN_DIR} as a shared mount (rshared), or the engine cannot see its namespaces"
        yield NetworkLack(modes=_EVERY_MODE, need=need)


def _has_plugin(name: str, cni_path: str) -> bool:
    try:
        return find_plugin(name, cni_path) is not None
    except OSError:
        return False


def _is_shared_mount(path: Path) -> bool:
    try:
        folder = os.open(path, os.O_PATH)
    except OSError:
        return False
    try:
        return tmpfs.propagates(folder)
    finally:
        os.close(folder)


def _overruled_by_legacy_tables(program: str) -> bool:
    """The kernel has two firewalls, and a packet that one accepts is still dropped by the other."""
    legacy, tables = iptables.find("iptables-legacy"), Path("/proc/net/ip_tables_names")
    # Asking for a table that is not there would make it.
    if not (legacy and tables.exists() and "filter" in tables.read_text().split()):
        return False
    return "nf_tables" in iptables.run(program, "-V") and "-P FORWARD DROP" in iptables.run(legacy, "-S", "FORWARD")
