"""Downloading from S3, and from servers that speak its protocol.

botocore signs each request and `Web` sends it. Its own client is not used, since that would look for the machine's
configuration and credentials by itself.
"""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

import httpx
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import BotoCoreError, ClientError

from serai.model.artifacts.buckets import S3Path
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.task.artifacts.entries import Chunks, Entry
from serai_workers.runner.task.artifacts.limits import DownloadError, read_whole
from serai_workers.runner.task.artifacts.prefixes import MAX_PAGE_MB, Page, entries_under
from serai_workers.runner.task.artifacts.web import Web, refusal

_ERROR_CODE = re.compile(rb"<Code>([A-Za-z]{1,60})</Code>")
_REGION = re.compile(r"[a-z0-9-]{1,40}")


class S3:
    """`lent` says whether the machine's own credentials may be used."""

    def __init__(self, location: S3Path, web: Web, *, lent: bool) -> None:
        self._location, self._web, self._region = location, web, location.region
        self._credentials: Credentials | None = None
        if location.profile and not lent:
            raise RefusedError('the option "aws_profile" needs "s3" in this node\'s SERAI_ARTIFACT_CREDENTIALS')
        if location.keys and not location.profile:
            self._credentials = Credentials(location.keys.key_id, location.keys.secret, location.keys.token or None)
        self._borrows = lent and not self._credentials

    def read(self) -> Chunks:
        version = self._location.version
        return self._get(self._location.path, {"versionId": version} if version else {})

    def entries(self) -> Iterator[Entry]:
        return entries_under(self._location.path, self._page, lambda key: self._get(key, {}))

    def _page(self, prefix: str, token: str) -> Page:
        query = {"list-type": "2", "prefix": prefix} | ({"continuation-token": token} if token else {})
        body = read_whole(self._get("", query), MAX_PAGE_MB, "a page of the bucket's listing")
        try:
            listing = ElementTree.fromstring(body)
            objects = listing.iterfind("{*}Contents")
            sizes = {each.findtext("{*}Key", ""): int(each.findtext("{*}Size", "0")) for each in objects}
        except (ElementTree.ParseError, LookupError, ValueError):
            raise DownloadError("the server's answer is not a listing of an S3 bucket") from None
        return Page(sizes, listing.findtext("{*}NextContinuationToken", ""))

    def _get(self, key: str, query: Mapping[str, str]) -> Chunks:
        # httpx would fold a part that is "." or ".." away, and ask for another key.
        path = "/".join(part.replace(".", "%2E") if part in (".", "..") else quote(part) for part in key.split("/"))
        for may_move in (True, False):
            url = f"{self._location.endpoint.replace('{region}', self._region)}/{self._location.bucket}/{path}"
            url += f"?{urlencode(query, quote_via=quote)}" if query else ""
            with self._web.get(url, self._signature(url), follow=False) as response:
                if response.is_success:
                    yield from response.iter_raw()
                    return
                region = response.headers.get("x-amz-bucket-region", "")
                if not (may_move and region != self._region and _REGION.fullmatch(region)):
                    raise refusal(response, self._detail(response))
                self._region = region

    def _signature(self, url: str) -> dict[str, str]:
        """The headers that sign a request; none without credentials."""
        try:
            if self._borrows:
                self._credentials, self._borrows = _machine_credentials(self._location.profile), False
            if not self._credentials:
                return {}
            # S3 refuses a header of its own that is not signed.
            own = {name: value for name, value in self._web.headers.items() if name.startswith("x-amz-")}
            request = AWSRequest("GET", url, own)
            S3SigV4Auth(self._credentials.get_frozen_credentials(), "s3", self._region).add_auth(request)
        except (BotoCoreError, ClientError) as error:
            # Its message can quote what a credential helper printed.
            raise DownloadError(f"the machine's AWS credentials cannot be read ({type(error).__name__})") from None
        return dict(request.headers)

    def _detail(self, response: httpx.Response) -> str:
        """S3's name for an error. The rest of its answer can repeat the request's keys."""
        code = _ERROR_CODE.search(next(response.iter_raw(4096), b""))
        unsigned = response.status_code == httpx.codes.FORBIDDEN and not self._credentials
        return (f" ({code[1].decode()})" if code else "") + unsigned * ", and the artifact has no AWS keys"


def _machine_credentials(profile: str) -> Credentials | None:
    from botocore.session import Session

    return Session(profile=profile or None).get_credentials()
