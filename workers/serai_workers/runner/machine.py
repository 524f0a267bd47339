"""What every allocation on this machine shares."""

import os
import threading
from collections.abc import Callable

from serai.model.allocation import Allocation, AllocationState
from serai.model.drivers.raw_exec import RawExecConfig
from serai.model.drivers.sandboxed import SANDBOXED_DRIVERS
from serai.model.stored_job import StoredJob
from serai_workers.runner.drivers.protocol import Driver
from serai_workers.runner.drivers.table import DRIVERS
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.extensions import Extensions
from serai_workers.runner.inputs.protocol import Source
from serai_workers.runner.inputs.renderer import Renderer
from serai_workers.runner.metering.sampler import Sampler
from serai_workers.runner.settings import RunnerSettings
from serai_workers.runner.state.local_state import AssignmentRecord, ProgressRecord, TaskRecord
from serai_workers.runner.state.outputs import Outputs
from serai_workers.runner.supervisor.handle import Launcher
from serai_workers.runner.task.prepare import inherited


class Machine:
    def __init__(
        self, settings: RunnerSettings, extensions: Extensions, report: Callable[[str, AllocationState], None]
    ) -> None:
        self.settings, self.extensions, self.report = settings, extensions, report
        self.data_dir = settings.data_dir.resolve()
        self.outputs = Outputs(self.data_dir, settings.result_output_bytes)
        self.host_env = inherited(os.environ, tuple(settings.pass_env.replace(",", " ").split()))
        self.launcher, self.renderer = Launcher(), Renderer()
        self.sampler = Sampler(settings.usage_interval_s)
        # pydantic builds a model's schema on first use, which would otherwise delay the first task.
        records = (AssignmentRecord, ProgressRecord, TaskRecord)
        for model in (StoredJob, Allocation, AllocationState, RawExecConfig, *records):
            model.model_rebuild()
        self._drivers: dict[str, Driver] = {}
        self._sources: dict[str, Source] = {}
        self._lock = threading.Lock()

    def check_driver_allowed(self, driver: str) -> None:
        """Raises `RefusedError` if a job's command, a task's or a script check's, may not run under this driver."""
        if driver in SANDBOXED_DRIVERS and not self.settings.exec:
            raise RefusedError(f'the driver "{driver}" is off on this node, since SERAI_EXEC is false')
        if driver == "raw_exec" and not self.settings.raw_exec:
            raise RefusedError("raw_exec is off on this node; SERAI_RAW_EXEC=true turns it on")

    def driver(self, name: str) -> Driver:
        """Returns the named driver. It is made on first use, so cgroups are left alone where no task needs them."""
        if name not in DRIVERS:
            raise RefusedError(f'the runner has no driver "{name}"; it has {", ".join(DRIVERS)}')
        with self._lock:
            if name not in self._drivers:
                self._drivers[name] = DRIVERS[name](self.settings, self.launcher)
            return self._drivers[name]

    def source(self, system: str) -> Source:
        """Returns what watches that system for templates. It is made on first use."""
        if system not in self.extensions.sources:
            raise RefusedError(f"this runner cannot read from {system}")
        with self._lock:
            if system not in self._sources:
                self._sources[system] = self.extensions.sources[system]()
            return self._sources[system]
