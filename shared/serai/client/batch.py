"""Batch work from a script: a command with no job file, and the results of jobs."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

from serai.client.command_job import Command, command_job, time_limit_meta
from serai.client.dependencies import After, AfterFailure, dependency_meta, with_meta
from serai.client.handle import Handle
from serai.client.submitting import SubmitCalls
from serai.client.waiting import Awaited
from serai.model.outcome import Outcome
from serai.model.problem import JobError, PermissionDeniedError, Problem

_NO_RAW_EXEC = (
    "start the machines with -raw-exec, as in `serai dev -raw-exec`, or with SERAI_RAW_EXEC=true; "
    'or isolate the command from the caller\'s files, with the driver "exec" or an image'
)


class BatchCalls(SubmitCalls):
    def run(
        self,
        argv: Sequence[str | PathLike[str]],
        *,
        count: int = 1,
        memory_mb: int | None = None,
        cpu_mhz: int | None = None,
        gpus: int = 0,
        env: Mapping[str, str] | None = None,
        cwd: str | PathLike[str] | None = None,
        image: str | None = None,
        driver: str | None = None,
        retries: int = 0,
        time_limit_s: float | None = None,
        after: After = (),
        after_failure: AfterFailure | None = None,
    ) -> Handle:
        """Queues a batch job of `count` copies of a command. Each has its number in `$NOMAD_ALLOC_INDEX`.

        By default the driver is raw_exec, and the command runs in this process's folder with its PATH, on which this
        Python comes first. `cwd=""` means the task's own folder. With an `image` the driver is docker.
        A copy that fails is started again `retries` times. Raises JobError if there are nodes and none has the driver.
        """
        command = Command(argv, count, memory_mb, cpu_mhz, gpus, env or {}, cwd, image, driver, retries)
        meta = time_limit_meta(time_limit_s) | dependency_meta(after, after_failure, self.namespace)
        return submit_command(self, command, [str(Path(sys.executable).parent), *os.get_exec_path()], meta)

    def result(self, job_id: str, timeout: float | None = None) -> Outcome:
        """Waits for a batch job to end, and returns its outcome, as `Handle.result` does. The ID must be whole."""
        return Awaited(self._cluster, self.namespace, job_id).result(timeout)


def submit_command(
    client: SubmitCalls, command: Command, search_path: Sequence[str], meta: Mapping[str, str]
) -> Handle:
    job = with_meta(command_job(command, search_path), meta)
    driver = job.groups[0].tasks[0].driver
    with suppress(PermissionDeniedError):  # The submission then says which right is missing.
        if client._cluster.lacks_driver(client._key(job.id), driver):
            hint = _NO_RAW_EXEC if driver == "raw_exec" else "`serai probe` on a machine says what it lacks"
            raise JobError([Problem(f'No node offers the driver "{driver}", so nothing was queued', hint=hint)])
    return client.submit(job)
