"""Serving the dashboard's static files."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, RedirectResponse

from serai.security.rules import ANYONE
from serai_workers.api.dashboard.links import view_for
from serai_workers.api.http.rules import needs

_STATIC = Path(__file__).parent / "static"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {path.relative_to(_STATIC).as_posix(): path for path in _STATIC.rglob("*") if path.suffix in _TYPES}

# With no Trusted Types policy allowed, the browser itself refuses to make markup of any string.
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)

router = APIRouter()


@router.get("/", dependencies=needs(ANYONE))
@router.get("/ui", dependencies=needs(ANYONE))
async def redirect_to_dashboard() -> Response:
    return RedirectResponse("/ui/")


@router.get("/ui/{path:path}", dependencies=needs(ANYONE))
async def static_file(request: Request, path: str) -> Response:
    found = _FILES.get(path or "index.html")
    if found is None:
        return RedirectResponse("/ui/#/" + view_for(path, request.scope["query_string"].decode("latin-1")))
    return FileResponse(
        found, media_type=_TYPES[found.suffix], headers={"content-security-policy": CONTENT_SECURITY_POLICY}
    )
