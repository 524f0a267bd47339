"""One `template` block of a task: rendering it whenever what it reads has changed, and writing the result."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from serai.model.job import SECOND, Template
from serai.model.need import Need
from serai.templates import env_file
from serai.templates.dependencies import Answers, Dependency, is_secret
from serai.templates.render import has_actions
from serai_workers.runner.inputs.record import WrittenTemplate
from serai_workers.runner.inputs.renderer import Renderer
from serai_workers.runner.inputs.template_files import TaskFiles

_UNKNOWN = object()


class LiveTemplate:
    def __init__(self, block: Template, written: WrittenTemplate | None, renderer: Renderer) -> None:
        self.block, self.written, self._renderer = block, written, renderer
        self.source: str | None = None if block.source else block.data
        self.used: frozenset[Dependency] = frozenset()
        self.absent: Mapping[Dependency, Need] = {}
        self._env_names: frozenset[str] = frozenset()
        self._used_by_file: frozenset[Dependency] = frozenset()
        self._read: object = None
        """What the last pass read, to tell whether another is due."""
        self._unwritten: tuple[str, WrittenTemplate] | None = None
        self._first_change_at = self._last_change_at = 0.0
        self._answers_in_file: Answers = {}
        self._latest_answers: Answers = {}
        self.changed_by: list[Dependency] = []
        """Those whose new answers led to the last write."""

    @property
    def frozen(self) -> bool:
        return self.block.once and bool(self.written and self.written.text)

    @property
    def watched(self) -> frozenset[Dependency]:
        """What the last pass read, and what the file holds: a lease in it is renewed only while it is watched."""
        return self.used | self._used_by_file

    def forget(self) -> None:
        """Has it written again, even if nothing has changed. Until then the last result stands."""
        self._read, self.source = None, None if self.block.source else self.block.data
        self.written = self.written and self.written.changed(inputs="", text="")

    def evaluate(self, values: Mapping[str, str], answers: Answers, now: float) -> None:
        """Renders it, unless all that it read last time is as it was."""
        if self.source is None or self._read == self._inputs(values, answers):
            return
        block, text = self.block, self.source
        self.used, self.absent, result = frozenset(), {}, text
        if has_actions(text, block.left_delimiter):
            options = {"right": block.right_delimiter, "error_on_missing_key": block.error_on_missing_key}
            rendered = self._renderer.render(text, values, answers, left=block.left_delimiter, **options)
            self.used, self.absent, self._env_names = rendered.used, rendered.absent, rendered.env_names
            if rendered.text is None:
                self._read, self._unwritten = self._inputs(values, answers), None
                return
            result = rendered.text
        self._read = env, known = self._inputs(values, answers)
        self._latest_answers = known
        new = WrittenTemplate(
            inputs=_digest([text, env, sorted(known.items())]),
            text=_digest(result),
            variables=env_file.parse(result) if block.env else {},
            secret=any(map(is_secret, self.used)),
        )
        old = self.written
        # The same inputs keep the old result, or a random value or the time would restart the task for nothing.
        if old and (old.inputs == new.inputs or old.text == new.text):
            self._unwritten, self.written = None, old.changed(inputs=new.inputs)
            self._used_by_file, self._answers_in_file = self.used, known
        else:
            self._first_change_at = self._first_change_at if self._unwritten else now
            self._unwritten, self._last_change_at = (result, new), now

    def write_at(self) -> float | None:
        """When the new result is to be written, by the `wait` block. None if there is no new result."""
        if not self._unwritten:
            return None
        wait = self.block.wait
        least_s = (wait.min_ns or 0) / SECOND if wait else 0
        most_s = wait.max_ns / SECOND if wait and wait.max_ns else 4 * least_s
        return min(self._last_change_at + least_s, self._first_change_at + most_s)

    def write(self, files: TaskFiles, *, running: bool) -> bool:
        """Writes the new result, if any. Returns whether the running task is to be told."""
        if not self._unwritten:
            return False
        text, new = self._unwritten
        # With no record of what a running task was given, the file itself says. One that reads nothing cannot be stale.
        kept = running and not self.written and (not self.used or files.read(self.block.destination) == text)
        if not kept:
            files.write_result(self.block, text)
        self._unwritten, self.written = None, new.changed(owed=running and not kept)
        before, latest = self._answers_in_file, self._latest_answers
        self.changed_by = sorted(each for each in before.keys() & latest.keys() if before[each] != latest[each])
        self._used_by_file, self._answers_in_file = self.used, latest
        return self.written.owed

    def _inputs(self, values: Mapping[str, str], answers: Answers) -> tuple[dict[str, Any], dict[Dependency, Any]]:
        """The present values of all that the last pass read."""
        env = {name: values.get(name) for name in self._env_names}
        return env, {dependency: answers.get(dependency, _UNKNOWN) for dependency in self.used}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
