"""Settings of the probe alone."""

from pathlib import Path

from pydantic import Field

from serai.host.settings import NodeSettings


class ProbeSettings(NodeSettings):
    cpu_total_mhz: int | None = Field(
        None, ge=1, le=10**12, description="The node's CPU, in place of cores times their frequency."
    )
    memory_total_mb: int | None = Field(
        None, ge=1, le=10**12, description="The node's memory, in place of what the kernel reports."
    )
    disk_total_mb: int | None = Field(
        None, ge=1, le=10**12, description="The node's disk, in place of the size of the data folder's volume."
    )
    probe_dir: Path = Field(Path("/etc/serai/probes"), description="The folder of executables that print attributes.")
    probe_interval_s: float = Field(1, ge=0.1, le=86400, description="Seconds between runs of each such executable.")
