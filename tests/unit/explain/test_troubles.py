"""Kept versions, runners in trouble and full disks, as the explaining commands show them."""

import json
import re

import pytest

from tests.support.small_cluster import job, node
from tests.support.staffed import FULL_DISK

ADVICE = {
    "silent": "start `serai worker runner` there",
    "lost": "start `serai worker runner` there",
    "detached": "run `serai node rejoin a`",
    "full": "free space on that disk",
}


def broken(text):
    return text.replace("resources", 'csi_plugin {\n id = "x"\n type = "node"\n}\nresources')


def afflict(site, name, trouble):
    if trouble == "full":
        site.join(node(name, notes=[FULL_DISK]))
    else:
        site.set_runner(name, trouble)


def test_a_kept_version_is_not_settled_and_every_command_says_what_to_change(site):
    site.join(node("a"))
    site.submit(job("web", count=2))
    plan = site.serai("job", "plan", "-", stdin=broken(job("web", count=2)))
    assert "version 0 is kept, with 2 allocations" in plan
    assert ("csi_plugin" in plan.partition("dry-run")[2], "successfully" in plan) == (True, False)

    evaluation = site.submit(broken(job("web", count=2)))
    answer = site.client.why("web")
    assert (answer.status, answer.kept.version) == ("kept", 0)
    assert answer.kept.reasons["app"][0].endswith("(change or remove `csi_plugin`)")
    for words in (("why", "web"), ("job", "status", "web"), ("eval", "status", evaluation.id)):
        output = site.serai(*words)
        assert all(text in output for text in ("version 0 is kept", "csi_plugin", "serai job revert web 0"))
    assert "running (version 0 kept)" in site.serai("job", "status")
    assert (site.client.why().kept, "is kept" in site.serai("why")) == (("default/web",), True)


def test_a_lost_copy_of_a_kept_version_is_explained_though_its_group_was_renamed(site):
    site.join(node("a"))
    site.submit(job("web"))
    site.submit(broken(job("web")).replace('group "app"', 'group "renamed"'))
    site.set_runner("a", "lost")
    answer = site.client.why("web")
    (group,) = answer.groups
    assert (answer.status, list(answer.kept.reasons), group.group) == ("blocked", ["renamed"], "app")
    assert group.note == "the new version is known not to start, so missing copies come back as version 0"


def test_a_first_version_that_will_not_start_is_told_so(site):
    site.join(node("a"))
    site.submit(broken(job("web")))
    assert 'group "app" is known not to start' in site.client.why("web").summary


@pytest.mark.parametrize("trouble", ADVICE)
def test_a_fault_is_a_blocker_with_its_own_fix(site, trouble):
    site.join(node("a"))
    afflict(site, "a", trouble)
    site.submit(job("web"))
    (group,) = site.client.why("web").groups
    assert [each.kind for each in group.blockers] == ["fault" if trouble == "full" else "runner"]
    (mend,) = (fix for fix in group.fixes if fix.where == "node")
    assert (ADVICE[trouble] in str(mend), bool(mend.harms)) == (True, trouble == "detached")
    assert "Add 1 node like a" in map(str, group.fixes)
    for output in (site.serai("why", "web"), site.serai("job", "status", "web")):
        assert (trouble in output, ADVICE[trouble] in output, "eligibility" in output) == (True, True, False)


@pytest.mark.parametrize("trouble", ADVICE)
def test_making_a_faulty_node_eligible_is_only_one_step_of_two(site, trouble):
    site.join(node("a"))
    afflict(site, "a", trouble)
    site.client.set_eligibility("a", False)
    site.submit(job("web"))
    (mend,) = (fix for fix in site.client.why("web").groups[0].fixes if fix.where == "node")
    assert ("eligibility -enable" in mend.steps[0], ADVICE[trouble] in mend.steps[1]) == (True, True)


def test_silent_and_detached_runners_do_not_share_a_fix(site):
    site.join(node("a"), node("b"))
    site.set_runner("a", "detached")
    site.set_runner("b", "silent")
    site.submit(job("web", count=2, memory_mb=3000))
    assert [fix.nodes for fix in site.client.why("web").groups[0].fixes if fix.where == "node"] == [("b",), ("a",)]


@pytest.mark.parametrize("cause", ["drain", "update"])
def test_room_on_nodes_without_a_runner_is_named_as_such(site, cause):
    site.join(node("a"))
    site.submit(job("web"))
    site.join(node("bare", memory_mb=9000), runners=False)
    if cause == "drain":
        site.client.drain("a")
        site.settle()
    else:
        site.submit(job("web", memory_mb=5000))
    output = site.serai("why", "web")
    assert "only nodes without a runner have room: bare" in output
    assert "bare needs only a runner (has none): start `serai worker runner` there" in output
    assert "would take it now" not in output
    assert "start `serai worker runner`" in site.serai("job", "status", "web")
    site.set_runner("bare", None)
    assert [each.node for each in site.live("web")] == ["bare"]


def test_a_fix_on_a_node_without_a_runner_comes_last_and_says_so(site):
    site.join(node("a"))
    site.join(node("bare", memory_mb=5000), runners=False)
    site.submit(job("web", count=2, memory_mb=3000, wants={"meta.disk": "ssd"}))
    first = site.client.why("web").groups[0].fixes[0]
    assert (first.nodes, first.steps[-1]) == (("a", "bare"), "Start a runner on bare, or nothing runs there")


@pytest.mark.parametrize("trouble", ["silent", "detached"])
def test_unknown_allocations_are_fine_for_no_command(site, trouble):
    site.join(node("a"))
    site.submit(job("web", count=2))
    assert re.search(r"app +2 +2 +2 +0", site.serai("job", "status", "web"))
    site.set_runner("a", trouble)

    answer = site.client.why("web")
    (unknown,) = answer.unknown
    assert (answer.status, unknown.cause, len(unknown.allocations)) == ("unknown", f"runner {trouble}", 2)
    assert site.client.why().unknown == ("default/web",)
    status = site.serai("job", "status", "web")
    assert ("running (2 unknown)" in status, bool(re.search(r"app +2 +2 +0 +0", status))) == (True, True)
    assert json.loads(site.serai("job", "status", "-json", "web"))["unknown"][0]["node"] == "a"
    for output in (status, site.serai("why", "web"), site.serai("drift")):
        assert all(text in output for text in (trouble, "web.app[1]", ADVICE[trouble]))
    plan = site.serai("job", "plan", "-", stdin=job("web", count=2, memory_mb=200))
    assert ("2 allocations is unknown" in plan, "successfully" in plan) == (True, False)

    site.set_runner("a", None)
    assert (site.client.why("web").status, site.client.drift()) == ("settled", [])


def test_a_stopped_job_is_unknown_until_its_runner_confirms(site):
    site.join(node("a"))
    site.submit(job("web"))
    site.set_runner("a", "silent")
    site.client.stop("web")
    site.settle()
    assert site.client.why("web").status == "unknown"


def test_what_runs_on_a_full_disk_has_drifted(site):
    site.join(node("a"))
    site.submit(job("web"))
    afflict(site, "a", "full")
    (drifted,) = site.client.drift()
    assert ("/data is full" in drifted.unmet[0], site.client.why("web").status) == (True, "settled")


def test_a_finished_sysbatch_job_does_not_wait_for_a_node_that_joins(site):
    site.join(node("a"))
    (only,) = site.submit(job("web", head='type = "sysbatch"')).placements
    site.client.report_allocation(only.id, "complete")
    site.settle()
    site.join(node("b"))
    assert site.client.why("web").status == "settled"
