"""An object or a prefix in S3 or Google Cloud Storage as an artifact's source."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple
from urllib.parse import unquote

from serai.model.artifacts.urls import SourceError, origin, split_url

_REGION = r"[a-z]{2,4}(?:-[a-z]{1,20}){1,2}-\d"
_AMAZON = re.compile(
    rf"(?:(?P<bucket>.{{1,255}})\.)?s3(?P<dual>\.dualstack)?(?:[.-](?P<region>{_REGION}))?\.(?P<domain>amazonaws\.com(?:\.cn)?)"
)
_BUCKET = re.compile(r"\w[\w.-]*", re.ASCII)
_GOOGLE = "googleapis.com"


class S3Keys(NamedTuple):
    key_id: str
    secret: str
    token: str


@dataclass(frozen=True)
class S3Path:
    OPTIONS: ClassVar = (
        *("aws_access_key_id", "aws_access_key_secret", "aws_access_token", "aws_profile"),
        *("region", "version"),
    )

    endpoint: str
    """The server's URL. Amazon's holds `{region}`, since a bucket can turn out to be in another."""
    bucket: str
    path: str
    region: str = "us-east-1"
    version: str = ""
    profile: str = ""
    keys: S3Keys | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return f"{'s3:/' if '{region}' in self.endpoint else self.endpoint}/{self.bucket}/{self.path}"


@dataclass(frozen=True)
class GcsPath:
    OPTIONS: ClassVar = ()

    bucket: str
    path: str
    version: str = ""
    """The object's generation."""

    def __str__(self) -> str:
        return f"gs://{self.bucket}/{self.path}"


def bucket_service(address: str) -> str:
    """ "s3" or "gcs" for an address with no scheme that starts with one of their hosts, or else ""."""
    host = address.partition("/")[0].lower()
    return "s3" if _AMAZON.fullmatch(host) else "gcs" if host.endswith(f".{_GOOGLE}") else ""


def parse_s3(address: str, options: Mapping[str, str]) -> S3Path:
    key_id, secret, token, profile, region, version = (options.get(name, "").strip() for name in S3Path.OPTIONS)
    if (key_id or secret or token) and not (key_id and secret):
        raise SourceError('an artifact needs both "aws_access_key_id" and "aws_access_key_secret", or neither')
    if not re.fullmatch(r"[!-~]*", key_id + token):
        raise SourceError(
            "an artifact's AWS key or token holds a space or a character that is not ASCII", key_id + token
        )
    if not re.fullmatch(r"[\w-]*", region, re.ASCII):
        raise SourceError('an artifact\'s "region" must be a name such as "eu-west-1"', region)
    url = split_url(address if "://" in address else f"https://{address}")
    host, path = url.hostname or "", unquote(url.path).removeprefix("/")
    if "@" in url.netloc:
        raise SourceError('S3 takes its keys from the options "aws_access_key_id" and "aws_access_key_secret"', address)
    if url.scheme not in ("s3", "https", "http") or (url.scheme == "s3" and url.port):
        raise SourceError("an S3 server other than Amazon's is written s3::https://HOST/BUCKET/KEY", address)
    if not url.port and (amazon := _AMAZON.fullmatch(host)):
        endpoint = f"https://s3{amazon['dual'] or ''}.{{region}}.{amazon['domain']}"
        bucket, region = amazon["bucket"], amazon["region"] or region
    elif url.scheme == "s3":
        endpoint, bucket = f"https://s3.{{region}}.amazonaws.com{'.cn' * region.startswith('cn-')}", url.netloc
    else:
        endpoint, bucket = origin(url), ""
    bucket, path = _bucket_and_key(f"{bucket}/{path}" if bucket else path, address)
    keys = S3Keys(key_id, secret, token) if key_id else None
    return S3Path(endpoint, bucket, path, region or "us-east-1", version, profile, keys)


def parse_gcs(address: str, generation: str) -> GcsPath:
    if not re.fullmatch(r"[0-9]*", generation):
        raise SourceError('what follows "#" in a Cloud Storage address must be the object\'s generation', generation)
    url = split_url(address if "://" in address else f"https://{address}")
    host, path = url.netloc.lower(), unquote(url.path).removeprefix("/")
    if url.scheme in ("gs", "gcs") and not host.endswith(f".{_GOOGLE}"):
        path = f"{host}/{path}"
    elif host.endswith(f".storage.{_GOOGLE}"):
        path = f"{host.removesuffix(f'.storage.{_GOOGLE}')}/{path}"
    elif host in (f"www.{_GOOGLE}", f"storage.{_GOOGLE}") and path.startswith("storage/v1/"):
        path = re.sub(r"^b/([^/]+)/o/", r"\1/", path.removeprefix("storage/v1/"))
    elif host != f"storage.{_GOOGLE}":
        raise SourceError(
            f"a Cloud Storage address is gs://BUCKET/KEY or gcs::https://www.{_GOOGLE}/storage/v1/BUCKET/KEY", address
        )
    return GcsPath(*_bucket_and_key(path, address), generation)


def _bucket_and_key(path: str, address: str) -> tuple[str, str]:
    bucket, _, key = path.partition("/")
    if not _BUCKET.fullmatch(bucket):
        raise SourceError("an artifact's source names no valid bucket", address)
    return bucket, key
