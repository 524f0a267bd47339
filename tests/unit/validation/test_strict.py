import json

import pytest

from serai import JobError, admit, parse_job
from serai.validation import warnings
from tests.support.job_text import admitted, hcl, problems
from tests.unit.validation.test_warnings import IMAGE, USES

pytestmark = pytest.mark.usefixtures("either_transport")

CSI_PLUGIN = IMAGE + 'csi_plugin { id = "a"; type = "node" }'
DOOMED = hcl(task=CSI_PLUGIN)


def periodic(*crons, zone="UTC"):
    return {"job": f'type = "batch"; periodic {{ crons = {json.dumps(crons)}; time_zone = "{zone}" }}', "task": IMAGE}


@pytest.mark.parametrize("words", USES)
def test_strictness_makes_an_error_of_a_warning_just_when_the_work_will_not_run(words):
    job = parse_job(hcl(**{"task": IMAGE} | USES[words]))
    (warning,) = warnings(admit(job))
    if any(text in warning.message for text in ("fails before it starts", "will fail", "the group waits")):
        with pytest.raises(JobError) as refusal:
            admit(job, strict=True)
        assert [(str(each), each.severity) for each in refusal.value.problems] == [(str(warning), "error")]
    else:
        assert admit(job, strict=True) == admit(job)


def test_harmless_warnings_cannot_crowd_out_one_that_is_not():
    tasks = "; ".join(
        f'task "u{n}" {{ driver = "docker"; {IMAGE} identity {{ }}; scaling "cpu" {{ }} }}' for n in range(150)
    )
    job = parse_job(hcl(group=tasks, task=CSI_PLUGIN))
    assert any("csi_plugin" in warning.message for warning in warnings(admit(job)))
    with pytest.raises(JobError, match="csi_plugin"):
        admit(job, strict=True)


def test_the_client_queues_nothing_that_strictness_refuses(pipeline):
    client, fine = pipeline.client, hcl(job="all_at_once = true", task=IMAGE).replace('"j"', '"fine"')
    for call, source in ((client.submit, DOOMED), (client.plan, DOOMED), (client.submit_many, [fine, DOOMED])):
        with pytest.raises(JobError, match=r"^\d+:\d+: .*csi_plugin"):
            call(source, strict=True)
    pipeline.settle()
    assert client.jobs() == []
    handle = client.submit(fine, strict=True)
    pipeline.settle()
    assert "all_at_once" in handle.accepted(timeout=0)[0].message


@pytest.mark.parametrize(
    ("cron", "zone", "cause"),
    [
        ("0 0 30 2 *", "UTC", "no month that it names has such a day"),
        ("0 0 1 1 * 2020", "Europe/Paris", "has passed"),
        ("30 2 * 3 0#2", "America/New_York", "the clocks of America/New_York skip that time"),
    ],
)
def test_a_cron_that_never_fires_is_warned_of_with_the_cause(cron, zone, cause):
    alone, beside = admitted(**periodic(cron, zone=zone)), admitted(**periodic("@daily", cron, zone=zone))
    for job in (alone, beside):
        (warning,) = warnings(job)
        assert (f'"{cron}" never fires' in warning.message, cause in warning.hint, warning.line > 0) == (True,) * 3
    admit(beside, strict=True)
    with pytest.raises(JobError, match="never fires"):
        admit(alone, strict=True)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("platform.aws.zone", ["attr.platform.aws.zone"]),
        ("unique.hostname", ["attr.unique.hostname"]),
        ("node.kernel.name", ["attr.kernel.name"]),
        ("attrs.os.name", ["attr.os.name"]),
        ("rack", ["meta.rack", "attr.rack"]),
        ("node.meta.rack", ["meta.rack"]),
        ("NOMAD_META_rack", ["meta.rack"]),
        ("datacenter", ["node.datacenter"]),
        ("unique.name", ["node.unique.name"]),
        ("node.name", ["node.unique.name"]),
        ("node.datacentre", ["node.datacenter"]),
    ],
)
def test_a_key_with_no_prefix_or_a_wrong_one_is_shown_the_likely_key(written, meant):
    key = f'"${{{written}}}"'
    found = problems(hcl(job=f'constraint {{ attribute = {key}; value = "a" }}', task=IMAGE))
    for group, task in (
        (f'constraint {{ attribute = "${{meta.a}}"; value = {key} }}', ""),
        (f'constraint {{ attribute = "${{meta.a}}"; operator = "!="; value = {key} }}', ""),
        (f"spread {{ attribute = {key} }}", ""),
        ("", f'affinity {{ attribute = {key}; value = "a" }}'),
    ):
        found += warnings(admitted(group=group, task=IMAGE + task))
    hint = "did you mean " + " or ".join(f'"${{{each}}}"' for each in meant) + "?"
    assert [(problem.hint, problem.line > 0) for problem in found] == [(hint, True)] * 5


@pytest.mark.parametrize("block", ["constraint", "affinity", "spread"])
def test_a_key_with_no_braces_is_shown_with_them(block):
    value = "" if block == "spread" else '; value = "linux"'
    (warning,) = warnings(admitted(job=f'{block} {{ attribute = "attr.kernel.name"{value} }}', task=IMAGE))
    assert warning.hint == 'did you mean "${attr.kernel.name}"?'
