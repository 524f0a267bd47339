"""The features that serai reads but does not carry out. Warnings and the table in docs/job-files.md come from here."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from serai.model.driver_config import DRIVER_CONFIGS
from serai.model.job import Job, Task, TaskGroup, Volume
from serai.model.template import TemplateError, render

T = TypeVar("T")
# A path from the owner, and what was seen there if that adds anything to the feature's name.
Uses = Iterator[tuple[str, str]]

_FAILS = "the task fails before it starts"
_OTHER_GETTER = re.compile(r"(?!https?://)\w+(::|://)|git@|(github|gitlab)\.com/|bitbucket\.org/", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Gap(Generic[T]):
    feature: str
    outcome: str
    uses: Callable[[T], Uses]
    # How a warning names the feature, with {} for what was seen. By default, as the docs do.
    named: str = ""


def _where(path: str, test: Callable[[T], object]) -> Callable[[T], Uses]:
    def uses(owner: T) -> Uses:
        if test(owner):
            yield path, ""

    return uses


def _other_driver(task: Task) -> Uses:
    if task.driver not in DRIVER_CONFIGS:
        yield ".driver", task.driver


def _options(task: Task, *, harmless: bool) -> Uses:
    if (driver := DRIVER_CONFIGS.get(task.driver)) is not None:
        known = driver.model_fields
        for name, value in task.config.items():
            if name not in known and value is not None and (name in driver.harmless) == harmless:
                yield f".config.{name}", name


def _template_logic(task: Task) -> Uses:
    for index, template in enumerate(task.templates):
        try:
            render(template.data, {}, template.left_delimiter, template.right_delimiter)
        except TemplateError as error:
            yield f".templates.{index}", str(error).partition(" is not supported")[0]


def _other_downloads(task: Task) -> Uses:
    for index, artifact in enumerate(task.artifacts):
        if getter := _OTHER_GETTER.match(artifact.source):
            yield f".artifacts.{index}.source", getter[0]


def _identities(task: Task, *, delivered: bool) -> Uses:
    for index, identity in enumerate(task.identities):
        if (identity.env or identity.file) == delivered:
            yield f".identities.{index}", ""


def _service_identities(owner: Task | TaskGroup) -> Uses:
    for index, service in enumerate(owner.services):
        if service.identity is not None:
            yield f".services.{index}.identity", ""


def _volumes(path: str, test: Callable[[Volume], bool]) -> Callable[[TaskGroup], Uses]:
    def uses(group: TaskGroup) -> Uses:
        for index, volume in enumerate(group.volumes):
            if test(volume):
                yield f".volumes.{index}{path}", volume.name

    return uses


_SERVICE_IDENTITY = ("`identity` in a service", "the service registers with the node's Consul token")

JOB_GAPS: tuple[Gap[Job], ...] = (
    Gap("`all_at_once`", "what fits is placed, and the rest waits", _where(".all_at_once", lambda j: j.all_at_once)),
    Gap(
        "`region` other than `global`",
        "the job runs here, in the only region",
        _where(".region", lambda j: j.region != "global"),
    ),
)

GROUP_GAPS: tuple[Gap[TaskGroup], ...] = (
    Gap(
        "a CSI `volume`",
        "the group waits, since no node offers CSI",
        _volumes("", lambda v: v.type == "csi"),
        'the CSI volume "{}"',
    ),
    Gap(
        "a `volume` that is `sticky`",
        "a replacement may get the volume of that name on another node",
        _volumes(".sticky", lambda v: v.sticky),
    ),
    Gap(
        "a host `volume` for one writer",
        "any number of allocations may write to it",
        _volumes(".access_mode", lambda v: v.type == "host" and v.access_mode == "single-node-single-writer"),
    ),
    Gap(
        "a host `volume` as a `block-device`",
        "its path is mounted like any other",
        _volumes(".attachment_mode", lambda v: v.type == "host" and v.attachment_mode == "block-device"),
    ),
    Gap(
        "`ephemeral_disk.migrate`",
        "data is kept only when the replacement lands on the same node",
        _where(".ephemeral_disk.migrate", lambda g: g.ephemeral_disk.migrate),
    ),
    Gap(
        "`disconnect.stop_on_client_after`",
        "tasks on a node that is cut off run until it is back",
        _where(".disconnect.stop_on_client_after_ns", lambda g: g.disconnect and g.disconnect.stop_on_client_after_ns),
    ),
    Gap(
        "a group's `scaling.policy`",
        "serai holds the count within `min` and `max`, and never changes it by itself",
        _where(".scaling.policy", lambda g: g.scaling and g.scaling.policy),
    ),
    Gap(*_SERVICE_IDENTITY, _service_identities),
)

TASK_GAPS: tuple[Gap[Task], ...] = (
    Gap(
        f"a driver other than {' and '.join(f'`{name}`' for name in DRIVER_CONFIGS)}",
        "the group waits, unless a node with a runner of your own reports the driver",
        _other_driver,
        'the driver "{}"',
    ),
    Gap(
        "a driver option that is safe to drop",
        "the task runs without it",
        lambda t: _options(t, harmless=True),
        'the option "{}"',
    ),
    Gap("any other unknown driver option", _FAILS, lambda t: _options(t, harmless=False), 'the option "{}"'),
    Gap("`vault`", "the group waits, since no node offers Vault", _where(".vault", lambda t: t.vault)),
    Gap("`secret`", _FAILS, _where(".secrets.0", lambda t: t.secrets)),
    Gap("`identity` with `env` or `file`", _FAILS, lambda t: _identities(t, delivered=True)),
    Gap("any other `identity`", "no identity is signed", lambda t: _identities(t, delivered=False)),
    Gap(*_SERVICE_IDENTITY, _service_identities),
    Gap("a `template` with more than text and `env`", _FAILS, _template_logic, "this template ({})"),
    Gap("an `artifact` that is not a plain HTTP download", _FAILS, _other_downloads, 'downloads from "{}"'),
    Gap("`csi_plugin`", _FAILS, _where(".csi_plugin", lambda t: t.csi_plugin)),
    Gap(
        "`device`",
        "the group waits, since no node offers devices",
        _where(".resources.devices.0", lambda t: t.resources.devices),
    ),
    Gap(
        "`resources.secrets`",
        "the secrets folder has no size of its own",
        _where(".resources.secrets_mb", lambda t: t.resources.secrets_mb),
    ),
    Gap("`action`", "it cannot be run", _where(".actions.0", lambda t: t.actions)),
    Gap("a task's `scaling`", "its resources never change by themselves", _where(".scaling.0", lambda t: t.scaling)),
)
