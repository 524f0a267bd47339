"""What validation says will fail does fail on a real runner, and its nearest valid form runs."""

import pytest

import serai
from serai.validation import start_failures
from tests.support.files_server import serving
from tests.support.fleet import events, job, task


def lines(text):
    return text.replace("{ ", "{\n").replace(" }", "\n}").replace("; ", "\n")


def plain(extra="", command="true", name="main"):
    return task(name, command, extra=lines(extra))


def service(settings):
    return lines(f'network {{ port "web" {{}} }}; service {{ provider = "nomad"; {settings} }}') + "\n" + plain()


def mounted(kind, settings):
    volume = lines(f'volume "v" {{ type = "{kind}"; source = "shared" }}')
    return volume + "\n" + plain(f'volume_mount {{ volume = "v"; {settings} }}')


SCRIPT = 'template { data = "#!/bin/sh\\n"; destination = "local/run" }'
FAILING = {
    "secret-plugin": plain('secret "a" { provider = "aws"; path = "p" }'),
    "csi-plugin": plain('csi_plugin { id = "a"; type = "node" }'),
    "schedule": plain("schedule {}"),
    "long-name": plain(name="n" * 256),
    "unknown-option": plain().replace("args ", "arguments "),
    "relative-work-dir": plain().replace("args ", 'work_dir = "local"\n args '),
    "missing-script": plain(SCRIPT, command="local/ran"),
    "template-function": plain('template { data = "{{kye \\"a\\"}}"; destination = "a" }'),
    "template-syntax": plain('template { data = "{{if 1}}"; destination = "a" }'),
    "template-on-the-host": plain('template { source = "/etc/hostname"; destination = "a" }'),
    "template-outside": plain('template { source = "../../a"; destination = "a" }'),
    "env-line": plain('template { data = "A=1\\nB"; destination = "a"; env = true }'),
    "mercurial": plain('artifact { source = "hg::URL/a" }'),
    "git-option-as-ref": plain('artifact { source = "git::URL/a?ref=--help" }'),
    "no-scheme": plain('artifact { source = "a/b" }'),
    "bad-url": plain('artifact { source = "http://[a/b" }'),
    "file-of-the-node": plain('artifact { source = "file::/etc/hostname" }'),
    "rar": plain('artifact { source = "URL/a?archive=rar" }'),
    "checksum": plain('artifact { source = "URL/a?checksum=crc:12" }'),
    "volume-type": mounted("hots", 'destination = "a"'),
    "volume-outside": mounted("host", 'destination = "../../a"'),
    "volume-both-ways": mounted("host", 'destination = "a"; propagation_mode = "bidirectional"'),
    "service-port": service('port = "wbe"'),
    "check-port": service('check { type = "tcp"; port = "wbe"; interval = "1s"; timeout = "1s" }'),
    "no-own-address": service('port = "web"; address_mode = "alloc"'),
    "network-mode": 'network { mode = "brige" }\n' + plain(),
    "dns": lines('network { dns { searches = ["a b"] } }') + "\n" + plain(),
}
RUNNING = {
    "identity": plain("identity { env = true }"),
    "template-logic": plain('template { data = "{{range loop 2}}{{.}}{{end}}"; destination = "a" }'),
    "script": plain(SCRIPT, command="local/run"),
    "script-in-local": plain(SCRIPT, command="./run"),
    "template-of-a-template": plain(SCRIPT + '; template { source = "/local/run"; destination = "a" }'),
    "env-lines": plain('template { data = "A=1\\n#B"; destination = "a"; env = true }'),
    "forced-http": plain('artifact { source = "http::URL/a" }'),
    "zstd-left-packed": plain('artifact { source = "URL/a.tar.zst?archive=false" }'),
    "numeric-port": service('port = "80"'),
    "unknown-task": service('port = "web"; task = "gone"'),
}


@pytest.fixture(scope="module")
def fleet(shared_fleet):
    (volume := shared_fleet.cluster.folder / "volume").mkdir()
    shared_fleet.add("one", SERAI_HOST_VOLUMES=f'{{"shared": "{volume}"}}')
    return shared_fleet


@pytest.mark.parametrize("name", FAILING | RUNNING)
def test_validation_and_the_runner_agree(fleet, name):
    with serving({"/a": b"a", "/a.tar.zst": b"a"}) as server:
        text = job(name, (FAILING | RUNNING)[name].replace("URL", server.url), kind="batch")
        assert bool(start_failures(serai.admit(serai.parse_job(text)))) == (name in FAILING)
        done = fleet.complete(text)
    assert done.client_status == ("failed" if name in FAILING else "complete"), events(done)
