"""How a driver, given by its name, isolates its tasks."""

from serai.model.drivers import DRIVER_CONFIGS
from serai.model.drivers.config import DriverConfig


def has_own_root(driver: str) -> bool:
    """Whether its tasks see their folders as /alloc, /local and /secrets."""
    return DRIVER_CONFIGS.get(driver, DriverConfig).own_root


def is_container(driver: str) -> bool:
    return DRIVER_CONFIGS.get(driver, DriverConfig).container


def is_isolated(driver: str) -> bool:
    """Whether its tasks are known to be kept from the machine's files."""
    return driver in DRIVER_CONFIGS and driver != "raw_exec"


def is_host_process(driver: str) -> bool:
    """Whether it is one of serai's drivers, and runs a program with no container engine."""
    return driver in DRIVER_CONFIGS and not is_container(driver)
