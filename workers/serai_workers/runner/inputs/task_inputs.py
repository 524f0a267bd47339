"""Everything that one task is given: tokens first, then `secret` blocks, then templates."""

import time
from collections.abc import Callable
from dataclasses import replace

from serai.model.job import SECOND, Task
from serai.model.need import Need
from serai.model.wording import listed
from serai.templates.dependencies import described
from serai_workers.runner.extensions import AllocationContext
from serai_workers.runner.inputs.changes import PendingChanges
from serai_workers.runner.inputs.live_template import LiveTemplate
from serai_workers.runner.inputs.protocol import Change, Reader, TaskScope
from serai_workers.runner.inputs.record import load_inputs, save_inputs
from serai_workers.runner.inputs.secret_values import secrets_in
from serai_workers.runner.inputs.subscriptions import Subscriptions
from serai_workers.runner.inputs.task_templates import TaskTemplates
from serai_workers.runner.inputs.task_tokens import TaskTokens
from serai_workers.runner.machine import Machine
from serai_workers.runner.state.folders import Folders
from serai_workers.runner.task.prepare import Given, Preparation


class TaskInputs:
    """The task's own thread calls it, each time that `wake` was called."""

    def __init__(
        self,
        context: AllocationContext,
        task: Task,
        folders: Folders,
        machine: Machine,
        wake: Callable[[], None],
        event: Callable[[str, str], None],
    ) -> None:
        self._task, self._wake, self._private = task, wake, folders.private(task.name)
        self.record = load_inputs(self._private)
        job, consul = context.job, task.consul or context.group.consul
        self._reader = Reader(
            context.allocation.id,
            task.name,
            job.namespace,
            job.id,
            context.group.name,
            self._private,
            consul_namespace=consul.namespace if consul else "",
            consul_partition=consul.partition if consul else "",
            vault_namespace=task.vault.namespace if task.vault else "",
        )
        scope = TaskScope(context, task, self._private, self._write, event, self._changed)
        self._tokens = TaskTokens(machine.extensions.credentials(scope), wake)
        self._subscriptions = Subscriptions(machine.source, wake)
        self._templates = TaskTemplates(task.templates, self.record.templates, machine.renderer, self._private)
        self._steps: Preparation | None = None
        self._view: Preparation | None = None
        self.changes = PendingChanges()
        self.needs: list[Need] = []
        for template in self._templates.all:
            if template.written and template.written.owed:
                self._changed(_change_of(template))

    @property
    def any(self) -> bool:
        return bool(self._task.templates or self._task.secrets or any(self._tokens.credentials))

    @property
    def given(self) -> Given:
        return Given(self._tokens.env(), self.record.secrets, self.record.variables)

    def secret_values(self) -> set[str]:
        """What must not appear in the task's events."""
        return self.record.secret_values() | {value for name, value in self._tokens.env().items() if "TOKEN" in name}

    def all_secret_values(self) -> set[str]:
        """What must not appear in its stored output: also what only its files hold."""
        return self.secret_values() | secrets_in(self._subscriptions.latest()[0])

    def begin(self, steps: Preparation, *, again: bool = False) -> None:
        """Starts to obtain tokens. `again` has the templates written anew, even those that have not changed."""
        self._steps, self._view = steps, None
        self._private.mkdir(0o700, exist_ok=True)
        for template in self._templates.all if again else ():
            template.forget()
        self._tokens.start()

    def has_credentials(self) -> bool:
        """Whether the task has its tokens and `secret` blocks. In an outage, those of its last run will do."""
        self.needs = self._tokens.needs()
        if not (self._tokens.obtained or (self._tokens.tried and self.record.had_tokens)):
            return False
        self._save(had_tokens=True)
        return not self._task.secrets or self._has_secret_blocks()

    def _has_secret_blocks(self) -> bool:
        from serai_workers.runner.inputs import secret_blocks  # It loads part of the template engine.

        blocks = self._prepared().interpolated(self._task.secrets)
        reads = [secret_blocks.read_of(block, self._reader.namespace) for block in blocks]
        self._subscriptions.add([read.dependency for read in reads], self._current_reader())
        answers, needs = self._subscriptions.latest()
        if any(read.dependency not in answers and read.dependency not in needs for read in reads):
            return False
        if lacking := [needs.get(r.dependency, r.if_absent) for r in reads if answers.get(r.dependency) is None]:
            self.needs += lacking
            return bool(self.record.secrets)
        found = (secret_blocks.values_of(read, answers[read.dependency]) for read in reads)
        secrets = {name: value for values in found for name, value in values.items()}
        if lacking := [need for read in reads for need in secret_blocks.missing_keys(read, self._task, secrets)]:
            self.needs += lacking
            return bool(self.record.secrets)
        self._save(secrets=secrets)
        return True

    def has_templates(self) -> bool:
        """Whether every template is written, and is up to date unless its system is away."""
        return self._update(running=False) and all(each.written for each in self._templates.all)

    def follow(self) -> None:
        """Brings a running task's files up to date, and adds to `changes`."""
        if self._tokens.tried:
            self._update(running=True)

    def next_step_at(self) -> float | None:
        """When, on the monotonic clock, there is more to do even if nothing wakes the task."""
        times = (self._templates.next_update_at(time.monotonic()), self.changes.due_at)
        return min((at for at in times if at is not None), default=None)

    def told(self) -> None:
        """Records that the task knows of every change: it was told, or is about to start."""
        for template in self._templates.all:
            template.written = template.written and template.written.changed(owed=False)
        self._save(templates=self._templates.written)

    def close(self) -> None:
        """Ends every watch, and gives up the tokens."""
        self._subscriptions.keep_only(())
        self._tokens.stop()
        self._save(had_tokens=False)

    def _update(self, *, running: bool) -> bool:
        """Returns whether every system has answered, or said why it cannot."""
        steps, reader = self._prepared(), self._current_reader()
        self._subscriptions.add(self._templates.watched, reader)
        try:
            while True:
                answers, needs = self._subscriptions.latest()
                now = time.monotonic()
                for template in self._templates.update(steps.files, steps.readable, answers, now, running=running):
                    self.changes.add(_change_of(template), now)
                if not self._subscriptions.add(watched := self._templates.watched, reader):
                    break
        finally:
            self._save(templates=self._templates.written)
        # A pass that lacks an answer has not reached all that it will read.
        if watched <= answers.keys():
            self._subscriptions.keep_only(watched)
        refused = (needs[dependency] for dependency in sorted(watched & needs.keys()))
        self.needs = list(dict.fromkeys([*self._tokens.needs(), *refused, *self._templates.absent()]))
        return watched <= answers.keys() | needs.keys()

    def _prepared(self) -> Preparation:
        """The preparation with the tokens and secrets of now. What templates set is not for templates to read."""
        assert self._steps
        given = self.given._replace(variables={})
        if not self._view or self._view.given != given:
            self._view = replace(self._steps, given=given)
        return self._view

    def _current_reader(self) -> Reader:
        consul, vault = (login.token if login else "" for login in self._tokens.credentials[1:])
        return replace(self._reader, consul_token=consul, vault_token=vault)

    def _write(self, path: str, content: bytes, mode: int) -> None:
        assert self._steps
        self._steps.files.write(path, content, mode)

    def _changed(self, change: Change) -> None:
        self.changes.add(change, time.monotonic())
        self._wake()

    def _save(self, **changes: object) -> None:
        if (record := self.record.changed(**changes)) != self.record:
            self.record = record
            save_inputs(self._private, record)


def _change_of(template: LiveTemplate) -> Change:
    block = template.block
    reason = f'The template "{block.destination}" has changed'
    if template.changed_by:
        reason += f", since {listed([described(each) for each in template.changed_by])} did"
    return Change(block.change_mode, block.change_signal, reason, block.splay_ns / SECOND, block.change_script)
