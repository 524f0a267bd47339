"""What the events of a task are taken to show, in the words of serai's runner and in Nomad's."""

import pytest

from serai.explain.trouble.symptoms import symptoms_of
from serai.model.allocation import Allocation, AllocationState, Claim, FailingCheck, TaskEvent, TaskState

STARTED = ("Started", "The task started")
AGAIN = ("Restarting", "Restarting in 15.0s: restart 1 of 2")
GIVEN_UP = ("Not Restarting", "The task failed")
TEMPLATE = ("Restart Signaled", 'The template "local/a" has changed, since Consul key "k" did')
AS_ASKED = ("Restarting", "Restarting as asked")


def ended(code, message=""):
    return "Terminated", message or f"The task exited with code {code}", code


def allocation(*events, state="pending", failed=False, restarts=None, report=None, **fields):
    """The events are a second apart, from the time 1 on."""
    made = tuple(
        TaskEvent(time=at, type=kind, message=message, exit_code=next(iter(code), None))
        for at, (kind, message, *code) in enumerate(events, 1)
    )
    restarts = sum(each.type == "Restarting" for each in made) if restarts is None else restarts
    task = TaskState(state=state, failed=failed, events=made, restarts=restarts)
    status = "failed" if failed else {"dead": "complete"}.get(state, state)
    reported = AllocationState(status=status, tasks={"t": task}, **report or {})
    return Allocation(id="a", job_id="j", group="g", node_id="n", node="n", claim=Claim(), state=reported, **fields)


def seen(one, now=20):
    return [(each.kind, each.ongoing) for each in symptoms_of(one, now)]


@pytest.mark.parametrize(
    ("events", "kind"),
    [
        ([STARTED, ended(3), AGAIN], "failed"),
        ([STARTED, ended(0), AGAIN], "failed"),
        ([STARTED, ended(137, "The task was killed for using more than its 32 MB of memory"), AGAIN], "out-of-memory"),
        ([STARTED, ended(137, 'Exit Code: 137, Exit Message: "OOM Killed"'), AGAIN], "out-of-memory"),
        ([("Driver Failure", "No such image"), AGAIN], "cannot-start"),
        ([("Failed Artifact Download", "404"), AGAIN], "cannot-start"),
        ([STARTED, ("Restart Signaled", 'The check "c" failed 3 time(s)'), ended(130), AGAIN], "unhealthy"),
        ([STARTED, ("Restart Signaled", 'healthcheck: check "c" unhealthy'), ended(130), AGAIN], "unhealthy"),
        (
            [STARTED, ("Killing", "It ran past"), ended(130, "It ended, after it ran past its time limit"), AGAIN],
            "failed",
        ),
    ],
)
def test_each_way_to_fail_has_its_kind(events, kind):
    assert seen(allocation(*events)) == [(kind, True)]


@pytest.mark.parametrize(
    ("events", "state"),
    [
        ([STARTED], "running"),
        ([STARTED, ended(0)], "dead"),
        ([STARTED, ("Killing", "alloc is being migrated"), ended(130), ("Killed", "")], "dead"),
        ([("Setup Failure", "Some of the previous allocation's data was not kept"), STARTED], "running"),
        ([STARTED, ended(0), ("Restarting", "Restarting with all of the group's tasks")], "pending"),
    ],
)
def test_an_end_that_was_meant_or_asked_for_is_no_symptom(events, state):
    assert seen(allocation(*events, state=state)) == []


def test_a_restart_that_was_asked_for_is_no_failure_whatever_the_exit_code():
    assert seen(allocation(STARTED, TEMPLATE, ended(130), AS_ASKED)) == [("restarted", False)]


def test_a_loop_goes_on_between_two_crashes_and_is_over_once_the_task_has_lasted():
    looping = allocation(STARTED, ended(1), AGAIN, STARTED, ended(1), AGAIN, STARTED, state="running")
    assert (seen(looping, now=30), seen(looping, now=90)) == ([("failed", True)], [("failed", False)])
    assert seen(allocation(STARTED, ended(1), AGAIN, STARTED, state="running")) == [("failed", False)]


def test_failures_whose_events_were_dropped_still_count_and_date_from_the_placement():
    (symptom,) = symptoms_of(allocation(AGAIN, STARTED, ended(1), AGAIN, restarts=40, created_at=-500), 20)
    assert (symptom.failures, symptom.since) == (39, -500)


def test_the_restart_just_before_the_first_crash_is_its_trigger():
    (symptom,) = symptoms_of(allocation(STARTED, TEMPLATE, ended(130), AS_ASKED, STARTED, ended(5), AGAIN), 20)
    assert (symptom.failures, symptom.exit_code, symptom.trigger.message) == (1, 5, TEMPLATE[1])


def test_a_failed_allocation_is_a_trouble_until_it_is_replaced():
    events = STARTED, ended(1), GIVEN_UP
    assert seen(allocation(*events, state="dead", failed=True)) == [("failed", True)]
    assert seen(allocation(*events, state="dead", failed=True, next_id="b")) == [("failed", False)]


def test_a_failing_check_is_a_symptom_unless_the_task_crashes():
    report = {"failing_checks": (FailingCheck(name="c", service="s", output="HTTP 500", since=2),)}
    (symptom,) = symptoms_of(allocation(STARTED, state="running", report=report), 20)
    assert (symptom.kind, symptom.task) == ("unhealthy", "t") and "HTTP 500" in symptom.cause
    assert seen(allocation(STARTED, ended(1), AGAIN, report=report)) == [("failed", True)]
