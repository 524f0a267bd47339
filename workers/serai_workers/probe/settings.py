"""Settings of the probe alone."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field
from pydantic_settings import NoDecode

from serai.host.settings import NodeSettings


def _key_patterns(value: object) -> object:
    if not isinstance(value, str):
        return value
    patterns = value.replace(",", " ").split()
    if not all(re.fullmatch(r"[\w.*/-]+", pattern) for pattern in patterns):
        raise ValueError("give keys or patterns joined by commas: kernel.pid_max,net.ipv4.*")
    return patterns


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
    allow_sysctls: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_key_patterns)] = Field(
        (), description="Sysctls that a pool may set beyond the allow-list and its ranges: kernel.pid_max,net.ipv4.*"
    )
