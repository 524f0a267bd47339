"""Downloading from Google Cloud Storage, through its JSON API."""

import json
import os
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

from serai.model.artifacts.buckets import GcsPath
from serai_workers.runner.task.artifacts.entries import Chunks, Entry
from serai_workers.runner.task.artifacts.limits import SILENCE_TIMEOUT_S, DownloadError, read_whole
from serai_workers.runner.task.artifacts.prefixes import MAX_PAGE_MB, Page, entries_under
from serai_workers.runner.task.artifacts.web import Web

_READ_ONLY = "https://www.googleapis.com/auth/devstorage.read_only"


class Gcs:
    """`lent` says whether the machine's own credentials may be used."""

    def __init__(self, location: GcsPath, web: Web, *, lent: bool) -> None:
        self._location, self._web = location, web
        self._borrows = lent and "Authorization" not in web.headers
        self._credentials: Any = None
        # No job chooses the server, since that is sent the machine's token.
        server = os.environ.get("STORAGE_EMULATOR_HOST", "").rstrip("/") or "https://storage.googleapis.com"
        self._objects = f"{server if '://' in server else f'http://{server}'}/storage/v1/b/{location.bucket}/o"

    def read(self) -> Chunks:
        version = self._location.version
        return self._object(self._location.path, {"generation": version} if version else {})

    def entries(self) -> Iterator[Entry]:
        return entries_under(self._location.path, self._page, partial(self._object, query={}))

    def _object(self, key: str, query: Mapping[str, str]) -> Chunks:
        return self._get(f"/{quote(key, safe='')}", {"alt": "media", **query})

    def _page(self, prefix: str, token: str) -> Page:
        query = {"prefix": prefix, "fields": "items(name,size),nextPageToken"} | ({"pageToken": token} if token else {})
        body = read_whole(self._get("", query), MAX_PAGE_MB, "a page of the bucket's listing")
        try:
            listing = json.loads(body)
            sizes = {str(each["name"]): int(each["size"]) for each in listing.get("items", ())}
            return Page(sizes, str(listing.get("nextPageToken") or ""))
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
            raise DownloadError("the server's answer is not a listing of a Cloud Storage bucket") from None

    def _get(self, path: str, query: Mapping[str, str]) -> Chunks:
        headers = {"Authorization": f"Bearer {self._machine_token()}"} if self._borrows else {}
        return self._web.read(f"{self._objects}{path}?{urlencode(query)}", headers)

    def _machine_token(self) -> str:
        import google.auth
        from google.auth.exceptions import GoogleAuthError
        from google.auth.transport.requests import Request

        try:
            if not self._credentials:
                self._credentials, _ = google.auth.default([_READ_ONLY])
            if not self._credentials.valid:
                self._credentials.refresh(partial(Request(), timeout=SILENCE_TIMEOUT_S))
        except GoogleAuthError as error:
            # Its message can quote the credentials' file, or the token server's answer.
            raise DownloadError(f"the machine's Google credentials cannot be used ({type(error).__name__})") from None
        return str(self._credentials.token)
