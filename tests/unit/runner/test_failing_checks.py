from serai.model.service_instance import CheckResult
from serai_workers.runner.allocation.failing_checks import FailingChecks
from serai_workers.runner.allocation.health import Observation


def observed(status, output="HTTP 500"):
    return [Observation("id", "task", None, CheckResult(name="alive", status=status, output=output), "web")]


def test_a_check_is_reported_once_it_has_failed_for_a_while_and_until_it_passes():
    checks = FailingChecks((), str)
    steps = [(100, "critical"), (102, "critical"), (104, "critical"), (106, "passing"), (108, "critical")]
    assert [[each.since for each in checks.update(observed(status), now)] for now, status in steps] == [
        [],
        [],
        [100],
        [],
        [],
    ]


def test_a_check_that_has_not_run_yet_is_not_failing():
    checks = FailingChecks((), str)
    assert [checks.update(observed("critical", ""), now) for now in (100, 200)] == [(), ()]


def test_an_output_that_differs_each_time_is_seldom_reported_and_has_no_secret():
    checks = FailingChecks((), lambda text: text.replace("hush", "<secret>"))
    reports = {
        each.output for now in range(100, 160, 2) for each in checks.update(observed("critical", f"hush {now}"), now)
    }
    assert 1 < len(reports) <= 7 and all(each.startswith("<secret>") for each in reports)


def test_the_next_runner_goes_on_from_what_was_reported():
    first = FailingChecks((), str)
    reported = [first.update(observed("critical"), now) for now in (100, 104)][-1]
    assert FailingChecks(reported, str).update(observed("critical"), 200) == reported
