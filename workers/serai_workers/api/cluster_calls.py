"""`/serai/v1/cluster/`: the operations that `serai.Client` calls when it is given the API's address."""

from anyio import to_thread
from fastapi import APIRouter, Request, Response

from serai import remote
from serai.cluster.events import WAIT_S
from serai.cluster.remote import DECLARATIONS, signature_of
from serai.model.problem import SeraiError
from serai.security.rights import Caller
from serai.security.rules import ANYONE
from serai_workers.api.backend import BackendDep
from serai_workers.api.http.rules import needs

PREFIX = f"{remote.PREFIX}/cluster/"

router = APIRouter(include_in_schema=False)


def body_limit(path: str, caller: Caller) -> int | None:
    """The limit in bytes, if the path is an operation that the caller may call."""
    declared = DECLARATIONS.get(path.removeprefix(PREFIX))
    return declared.max_bytes if declared and declared.rule.allows(caller.rights) else None


# Each operation has a rule of its own.
@router.post(PREFIX + "{name}", dependencies=needs(ANYONE))
async def call_operation(backend: BackendDep, name: str, request: Request) -> Response:
    if (declared := DECLARATIONS.get(name)) is None:
        raise SeraiError(f'This release of the API has no operation "{name[:100]}": upgrade it.')
    declared.rule.check(backend.caller.rights)
    body = await request.body()

    def call() -> bytes:
        signature = signature_of(name)
        return signature.encode_result(getattr(backend.cluster, name)(**signature.decode_arguments(body)))

    if name == "wait_for_events":
        # Any number of clients may follow the log, so they share one watch and hold no thread.
        await backend.cluster.watch.wait_for_change(signature_of(name).decode_arguments(body)["index"], WAIT_S)
        return Response(b"null", media_type="application/json")
    threads = {"waits": backend.follower_threads, "interacts": backend.session_threads, "computes": backend.job_threads}
    return Response(await to_thread.run_sync(call, limiter=threads.get(declared.cost)), media_type="application/json")
