"""The short forms in which the container drivers write sizes, devices and host names."""

import re
from contextlib import suppress
from ipaddress import ip_address
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator
from pydantic_core import PydanticCustomError

from serai.model.drivers.config import ConfigBlock

_SIZE = re.compile(r"(\d{1,19}(?:\.\d{1,19})?) ?(?:([kmgt])i?)?b?", re.IGNORECASE | re.ASCII)
_DEVICE = re.compile(r"(/[^:]*)(?::(/[^:]*))?(?::([rwm]{1,3}))?")


class HostDevice(ConfigBlock):
    host_path: str
    container_path: str = ""
    cgroup_permissions: str = "rwm"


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


def _extra_host(text: str) -> str:
    """As `name:address`, with no brackets around the address."""
    name, _, address = text.partition("=" if "=" in text else ":")
    address = address.strip().removeprefix("[").removesuffix("]")
    with suppress(ValueError):
        is_address = address == "host-gateway" or "%" not in str(ip_address(address))
        if is_address and name.strip() and name.isprintable() and ":" not in name:
            return f"{name}:{address}"
    raise bad_value(f'{text!r} is not of the form "name:address"')


ExtraHost = Annotated[str, AfterValidator(_extra_host)]
Bytes = Annotated[int, BeforeValidator(_bytes)]
Device = Annotated[HostDevice, BeforeValidator(_device)]
