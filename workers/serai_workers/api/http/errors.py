"""Failures as Nomad reports them: a status code, and the cause in plain text."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from serai import remote
from serai.model import unserved
from serai.model.acl import ANONYMOUS
from serai.model.problem import FormatError, NotFoundError, PermissionDeniedError, SeraiError, UnavailableError
from serai.remote import errors as remote_errors

MAX_CAUSES = 10
MAX_NAME_LENGTH = 200


class StatusError(SeraiError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def text_response(status: int, text: str) -> Response:
    headers = {"Retry-After": "1"} if status in (429, 503) else None
    return Response(text.encode(errors="backslashreplace"), status, headers, media_type="text/plain")


def add_error_handlers(app: FastAPI) -> None:
    app.exception_handler(SeraiError)(_on_serai_error)
    app.exception_handler(RequestValidationError)(_on_invalid_request)
    app.exception_handler(HTTPException)(_on_http_error)


def status_of(error: SeraiError) -> int:
    match error:
        case StatusError():
            return error.status
        case NotFoundError():
            return 404
        case PermissionDeniedError():
            return 403
        case UnavailableError() | FormatError():
            return 503
    return 400


def call_failure(error: SeraiError) -> Response:
    """The answer from which `serai.remote` raises the same kind of error."""
    return Response(remote_errors.encode(error), status_of(error), media_type="application/json")


async def _on_serai_error(request: Request, error: SeraiError) -> Response:
    caller = request.scope.get("state", {}).get("caller")
    if isinstance(error, PermissionDeniedError) and caller and caller.accessor_id == ANONYMOUS:
        error = PermissionDeniedError(f"{error} No token was sent: set SERAI_TOKEN, or NOMAD_TOKEN for Nomad's tools.")
    if request.scope["path"].startswith(f"{remote.PREFIX}/") and request.method == "POST":
        return call_failure(error)
    return text_response(status_of(error), str(error))


async def _on_invalid_request(_: Request, error: RequestValidationError) -> Response:
    return text_response(400, "\n".join(map(_describe, error.errors()[:MAX_CAUSES])))


def _describe(error: Mapping[str, Any]) -> str:
    """One validation error as a sentence. It never quotes the value, which may be a credential."""
    part, *path = error["loc"]
    name = ".".join(map(str, path))[:MAX_NAME_LENGTH]
    if error["type"] == "json_invalid":
        return f"The body is not JSON: {error['ctx']['error']}, at character {name}."
    kind = "field" if part == "body" else f"{part} parameter"
    what = f'The {kind} "{name}"' if name else f"The {part}"
    if error["type"] == "extra_forbidden":
        return f"{what} is not carried out by serai on this route."
    if error["type"] == "missing":
        return f"{what} is missing."
    return f"{what} is invalid: {error['msg'].removeprefix('Value error, ')}."


async def _on_http_error(request: Request, error: HTTPException) -> Response:
    path = request.scope["path"]
    if error.status_code in (404, 405) and path.startswith("/v1/"):
        return await _on_serai_error(request, not_implemented(request))
    response = text_response(error.status_code, f"{error.detail}.")
    response.headers.update(error.headers or {})
    return response


def not_implemented(request: Request) -> StatusError:
    method, path = request.method, request.scope["path"]
    feature = unserved.of_route(path)
    return StatusError(
        501, f"serai does not implement {method} {path}." + (f" {feature.describe()}" if feature else "")
    )
