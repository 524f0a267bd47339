"""An allocation's summary, tasks, checks and ports, as the page shows them."""

from collections.abc import Callable, Iterator, Sequence

from serai.model import figures
from serai.model.allocation import Allocation, TaskState
from serai.model.interpolation import could_become
from serai.model.job import Task, TaskGroup
from serai.model.service_instance import ServiceInstance
from serai.model.usage import TaskUsage
from serai_workers.api.dashboard.replies import Json, allocation_page, figure

_LINKS = {"namespace", "eval_id", "deployment_id", "previous_id", "next_id", "preempted_by"}


def summary(allocation: Allocation) -> Json:
    (row,) = allocation_page([allocation], 1)["rows"]
    state, claim = allocation.state, allocation.claim
    return (
        dict(row)
        | allocation.model_dump(include=_LINKS)
        | {
            "title": allocation.name,
            "notes": [each for each in dict.fromkeys((allocation.desired_description, state.description)) if each],
            "disk": figure(claim.disk_mb, figures.size_mb),
            "address": state.address,
            "devices": [f"{each.name}[{each.id}]" for each in claim.devices],
            "volumes": [each.name for each in claim.volumes],
        }
    )


def tasks(allocation: Allocation, group: TaskGroup | None, usage: Sequence[TaskUsage]) -> list[Json]:
    """In the job's order. Without the group, whose version may have been collected, those that were reported."""
    declared = {task.name: task for task in group.tasks} if group else {}
    states, used = allocation.state.tasks, {each.task: each for each in usage}
    return [
        _task(name, declared.get(name), states.get(name) or TaskState()) | _usage(used.get(name))
        for name in dict.fromkeys([*declared, *states])
    ]


def _task(name: str, task: Task | None, state: TaskState) -> Json:
    last_exit = next((each.exit_code for each in reversed(state.events) if each.exit_code is not None), None)
    lifecycle = task and task.lifecycle
    return state.model_dump(include={"restarts", "started_at", "finished_at", "oom_kills"}) | {
        "name": name,
        "driver": task.driver if task else "",
        "role": f"{lifecycle.hook}{' sidecar' * lifecycle.sidecar}" if lifecycle else "",
        "state": "failed" if state.failed else state.state,
        "exit_code": last_exit if state.exit_code is None else state.exit_code,
        "events": state.events[::-1],
    }


def _usage(usage: TaskUsage | None) -> Json:
    def known(value: int | None, text: Callable[[float], str]) -> Json | None:
        return None if value is None else figure(value, text)

    if usage is None:
        return {}
    limit_mb = usage.memory_limit_mb
    return {
        "cpu": {
            "asked": figure(usage.requested_cpu_mhz, figures.hertz),
            "now": known(usage.cpu_mhz, figures.hertz),
            "peak": known(usage.peak_cpu_mhz, figures.hertz),
        },
        "memory": {
            "asked": figure(usage.requested_memory_mb << 20, figures.size),
            "limit": known(limit_mb and limit_mb << 20, figures.size),
            "now": known(usage.memory_bytes, figures.size),
            "peak": known(usage.peak_memory_bytes, figures.size),
        },
    }


def checks(allocation: Allocation, group: TaskGroup | None, instances: Sequence[ServiceInstance]) -> list[Json]:
    """Those with a result, then the others of the job. Of Consul's checks, the cluster hears only of failures."""
    found: dict[tuple[str, str], Json] = {}
    for failing in allocation.state.failing_checks:
        found[failing.service, failing.name] = failing.model_dump(exclude={"task"})
    for instance in instances:
        for result in instance.checks:
            known = found.get((instance.name, result.name), {"service": instance.name})
            found[instance.name, result.name] = known | result.model_dump(exclude={"readiness"})
    status = "no failure reported" if allocation.client_status == "running" else "not running"
    silent = [
        {"service": service, "name": name, "status": status, "output": ""}
        for service, name in _declared_checks(group)
        if not any(could_become(service, each[0]) and could_become(name, each[1]) for each in found)
    ]
    return [*found.values(), *silent]


def _declared_checks(group: TaskGroup | None) -> Iterator[tuple[str, str]]:
    for service in group.all_services() if group else ():
        yield from ((service.name, check.name) for check in service.checks)


def ports(allocation: Allocation) -> list[Json]:
    return [
        port.model_dump(include={"label", "to", "host_network"})
        | {"address": f"[{port.address}]:{port.value}" if ":" in port.address else f"{port.address}:{port.value}"}
        for port in allocation.claim.ports
    ]
