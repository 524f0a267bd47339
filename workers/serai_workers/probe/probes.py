"""Every probe of a machine. Where two publish the same attribute, the later one wins."""

from functools import partial

from serai.host.sysctl import Sysctls
from serai.host.vault import VaultClient
from serai.host.vault_settings import vault_is_configured
from serai_workers.probe.fingerprints import (
    cni_networks,
    custom,
    drivers,
    memory,
    network,
    network_modes,
    nvidia,
    system,
    vault,
    volumes,
)
from serai_workers.probe.fingerprints.cni import CniPlugins
from serai_workers.probe.fingerprints.consul import ConsulAgent
from serai_workers.probe.fingerprints.cpu import Cpu
from serai_workers.probe.fingerprints.disk import Disk
from serai_workers.probe.fingerprints.disk_space import DiskSpace
from serai_workers.probe.fingerprints.sandbox_drivers import SandboxDrivers
from serai_workers.probe.reading import Probe
from serai_workers.probe.settings import ProbeSettings
from serai_workers.probe.sysctls import live


def probes(settings: ProbeSettings, sysctls: Probe | None = None) -> tuple[Probe, ...]:
    """Returns the probes to run. `sysctls`, if given, replaces the probe that only reads sysctls."""
    root = settings.host_root
    vault_probe = Probe("vault", partial(vault.read, VaultClient()), vault.INTERVAL_S, about="vault.", grace_s=10)
    return (
        Probe("system", partial(system.read, root), about="os."),
        Probe("cpu", Cpu(root, settings.cpu_total_mhz, settings.reserved), about="cpu."),
        Probe("memory", partial(memory.read, root, settings.memory_total_mb), about="memory."),
        Probe("disk", Disk(settings.data_dir, settings.disk_total_mb), about="unique.storage."),
        Probe("disk_space", DiskSpace(settings.data_dir)),
        Probe("network", partial(network.read, root, settings.host_networks), about="unique.network."),
        Probe("volumes", partial(volumes.read, root, settings.host_volumes)),
        Probe("nvidia", nvidia.NvidiaGpus(root), nvidia.INTERVAL_S, about=nvidia.ABOUT, grace_s=30),
        Probe("raw_exec", partial(drivers.raw_exec, settings.raw_exec), interval_s=3600, about="driver.raw_exec"),
        Probe("exec", SandboxDrivers(settings.exec), about="driver.exec"),
        Probe("docker", drivers.DockerEngine(), about="driver.docker", grace_s=5),
        Probe("podman", drivers.PodmanEngine(), about="driver.podman", grace_s=5),
        Probe(
            "consul",
            ConsulAgent(partial(network.own_address, root, settings.host_networks)),
            about="consul.",
            grace_s=10,
        ),
        *([vault_probe] if vault_is_configured() else []),
        Probe("cni", CniPlugins(settings.cni_path), about="plugins.cni."),
        Probe("cni_networks", partial(cni_networks.read, settings.cni_config_dir), about="plugins.cni.network."),
        Probe(
            "network_modes", partial(network_modes.read, settings.data_dir, settings.cni_path), about="network.mode."
        ),
        sysctls or Probe("sysctl", partial(live.read, Sysctls(root), settings.allow_sysctls), about="sysctl."),
        Probe("custom", partial(custom.find, settings.probe_dir, settings.probe_interval_s)),
    )
