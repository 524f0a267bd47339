"""Every field of a job, and of a driver's config, is carried out, warned about, refused or listed as informational.

A field is carried out if a worker's code reads it, as mypy's types tell. Every other claim below is tried on a job.
"""

import typing
from pathlib import Path

import pytest
from pydantic import BaseModel

import serai
import serai_workers
from serai.model.drivers import DRIVER_CONFIGS
from serai.model.job import Job
from serai.validation import warnings
from tests.support.job_text import hcl
from tests.support.typed_reads import typed_reads

WORKERS = {f"serai_workers.{name}.worker" for name in ("validator", "placement", "keeper", "runner")}
WORKERS.add("serai.cluster.task_sessions")  # It runs a task's actions.
# These read fields only to parse, check, copy, compare or show them.
NOT_ACTING = (
    "serai.jobspec",
    "serai.validation",
    "serai.model.job.api",
    "serai.model.job.build",
    "serai.model.job.written",
    "serai.preview.diff",
    "serai.explain",
    "serai.scheduling.reconcile.in_place",
    "serai_workers.api",
    "serai_workers.cli",
)

IMAGE = 'config { image = "a" }; '
CHECK = 'type = "http"; path = "/"; interval = "1s"; timeout = "1s"'
VOLUME = 'volume "v" { type = "host"; source = "s"; %s }'


def in_task(text):
    return {"task": IMAGE + text}


def in_template(text):
    return in_task(f'template {{ data = "a"; destination = "a"; {text} }}')


def in_service(text):
    return {"group": f'network {{ mode = "bridge" }}; service {{ name = "s"; port = "80"; {text} }}'}


def in_sidecar_task(text):
    group = in_service(f"connect {{ sidecar_service {{ }}; sidecar_task {{ {text} }} }}")["group"]
    return {"group": f"{VOLUME % ''}; {group}"}


# A block that is warned about or refused stands for all that is in it.
WARNED = {
    "Job.all_at_once": {"job": "all_at_once = true"},
    "Job.region": {"job": 'region = "eu"'},
    "Multiregion.strategy": {"job": "multiregion { strategy { max_parallel = 1 } }"},
    "TaskGroup.stop_after_client_disconnect_ns": {"group": 'stop_after_client_disconnect = "1m"'},
    "Scaling.policy": {"group": "scaling { max = 2; policy { a = 1 } }"},
    "Network.mbits": {"group": "network { mbits = 1 }"},
    "Network.device": {"group": 'network { device = "eth0" }'},
    "Network.cidr": {"group": 'network { cidr = "10.0.0.0/8" }'},
    "Network.ip": {"group": 'network { ip = "10.0.0.1" }'},
    "Volume.attachment_mode": {"group": VOLUME % 'attachment_mode = "block-device"'},
    "Check.advertise": in_service(f'check {{ {CHECK}; advertise = "a" }}'),
    "Task.csi_plugin": in_task('csi_plugin { id = "a"; type = "node" }'),
    "Task.schedule": in_task("schedule { }"),
    "Task.scaling": in_task('scaling "cpu" { }'),
    "Resources.disk_mb": in_task("resources { disk = 5 }"),
    "Resources.iops": in_task("resources { iops = 5 }"),
    "Vault.policies": in_task('vault { policies = ["a"] }'),
    "Logs.enabled": in_task("logs { enabled = true }"),
    "Template.vault_grace_ns": in_template('vault_grace = "1s"'),
}
REFUSED = {
    "Multiregion.regions": {"job": 'multiregion { region "eu" { } }'},
    "Scaling.min": {"group": "count = 1; scaling { min = 2; max = 3 }"},
    "Scaling.max": {"group": "count = 4; scaling { min = 2; max = 3 }"},
    "Consul.cluster": {"group": 'consul { cluster = "b" }'},
    "Service.cluster": in_service('cluster = "b"'),
    "Volume.mount_options": {"group": VOLUME % 'mount_options { fs_type = "xfs" }'},
    "Secret.env": in_task('secret "a" { provider = "nomad"; path = "p"; env { A = "b" } }'),
    "Resources.numa": in_task('resources { cores = 1; numa { affinity = "require" } }'),
}
# Admission turns each of these into another field, which must itself be accounted for.
PASSED_ON = {
    "Job.update": ("TaskGroup.update", {"job": "update { max_parallel = 3 }"}),
    "Job.migrate": ("TaskGroup.migrate", {"job": "migrate { max_parallel = 3 }"}),
    "Job.reschedule": ("TaskGroup.reschedule", {"job": 'reschedule { delay = "9s" }'}),
    "TaskGroup.restart": ("Task.restart", {"group": "restart { attempts = 9 }"}),
    "Service.on_update": ("Check.on_update", in_service(f'on_update = "ignore"; check {{ {CHECK} }}')),
    "Service.check_restart": ("Check.check_restart", in_service(f"check_restart {{ limit = 2 }}; check {{ {CHECK} }}")),
    "Check.expose": (
        "Proxy.expose",
        in_service(f"check {{ {CHECK}; expose = true }}; connect {{ sidecar_service {{ }} }}"),
    ),
    "SidecarTask.name": ("Task.name", in_sidecar_task('name = "n"')),
    "SidecarTask.user": ("Task.user", in_sidecar_task('user = "u"')),
    "SidecarTask.env": ("Task.env", in_sidecar_task('env { A = "b" }')),
    "SidecarTask.meta": ("Task.meta", in_sidecar_task('meta { a = "b" }')),
    "SidecarTask.resources": ("Task.resources", in_sidecar_task("resources { memory = 77 }")),
    "SidecarTask.logs": ("Task.logs", in_sidecar_task("logs { max_files = 7 }")),
    "SidecarTask.kill_timeout_ns": ("Task.kill_timeout_ns", in_sidecar_task('kill_timeout = "7s"')),
    "SidecarTask.kill_signal": ("Task.kill_signal", in_sidecar_task('kill_signal = "SIGINT"')),
    "SidecarTask.shutdown_delay_ns": ("Task.shutdown_delay_ns", in_sidecar_task('shutdown_delay = "7s"')),
    "SidecarTask.volume_mounts": (
        "Task.volume_mounts",
        in_sidecar_task('volume_mount { volume = "v"; destination = "/v" }'),
    ),
    "SidecarTask.identities": ("Task.identities", in_sidecar_task("identity { }")),
}
INFORMATIONAL = {
    "Job.admitted": "serai's own mark, which no file can set",
    "Job.source": "positions in the file, for messages",
    "Job.server_fields": "what a server added to the JSON, such as its status",
    "Ui.description": "shown by `job status`",
    "Link.label": "shown by `job status`",
    "Link.url": "shown by `job status`",
    "Scaling.enabled": "for an outside autoscaler, which reads it from the API",
    "Scaling.type": "a group's has one valid value",
    "Identity.service_name": "a server adds it to a service's identity, whose claim is the service's own name",
    "PodmanConfig.socket": "it has one valid value",
    "Periodic.spec_type": "it has one valid value",
    "Gateway.mesh": "an empty block: a gateway that has neither of the other two is a mesh gateway",
}
LISTED = {*WARNED, *REFUSED, *PASSED_ON, *INFORMATIONAL}


@pytest.fixture(scope="module")
def reads():
    packages = [Path(package.__file__).parent for package in (serai, serai_workers)]
    return typed_reads(packages, WORKERS.__contains__, lambda module: not module.startswith(NOT_ACTING))


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in typing.get_args(annotation):
        yield from models_in(inner)


def every_field(roots):
    """By `Block.field`, each field that can be reached without going through one that is warned about or refused."""
    models, found = list(roots), {}
    for model in models:
        for name, info in model.model_fields.items():
            key = f"{model.__name__}.{name}"
            found[key] = model, name
            if not {key, PASSED_ON.get(key, [""])[0]} & {*WARNED, *REFUSED}:
                models += [inner for inner in models_in(info.annotation) if inner not in models]
    return found


FIELDS = every_field([Job, *DRIVER_CONFIGS.values()])


def is_read(model, name, reads):
    """As a field of the model itself, or of a base class from which it has the field."""
    owners = (each for each in model.__mro__ if name in getattr(each, "model_fields", ()))
    return any((f"{owner.__module__}.{owner.__qualname__}", name) in reads for owner in owners)


def is_listed(model, name):
    """Itself or, for a block, each field in it."""
    inside = [(inner, each) for inner in models_in(model.model_fields[name].annotation) for each in inner.model_fields]
    return f"{model.__name__}.{name}" in LISTED or (bool(inside) and all(is_listed(*each) for each in inside))


def ignored(fields, reads):
    return [key for key, field in fields.items() if not (is_read(*field, reads) or is_listed(*field))]


def test_no_field_is_ignored(reads):
    assert ignored(FIELDS, reads) == [], "carry these out, or warn about them and add a sample to WARNED"


def test_a_new_field_is_found_out_even_if_it_has_the_name_of_another(reads):
    class Novel(BaseModel):
        count: int = 0

    class Holder(BaseModel):
        tasks: list[Novel] | None = None

    assert ignored(every_field([Holder]), reads) == ["Holder.tasks", "Novel.count"]


def test_the_lists_hold_nothing_that_is_gone_or_that_a_worker_reads(reads):
    assert LISTED - FIELDS.keys() == set()
    assert [key for key in (*PASSED_ON, *INFORMATIONAL) if is_read(*FIELDS[key], reads)] == []


def blocks(value, model, path=""):
    """Each block of that kind within the value, with its path."""
    if isinstance(value, model):
        yield value, path
    children = enumerate(value) if isinstance(value, list) else value if isinstance(value, BaseModel) else ()
    for step, child in children:
        yield from blocks(child, model, f"{path}.{step}")


def with_and_without(key, parts):
    """A job that sets the field, the lines on which it does, and the same job with the field at its default."""
    model, name = FIELDS[key]
    text = hcl(**{"task": IMAGE} | parts)
    job, bare = serai.parse_job(text), serai.parse_job(text)
    ((block, path),) = [(block, path) for block, path in blocks(bare, model) if name in block.model_fields_set]
    setattr(block, name, model.model_fields[name].get_default(call_default_factory=True))
    block.model_fields_set.discard(name)
    at = f"{path}.{name}".lstrip(".")
    return job, {line for place, (line, _) in job.source.positions.items() if place in (at, f"{at}.0")}, bare


@pytest.mark.parametrize("key", WARNED)
def test_setting_a_warned_field_gives_a_warning_that_points_at_it(key):
    job, lines, bare = with_and_without(key, WARNED[key])
    (warning,) = warnings(serai.admit(job))
    assert warning.line in lines
    assert warnings(serai.admit(bare)) == []


@pytest.mark.parametrize("key", REFUSED)
def test_setting_a_refused_field_gives_an_error_that_it_alone_causes(key):
    job, _, bare = with_and_without(key, REFUSED[key])
    with pytest.raises(serai.JobError) as refusal:
        serai.admit(job)
    try:
        serai.admit(bare)
    except serai.JobError as other:
        assert other.problems != refusal.value.problems


@pytest.mark.parametrize("key", PASSED_ON)
def test_admission_passes_a_field_on_to_one_that_is_accounted_for(key, reads):
    target, parts = PASSED_ON[key]
    (model, name), (job, _, bare) = FIELDS[target], with_and_without(key, parts)
    values = [[getattr(block, name) for block, _ in blocks(serai.admit(each), model)] for each in (job, bare)]
    assert values[0] != values[1]
    assert is_read(model, name, reads) or target in WARNED


def test_only_a_typed_read_in_code_that_a_worker_reaches_counts(tmp_path):
    files = {
        "block": "class Block:\n" + "".join(f"    {name}: int\n" for name in "abcdefg") + "class Other:\n    c: int\n",
        "worker": """from block import Block, Other
from acting import act
from checking import check
def main(block: Block, other: Other) -> object:
    '''block.b'''
    block.d = other.c
    return act([block]), check(block), "b"
""",
        "acting": """from block import Block
def act(blocks: list[Block | None]) -> object:
    return [each.a for each in blocks if each]
def unused(block: Block) -> int:
    return block.e
""",
        "checking": "from block import Block\ndef check(block: Block) -> int:\n    return block.f\n",
    }
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(text)
    found = typed_reads([tmp_path], "worker".__eq__, "checking".__ne__)
    assert {name for owner, name in found if owner == "block.Block"} == {"a"}
