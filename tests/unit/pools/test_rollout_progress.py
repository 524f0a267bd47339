from serai.model.pool import Pool, SysctlRollout
from serai.pools.progress import rollout_progress
from serai.pools.status import NodeStatus, PoolStatus, SysctlDrift


def node(state=None, *, applies=True, status="ready", detail=""):
    drift = SysctlDrift(
        pool="web", node="n", key="vm.x", wanted="1", found="0", state=state or "differs", detail=detail
    )
    findings = [drift] if state else []
    return NodeStatus(node="n", node_id="n", status=status, applies=applies, matches=not state, findings=findings)


def progress(*nodes, **rollout):
    rollout = SysctlRollout(pool="web", **{"status": "complete"} | rollout)
    return rollout_progress(PoolStatus(pool=Pool(name="web"), rollout=rollout, nodes=list(nodes)))


def test_a_rollout_that_reached_no_node_is_not_complete():
    found = progress(*[node("differs", applies=False)] * 498)
    assert (found.state, found.summary) == ("not applied", "0 of 498 applied")
    assert found.reasons == ["498 nodes: not opted in; start the probe there with SERAI_APPLY_SYSCTLS=true"]


def test_a_rollout_is_complete_only_if_every_node_has_the_values():
    assert progress(node(), node(applies=False), node("differs")).summary == "complete, 3 of 3 applied"
    assert progress(node(), node("waiting", status="down"))[:3] == ("incomplete", 1, 2)
    assert progress().summary == "ended, no nodes to show"


def test_a_halted_rollout_counts_each_reason():
    found = progress(node("failed", detail="read-only"), *[node("waiting")] * 2, status="halted", description="n")
    assert found.summary == "halted, 0 of 3 applied"
    assert found.reasons == ["halted at n", "2 nodes: waiting for a turn", "1 node: vm.x failed: read-only"]
