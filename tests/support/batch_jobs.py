"""Batch jobs on the pipeline, with the test in the place of the runners."""

import time

from serai.model.allocation import AllocationState, TaskEvent, TaskState
from serai.model.task_output import AllocationOutput, TaskOutput, tail_of
from serai.store.jobs import allocations
from serai.store.nodes import nodes
from serai_workers.keeper import worker
from serai_workers.keeper.settings import KeeperSettings
from tests.support import small_cluster
from tests.support.queues import push, work_until_idle


def batch(name="work", *, count=1, head="", reschedules=0):
    policy = f'reschedule {{\n attempts = {reschedules}\n unlimited = false\n delay = "5s"\n}}'
    return small_cluster.job(name, count=count, head=f'type = "batch"\n{head}', group=policy)


def parameterized(name="resize", rules='meta_required = ["file"]'):
    return batch(name, head=f"parameterized {{\n{rules}\n}}")


def add_node(pipeline, name="n1", **attributes):
    big = small_cluster.node(name, attributes, cpu_mhz=10**6, memory_mb=10**6, disk_mb=10**7)
    pipeline.client.report_nodes([big])


def add_runner(pipeline, name="n1"):
    """What a runner has reported on is placed again only on a node that has one."""
    nodes.update(pipeline.store, pipeline.client.node(name).id, lambda old: old.changed(has_runner=True))


def report_end(store, allocation, code=0, stdout=b"", stderr=b"", *, restarts=0, limit=65536, at=None):
    """Reports what a runner would."""
    now = at or time.time()
    exited = TaskEvent(time=now, type="Terminated", message=f"The task exited with code {code}", exit_code=code)
    task = TaskState(
        state="dead",
        failed=bool(code),
        restarts=restarts,
        started_at=now - 2,
        finished_at=now,
        exit_code=code,
        peak_memory_bytes=3 << 20,
        events=(exited,),
    )
    state = AllocationState(status="failed" if code else "complete", tasks={"server": task})
    written = TaskOutput(stdout=tail_of(stdout, limit), stderr=tail_of(stderr, limit))
    outputs = {allocation.id: AllocationOutput(tasks={"server": written})}
    allocations.report_states(store, {allocation.id: state}, outputs=outputs)


def end(pipeline, job_id, *args, **details):
    """Ends the job's live allocations alike."""
    pipeline.settle()
    for allocation in pipeline.live(job_id):
        report_end(pipeline.store, allocation, *args, **details)
    pipeline.settle()


def keep_later(pipeline, monkeypatch, seconds, *items, **settings):
    """Runs the keeper's items as if that many seconds had passed."""
    moment = time.time() + seconds
    push(pipeline.store, "keeper", *items)
    with monkeypatch.context() as patch:
        patch.setattr(worker, "time", type("Clock", (), {"time": staticmethod(lambda: moment)}))
        work_until_idle(pipeline.store, "keeper", worker.handler(pipeline.store, KeeperSettings(**settings)))
    pipeline.settle()
