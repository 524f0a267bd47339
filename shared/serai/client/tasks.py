"""Tasks' logs, files, commands, signals and restarts, which go to a runner, and the services that runners register."""

import base64
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Literal

from serai.client import file_reading
from serai.client.base import ClientBase
from serai.client.job_restart import JobRestart
from serai.client.task_session import TaskSession, terminal_size
from serai.model.problem import SeraiError
from serai.model.runner_request import RunnerReply
from serai.model.service_instance import ServiceInstance
from serai.model.task_files import FileEntry


class TaskCalls(ClientBase):
    def logs(
        self,
        allocation_id: str,
        task: str = "",
        *,
        stderr: bool = False,
        follow: bool = False,
        offset: int = 0,
        last_lines: int | None = None,
    ) -> Iterator[bytes]:
        """A task's output, from `offset` bytes into what is kept (from its end, if negative) or its `last_lines`.

        With `follow` it goes on until the task has ended for good, and yields empty chunks while the task is quiet.
        """
        stream: Literal["stdout", "stderr"] = "stderr" if stderr else "stdout"

        def chunks(allocation_id: str, task: str, reply: RunnerReply) -> Iterator[bytes]:
            while True:
                yield base64.b64decode(reply.data_base64)
                if not reply.more and (reply.ended or not follow):
                    return
                reply = self._cluster.read_log(
                    allocation_id, task, stream, offset, last_lines, reply.position, follow
                ).reply

        # The first chunk is fetched at once, so that a refusal comes from this call and not from the iterator.
        return chunks(*self._cluster.read_log(allocation_id, task, stream, offset, last_lines))

    def files(self, allocation_id: str, path: str = "/") -> list[FileEntry]:
        """The entries of one of the allocation's folders, by name, or that of a file. Secrets are left out."""
        return self._cluster.list_files(allocation_id, path)

    def read_file(
        self, allocation_id: str, path: str, *, offset: int = 0, last_lines: int | None = None, follow: bool = False
    ) -> Iterator[bytes]:
        """A file in the allocation's folder, from `offset` (from its end, if negative) or its `last_lines`.

        With `follow` it goes on until the allocation's tasks have ended, and yields empty chunks while nothing is new.
        """
        stretches = file_reading.read_file(
            self._cluster, allocation_id, path, offset=offset, last_lines=last_lines, follow=follow
        )
        return (stretch.data for stretch in stretches)

    def execute(
        self, allocation_id: str, command: Sequence[str], task: str = "", *, terminal: tuple[int, int] | None = None
    ) -> TaskSession:
        """Starts a program, with its arguments, inside a running task. `terminal` gives it one: columns and rows."""
        if isinstance(command, str):
            raise SeraiError('Give the command as a list, such as ["sh", "-c", "ls | wc"].')
        return self._session(allocation_id, task, list(command), "", terminal)

    def run_action(
        self, allocation_id: str, action: str, task: str = "", *, terminal: tuple[int, int] | None = None
    ) -> TaskSession:
        """As `execute`, for the command of a task's `action` block."""
        return self._session(allocation_id, task, [], action, terminal)

    def _session(
        self, allocation_id: str, task: str, command: list[str], action: str, terminal: tuple[int, int] | None
    ) -> TaskSession:
        size = terminal_size(*terminal) if terminal else None
        return TaskSession(self._cluster, *self._cluster.start_session(allocation_id, task, command, action, size))

    def signal_allocation(self, allocation_id: str, signal: str, task: str = "") -> None:
        """Sends a signal, such as "SIGHUP", to one task or to all that are running."""
        self._cluster.signal_allocation(allocation_id, signal, task)

    def restart_job(
        self,
        job_id: str,
        *,
        groups: Collection[str] = (),
        tasks: Collection[str] = (),
        all_tasks: bool = False,
        reschedule: bool = False,
        batch_size: int | str = 1,
        batch_wait: float = 0,
    ) -> list[str]:
        """Restarts the job's running allocations in place, or with `reschedule` has them replaced. Returns their IDs.

        Each batch, of a number or a share such as "25%", runs again for `batch_wait` seconds before the next begins.
        A batch with a failure raises SeraiError, and the later ones are left alone.
        """
        restart = JobRestart(
            self._cluster,
            self._key(job_id),
            groups=groups,
            tasks=tasks,
            all_tasks=all_tasks,
            reschedule=reschedule,
            batch_size=batch_size,
        )
        for number, batch in enumerate(restart.batches):
            time.sleep(max(0, batch_wait) if number else 0)
            if failures := restart.run(batch):
                raise SeraiError("\n".join(failures))
        return [each.id for each in restart.allocations]

    def restart_allocation(self, allocation_id: str, task: str = "", *, all_tasks: bool = False) -> None:
        """Restarts one task in place, or all that have started and not ended. It uses up no restart attempt.

        With `all_tasks`, those that have already run to their end, such as prestart tasks, run again in their order.
        """
        self._cluster.restart_allocation(allocation_id, task, all_tasks)

    def services(self, name: str | None = None) -> list[ServiceInstance]:
        """The instances of one service with `provider = "nomad"`, or of all, with their checks."""
        return self._cluster.services(self.namespace, name)

    def allocation_services(self, allocation_id: str) -> list[ServiceInstance]:
        return self._cluster.allocation_services(allocation_id)
