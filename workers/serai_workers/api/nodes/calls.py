"""`POST /serai/v1/node/<method>`: all that a machine can ask. It takes the node's credential, and no other token."""

from urllib.parse import parse_qsl

from pydantic import ValidationError
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from serai.model.problem import CredentialError, SeraiError
from serai.node_api.wire import Machine
from serai.remote import PREFIX
from serai_workers.api.http.errors import call_failure, status_of, text_response
from serai_workers.api.nodes.gateway import NodeGateway
from serai_workers.api.nodes.task_calls import check_task_call

_PATH = f"{PREFIX}/node/"


class NodeCalls:
    """A middleware behind the guard, and not a route, since FastAPI's work would be a sixth of what a machine costs."""

    def __init__(self, app: ASGIApp, gateway: NodeGateway) -> None:
        self._app, self._gateway = app, gateway

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope.get("method") != "POST" or not scope["path"].startswith(_PATH):
            try:
                await check_task_call(scope, self._gateway)
            except SeraiError as error:
                return await text_response(status_of(error), str(error))(scope, receive, send)
            return await self._app(scope, receive, send)
        method, secret = scope["path"].removeprefix(_PATH), Headers(scope=scope).get("x-nomad-token", "")
        # The guard hands on the body in one piece, so all that is left to receive is the end of the connection.
        body = (await receive())["body"]
        try:
            answer = await self._gateway.answer(method, _machine(scope["query_string"]), secret, body, receive)
        except SeraiError as error:
            response = call_failure(error)
        else:
            response, scope["state"]["is_machine"] = Response(answer, media_type="application/x-ndjson"), True
        return await response(scope, receive, send)


def _machine(query: bytes) -> Machine:
    try:
        return Machine.model_validate(dict(parse_qsl(query.decode("latin-1"))))
    except ValidationError:
        raise CredentialError("Permission denied: only a node's probe and runner may call this.") from None
