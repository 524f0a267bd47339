"""What must be true once the faults are over. Each check yields a sentence for each breach."""

import json
from collections import Counter

from tests.faults.invariants import jobs_at_rest
from tests.faults.world import MACHINES, SHAPES
from tests.support.redis_servers import PASSWORD, SENTINEL_PASSWORD


def unsettled(model, load, crew):
    """What may take a moment."""
    yield from (f"{job} has submissions that were never judged" for job, waiting in model.waiting.items() if waiting)
    if busy := SHAPES.keys() - jobs_at_rest(model):
        yield f"placement never finished with {sorted(busy)}"
    for name, evaluation in model.tables["evaluations"].items():
        if evaluation.get("status", "pending") in ("pending", "failed"):
            yield f"evaluation {name} is {evaluation.get('status', 'pending')}"
    for node in model.nodes.values():
        if node["name"] in MACHINES and (node.get("status") == "down" or _colour(node) != load.colours[node["name"]]):
            yield f"node {node['name']} is not as its probe sees it"
    should_run = {name for name, allocation in model.live.items() if allocation["node"] in MACHINES}
    running = Counter(task.info["environ"]["NOMAD_ALLOC_ID"] for task in crew.tasks() if task.info["name"] == "sleep")
    for name in should_run | running.keys():
        if running[name] != (name in should_run):
            yield f"allocation {name} has {running[name]} processes, and should have {int(name in should_run)}"
    for name, allocation in model.tables["allocations"].items():
        status = model.client_status(name)
        if allocation["node"] in MACHINES and (status == "pending" or (status == "running") != (name in should_run)):
            yield f"allocation {name} is shown as {status}, which it is not"


def _colour(node):
    return node["attributes"].get("colour")


def broken_promises(model, load, servers, record):
    latest = {}
    for sent in load.acknowledged:
        if (verdict := model.verdicts.get(sent.id)) is None:
            at_risk = any(began - 1 <= sent.time <= ended + 1 for began, ended in servers.failovers)
            if servers.wait_replicas or not at_risk:
                yield f"submission {sent.id} was acknowledged, and is lost"
            record.counts["submissions lost in failovers"] += 1
            continue
        if verdict["accepted"] != (sent.action != "invalid") and not verdict.get("missing"):
            yield f"submission {sent.id} ({sent.action}) got the wrong verdict: {verdict}"
        if verdict["revision"] < latest.get(sent.job_id, 0):
            yield f"submission {sent.id} was judged before one that was acknowledged earlier"
        latest[sent.job_id] = verdict["revision"]
    for node in model.nodes.values() if servers.wait_replicas else ():
        name = node["name"]
        if (_colour(node), node.get("eligible", True)) != (load.colours[name], load.eligible.get(name, True)):
            yield f"an acknowledged change of node {name} is lost"
    starts = Counter(load.starts_file.read_text().split()) if load.starts_file.exists() else Counter()
    record.counts["tasks started"] = len(starts)
    yield from (
        f"the task of allocation {name} was started {count} times" for name, count in starts.items() if count > 1
    )
    yield from (f"the ACL user was refused {what}" for what in servers.denied)


def unclean(crew):
    yield from (f"{name} exited with {code} on SIGTERM" for name, code in crew.stop().items() if code != 0)
    for worker in crew.workers.values():
        for line in worker.log.read_text().splitlines():
            if PASSWORD in line or SENTINEL_PASSWORD in line:
                yield f"{worker.name} logged a password"
            elif not line.startswith("{") or json.loads(line)["level"] == "error":
                yield f"{worker.name} logged: {line[:100]} ... {line[-300:]}"
