"""NVIDIA's GPUs, read through the driver's management library (NVML). A GPU in MIG mode counts as its instances."""

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from serai.model.device import HEALTHY, INELIGIBLE, devices_in, key_of
from serai.model.node import Note
from serai.model.problem import SeraiError
from serai_workers.probe.reading import Reading

LIBRARY = "libnvidia-ml.so.1"
ABOUT = "device.nvidia/gpu/"

INTERVAL_S = 5
"""Longer than that of other probes, since opening the library wakes an idle GPU."""

_CONTROL_FILES = ("/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools")
_LANE_MB_PER_S = {1: 250, 2: 500, 3: 985, 4: 1969, 5: 3938, 6: 7563}
"""By PCI Express generation."""


def load_nvml() -> Any:
    """The module of nvidia-ml-py, or None on a machine without the driver's library."""
    try:
        ctypes.CDLL(LIBRARY)
    except OSError:
        return None
    import pynvml

    return pynvml


class NvidiaGpus:
    def __init__(self, root: Path, load: Callable[[], Any] = load_nvml) -> None:
        self._root, self._load = root, load
        self._nvml: Any = None
        self._by_index: dict[int, dict[str, str]] = {}
        """The last attributes of each GPU, since one that does not answer cannot say which it is."""

    def __call__(self) -> Reading:
        nvml = self._nvml = self._nvml or self._load()
        if nvml is None:
            return Reading()
        try:
            # Left open, the library would keep the driver from being unloaded and a GPU from being reset.
            nvml.nvmlInit()
            try:
                return self._read(nvml)
            finally:
                nvml.nvmlShutdown()
        except nvml.NVMLError as error:
            message = f"NVIDIA's driver does not answer: {error}"
        if not self._by_index:
            raise SeraiError(message)
        # After an upgrade of the driver, for one, running tasks go on and new ones cannot start.
        known = self._known()
        attributes = known | {each.key: f"{INELIGIBLE}: {message}" for each in devices_in(known) if not each.failed}
        return Reading(attributes, (Note(probe="nvidia", about=ABOUT, message=message, failed=True),))

    def _read(self, nvml: Any) -> Reading:
        answered: dict[int, dict[str, str]] = {}
        failed: dict[int, dict[str, str]] = {}
        notes = []
        for index in range(nvml.nvmlDeviceGetCount()):
            try:
                answered[index] = dict(_Gpu(nvml, nvml.nvmlDeviceGetHandleByIndex(index), self._root).attributes())
            except nvml.NVMLError as error:
                notes.append(Note(probe="nvidia", about=ABOUT, message=f"GPU {index} does not answer: {error}"))
                last = self._by_index.get(index, {})
                failed[index] = last | {each.key: f"failed: {error}" for each in devices_in(last)}
        # Indexes shift when a GPU goes, so what a GPU says of itself comes last, and wins.
        self._by_index = failed | answered
        if answered and not (self._root / "dev/nvidia-uvm").exists():
            message = "/dev/nvidia-uvm is missing, so CUDA fails in a sandbox; run `nvidia-modprobe -u -c 0` at boot"
            notes.append(Note(probe="nvidia", about=ABOUT, message=message))
        return Reading(self._known(), tuple(notes))

    def _known(self) -> dict[str, str]:
        return {key: value for attributes in self._by_index.values() for key, value in attributes.items()}


class _Gpu:
    """One physical GPU. Each method raises NVMLError if it has stopped answering."""

    def __init__(self, nvml: Any, handle: Any, root: Path) -> None:
        self._nvml, self._handle, self._root = nvml, handle, root

    def attributes(self) -> Iterator[tuple[str, str]]:
        nvml, health, shared = self._nvml, self._health(), self._facts()
        minor = self._ask("MinorNumber")
        paths = [f"/dev/nvidia{minor}", *_CONTROL_FILES]
        mig = self._ask("MigMode")
        instances = list(self._mig_instances(minor)) if mig and mig[0] else [(self._handle, [])]
        for handle, more_paths in instances:
            key = key_of("nvidia", "gpu", nvml.nvmlDeviceGetUUID(handle))
            memory, bar1 = (self._ask(name, handle=handle) for name in ("MemoryInfo", "BAR1MemoryInfo"))
            own = {
                "model": self._ask("Name", handle=handle),
                "memory": memory and f"{memory.total >> 20} MiB",
                "bar1": bar1 and f"{bar1.bar1Total >> 20} MiB",
                "paths": ",".join(path for path in (*paths, *more_paths) if (self._root / path[1:]).exists()),
            }
            yield key, health
            yield from ((f"{key}/{name}", value) for name, value in (shared | own).items() if value)

    def _ask(self, name: str, *arguments: int, handle: Any = None) -> Any:
        """One answer of the library, or None if this GPU or driver gives none."""
        nvml = self._nvml
        try:
            return getattr(nvml, f"nvmlDeviceGet{name}")(self._handle if handle is None else handle, *arguments)
        except nvml.NVMLError as error:
            if error.value in (nvml.NVML_ERROR_GPU_IS_LOST, nvml.NVML_ERROR_RESET_REQUIRED):
                raise
            return None

    def _facts(self) -> dict[str, str | None]:
        """Limits and not present values, which would change the node at every reading."""
        nvml, ask = self._nvml, self._ask
        milliwatts, capability = ask("PowerManagementLimit"), ask("CudaComputeCapability")
        cores_mhz, memory_mhz = ask("MaxClockInfo", nvml.NVML_CLOCK_GRAPHICS), ask("MaxClockInfo", nvml.NVML_CLOCK_MEM)
        bandwidth = _LANE_MB_PER_S.get(ask("MaxPcieLinkGeneration"), 0) * (ask("MaxPcieLinkWidth") or 0)
        switches = {0: "Disabled", 1: "Enabled"}
        return {
            "driver_version": nvml.nvmlSystemGetDriverVersion(),
            "power": f"{milliwatts // 1000} W" if milliwatts else None,
            "cores_clock": f"{cores_mhz} MHz" if cores_mhz else None,
            "memory_clock": f"{memory_mhz} MHz" if memory_mhz else None,
            "pci_bandwidth": f"{bandwidth} MB/s" if bandwidth else None,
            "display_state": switches.get(ask("DisplayActive")),
            "persistence_mode": switches.get(ask("PersistenceMode")),
            "compute_capability": capability and "{}.{}".format(*capability),
        }

    def _health(self) -> str:
        nvml = self._nvml
        _, _, pending, failed = self._ask("RemappedRows") or (0, 0, False, False)
        if failed:
            return "failed: its memory has faults that cannot be remapped"
        errors = self._ask("TotalEccErrors", nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, nvml.NVML_VOLATILE_ECC)
        # The driver itself ends a process that such an error hits.
        return (
            f"{INELIGIBLE}: it has had uncorrectable memory errors, and needs a reset" if errors or pending else HEALTHY
        )

    def _mig_instances(self, minor: int) -> Iterator[tuple[Any, list[str]]]:
        """Each instance's handle, and the device files that give access to it."""
        for index in range(self._ask("MaxMigDeviceCount") or 0):
            if (handle := self._ask("MigDeviceHandleByIndex", index)) is not None:
                gpu, compute = (self._ask(name, handle=handle) for name in ("GpuInstanceId", "ComputeInstanceId"))
                folder = self._root / f"proc/driver/nvidia/capabilities/gpu{minor}/mig/gi{gpu}"
                yield handle, [*_capability_file(folder / "access"), *_capability_file(folder / f"ci{compute}/access")]


def _capability_file(access: Path) -> Iterator[str]:
    with suppress(OSError):
        if found := re.search(r"^DeviceFileMinor: (\d+)", access.read_text(), re.MULTILINE):
            yield f"/dev/nvidia-caps/nvidia-cap{found[1]}"
