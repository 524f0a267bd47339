"""Searching by the start of an ID, or by a part of a name."""

from typing import Literal

from pydantic import Field

from serai.cluster.searching import SEARCH
from serai.model.search import CONTEXTS, Context, SearchResult
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.http.bodies import RequestBody
from serai_workers.api.http.queries import Query
from serai_workers.api.http.routes import Routes
from serai_workers.api.shapes.common import Json
from serai_workers.api.v1.status import StatusQuery

routes = Routes("Search")


class SearchBody(RequestBody):
    context: Context | Literal["all", "plugins", "volumes", "scaling_policy"] = Field(
        "all", description="serai has no records of the last three kinds."
    )
    allow_stale: bool = Field(False, description="Allow an old result. serai's is always current.")


class PrefixSearch(SearchBody):
    prefix: str = ""


class FuzzySearch(SearchBody):
    text: str = ""


def _search(backend: Backend, query: Query, body: SearchBody, text: str, fuzzy: bool) -> SearchResult:
    context = next((each for each in CONTEXTS if each == body.context), None)
    if context is None and body.context != "all":
        return SearchResult(truncated={body.context: False})
    return backend.cluster.search(query.namespace or body.namespace or "default", text, context, fuzzy)


@routes.write_job("/search", SEARCH)
def search_by_prefix(backend: BackendDep, query: StatusQuery, body: PrefixSearch) -> Json:
    """The IDs that start with `Prefix`, among the records that the token may read."""
    found = _search(backend, query, body, body.prefix, fuzzy=False)
    matches = {kind: [each.name for each in found.matches if each.kind == kind] or None for kind in found.truncated}
    return {"Matches": matches, "Truncations": found.truncated, "Index": backend.cluster.index()}


@routes.write_job("/search/fuzzy", SEARCH)
def search_by_name(backend: BackendDep, query: StatusQuery, body: FuzzySearch) -> Json:
    """The names that have `Text` in any letter case, among the records that the token may read."""
    found, matches = _search(backend, query, body, body.text, fuzzy=True), dict[str, list[Json]]()
    for each in found.matches:
        matches.setdefault(each.kind, []).append({"ID": each.name, "Scope": each.scope or None})
    return {"Matches": matches, "Truncations": found.truncated, "Index": backend.cluster.index()}
