"""What a container driver will refuse in a task. A value with `${...}` is filled in on the node, and passes here."""

import re
from functools import partial

from serai.model.drivers.docker import ContainerConfig
from serai.model.job import Task
from serai.model.job.durations import parse_duration
from serai.model.misspelling import suggest
from serai.validation.task_files import TaskFiles
from serai.validation.violations import RuleViolation, Violations, will_fail

_ULIMIT = re.compile(r"\s*[-+]?\d+\s*(:(\s*[-+]?\d+\s*)?)?")


def container_failures(
    task: Task, written: ContainerConfig, port_labels: set[str], files: TaskFiles, at: str
) -> Violations:
    config = written.container_options().docker
    for option, used in (("ports", config.ports), ("port_map", config.port_map)):
        for label in used:
            if label not in port_labels and "${" not in label:
                message = f'no network has a port "{label}", so the allocation will fail'
                yield RuleViolation(f"{at}.config.{option}", message, partial(suggest, label, port_labels))
    for name, value in config.ulimit.items():
        if "${" not in value and not _ULIMIT.fullmatch(value):
            yield will_fail(f"{at}.config.ulimit", f'ulimit {name} = "{value}" is neither a number nor "soft:hard"')
    for text in config.volumes:
        source, _, rest = text.partition(":")
        if "${" not in text and not (source and rest):
            yield will_fail(f"{at}.config.volumes", f'the volume "{text}" is not of the form "source:destination"')
    for index, mount in enumerate(task.volume_mounts):
        if ":" in mount.destination and "${" not in mount.destination:
            yield will_fail(f"{at}.volume_mounts.{index}.destination", f'"{mount.destination}" holds a colon')
    if config.load:
        yield from files.require(config.load, "task/local", f"{at}.config.load")
    elif "${" not in (timeout := config.image_pull_timeout):
        try:
            parse_duration(timeout)
        except ValueError:
            yield will_fail(f"{at}.config.image_pull_timeout", f'"{timeout}" is not a duration such as "5m"')
