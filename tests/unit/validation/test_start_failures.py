import pytest

from serai import admit, parse_job
from serai.model.job.signals import SIGNALS
from serai.validation import start_failures, warnings
from serai_workers.probe.fingerprints import system
from tests.support.job_text import admitted, hcl
from tests.unit.validation.test_warnings import IMAGE, USES, job

BRIDGE = 'network { mode = "bridge" }; '
CONNECT = BRIDGE + 'service { name = "a"; port = "80"; connect { sidecar_service { %s } } }'
HOST_VOLUME = 'volume "v" { type = "host"; source = "s" }'
ENV = IMAGE + 'template { env = true; destination = "a"; data = "%s" }'

# tests/integration/runner/test_foreseen_failures.py has those that a raw_exec task on the host's network can show.
DOOMED = {
    'plain text "attr.kernel.name"': {"job": 'constraint { attribute = "attr.kernel.name"; value = "linux" }'},
    'a node has no "${rack}", so the group waits': {
        "group": 'constraint { attribute = "${meta.a}"; value = "${rack}" }'
    },
    'plain text "off"': {"task": IMAGE + 'constraint { attribute = "off"; value = "on" }'},
    'task "t": no node offers the signal "TERM"': {"task": IMAGE + 'kill_signal = "TERM"'},
    'the signal "SIGNOPE"': {
        "task": IMAGE + 'template { data = "a"; destination = "a"; change_mode = "signal"; change_signal = "signope" }'
    },
    "line 2 is not of the form NAME=value": {"task": ENV % "A=1\\nhunter2"},
    "line 1 opens a quote that is never closed": {"task": ENV % "A='b{{/* a comment */}}"},
    '"a b" is not one word': {"group": 'network { mode = "bridge"; hostname = "a b" }'},
    'CNI argument "a=b"': {"group": 'network { mode = "bridge"; cni { args = {"a=b" = "c"} } }'},
    'no network has a port "20000"': {"group": CONNECT % 'port = "20000"'},
    'no network has a port "gone"': {
        "group": CONNECT % 'proxy { expose { path { path = "/"; local_path_port = 80; listener_port = "gone" } } }'
    },
    '"a:b" holds a colon': {"group": HOST_VOLUME, "task": IMAGE + 'volume_mount { volume = "v"; destination = "a:b" }'},
    '"soon" is not a duration': {"task": 'config { image = "a"; image_pull_timeout = "soon" }'},
    'nothing puts "a.tar"': {"task": 'config { image = "a"; load = "a.tar" }'},
    'option "args"': {"task": 'config { image = "a"; init = "${meta.a}"; args = "${meta.b}" }'},
}

FINE = [
    {"task": ENV % '{{env \\"meta.line\\"}}\\nA{{env \\"meta.rest\\"}}'},
    {"task": (ENV % "no variable").replace("true", "false")},
    {"job": 'constraint { attribute = "on"; value = "on" }; constraint { distinct_hosts = true }'},
    {"job": 'constraint { attribute = "linux"; value = "${attr.kernel.name}" }'},
    {"group": 'network { mode = "${meta.mode}"; dns { servers = ["${attr.unique.network.ip-address}"] } }'},
    {"group": BRIDGE + 'service { port = "80"; address_mode = "alloc" }'},
    {"group": CONNECT % ""},
    {"task": IMAGE + 'artifact { source = "http::https://a/b.zst?archive=false" }'},
    {"task": IMAGE + 'artifact { source = "${meta.mirror}/b" }; artifact { source = "http://${env["a.b"]}/b" }'},
    {"task": IMAGE + 'artifact { source = "https://a/b" }; template { source = "local/b"; destination = "c" }'},
    {"task": 'config { image = "a"; load = "a.tar" }; dispatch_payload { file = "a.tar" }'},
    {"task": 'config { image = "a"; init = "${meta.a}"; ulimit { nofile = "${meta.b}" }; volumes = ["${meta.c}"] }'},
]


@pytest.mark.parametrize("words", DOOMED)
def test_a_group_that_cannot_start_has_a_reason_and_a_warning(words):
    doomed = admitted(**{"task": IMAGE} | DOOMED[words])
    ((reason,),) = start_failures(doomed).values()
    (warning,) = warnings(doomed)
    assert words in reason
    assert reason.endswith(warning.message)
    assert warning.line > 0


@pytest.mark.parametrize("parts", FINE, ids=range(len(FINE)))
def test_what_a_node_may_yet_put_right_is_no_reason(parts):
    assert start_failures(admitted(**{"task": IMAGE} | parts)) == {}


@pytest.mark.parametrize("words", USES)
def test_a_warning_is_a_reason_just_when_it_says_that_the_work_will_not_run(words):
    (warning,) = warnings(job(words))
    says_so = any(text in warning.message for text in ("fails before it starts", "will fail", "waits, since"))
    assert list(start_failures(job(words))) == ["g"] * says_so


def test_every_doomed_group_is_named_however_many_warnings_come_before_it():
    group = 'group "g%d" { task "t" { driver = "docker"; ' + IMAGE + "schedule { } } }"
    many = admit(parse_job(hcl(job="; ".join(group % number for number in range(300)), task=IMAGE)))
    assert list(start_failures(many)) == [f"g{number}" for number in range(300)]


def test_no_reason_quotes_an_artifacts_credentials():
    doomed = admitted(task=IMAGE + 'artifact { source = "me:hunter2@example.com/a?key=hunter2" }')
    assert "hunter2" not in str(start_failures(doomed)["g"])


def test_the_known_signals_are_those_that_a_probe_reports(tmp_path):
    assert system.read(tmp_path).attributes["os.signals"].split(",") == list(SIGNALS)
