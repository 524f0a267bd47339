"""Reading an artifact's source in go-getter's forms."""

from base64 import b64encode, encodebytes

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from serai.model.artifacts.source import parse_source
from serai.model.artifacts.urls import SourceError

MD5 = "0" * 32


@pytest.mark.parametrize(
    ("text", "url", "subfolder"),
    [
        ("git::https://example.com/a/b.git", "https://example.com/a/b.git", ""),
        (" GIT::HTTPS://me:hush@example.com:8443/b//c/./d/?ref=v1\r\n", "https://example.com:8443/b", "c/d"),
        ("github.com/a/b", "https://github.com/a/b.git", ""),
        ("github.com/a/b/", "https://github.com/a/b.git", ""),
        ("git::github.com/a/b.git//c/*", "https://github.com/a/b.git", "c/*"),
        ("github.com/a/b/c//d", "https://github.com/a/b.git", "c/d"),
        ("gitlab.com/a/b/c", "https://gitlab.com/a/b.git", "c"),
        ("gitlab.com/group/inner/b.git//c", "https://gitlab.com/group/inner/b.git", "c"),
        ("bitbucket.org/a/b?depth=1", "https://bitbucket.org/a/b.git", ""),
        ("git@example.com:a/b.git//c", "ssh://git@example.com/a/b.git", "c"),
        ("git::me@example.com:/srv/b", "ssh://me@example.com/srv/b", ""),
        ("git::me@example.com:~/b", "ssh://me@example.com/~/b", ""),
        ("git::git@example.com/a/b", "ssh://git@example.com/a/b", ""),
        ("git::ssh://git@[::1]:2222/a", "ssh://git@[::1]:2222/a", ""),
        ("git://example.com/a", "git://example.com/a", ""),
    ],
)
def test_repositories(text, url, subfolder):
    source = parse_source(text, {})
    assert (str(source.location), source.subfolder, source.shape) == (url, subfolder, "folder")


AMAZON = "https://s3.{region}.amazonaws.com"


@pytest.mark.parametrize(
    ("text", "endpoint", "bucket", "region"),
    [
        ("s3::https://s3.amazonaws.com/b/a/k", AMAZON, "b", "us-east-1"),
        ("s3::https://s3-eu-west-1.amazonaws.com/b/a/k", AMAZON, "b", "eu-west-1"),
        ("s3.us-gov-west-1.amazonaws.com/b/a/k", AMAZON, "b", "us-gov-west-1"),
        ("b.s3.amazonaws.com/a/k?region=eu-north-1", AMAZON, "b", "eu-north-1"),
        ("my.b.s3-eu-west-1.amazonaws.com/a/k", AMAZON, "my.b", "eu-west-1"),
        ("s3://b.s3.us-west-2.amazonaws.com/a/k", AMAZON, "b", "us-west-2"),
        ("s3://b/a/k", AMAZON, "b", "us-east-1"),
        ("s3://b/a/k?region=cn-north-1", f"{AMAZON}.cn", "b", "cn-north-1"),
        ("s3::http://127.0.0.1:9000/b/a/k?region=home", "http://127.0.0.1:9000", "b", "home"),
    ],
)
def test_s3(text, endpoint, bucket, region):
    location = parse_source(text, {}).location
    assert (location.endpoint, location.bucket, location.path, location.region) == (endpoint, bucket, "a/k", region)


@pytest.mark.parametrize(
    "text",
    [
        "gcs::https://www.googleapis.com/storage/v1/b/a/k",
        "www.googleapis.com/storage/v1/b/a/k",
        "gcs::https://storage.googleapis.com/storage/v1/b/b/o/a%2Fk",
        "storage.googleapis.com/b/a/k",
        "b.storage.googleapis.com/a/k",
        "gs://b/a/k",
        "gcs::gs://b/a/k",
    ],
)
def test_cloud_storage(text):
    assert str(parse_source(text, {}).location) == "gs://b/a/k"


@pytest.mark.parametrize("text", ["https://s3.amazonaws.com/b/k?X-Amz-Signature=a%2F+b", "https://github.com/a/b.git"])
def test_a_url_with_no_prefix_is_plain_http_wherever_it_leads(text):
    assert parse_source(text, {}).location.url == text


@pytest.mark.parametrize(
    ("text", "mode", "shape", "member"),
    [
        ("s3://b/k", "any", "either", ""),
        ("s3://b/k", "dir", "folder", ""),
        ("s3://b/k", "file", "file", ""),
        ("s3://b/k/", "any", "folder", ""),
        ("s3://b", "any", "folder", ""),
        ("s3://b/k//in", "any", "folder", ""),
        ("s3://b/k.zip//in", "dir", "file", ""),
        ("s3://b/k?version=1", "any", "file", ""),
        (f"gs://b/k?checksum={MD5}", "any", "file", ""),
        ("git::https://h/r/name", "file", "file", "name"),
        ("git::https://h/r/a.zip", "any", "file", "a.zip"),
        ("github.com/a/b/in/name", "file", "file", "in/name"),
        (f"git::https://h/r//name?checksum={MD5}", "any", "file", "name"),
    ],
)
def test_whether_a_file_or_a_folder_is_downloaded(text, mode, shape, member):
    source = parse_source(text, {}, mode)
    assert (source.shape, source.member) == (shape, member)


KEY = b"-----BEGIN OPENSSH PRIVATE KEY-----\n" + b">>>???" * 12 + b"\n-----END OPENSSH PRIVATE KEY-----\n"


@pytest.mark.parametrize("saved", [KEY, KEY.rstrip(), b"\xef\xbb\xbf" + KEY.replace(b"\n", b"\r\n") + b"\r\n"])
def test_an_ssh_key_reads_the_same_however_it_was_saved(saved):
    assert parse_source(f"git@h:a?sshkey={b64encode(saved).decode()}", {}).location.ssh_key == KEY
    assert parse_source("git@h:a", {"sshkey": encodebytes(saved).decode()}).location.ssh_key == KEY


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("hg::https://me:hush@h/a", 'not from "hg::"'),
        ("file:///hush", 'not from "file://"'),
        ("/etc/hush", "files on the node"),
        ("ssh://git@h/hush", 'put "git::" in front'),
        ("https://me:hush/word@h/a", "not a valid URL"),
        ("http::ftp://h/hush", "not an http://"),
        ("https://h/a?archive=rar", '"rar" archives'),
        ("https://h/a?checksum=sha1:" + MD5, "checksum must be"),
        ("https://h/a?checksum=file:/hush", "file of checksums"),
        ("https://h/a.zip//b/../..", 'may not hold ".."'),
        ("git::file:///hush", "a repository's address is"),
        ("git::/srv/hush", "a repository's address is"),
        ("git::ext::sh -c hush", "a repository's address is"),
        ("git::--upload-pack=hush", "a repository's address is"),
        ("git::ssh://-oProxyCommand=hush/a", "not a valid URL"),
        ("git::ssh://%2DoProxyCommand=hush@h/a", "plain user name"),
        ("git::ssh://`hush`@h/a", "plain user name"),
        ("git::ssh://me:hush@h/a", "no password"),
        ("git::https://me:hush%0Ahost=other@h/a", "not a valid URL"),
        ("git::https://h/a?ref=--upload-pack=hush", '"ref" must be'),
        ("git::https://h/a?ref=refs/a:refs/hush", '"ref" must be'),
        ("git::https://h/a?ref=a%00hush", '"ref" must be'),
        ("git::https://h/a?depth=-1", '"depth" must be'),
        ("git::https://h/a?sshkey=hush", "private key in base64"),
        ("git::https://h/a?branch=hush", 'the option "branch" that git lacks'),
        ("git::https://h/a?hush", "an option that git lacks"),
        ("git::https://h/a#hush", 'use the option "ref"'),
        (f"github.com/a/b?checksum={MD5}", "asks for a checksum, and its source is a folder"),
        ("github.com/a", "OWNER/NAME"),
        ("s3://b/k?aws_access_key_secret=hush", "needs both"),
        ("s3://b/k?aws_secret_access_key=hush", "that s3 lacks"),
        ("s3://b/k?region=example.com/hush", '"region" must be'),
        ("s3://me:hush@b/k", "takes its keys from"),
        ("s3://h:9000/b/k", "s3::https://HOST"),
        ("s3::https://h/", "no valid bucket"),
        ("s3://b/k/?version=1", "asks for a version"),
        ("gcs::https://example.com/storage/v1/b/k", "gs://BUCKET/KEY"),
        ("gs://b/k#hush", "generation"),
    ],
)
def test_a_source_that_cannot_work_is_refused_without_quoting_it(text, cause):
    with pytest.raises(SourceError, match=cause) as caught:
        parse_source(text, {})
    assert "hush" not in str(caught.value)


PIECES = "git:: s3:: gcs:: https:// ssh:// s3:// gs:// github.com/ git@ h b.s3.amazonaws.com / // : @ ? & # [ ] %"
MORE = "- .. é .zip .gz ref= depth= sshkey= checksum=file: archive= version=1 \0 \ud800"


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(f"{PIECES} {MORE}".split()), max_size=10), st.sampled_from(["any", "file", "dir"]))
def test_any_text_is_read_or_refused(pieces, mode):
    try:
        source = parse_source("".join(pieces), {}, mode)
    except SourceError as error:
        assert str(error).isprintable()
    else:
        assert str(source.location).startswith(("http", "ssh://", "git://", "s3://", "gs://"))
