"""Artifacts from a real MinIO."""

import gzip
import json
from hashlib import sha256
from http.server import BaseHTTPRequestHandler

import pytest

from serai_workers.runner.errors import RefusedError
from serai_workers.runner.state.confined import EscapeError
from serai_workers.runner.task.artifacts import ArtifactError, s3
from tests.support.artifacts import download, tar
from tests.support.files_server import running, serving
from tests.support.minio import KEY_ID, SECRET, minio

KEYS = {"aws_access_key_id": KEY_ID, "aws_access_key_secret": SECRET}
ODD = "a b+c%41&é=(1)~"
OBJECTS = {
    "a": b"x",
    "site/index": b"1",
    "site/empty/": b"",
    f"site/css/{ODD}": b"2",
    "site-old/index": b"0",
    "app.tgz": gzip.compress(tar(**{"app-1/run": b"x"})),
    "SUMS": f"{sha256(b'x').hexdigest()}  a\n".encode(),
    "large/1": bytes(600_000),
    "large/2": bytes(600_000),
}
SITE = {"index": b"1", f"css/{ODD}": b"2"}


@pytest.fixture(autouse=True)
def no_metadata_service(home, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("minio")) as started:
        started.admin, started.source = started.client("s3"), f"s3::{started.url}/bucket"
        started.admin.create_bucket(Bucket="bucket")
        for key, body in OBJECTS.items():
            started.admin.put_object(Bucket="bucket", Key=key, Body=body)
        yield started


@pytest.mark.parametrize(
    ("path", "fields", "files"),
    [
        ("a", {}, {"a": b"x"}),
        ("a?filename=b", {}, {"b": b"x"}),
        ("a", {"mode": "file", "destination": "local/b"}, {"b": b"x"}),
        ("a", {"headers": {"X-Amz-Meta-Client": "me", "User-Agent": "mine"}}, {"a": b"x"}),
        ("a?checksum=file:SOURCE/SUMS", {}, {"a": b"x"}),
        ("app.tgz//app-*", {}, {"run": b"x"}),
        ("site", {}, SITE),
        ("site/", {}, SITE),
        ("site", {"mode": "dir"}, SITE),
        ("site//c*", {}, {ODD: b"2"}),
        ("/site", {}, SITE),
    ],
)
def test_an_object_or_a_prefix_is_downloaded(folder, server, path, fields, files):
    assert download(folder, f"{server.source}/{path}".replace("SOURCE", server.source), options=KEYS, **fields) == files


def test_a_listing_of_many_pages_is_read_whole(folder, server, monkeypatch):
    whole = s3.S3._get
    monkeypatch.setattr(
        s3.S3, "_get", lambda self, key, query: whole(self, key, query if key else {**query, "max-keys": "1"})
    )
    assert download(folder, f"{server.source}/site/", options=KEYS) == SITE
    assert (folder / "local/empty").is_dir()


def test_keys_work_in_the_url_and_with_a_session_token(folder, server):
    query = f"aws_access_key_id={KEY_ID}&aws_access_key_secret={SECRET}&region=us-east-2"
    assert download(folder, f"{server.source}/a?{query}") == {"a": b"x"}
    session = server.client("sts").assume_role(RoleArn="arn:minio:iam:::role/any", RoleSessionName="test")[
        "Credentials"
    ]
    keys = {"aws_access_key_id": session["AccessKeyId"], "aws_access_key_secret": session["SecretAccessKey"]}
    with pytest.raises(ArtifactError, match="403"):
        download(folder, f"{server.source}/a", options=keys)
    keys |= {"aws_access_token": session["SessionToken"], "filename": "b"}
    assert download(folder, f"{server.source}/a", options=keys)["b"] == b"x"


def test_an_earlier_version_of_a_public_object_needs_no_keys(folder, server):
    server.admin.create_bucket(Bucket="public")
    server.admin.put_bucket_versioning(Bucket="public", VersioningConfiguration={"Status": "Enabled"})
    rule = {"Effect": "Allow", "Principal": "*", "Resource": "arn:aws:s3:::public/*"}
    rule["Action"] = ["s3:GetObject", "s3:GetObjectVersion"]
    server.admin.put_bucket_policy(Bucket="public", Policy=json.dumps({"Version": "2012-10-17", "Statement": [rule]}))
    first, _ = (server.admin.put_object(Bucket="public", Key="a", Body=body)["VersionId"] for body in (b"1", b"2"))
    assert download(folder, f"s3::{server.url}/public/a") == {"a": b"2"}
    assert download(folder, f"s3::{server.url}/public/a?version={first}") == {"a": b"1"}


def test_a_right_to_a_prefix_alone_is_enough_for_it(folder, server):
    server.admin.create_bucket(Bucket="partly")
    rights = {"s3:GetObject": "arn:aws:s3:::partly/site/*", "s3:ListBucket": "arn:aws:s3:::partly"}
    rules = [{"Effect": "Allow", "Principal": "*", "Action": action, "Resource": on} for action, on in rights.items()]
    server.admin.put_bucket_policy(Bucket="partly", Policy=json.dumps({"Version": "2012-10-17", "Statement": rules}))
    for key in ("site/a", "closed"):
        server.admin.put_object(Bucket="partly", Key=key, Body=b"x")
    assert download(folder, f"s3::{server.url}/partly/site") == {"a": b"x"}
    with pytest.raises(ArtifactError, match="AccessDenied"):
        download(folder, f"s3::{server.url}/partly/closed")


@pytest.mark.parametrize(
    ("path", "options", "cause"),
    [
        ("a", KEYS | {"aws_access_key_secret": "hush"}, r"403 Forbidden \(SignatureDoesNotMatch\)$"),
        ("a", {}, "has no AWS keys"),
        ("gone", KEYS, "holds nothing under that name"),
        ("gone.zip", KEYS, r"404 Not Found \(NoSuchKey\)"),
        (f"a?checksum={'0' * 32}", KEYS, "md5 checksum"),
    ],
)
def test_a_failure_is_named_without_the_keys(folder, server, path, options, cause):
    with pytest.raises(ArtifactError, match=cause) as caught:
        download(folder, f"{server.source}/{path}", options=options)
    assert "hush" not in str(caught.value) and KEY_ID not in str(caught.value)
    assert list((folder / "local").iterdir()) == []


def test_a_prefix_past_the_size_limit_is_refused_before_any_download(folder, server):
    with pytest.raises(RefusedError, match="SERAI_MAX_ARTIFACT_MB"):
        download(folder, f"{server.source}/large", options=KEYS)
    assert list((folder / "local").iterdir()) == []


def test_the_machines_keys_are_used_only_when_lent(folder, server, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY_ID)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    with pytest.raises(ArtifactError, match="AccessDenied"):
        download(folder, f"{server.source}/a", lent="git,gcs")
    assert download(folder, f"{server.source}/a", lent="s3") == {"a": b"x"}


def test_a_profile_is_read_only_when_lent(folder, home, server):
    (home / ".aws").mkdir()
    (home / ".aws/credentials").write_text(f"[ci]\naws_access_key_id={KEY_ID}\naws_secret_access_key={SECRET}\n")
    with pytest.raises(RefusedError, match="SERAI_ARTIFACT_CREDENTIALS"):
        download(folder, f"{server.source}/a?aws_profile=ci")
    with pytest.raises(ArtifactError, match="ProfileNotFound"):
        download(folder, f"{server.source}/a?aws_profile=other", lent="s3")
    assert download(folder, f"{server.source}/a?aws_profile=ci", lent="s3") == {"a": b"x"}


def test_a_request_is_signed_again_for_the_region_that_the_server_names(folder):
    class Elsewhere(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if "/eu-west-1/s3/" in self.headers["Authorization"] else 301)
            self.send_header("x-amz-bucket-region", "eu-west-1")
            self.end_headers()
            self.wfile.write(b"x")

    with running(Elsewhere) as other:
        assert download(folder, f"s3::{other.url}/bucket/a", options=KEYS) == {"a": b"x"}


def test_a_request_is_sent_again_when_the_server_drops_a_connection_that_it_kept_open(folder):
    class Dropping(BaseHTTPRequestHandler):
        protocol_version, answered = "HTTP/1.1", False

        def do_GET(self):
            self.close_connection = self.answered
            if not self.answered:
                self.answered, body = True, OBJECTS[self.path.lstrip("/")]
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

    with running(Dropping) as other:
        assert download(folder, f"{other.url}/a?checksum=file:{other.url}/SUMS") == {"a": b"x"}


@pytest.mark.parametrize(
    ("listing", "error"),
    [
        (b"<a><Contents><Key>p/../../../../outside/a</Key></Contents></a>", EscapeError),
        (b"<html>", ArtifactError),
    ],
)
def test_a_listing_is_not_trusted(folder, listing, error):
    with serving({"/bucket/": listing}) as other, pytest.raises(error):
        download(folder, f"s3::{other.url}/bucket/p/")
