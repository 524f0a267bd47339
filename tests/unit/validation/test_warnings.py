import pytest

from serai import JobError
from serai.validation import unsupported, warnings
from tests.support import job_docs
from tests.support.job_text import admitted

IMAGE = 'config { image = "a" }; '
SERVICE = 'service { port = "80"; %s; check { type = "tcp"; interval = "1s"; timeout = "1s"; %s } }'
USES = {
    '"region" other than "global": the job runs here': {"job": 'region = "eu"'},
    'the CSI volume "v": the group waits': {
        "group": 'volume "v" { type = "csi"; source = "s"; attachment_mode = "file-system"; access_mode = "a" }'
    },
    '"block-device"': {"group": 'volume "v" { type = "host"; source = "s"; attachment_mode = "block-device" }'},
    "vault_grace is obsolete": {"task": IMAGE + 'template { destination = "a"; data = "a"; vault_grace = "1s" }'},
    "scaling.policy": {"group": "scaling { max = 2; policy { a = 1 } }"},
    'the driver "qemu"': {"group": 'task "u" { driver = "qemu" }'},
    'needs "jar_path" or "class"': {"group": 'task "u" { driver = "java"; config { args = ["a"] } }'},
    'nothing puts "local/a.jar" in its folder': {"driver": "java", "task": 'config { jar_path = "local/a.jar" }'},
    '"fly" is not a capability': {"driver": "exec", "task": 'config { command = "a"; cap_add = ["fly"] }'},
    "some of the letters r, w, x and c": {"driver": "exec2", "task": 'config { command = "a"; unveil = ["/srv"] }'},
    "unveil its path instead": {
        "driver": "exec2",
        "group": 'volume "v" { type = "host"; source = "s" }',
        "task": 'config { command = "a" }; volume_mount { volume = "v"; destination = "/v" }',
    },
    'did you mean "privileged"': {"task": 'config { image = "a"; priviledged = true }'},
    'the secret setting "engin"': {
        "task": IMAGE + 'secret "a" { provider = "nomad"; path = "p"; config { engin = 1 } }'
    },
    'secrets from the plugin "aws": the task fails': {"task": IMAGE + 'secret "a" { provider = "aws"; path = "p" }'},
    'there is no function "kye"': {"task": IMAGE + 'template { destination = "a"; data = "{{kye \\"a\\"}}" }'},
    "change_signal has no effect unless": {
        "task": IMAGE + 'template { destination = "a"; data = "a"; change_signal = "SIGHUP" }'
    },
    'an "artifact" from Mercurial': {"task": IMAGE + 'artifact { source = "hg::https://a/b" }'},
    "csi_plugin": {"task": IMAGE + 'csi_plugin { id = "a"; type = "node" }'},
    'an empty "schedule"': {"task": IMAGE + "schedule { }"},
    "mode of the group's first network": {"task": IMAGE + 'resources { network { mode = "bridge" } }'},
    "the service is never registered": {
        "group": 'task "u" { driver = "raw_exec"; config { command = "a" }; service { address_mode = "driver" } }'
    },
    '"${device.memory}" in a device block': {
        "task": IMAGE + 'resources { device "gpu" { constraint { attribute = "${device.memory}"; value = "1" } } }'
    },
    'a task\'s "scaling"': {"task": IMAGE + 'scaling "cpu" { }'},
    "mbits is obsolete": {"group": "network { mbits = 10 }"},
    "use lost_after": {"group": 'max_client_disconnect = "1h"'},
    'network mode "brige"': {"group": 'network { mode = "brige" }'},
    'no network has a port "htp"': {
        "group": 'network { port "http" { } }',
        "task": 'config { image = "a"; ports = ["htp"] }',
    },
    'the task will fail: config option "image"': {"task": "config { }"},
    "all_at_once": {"job": "all_at_once = true"},
    "do not fit in an interval": {"task": IMAGE + 'restart { attempts = 5; interval = "1m" }'},
    "stagger has no effect": {"job": 'update { stagger = "5s" }'},
    'hostname has no effect in the network mode "host"': {"group": 'network { hostname = "a" }'},
    "dns has no effect outside": {"task": IMAGE + 'resources { network { dns { servers = ["10.0.0.1"] } } }'},
    "weights has no effect with provider": {"group": 'service { provider = "nomad"; weights { passing = 2 } }'},
    "initial_status has no effect with provider": {
        "group": SERVICE % ('provider = "nomad"', 'initial_status = "passing"')
    },
    'path has no effect on a check of type "tcp"': {"group": SERVICE % ("", 'path = "/"')},
    "selinux_label has no effect with raw_exec": {
        "group": 'volume "v" { type = "host"; source = "s" }; task "u" { driver = "raw_exec"; '
        'config { command = "a" }; volume_mount { volume = "v"; destination = "v"; selinux_label = "z" } }'
    },
    "which takes only sds": {
        "group": 'network { mode = "bridge" }; service { name = "a"; connect { gateway { ingress { '
        'listener { port = 80; protocol = "http"; service { name = "b"; tls { enabled = true } } } } } } }'
    },
    "count has no effect": {"job": 'type = "sysbatch"', "group": "count = 2"},
}


def job(words):
    return admitted(**{"task": IMAGE} | USES[words])


@pytest.mark.parametrize("words", USES)
def test_what_is_not_carried_out_gives_one_warning_with_its_place(words):
    (warning,) = warnings(job(words))
    assert words in str(warning)
    assert (warning.severity, warning.line > 0) == ("warning", True)


def test_every_row_of_the_table_can_fire():
    jobs = [job(words) for words in USES]
    groups = [group for each in jobs for group in each.groups]
    tasks = [task for group in groups for task in group.tasks]
    for gaps, owners in (
        (unsupported.UNSUPPORTED_IN_JOB, jobs),
        (unsupported.UNSUPPORTED_IN_GROUP, groups),
        (unsupported.UNSUPPORTED_IN_TASK, tasks),
    ):
        assert [gap.feature for gap in gaps if not any(list(gap.uses(owner)) for owner in owners)] == []


def test_what_is_carried_out_gives_none():
    group = 'network { mode = "bridge"; port "web" { } }; service { port = "web"; connect { sidecar_service { } } }'
    task = 'artifact { source = "https://a/b" }; template { destination = "a"; data = "{{env \\"A\\"}}" }'
    assert warnings(admitted(group=group, task='config { image = "a"; pids_limit = "${meta.a}" }; ' + task)) == []


@pytest.mark.parametrize(
    "task",
    [
        "vault { }",
        'vault { }; secret "a" { provider = "vault"; path = "p" }; secret "b" { provider = "nomad"; path = "p" }',
        "identity { env = true; file = true }",
        'service { identity { aud = ["a"] } }',
        "resources { secrets = 5 }",
        'template { destination = "a"; data = "{{range services}}{{.Name}}{{end}}"; splay = "1s"; '
        'change_mode = "signal"; change_signal = "SIGHUP"; wait { min = "1s" } }',
    ],
)
def test_templates_identities_and_secrets_give_none(task):
    assert warnings(admitted(task=IMAGE + task)) == []


def test_templates_with_too_many_actions_are_refused_unread():
    with pytest.raises(JobError, match="50,000 actions"):
        admitted(task=IMAGE + 'template { destination = "a"; data = "' + "{{" * 50_001 + '" }')


@pytest.mark.parametrize("page", job_docs.PAGES)
def test_the_docs_say_what_the_code_does(page):
    written = (job_docs.DOCS / page).read_text(encoding="utf-8")
    assert written == job_docs.refreshed(page), "run: python -m tests.support.job_docs"
