"""Artifacts from a stand-in for Cloud Storage's JSON API and for Google's token server."""

import json
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from serai_workers.runner.task.artifacts import ArtifactError
from tests.support.artifacts import download, zipped
from tests.support.files_server import running

KEY = rsa.generate_private_key(65537, 2048)
OBJECTS = {"in/a b": b"x", "app.zip": zipped("run", "x"), "site/1": b"1", "site/in/2": b"2", "site-old/0": b"0"}
SITE = {"1": b"1", "in/2": b"2"}


class Storage(BaseHTTPRequestHandler):
    """Every bucket holds the same objects, listed one a page. The bucket "private" needs a token."""

    def do_GET(self):
        path, _, query = self.path.removeprefix("/storage/v1/b/").partition("?")
        (bucket, _, *name), query = path.split("/"), dict(parse_qsl(query))
        if bucket == "private" and self.headers["Authorization"] != "Bearer hush":
            self.answer(401, b"")
        elif not name:
            names = sorted(each for each in OBJECTS if each.startswith(query.get("prefix", "")))
            at = int(query.get("pageToken", 0))
            page = {"items": [{"name": names[at], "size": str(len(OBJECTS[names[at]]))}]} if names else {}
            self.answer(200, json.dumps(page | ({"nextPageToken": str(at + 1)} if names[at + 1 :] else {})).encode())
        elif len(name) == 1 and unquote(name[0]) in OBJECTS and query["alt"] == "media":
            self.answer(200, b"earlier" if query.get("generation") == "17" else OBJECTS[unquote(name[0])])
        else:
            self.answer(404, b"")

    def do_POST(self):
        assertion = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))["assertion"]
        self.server.requests.append(jwt.decode(assertion, KEY.public_key(), ["RS256"], {"verify_aud": False}))
        self.answer(200, b'{"access_token": "hush", "expires_in": 3600}')

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(autouse=True)
def server(home, monkeypatch):
    with running(Storage) as started:
        account = {"type": "service_account", "client_email": "a@example.com", "project_id": "p"}
        account["private_key"] = KEY.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
        (home / "account.json").write_text(json.dumps(account | {"token_uri": f"{started.url}/token"}))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(home / "account.json"))
        monkeypatch.setenv("NO_GCE_CHECK", "true")
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", started.url.removeprefix("http://"))
        yield started


@pytest.mark.parametrize(
    ("source", "files"),
    [
        ("gs://public/in/a%20b", {"a b": b"x"}),
        ("gs://public/in/a b#17", {"a b": b"earlier"}),
        ("gcs::https://www.googleapis.com/storage/v1/public/app.zip", {"run": b"x"}),
        ("www.googleapis.com/storage/v1/public/site", SITE),
        ("gs://public//site", SITE),
    ],
)
def test_an_object_or_a_prefix_is_downloaded(folder, source, files):
    assert download(folder, source) == files


def test_what_is_not_there_is_named(folder):
    with pytest.raises(ArtifactError, match=r"gs://public/gone: the server answered 404 .* the bucket holds nothing"):
        download(folder, "gs://public/gone")


def test_a_job_can_bring_a_token(folder, server):
    assert download(folder, "gs://private/site", headers={"authorization": "Bearer hush"}, lent="gcs") == SITE
    assert server.requests == []


def test_the_machines_account_is_used_only_when_lent_and_only_to_read(folder, server):
    for fields in ({}, {"lent": "gcs", "headers": {"Host": "elsewhere"}}):
        with pytest.raises(ArtifactError, match="401"):
            download(folder, "gs://private/site/", **fields)
    assert server.requests == []
    assert download(folder, "gs://private/site/", lent="gcs") == SITE
    assert [claims["scope"] for claims in server.requests] == ["https://www.googleapis.com/auth/devstorage.read_only"]


def test_a_damaged_account_file_is_an_error_that_does_not_quote_it(folder, home):
    (home / "account.json").write_text('{"type": "hush"}')
    with pytest.raises(ArtifactError, match=r"Google credentials cannot be used \(\w+\)$"):
        download(folder, "gs://private/site/", lent="gcs")
