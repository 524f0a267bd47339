"""The features that serai reads but does not carry out.

Warnings and the table in docs/reference/job-files.md come from here.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Generic, Literal, TypeVar

from serai.model.artifacts.source import is_mercurial
from serai.model.drivers import DRIVER_CONFIGS
from serai.model.job import Job, Task, TaskGroup, Volume
from serai.model.misspelling import suggest
from serai.validation.violations import Hint, RuleViolation, Violations

T = TypeVar("T")
# A path from the owner, and what was seen there if that adds anything to the feature's name.
Uses = Iterator[tuple[str, str]]
# What a gap means for the group that falls into it.
Effect = Literal["runs", "never starts", "needs own runner"]

_DEVICE_FACT = re.compile(r"\$\{device\.(vendor|type|model|ids|attr\..+)\}")


@dataclass(frozen=True, slots=True)
class UnsupportedFeature(Generic[T]):
    feature: str
    outcome: str
    uses: Callable[[T], Uses]
    # How a warning names the feature, with {} for what was seen. By default, as the docs do.
    named: str = ""
    effect: Effect = "runs"


def unsupported_uses(entries: Iterable[UnsupportedFeature[T]], effect: Effect, owner: T, at: str) -> Violations:
    """A violation for each use that the job, group or task makes of an unsupported feature with that effect."""
    for entry in entries:
        for path, seen in entry.uses(owner) if entry.effect == effect else ():
            feature = entry.named.format(seen) or entry.feature.replace("`", '"')
            hint: Hint = ""
            if isinstance(owner, Task) and path.startswith(".config."):
                hint = partial(suggest, seen, DRIVER_CONFIGS[owner.driver].options())
            yield RuleViolation(
                at + path, f"serai does not carry out {feature}: {entry.outcome.replace('`', '')}", hint
            )


def _failing(feature: str, uses: Callable[[Task], Uses], named: str = "") -> UnsupportedFeature[Task]:
    return UnsupportedFeature(feature, "the task fails before it starts", uses, named, "never starts")


def _unplaceable(feature: str, what: str, uses: Callable[[T], Uses], named: str = "") -> UnsupportedFeature[T]:
    return UnsupportedFeature(feature, f"the group waits, since no node offers {what}", uses, named, "never starts")


def _where(path: str, test: Callable[[T], object]) -> Callable[[T], Uses]:
    def uses(owner: T) -> Uses:
        if test(owner):
            yield path, ""

    return uses


def _other_driver(task: Task) -> Uses:
    if task.driver not in DRIVER_CONFIGS:
        yield ".driver", task.driver


def _unknown_options(task: Task) -> Uses:
    if (driver := DRIVER_CONFIGS.get(task.driver)) is not None:
        known = driver.options()
        for name, value in task.config.items():
            if name not in known and value is not None:
                yield f".config.{name}", name


def _mercurial(task: Task) -> Uses:
    for index, artifact in enumerate(task.artifacts):
        if is_mercurial(artifact.source):
            yield f".artifacts.{index}.source", ""


def _secret_plugins(task: Task) -> Uses:
    for index, secret in enumerate(task.secrets):
        if secret.provider not in ("nomad", "vault"):
            yield f".secrets.{index}.provider", secret.provider


def _secret_settings(task: Task) -> Uses:
    for index, secret in enumerate(task.secrets):
        for name in secret.config.keys() - {"namespace" if secret.provider == "nomad" else "engine"}:
            yield f".secrets.{index}.config.{name}", name


def _other_than_device_facts(task: Task) -> Uses:
    for index, device in enumerate(task.resources.devices):
        sides = {
            "constraints": [(each.attribute, each.value) for each in device.constraints],
            "affinities": [(each.attribute, each.value) for each in device.affinities],
        }
        for name, conditions in sides.items():
            for number, targets in enumerate(conditions):
                for target in targets:
                    if target.startswith("${") and not _DEVICE_FACT.fullmatch(target):
                        yield f".resources.devices.{index}.{name}.{number}", target


def _volumes(path: str, test: Callable[[Volume], bool]) -> Callable[[TaskGroup], Uses]:
    def uses(group: TaskGroup) -> Uses:
        for index, volume in enumerate(group.volumes):
            if test(volume):
                yield f".volumes.{index}{path}", volume.name

    return uses


UNSUPPORTED_IN_JOB: tuple[UnsupportedFeature[Job], ...] = (
    UnsupportedFeature(
        "`all_at_once`", "what fits is placed, and the rest waits", _where(".all_at_once", lambda j: j.all_at_once)
    ),
    UnsupportedFeature(
        "`region` other than `global`",
        "the job runs here, in the only region",
        _where(".region", lambda j: j.region != "global"),
    ),
)

UNSUPPORTED_IN_GROUP: tuple[UnsupportedFeature[TaskGroup], ...] = (
    _unplaceable("a CSI `volume`", "CSI", _volumes("", lambda v: v.type == "csi"), 'the CSI volume "{}"'),
    UnsupportedFeature(
        "a host `volume` as a `block-device`",
        "its path is mounted like any other",
        _volumes(".attachment_mode", lambda v: v.type == "host" and v.attachment_mode == "block-device"),
    ),
    UnsupportedFeature(
        "a group's `scaling.policy`",
        "serai holds the count within `min` and `max`, and never changes it by itself",
        _where(".scaling.policy", lambda g: g.scaling and g.scaling.policy),
    ),
)

UNSUPPORTED_IN_TASK: tuple[UnsupportedFeature[Task], ...] = (
    UnsupportedFeature(
        f"a driver that is not one of {', '.join(f'`{name}`' for name in DRIVER_CONFIGS)}",
        "the group waits, unless a node with a runner of your own reports the driver",
        _other_driver,
        'the driver "{}"',
        "needs own runner",
    ),
    _failing("an unknown driver option", _unknown_options, 'the option "{}"'),
    _failing("a `secret` from a plugin", _secret_plugins, 'secrets from the plugin "{}"'),
    UnsupportedFeature(
        "a `secret` setting other than Vault's `engine` and a variable's `namespace`",
        "the secret is read without it",
        _secret_settings,
        'the secret setting "{}"',
    ),
    _failing("an `artifact` from Mercurial", _mercurial),
    _failing("`csi_plugin`", _where(".csi_plugin", lambda t: t.csi_plugin)),
    _failing("an empty `schedule`", _where(".schedule", lambda t: t.schedule)),
    UnsupportedFeature(
        "a condition in a `device` on anything but the device's `vendor`, `type`, `model`, `ids` and `attr.*`",
        "it counts as not set",
        _other_than_device_facts,
        '"{}" in a device block',
    ),
    UnsupportedFeature(
        "a task's `scaling`", "its resources never change by themselves", _where(".scaling.0", lambda t: t.scaling)
    ),
)
