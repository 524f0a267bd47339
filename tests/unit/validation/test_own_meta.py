"""The meta keys that serai reads."""

import pytest

from serai import JobError, parse_job, validation
from serai.model import job_meta
from tests.support.batches import ON_REQUEST, batch, meta
from tests.support.samples import job


def admitted(text):
    return validation.admit(parse_job(text))


def warned(text):
    return [str(each) for each in validation.warnings(admitted(text)) if "meta" in str(each) or "serai." in str(each)]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (batch("a", after="b, a"), "cannot wait for itself"),
        (batch("a", after=",".join(map(str, range(50_001)))), "may wait for 50,000 jobs"),
        (batch("a", after="b", after_failure="ignore"), 'must be "cancel" or "run"'),
        (batch("a", time_limit="90"), "positive duration"),
        (batch("a", time_limit="0s"), "positive duration"),
        (job("a", group=meta(time_limit="-1m")), "positive duration"),
        (batch("a", max_running=2), "parameterized"),
        (batch("a", ON_REQUEST, max_running=0), "whole number from 1"),
        (batch("a", ON_REQUEST, max_running="1.5"), "whole number from 1"),
        (batch("a", 'parameterized { meta_optional = ["serai.max_running"] }'), "a dispatch cannot set"),
        (job("a", group=meta(after="b")), "move it to the job's meta"),
        (batch("a", afer="b"), 'did you mean "serai.after"'),
        (batch("a", After="b"), 'did you mean "serai.after"'),
        (batch("a", timelimit="1m"), 'did you mean "serai.time_limit"'),
    ],
    ids=lambda each: each[:30] if "\n" not in each else "",
)
def test_a_bad_value_or_a_misspelt_key_is_refused(text, said):
    with pytest.raises(JobError, match=said):
        admitted(text)


def test_a_key_without_effect_is_warned_of():
    assert warned(batch("a", after="b", after_failure="Run", time_limit="1h")) == []
    assert 'meta key "serai.owner" has no effect' in warned(batch("a", owner="me"))[0]
    assert 'no effect without "serai.after"' in warned(batch("a", after_failure="run"))[0]


def test_a_quoted_name_in_a_meta_block_is_read_with_a_warning_that_nomad_refuses_it():
    text = batch("a", 'meta { "serai.after" = "b,c" }')
    assert job_meta.dependencies(admitted(text).meta) == ["b", "c"]
    (warning,) = warned(text)
    assert "5:10: Nomad refuses a quoted name" in warning
    with pytest.raises(JobError, match="must not be quoted"):
        parse_job(batch("a", 'meta { "other.key" = "b" }'))


def test_names_are_read_as_people_write_lists():
    assert job_meta.dependencies({job_meta.AFTER: " a ,b,,\r\n c/d,a,\n"}) == ["a", "b", "c/d"]


def test_the_nearest_time_limit_holds():
    parsed = admitted(job("a", top=meta(time_limit="1h"), group=meta(time_limit="90s")))
    group = parsed.groups[0]
    assert job_meta.time_limit_s(parsed, group, group.tasks[0]) == 90
