"""The short forms in which the podman and containerd drivers write sizes and devices."""

import re
from typing import Annotated

from pydantic import BeforeValidator
from pydantic_core import PydanticCustomError

from serai.model.drivers.docker import HostDevice

_SIZE = re.compile(r"(\d{1,19}(?:\.\d{1,19})?) ?(?:([kmgt])i?)?b?", re.IGNORECASE | re.ASCII)
_DEVICE = re.compile(r"(/[^:]*)(?::(/[^:]*))?(?::([rwm]{1,3}))?")


def bad_value(reason: str) -> PydanticCustomError:
    """The error for an option whose text is wrong, although it might be right once its `${...}` are filled in."""
    return PydanticCustomError("bad_value", "{reason}", {"reason": reason})


def _bytes(value: object) -> object:
    if not isinstance(value, str) or value.strip() == "-1":
        return value
    if not (size := _SIZE.fullmatch(value.strip() or "0")):
        raise bad_value(f'"{value}" is not a size such as "128m"')
    return int(float(size[1]) * 1024 ** " kmgt".index((size[2] or " ").lower()))


def _device(value: object) -> object:
    if not (device := _DEVICE.fullmatch(str(value))):
        raise bad_value(f'"{value}" is not of the form "/host/device[:/container/device][:rwm]"')
    return HostDevice(host_path=device[1], container_path=device[2] or "", cgroup_permissions=device[3] or "rwm")


Bytes = Annotated[int, BeforeValidator(_bytes)]
Device = Annotated[HostDevice, BeforeValidator(_device)]
