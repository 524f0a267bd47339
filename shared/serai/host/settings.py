"""Settings that the probe and the runner of one machine share."""

import json
import re
import socket
from pathlib import Path, PurePosixPath
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator, model_validator
from pydantic_settings import NoDecode

from serai.model.join_text import JoinText
from serai.model.node import HostVolume, Reserved
from serai.settings import Settings


def _as_text(value: object) -> object:
    return json.dumps(value) if isinstance(value, bool | int | float) else value


def _ranges(value: object) -> object:
    """The numbers that a text such as `22,8000-8002` stands for."""
    if not isinstance(value, str):
        return value
    numbers: set[int] = set()
    for part in filter(None, map(str.strip, value.split(","))):
        ends = [end.strip() for end in part.split("-")]
        if len(ends) > 2 or not all(map(str.isdecimal, ends)) or not int(ends[0]) <= int(ends[-1]) <= 65535:
            raise ValueError(f'"{part}" is neither a number up to 65535 nor a range such as 8000-8100')
        numbers.update(range(int(ends[0]), int(ends[-1]) + 1))
    return sorted(numbers)


def _volume_fields(value: object) -> object:
    # A misspelt read_only would otherwise leave the volume writable.
    if isinstance(value, dict) and (unknown := sorted(value.keys() - {"path", "read_only"})):
        raise ValueError(f'"{unknown[0]}" is not a field of a volume, which has path and read_only')
    return {"path": value} if isinstance(value, str) else value


def _absolute(volume: HostVolume) -> HostVolume:
    if not PurePosixPath(volume.path).is_absolute():
        raise ValueError(f'the path "{volume.path}" is not absolute')
    return volume


Text = Annotated[str, BeforeValidator(_as_text)]
Ranges = Annotated[tuple[int, ...], NoDecode, BeforeValidator(_ranges)]
Volume = Annotated[
    HostVolume,
    BeforeValidator(_volume_fields),
    AfterValidator(_absolute),
]


class NodeSettings(Settings):
    join_token: SecretStr | None = Field(
        None, description="From `serai node token create`: join the cluster through its API, with no Redis."
    )
    addr: str = Field("", description="The API's addresses, joined by commas. Default: those in the join token.")
    cacert: Path | None = Field(None, description="The CA of the API. Default: the one that the join token pins.")
    node_name: str = Field(
        default_factory=socket.gethostname, min_length=1, max_length=253, description="Default: the host name."
    )
    node_pool: str = Field("default", description="The pool that the node is in. Default: that of its join token.")
    node_class: str = Field("", description="What jobs read as ${node.class}.")
    datacenter: str = Field("dc1", min_length=1, description="The datacenter that the node is in.")
    meta: dict[str, Text] = Field(default_factory=dict, description="What jobs read as ${meta.*}, as a JSON object.")
    attributes: dict[str, Text] = Field(
        default_factory=dict, description="Fixed attributes, as a JSON object. They win over probed ones."
    )
    cni_path: str = Field("/opt/cni/bin", description="The folders that hold CNI plugins, joined by colons.")
    cni_config_dir: Path = Field(Path("/opt/cni/config"), description='The folder of networks for mode = "cni/<name>".')
    raw_exec: bool = Field(False, description="Let jobs run commands on this machine with no isolation.")
    exec: bool = Field(True, description="Offer the exec, java and exec2 drivers, where the machine can isolate them.")
    apply_sysctls: bool = Field(False, description="Let the node's pool change this machine's kernel settings.")
    reserved_cpu_mhz: int = Field(0, ge=0, description="CPU that allocations may not take.")
    reserved_memory_mb: int = Field(0, ge=0, description="Memory that allocations may not take.")
    reserved_disk_mb: int = Field(0, ge=0, description="Disk that allocations may not take.")
    reserved_ports: Ranges = Field((), description="Ports that allocations may not take: 22,8000-8100.")
    reserved_cores: Ranges = Field((), description="CPU cores that allocations may not take: 0-1.")
    min_dynamic_port: int = Field(20000, ge=1, le=65535, description="The lowest port to hand out.")
    max_dynamic_port: int = Field(32000, ge=1, le=65535, description="The highest port to hand out.")
    host_volumes: dict[str, Volume] = Field(
        default_factory=dict,
        description='Folders that jobs may mount, as JSON: {"certs": {"path": "/etc/ssl", "read_only": true}}.',
    )
    host_networks: dict[str, str] = Field(
        default_factory=dict,
        description='Named networks, each an interface, address or CIDR, as JSON: {"private": "10.0.0.0/8"}. '
        'The one named "default" gives the node its address.',
    )
    host_root: Path = Field(Path("/"), description="Where the host's /proc, /sys and /etc are, seen from a container.")
    heartbeat_ttl_s: float = Field(20, ge=1, le=86400, description="Seconds of silence after which the node is down.")

    @field_validator("join_token")
    @classmethod
    def _is_a_join_token(cls, token: SecretStr | None) -> SecretStr | None:
        if token:
            JoinText.decode(token.get_secret_value())
        return token

    @field_validator("node_pool")
    @classmethod
    def _is_a_real_pool(cls, pool: str) -> str:
        if pool == "all":
            raise ValueError('"all" stands for every pool, so no node can be put in it')
        if not re.fullmatch(r"[\w-]{1,128}", pool, re.ASCII):
            raise ValueError('a pool\'s name has 1 to 128 letters, digits, "-" and "_"')
        return pool

    @field_validator("datacenter")
    @classmethod
    def _is_no_pattern(cls, datacenter: str) -> str:
        if "*" in datacenter:
            raise ValueError('"*" is a wildcard in jobs, so no datacenter can have it in its name')
        return datacenter

    @model_validator(mode="after")
    def _dynamic_ports_are_in_order(self) -> Self:
        if self.min_dynamic_port > self.max_dynamic_port:
            raise ValueError("min_dynamic_port is above max_dynamic_port")
        return self

    @property
    def join_text(self) -> JoinText | None:
        return JoinText.decode(self.join_token.get_secret_value()) if self.join_token else None

    @property
    def reserved(self) -> Reserved:
        return Reserved(
            cpu_mhz=self.reserved_cpu_mhz,
            memory_mb=self.reserved_memory_mb,
            disk_mb=self.reserved_disk_mb,
            ports=self.reserved_ports,
            cores=self.reserved_cores,
        )
