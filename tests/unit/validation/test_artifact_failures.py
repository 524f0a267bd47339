"""What validation foresees of an artifact, and what it leaves to the node."""

import pytest

from serai.model.job import Artifact, Task, TaskGroup
from serai.validation.task_failures import task_failures


def failures(source, **options):
    task = Task(name="t", artifacts=[Artifact(source=source, options=options)])
    return [each.message for each in task_failures(TaskGroup(tasks=[task]), task, set(), "")]


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("github.com/a/b//c", {"ref": "v1", "depth": "1"}),
        ("${meta.source}", {}),
        ("${meta.getter}::https://h/a", {}),
        ("github.com/${meta.repository}", {}),
        ("git::${meta.url}", {"depth": "${meta.depth}", "sshkey": "${secret.git.key}"}),
        ("git::ssh://git@${meta.host}:${meta.port}/a?${meta.query}", {}),
        ("git::https://h/a/${meta.archive}", {"checksum": "0" * 32}),
        ("s3::https://${meta.all}", {"aws_access_key_id": "a", "aws_access_key_secret": "${secret.s3.key}"}),
        ("s3://b/k", {"region": "${attr.platform.aws.placement.region}"}),
        ("s3://b/k?aws_access_key_id=a&${meta.rest}", {}),
        ("gs://${meta.bucket}/k#${meta.generation}", {}),
        ('https://h/a?checksum=file:${env["a?b"]}&archive=${meta.kind}', {}),
    ],
)
def test_a_source_that_may_work_is_not_warned_of(source, options):
    assert failures(source, **options) == []


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("file::${meta.path}", {}, 'not from "file::"'),
        ("git::${meta.url}", {"depth": "all"}, '"depth" must be'),
        ("https://${meta.host}/a?checksum=crc:12", {}, "checksum must be"),
        ("s3://${meta.bucket}/k", {"aws_secret_access_key": "${secret.s3.key}"}, "that s3 lacks"),
    ],
)
def test_a_mistake_is_seen_beside_a_value_that_the_node_fills_in(source, options, cause):
    (message,) = failures(source, **options)
    assert cause in message
