"""What only a Nomad's clients know of an allocation: its checks and its tasks' output. None is waited for long."""

from pydantic_core import from_json

from serai.model.allocation import Allocation, FailingCheck
from serai.model.chain import Chain
from serai.model.problem import PermissionDeniedError, SeraiError
from serai.model.task_output import Tail, TaskOutput, tail_of
from serai.nomad.api import NomadApi, segment
from serai.nomad.reader import NomadReader

TAIL_BYTES = 4096


def output_of(api: NomadApi, chain: Chain) -> TaskOutput | str:
    """The end of the output of the chain's task, or why there is none."""

    def tail(stream: str) -> Tail:
        wanted = {"task": chain.task, "type": stream, "origin": "end", "plain": "true", "namespace": chain.namespace}
        data = api.read_from_client(f"client/fs/logs/{segment(chain.allocation_id)}", offset=TAIL_BYTES, **wanted)
        return tail_of(data, TAIL_BYTES, cut=len(data) >= TAIL_BYTES)

    try:
        return TaskOutput(stderr=tail("stderr"), stdout=tail("stdout"))
    except PermissionDeniedError:
        return "this token lacks read-logs"
    except SeraiError:
        return f"Nomad's client on {chain.node} did not give it"


def with_checks(reader: NomadReader, allocation: Allocation) -> Allocation:
    """With those of its checks that fail. Nomad knows only those of its own services, and not Consul's."""
    path, state = f"client/allocation/{segment(allocation.id)}/checks", allocation.state
    try:
        results = from_json(reader.api.read_from_client(path, namespace=allocation.namespace)) or {}
    except (SeraiError, ValueError):
        reader.leave_out("the checks on {}", allocation.node, "Nomad's client did not give them")
        return allocation
    failing = tuple(
        FailingCheck(
            name=each.get("Check") or "",
            service=each.get("Service") or "",
            task=each.get("Task") or "",
            output=each.get("Output") or "",
            since=each.get("Timestamp") or 0,
        )
        for each in results.values()
        if each.get("Status") == "failure"
    )
    return allocation.changed(state=state.changed(failing_checks=failing))
