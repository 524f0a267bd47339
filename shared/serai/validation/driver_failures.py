"""What a task's driver will refuse in its `config`. A value with `${...}` is filled in on the node, and passes here."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from serai.model.drivers import DRIVER_CONFIGS
from serai.model.drivers.config import DriverConfig, describe_value
from serai.model.drivers.docker import ContainerConfig
from serai.model.drivers.raw_exec import RawExecConfig
from serai.model.drivers.sandboxed import Exec2Config, ExecConfig, JavaConfig, SandboxedConfig
from serai.model.job import Task
from serai.validation.container_failures import container_failures
from serai.validation.rules.files import leaves_allocation
from serai.validation.task_files import TaskFiles
from serai.validation.violations import RuleViolation, Violations, will_fail

# Errors about a text's content, which differs once its `${...}` are filled in.
_CONTENT_ERRORS = ("bad_value", "bool_parsing", "int_parsing", "literal_error")


def driver_failures(task: Task, port_labels: set[str], files: TaskFiles, at: str) -> Violations:
    """The reasons why the task's driver, which must be one of serai's, will not start it."""
    config, violations = _read_config(DRIVER_CONFIGS[task.driver], task.config, f"{at}.config")
    yield from violations
    if isinstance(config, ContainerConfig):
        yield from container_failures(task, config, port_labels, files, at)
    elif isinstance(config, RawExecConfig):
        yield from _raw_exec(task, config, files, at)
    elif isinstance(config, SandboxedConfig):
        yield from _sandboxed(task, config, files, at)


def _read_config(
    driver: type[DriverConfig], config: Mapping[str, Any], at: str
) -> tuple[DriverConfig | None, list[RuleViolation]]:
    """The options that the driver knows and can read, and a violation for each that it cannot."""
    known = driver.options()
    options = {name: value for name, value in config.items() if name in known and value is not None}
    try:
        return driver.model_validate(options), []
    except ValidationError as refusal:
        errors = refusal.errors(include_url=False, include_context=False)
    violations = {}
    for error in errors:
        name = str(error["loc"][0]) if error["loc"] else ""
        options.pop(name, None)
        if name in violations or (name and error["type"] in _CONTENT_ERRORS and "${" in str(error["input"])):
            continue
        described = error | {"msg": "it is not carried out"} if error["type"] == "extra_forbidden" else error
        violations[name] = will_fail(f"{at}.{name}" if name else at, describe_value(described))
    return (None, list(violations.values())) if violations else _read_config(driver, options, at)


def _command(command: str, files: TaskFiles, at: str) -> Violations:
    # A bare name may be on the node's PATH.
    if "/" in command and not command.startswith("/") and not files.may_hold(command, "task"):
        yield from files.require(command, "task/local", f"{at}.config.command")


def _sandboxed(task: Task, config: SandboxedConfig, files: TaskFiles, at: str) -> Violations:
    # Under exec, a relative path may also lead into a volume or one of the host's folders.
    if not task.volume_mounts:
        if isinstance(config, JavaConfig) and config.jar_path and not (config.jar_path[0] == "/" or config.work_dir):
            yield from files.require(config.jar_path, "task", f"{at}.config.jar_path")
        elif isinstance(config, ExecConfig | Exec2Config) and config.command.startswith(("local/", "./")):
            yield from _command(config.command, files, at)
    for index, mount in enumerate(task.volume_mounts):
        where = f"{at}.volume_mounts.{index}"
        if isinstance(config, Exec2Config):
            yield will_fail(where, 'the driver "exec2" cannot mount a volume', "unveil its path instead")
        elif mount.destination and not mount.destination.strip("/"):
            yield will_fail(f"{where}.destination", 'a volume cannot be mounted on "/"')
        elif mount.propagation_mode == "bidirectional":
            message = f'the driver "{task.driver}" cannot mount a volume as "bidirectional"'
            yield will_fail(f"{where}.propagation_mode", message)


def _raw_exec(task: Task, config: RawExecConfig, files: TaskFiles, at: str) -> Violations:
    if config.work_dir and not config.work_dir.startswith(("/", "${")):
        yield will_fail(f"{at}.config.work_dir", f'work_dir "{config.work_dir}" is not an absolute path')
    yield from _command(config.command, files, at)
    for index, mount in enumerate(task.volume_mounts):
        where, path = f"{at}.volume_mounts.{index}", mount.destination
        if mount.propagation_mode == "bidirectional":
            yield will_fail(f"{where}.propagation_mode", 'raw_exec cannot mount a volume as "bidirectional"')
        if not path.startswith("/") and "${" not in path and leaves_allocation(path, "task"):
            yield will_fail(f"{where}.destination", f'"{path}" is outside the allocation\'s folder')
